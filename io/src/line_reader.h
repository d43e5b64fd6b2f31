#pragma once

#include <vector>

#include "byte_source.h"

namespace sievegrad::detail {

/// A text file, gzipped or not, as lines of fields between spaces and tabs. Lines end in LF, CRLF
/// or CR. Blank lines and a byte-order mark are skipped.
class LineReader {
 public:
  LineReader(const std::filesystem::path& path, std::string_view kind);

  /// False at the end of the file.
  bool next();
  /// The same, skipping lines that start with `mark`.
  bool next_without(char mark);
  /// Of the current line, which has at least one.
  const std::vector<std::string_view>& fields() const { return fields_; }

  /// Also when written as `+3` or `3.0`.
  Int whole_number(std::size_t field) const;
  /// Also with a leading `+` or Fortran's `D` exponent.
  double real_number(std::size_t field) const;

  /// Names the file and the line.
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  bool read_line(std::string_view& line);

  ByteSource source_;
  std::string buffer_;
  std::size_t unread_ = 0;
  bool at_end_ = false;
  Int number_ = 0;
  std::vector<std::string_view> fields_;
};

/// A field in quotes, cut short and with anything unprintable replaced.
std::string quoted(std::string_view field);

}  // namespace sievegrad::detail
