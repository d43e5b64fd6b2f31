#include "line_reader.h"

#include <sievegrad/core/detail/fail.h>

#include <charconv>
#include <cmath>
#include <utility>

namespace sievegrad::detail {
namespace {

constexpr std::size_t longest_line = 1 << 20;
constexpr std::size_t piece = 1 << 16;

template <class Number>
std::errc parse(std::string_view text, Number& value) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path, std::string_view kind)
    : source_(path, kind) {}

bool LineReader::read_line(std::string_view& line) {
  while (true) {
    const std::string_view rest = std::string_view(buffer_).substr(unread_);
    const std::size_t length =
        std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    // One byte more tells CRLF from CR.
    if (length + 1 < rest.size() || at_end_) {
      line = rest.substr(0, length);
      unread_ += std::min(rest.size(), length + (rest.substr(length).starts_with("\r\n") ? 2 : 1));
      return !rest.empty();
    }
    if (length > longest_line) {
      ++number_;
      refuse("the line is longer than a megabyte, so this is not the expected kind of text");
    }
    buffer_.erase(0, std::exchange(unread_, 0));
    const std::size_t held = buffer_.size();
    buffer_.resize(held + piece);
    buffer_.resize(held + source_.read(buffer_.data() + held, piece));
    at_end_ = buffer_.size() < held + piece;
  }
}

bool LineReader::next() {
  fields_.clear();
  for (std::string_view line; fields_.empty();) {
    if (!read_line(line)) return false;
    if (++number_ == 1 && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (line.find('\0') != std::string_view::npos) {
      refuse("it holds zero bytes, so it is binary or UTF-16. Save it as UTF-8 text");
    }
    const auto is_space = [](char c) { return c == ' ' || c == '\t'; };
    for (const auto* at = line.begin();
         (at = std::find_if_not(at, line.end(), is_space)) != line.end();) {
      const auto* start = std::exchange(at, std::find_if(at, line.end(), is_space));
      fields_.emplace_back(start, at);
    }
  }
  return true;
}

bool LineReader::next_without(char mark) {
  while (next()) {
    if (fields_[0][0] != mark) return true;
  }
  return false;
}

Int LineReader::whole_number(std::size_t field) const {
  const std::string_view text = fields_[field];
  if (Int value = 0; parse(text, value) == std::errc()) return value;
  // NumPy's savetxt writes whole numbers as floating ones.
  if (double value = 0;
      parse(text, value) == std::errc() && value == std::trunc(value) && std::abs(value) < 0x1p53) {
    return static_cast<Int>(value);
  }
  refuse(quoted(text) + " is not a whole number that fits 64 bits");
}

double LineReader::real_number(std::size_t field) const {
  double value = 0;
  if (parse(fields_[field], value) == std::errc()) return value;
  std::string text(fields_[field]);
  std::ranges::replace_if(
      text, [](char c) { return c == 'D' || c == 'd'; }, 'e');
  // In long double, a number beyond the range of float64 can round to zero or infinity.
  if (long double wide = 0; parse(text, value) != std::errc()) {
    if (parse(text, wide) != std::errc()) {
      const bool has_comma = text.find(',') != std::string::npos;
      refuse(quoted(fields_[field]) + " is not a number" +
             (has_comma ? ". Write decimals with a point, and without commas" : ""));
    }
    value = static_cast<double>(wide);
  }
  return value;
}

void LineReader::refuse(std::string_view cause) const {
  fail<IoError>("{}, line {}: {}.", source_.name(), std::max<Int>(number_, 1), cause);
}

std::string quoted(std::string_view field) {
  constexpr std::size_t longest = 40;
  std::string text(field.substr(0, longest));
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + text + (field.size() > longest ? "...'" : "'");
}

}  // namespace sievegrad::detail
