#pragma once

#include <sievegrad/core/detail/host_buffer.h>

#include <vector>

#include "byte_source.h"

namespace sievegrad::detail {

/// Whole lines of text in memory, as fields between spaces and tabs. Lines end in LF, CRLF or CR.
/// Blank ones are skipped.
class Lines {
 public:
  /// `text` comes after `lines_before` lines of the file `name`.
  Lines(std::string_view text, std::string_view name, Int lines_before)
      : rest_(text), name_(name), number_(lines_before) {}
  Lines(const Lines&) = delete;
  Lines& operator=(const Lines&) = delete;
  virtual ~Lines() = default;

  /// False at the end.
  bool next();
  /// The same, skipping lines that start with `mark`.
  bool next_without(char mark);
  /// The same, with everything from a `mark` to the end of its line left out.
  bool next_before(char mark);
  /// Leaves that out of the current line. False if nothing remains.
  bool drop_comment(char mark);
  /// Of the current line, which has at least one.
  const std::vector<std::string_view>& fields() const { return fields_; }
  /// Without its ending or comment.
  std::string_view line() const { return line_; }
  Int number() const { return number_; }

  /// The text after the current line, for a caller that reads the commonest form of line itself.
  std::string_view rest() const { return rest_; }
  void pass(std::size_t bytes, Int lines) {
    rest_.remove_prefix(bytes);
    number_ += lines;
  }

  /// Also when written as `+3`, `3.0` or `3e2`.
  Int integer_value(std::string_view text) const;
  /// The same for a position, a count or a class, which is useless once it has been rounded.
  Int whole_number(std::string_view text) const;
  /// Also with a leading `+` or Fortran's `D` exponent. One beyond float64's range is refused.
  double real_number(std::string_view text) const;

  /// Refuses a number such as 1.23457E+06, whose last digits are not written.
  void check_not_rounded(std::string_view number) const;
  /// Refuses text that starts with `#N/A` or the like, which would pass for a comment.
  void check_no_spreadsheet_error(std::string_view text) const;

  /// Names the file and the line.
  [[noreturn]] void refuse(std::string_view cause) const { refuse_at(number_, cause); }
  [[noreturn]] void refuse_at(Int line, std::string_view cause) const;

 protected:
  /// Gives `rest_` more lines, once it is empty.
  virtual bool refill() { return false; }

  std::string_view rest_;
  std::string_view name_;

 private:
  void split_fields();

  Int number_;
  std::string_view line_;
  std::vector<std::string_view> fields_;
};

/// The lines of a text file, gzipped or not, with or without a byte-order mark.
class LineReader : public Lines {
 public:
  LineReader(const std::filesystem::path& path, std::string_view kind);

  const ByteSource& source() const { return source_; }
  /// Whether there are lines left. If so, `rest()` has some megabytes of them.
  bool has_more() { return !rest_.empty() || refill(); }

 private:
  bool refill() override;

  FileSource source_;
  HostBuffer<char> buffer_;
  std::string_view unfinished_;  ///< The start of the line after those in `rest_`.
  bool at_end_ = false;
};

/// Unset unless all of `text` is a number.
std::optional<double> parse_real(std::string_view text);

std::string lower_case(std::string_view word);

}  // namespace sievegrad::detail
