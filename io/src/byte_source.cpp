#include "byte_source.h"

#include <sievegrad/core/detail/fail.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>

namespace sievegrad::detail {

ByteSource::ByteSource(const std::filesystem::path& path, std::string_view kind)
    : name_(path.string()), kind_(kind), file_(gzopen(path.c_str(), "rb"), gzclose) {
  if (!file_) fail<IoError>("cannot open {}: {}.", name_, std::strerror(errno));
}

Int ByteSource::read(void* buffer, Int bytes) {
  const auto count = static_cast<Int>(gzfread(buffer, 1, bytes, file_.get()));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail<IoError>("cannot read {}: {}.", name_, std::strerror(errno));
  if (status == Z_BUF_ERROR) refuse("its gzip stream is cut short");
  if (status != Z_OK) refuse("its gzip stream is corrupt");
  return count;
}

void ByteSource::refuse(std::string_view cause) const {
  fail<IoError>("{} is not a whole {} file: {}. Check the path, or fetch the file again.", name_,
                kind_, cause);
}

}  // namespace sievegrad::detail
