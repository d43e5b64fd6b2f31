#pragma once

#include <sievegrad/io/detail/pending_file.h>

#include <vector>

#include "formats.h"

struct zip;

namespace sievegrad::detail {

/// A zip file whose members, as it declares them, are within the limits.
class ZipReader {
 public:
  explicit ZipReader(const std::filesystem::path& path);

  const std::vector<std::string>& members() const { return members_; }
  bool contains(std::string_view member) const { return std::ranges::count(members_, member) > 0; }
  /// The result must not outlive this reader.
  std::unique_ptr<ByteSource> open(const std::string& member) const;
  const std::string& name() const { return file_.name(); }
  void check_limits(Int content) const { file_.check_limits(content); }
  [[noreturn]] void refuse(std::string_view cause) const { file_.refuse(cause); }

 private:
  RawFileSource file_;
  std::unique_ptr<::zip, void (*)(::zip*)> archive_;
  std::vector<std::string> members_;
  std::vector<Int> sizes_;
};

struct ZipEntry {
  std::string name;
  NpyContent content;
};

/// Deflates the entries into a zip file that takes its place whole or not at all.
void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries);

}  // namespace sievegrad::detail
