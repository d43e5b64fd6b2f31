#include "line_reader.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/io/limits.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

namespace sievegrad::detail {
namespace {

template <class Number>
bool parse_number(std::string_view text, Number& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() && error == std::errc();
}

bool ends_line(char c) { return c == '\n' || c == '\r'; }

}  // namespace

bool Lines::next() {
  fields_.clear();
  while (fields_.empty()) {
    line_ = {};  // A refill frees the text that it points to.
    if (rest_.empty() && !refill()) return false;
    line_ = {rest_.begin(), std::ranges::find_if(rest_, ends_line)};
    const std::size_t ending = rest_.substr(line_.size()).starts_with("\r\n") ? 2 : 1;
    pass(std::min(rest_.size(), line_.size() + ending), 1);
    // Files that are joined end to end each bring their byte-order mark.
    if (line_.starts_with("\xEF\xBB\xBF")) line_.remove_prefix(3);
    if (line_.find('\0') != std::string_view::npos) {
      refuse("it holds zero bytes, so it is binary or UTF-16. Save it as UTF-8 text");
    }
    split_fields();
  }
  return true;
}

void Lines::split_fields() {
  const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
  fields_.clear();
  for (const auto* at = line_.begin();
       (at = std::find_if_not(at, line_.end(), is_space)) != line_.end();) {
    const auto* start = std::exchange(at, std::find_if(at, line_.end(), is_space));
    fields_.emplace_back(start, at);
  }
}

bool Lines::drop_comment(char mark) {
  if (const std::size_t at = line_.find(mark); at != std::string_view::npos) {
    check_no_spreadsheet_error(line_.substr(at));
    line_ = line_.substr(0, at);
    split_fields();
  }
  return !fields_.empty();
}

bool Lines::next_before(char mark) {
  while (next()) {
    if (drop_comment(mark)) return true;
  }
  return false;
}

bool Lines::next_without(char mark) {
  while (next()) {
    if (fields_[0][0] != mark) return true;
  }
  return false;
}

Int Lines::integer_value(std::string_view text) const {
  if (Int value = 0; parse_number(text, value)) return value;
  // NumPy's savetxt writes whole numbers as floating ones.
  if (double value = 0;
      parse_number(text, value) && value == std::trunc(value) && std::abs(value) < 0x1p53) {
    return static_cast<Int>(value);
  }
  refuse(
      in_quotes(text) +
      " is not a whole number that fits 64 bits. If it stands for one, write it in plain digits");
}

Int Lines::whole_number(std::string_view text) const {
  if (Int value = 0; parse_number(text, value)) return value;
  const Int value = integer_value(text);
  check_not_rounded(text);
  return value;
}

double Lines::real_number(std::string_view text) const {
  const std::optional<double> value = parse_real(text);
  if (!value) {
    const bool has_comma = text.find(',') != std::string_view::npos;
    refuse(in_quotes(text) + " is not a number. " +
           (has_comma ? "Write decimals with a point, and thousands without a separator"
                      : "Write it in plain digits, as in -1234.5"));
  }
  if (std::isinf(*value) && text.find_first_of("0123456789") != std::string_view::npos) {
    refuse(in_quotes(text) + " is beyond the range of float64. Scale the values down");
  }
  return *value;
}

void Lines::check_not_rounded(std::string_view number) const {
  const std::size_t mark = number.find_first_of("eE");
  Int exponent = 0;
  if (mark == std::string_view::npos || !parse_number(number.substr(mark + 1), exponent)) return;
  const std::size_t point = number.find('.');
  const auto decimals = static_cast<Int>(point < mark ? mark - point - 1 : 0);
  // R writes exactly 100000 as 1e+05.
  if (exponent <= decimals || (decimals == 0 && number[mark] == 'e')) return;
  refuse(in_quotes(number) +
         " may have lost its last digits. Export the data again from its source, with every digit "
         "written out");
}

void Lines::check_no_spreadsheet_error(std::string_view text) const {
  for (const std::string_view error : {"#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!",
                                       "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}) {
    if (text.starts_with(error)) {
      refuse(fmt::format("a spreadsheet has left {} for a value. Correct that cell", error));
    }
  }
}

void Lines::refuse_at(Int line, std::string_view cause) const {
  fail<IoError>("{}, line {}: {}.", name_, std::max<Int>(line, 1), cause);
}

LineReader::LineReader(const std::filesystem::path& path, std::string_view kind)
    : Lines({}, {}, 0), source_(path, kind) {
  name_ = source_.name();
  const std::string name = lower_case(path.filename().string());
  for (const char* ending : {".tar", ".tar.gz", ".tgz", ".zip", ".bz2", ".xz", ".zst"}) {
    if (name.ends_with(ending)) {
      fail<IoError>("{} is named as a {} archive. Unpack it first; only gzip is read as it is.",
                    name_, ending);
    }
  }
}

bool LineReader::refill() {
  constexpr Int first_block = 1 << 14;
  constexpr Int largest_block = 1 << 22;
  const Int longest = io::get_limits().max_line_bytes;
  while (rest_.empty() && !at_end_) {
    check_interrupt();
    const Int held = std::ssize(unfinished_);
    if (held > longest) {
      pass(0, 1);
      refuse(fmt::format(
          "the line is longer than {} bytes. If it should be, raise max_line_bytes with "
          "io.set_limits or --max-line-bytes",
          longest));
    }
    // No more than the limit is read at once, so no longer line can lie within a block.
    const Int wanted =
        std::max(std::clamp(2 * buffer_.size(), first_block, largest_block), 2 * held);
    HostBuffer<char> block(std::min(wanted - 2, longest) + 2);
    std::ranges::copy(unfinished_, block.data());
    const Int count = held + source_.read(block.data() + held, block.size() - held);
    at_end_ = count < block.size();
    const std::string_view text(block.data(), count);
    // A last CR may have its LF to come. A zero byte ends in a refusal, so waits for no line's end.
    const std::size_t last =
        text.substr(0, count - (text.ends_with('\r') ? 1 : 0)).find_last_of("\r\n");
    const bool takes_all =
        at_end_ || (last == std::string_view::npos && text.find('\0') != std::string_view::npos);
    rest_ = takes_all ? text : text.substr(0, last + 1);
    unfinished_ = text.substr(rest_.size());
    buffer_ = std::move(block);
  }
  return !rest_.empty();
}

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  if (parse_number(text, value)) return value;
  std::string plain(text);
  std::ranges::replace_if(
      plain, [](char c) { return c == 'D' || c == 'd'; }, 'e');
  if (parse_number(plain, value)) return value;
  // In long double, a number beyond the range of float64 can round to zero or infinity.
  if (long double wide = 0; parse_number(plain, wide)) return static_cast<double>(wide);
  return std::nullopt;
}

std::string lower_case(std::string_view word) {
  std::string text(word);
  for (char& c : text) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return text;
}

}  // namespace sievegrad::detail
