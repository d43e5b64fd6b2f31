#pragma once

#include <sievegrad/io/detail/pending_file.h>

#include <vector>

#include "byte_source.h"

namespace sievegrad::detail {

/// A zip file whose members, as it declares them, are within the limits.
class ZipReader {
 public:
  ZipReader(const std::filesystem::path& path, std::string_view kind);

  const std::vector<std::string>& members() const { return members_; }
  bool contains(std::string_view member) const { return std::ranges::count(members_, member) > 0; }
  /// One member is open at a time.
  std::unique_ptr<ByteSource> open(const std::string& member) const;
  void check_limits(Int content) const { file_.check_limits(content); }
  [[noreturn]] void refuse(std::string_view cause) const { file_.refuse(cause); }

 private:
  RawFileSource file_;
  std::unique_ptr<void, int (*)(void*)> archive_;
  std::vector<std::string> members_;
};

/// A zip file that takes its place whole or not at all.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path);

  /// A deflated member made of both runs of bytes.
  void add(const std::string& member, std::string_view head, std::string_view body);
  void commit();

 private:
  void check(int status) const;

  PendingFile file_;
  std::unique_ptr<void, int (*)(void*)> archive_;
};

}  // namespace sievegrad::detail
