#include "cell_splitter.h"

#include <fmt/core.h>

namespace sievegrad::detail {
namespace {

bool is_blank(char c) { return c == ' ' || c == '\t'; }

bool may_part_cells(char c) { return is_blank(c) || c == ',' || c == ';'; }

/// Such a tab is not just padding after a comma, or around the line.
bool has_parting_tab(std::string_view line) {
  const Cells parts = words_of(line, "\t");
  char before = ',';
  for (const std::string_view part : parts) {
    const std::size_t first = part.find_first_not_of(' ');
    if (first == std::string_view::npos) continue;
    if (!may_part_cells(before) && !may_part_cells(part[first])) return true;
    before = part[part.find_last_not_of(' ')];
  }
  return false;
}

}  // namespace

bool CellSplitter::starts_comment(std::string_view line, std::size_t at) const {
  return line[at] == '#' && (!holds_names_ || ((at == 0 || is_blank(line[at - 1])) &&
                                               (at + 1 == line.size() || is_blank(line[at + 1]))));
}

char CellSplitter::separator_of(std::string_view line) const {
  std::string bare;  // Without quotes, the separators within them, a dict or a comment.
  bool is_quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    const bool may_start_cell = at == 0 || may_part_cells(line[at - 1]) || line[at - 1] == '"';
    if (c == '"' && (is_quoted || may_start_cell)) {
      if (is_quoted && line[at - 1] == '"') bare += '_';
      is_quoted = !is_quoted;
    } else if (is_quoted) {
      bare += may_part_cells(c) ? '_' : c;
    } else if (starts_comment(line, at) || (c == '{' && at > 0 && may_start_cell)) {
      break;
    } else {
      bare += c;
    }
  }
  const Cells words = words_of(bare, " \t");
  if (words.size() > 1 && parse_real(words[0]) && parse_real(words[1])) {
    // Numbers may have spaces and tabs between them by turns, but later names may hold spaces.
    const bool has_only_tabs = words_of(bare, "\t").size() == words.size();
    return holds_names_ && has_only_tabs ? '\t' : ' ';
  }
  if (has_parting_tab(bare)) return '\t';
  if (bare.find(';') != std::string::npos) return ';';
  const std::size_t comma = bare.find(',');
  if (comma == std::string::npos) return ' ';
  const bool is_decimal_comma = words.size() > 2 && words.back().data() < &bare[comma] &&
                                words.back().find_first_not_of("+-,.0123456789") == bare.npos;
  return is_decimal_comma ? ' ' : ',';
}

const Cells& CellSplitter::split(const Lines& lines) {
  const std::string_view line = lines.line();
  cells_.clear();
  unescaped_.clear();
  if (!has_separator_) {
    // Excel's way to name the separator.
    if (line.size() == 5 && lower_case(line).starts_with("sep=")) {
      separator_ = line.back();
      has_separator_ = true;
      return cells_;
    }
    separator_ = separator_of(line);
    is_indented_ = line.starts_with('\t');
  }
  const auto after_padding = [&](std::size_t at) {
    while (at < line.size() && (line[at] == ' ' || (line[at] == '\t' && separator_ != '\t'))) ++at;
    return at;
  };
  const auto is_at_end = [&](std::size_t at) {
    met_comment_ = at < line.size() && starts_comment(line, at);
    if (met_comment_) lines.check_no_spreadsheet_error(line.substr(at));
    return met_comment_ || at == line.size();
  };
  for (std::size_t end = 0, at = after_padding(0); !is_at_end(at); at = after_padding(end)) {
    if (separator_ == ' ') add_empty_cells(line, end, at);
    const std::size_t brace = line[at] == '{' && cells_.size() > 1 ? line.rfind('}') : line.npos;
    if (brace != line.npos && brace > at) {
      cells_.push_back(line.substr(at, brace + 1 - at));
      end = brace + 1;
    } else {
      end = line[at] == '"' ? add_quoted(lines, at) : add_plain(line, at);
    }
    const std::size_t next = after_padding(end);
    if (is_at_end(next)) break;
    if (separator_ == ' ' ? next == end : line[next] != separator_) {
      lines.refuse(fmt::format(
          "{} comes straight after the end of a cell. Write a quote within quotes as two",
          in_quotes(line.substr(next))));
    }
    if (separator_ != ' ') end = next + 1;
  }
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  has_separator_ |= !cells_.empty();
  return cells_;
}

/// Spreadsheets write nothing between two tabs, or before the first, for a cell with no value.
void CellSplitter::add_empty_cells(std::string_view line, std::size_t from, std::size_t to) {
  const Int tabs = std::ranges::count(line.substr(from, to - from), '\t');
  if (tabs == 0 || (from == 0 && (is_indented_ || line.find('\t', to) == line.npos))) return;
  cells_.resize(cells_.size() + (from == 0 ? tabs : tabs - 1));
}

std::size_t CellSplitter::add_plain(std::string_view line, std::size_t at) {
  std::size_t end = at;
  while (end < line.size() &&
         !(separator_ == ' ' ? is_blank(line[end]) : line[end] == separator_) &&
         !starts_comment(line, end)) {
    ++end;
  }
  std::string_view cell = line.substr(at, end - at);
  while (!cell.empty() && is_blank(cell.back())) cell.remove_suffix(1);
  cells_.push_back(cell);
  return end;
}

std::size_t CellSplitter::add_quoted(const Lines& lines, std::size_t at) {
  const std::string_view line = lines.line();
  std::string* joined = nullptr;
  for (std::size_t start = at + 1;;) {
    const std::size_t quote = line.find('"', start);
    if (quote == line.npos) {
      lines.refuse(
          fmt::format("the quote before {} is not closed. Close it, and keep each cell on one line",
                      in_quotes(line.substr(at + 1))));
    }
    const bool is_doubled = line.substr(quote).starts_with("\"\"");
    if (is_doubled && joined == nullptr) joined = &unescaped_.emplace_back();
    const std::string_view run = line.substr(start, quote - start + (is_doubled ? 1 : 0));
    if (joined != nullptr) joined->append(run);
    if (!is_doubled) {
      cells_.push_back(joined != nullptr ? std::string_view(*joined) : run);
      return quote + 1;
    }
    start = quote + 2;
  }
}

Cells words_of(std::string_view text, std::string_view separators) {
  Cells words;
  for (std::size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

bool starts_as_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of(" +-.");
  return first != cell.npos && cell[first] >= '0' && cell[first] <= '9';
}

bool names_row_numbers(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower.empty() || lower == "index" || lower == "rownames" || lower.starts_with("unnamed: ");
}

}  // namespace sievegrad::detail
