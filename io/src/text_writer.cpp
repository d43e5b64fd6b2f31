#include "text_writer.h"

#include <fcntl.h>
#include <sievegrad/core/detail/interrupt.h>
#include <zlib.h>

#include "line_reader.h"

namespace sievegrad::detail {

TextWriter::TextWriter(const std::filesystem::path& path) : file_(path), stream_(nullptr, gzclose) {
  // With T, zlib writes the bytes as they are.
  const char* mode = lower_case(path.extension().string()) == ".gz" ? "wb" : "wbT";
  stream_.reset(gzdopen(fcntl(file_.descriptor(), F_DUPFD_CLOEXEC, 0), mode));
  if (!stream_) file_.fail_with_errno();
}

void TextWriter::write(std::string_view bytes) {
  flush();
  send(bytes);
}

void TextWriter::commit() {
  flush();
  if (gzclose(stream_.release()) != Z_OK) file_.fail_with_errno();
  file_.commit();
}

void TextWriter::flush() {
  send({buffer_.data(), buffer_.size()});
  buffer_.clear();
}

void TextWriter::send(std::string_view bytes) {
  check_interrupt();
  if (gzfwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) {
    file_.fail_with_errno();
  }
}

}  // namespace sievegrad::detail
