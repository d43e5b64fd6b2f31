#pragma once

#include <deque>

#include "line_reader.h"

namespace sievegrad::detail {

using Cells = std::vector<std::string_view>;

/// Splits the lines of a table into cells, between spaces, tabs, commas or semicolons. A cell may
/// be in double quotes, as in CSV, and the last may be a Python dict, as NetworkX writes it.
class CellSplitter {
 public:
  /// Where cells hold names, `#` starts a comment only if it stands between spaces.
  explicit CellSplitter(bool holds_names) : holds_names_(holds_names) {}

  /// The current line's cells, without the empty ones that spreadsheets leave at its end. The first
  /// line that has any decides the separator. They last until the next call.
  const Cells& split(const Lines& lines);
  /// A space stands for any run of spaces with at most one tab in it.
  char separator() const { return separator_; }
  /// Whether the last line ended in a comment.
  bool met_comment() const { return met_comment_; }

 private:
  char separator_of(std::string_view line) const;
  bool starts_comment(std::string_view line, std::size_t at) const;
  void add_empty_cells(std::string_view line, std::size_t from, std::size_t to);
  /// Each adds the cell that starts at `at`, and returns where it ends.
  std::size_t add_plain(std::string_view line, std::size_t at);
  std::size_t add_quoted(const Lines& lines, std::size_t at);

  bool holds_names_;
  bool has_separator_ = false;
  bool is_indented_ = false;
  bool met_comment_ = false;
  char separator_ = ' ';
  Cells cells_;
  std::deque<std::string> unescaped_;  ///< The text of cells that had doubled quotes.
};

/// The non-empty runs of `text` between any of the `separators`.
Cells words_of(std::string_view text, std::string_view separators);

/// Whether it starts as a number does, even one that is spelled wrongly, such as `1,200`.
bool starts_as_number(std::string_view cell);

/// Whether pandas or R would give this name to a column of row numbers.
bool names_row_numbers(std::string_view name);

}  // namespace sievegrad::detail
