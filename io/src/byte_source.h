#pragma once

#include <sievegrad/core/detail/view.h>

#include <filesystem>
#include <memory>
#include <string>

struct gzFile_s;

namespace sievegrad::detail {

/// A file's bytes; zlib passes those of a plain file through.
class ByteSource {
 public:
  /// `kind` is what the file should be, for errors.
  ByteSource(const std::filesystem::path& path, std::string_view kind);

  /// The count read, which is short only at the end of the file.
  Int read(void* buffer, Int bytes);
  const std::string& name() const { return name_; }
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  std::string name_;
  std::string_view kind_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace sievegrad::detail
