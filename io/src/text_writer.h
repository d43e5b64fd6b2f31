#pragma once

#include <fmt/compile.h>
#include <sievegrad/io/detail/pending_file.h>

#include <memory>

struct gzFile_s;

namespace sievegrad::detail {

/// A PendingFile that is buffered, and gzipped if its name ends in `.gz`.
class TextWriter {
 public:
  explicit TextWriter(const std::filesystem::path& path);

  /// A double gets the fewest digits that read back to it.
  template <class Number>
  void number(Number value, char after) {
    fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("{}{}"), value, after);
    if (buffer_.size() > flush_size) flush();
  }
  void write(std::string_view bytes);
  void commit();

 private:
  static constexpr std::size_t flush_size = 1 << 18;
  void flush();
  void send(std::string_view bytes);

  PendingFile file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> stream_;
  fmt::memory_buffer buffer_;
};

}  // namespace sievegrad::detail
