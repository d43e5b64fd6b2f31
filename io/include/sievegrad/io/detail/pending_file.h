#pragma once

#include <filesystem>
#include <string_view>

// Exported for the command, which writes its pages with it.
#pragma GCC visibility push(default)
namespace sievegrad::detail {

/// A file that is written beside its place, and takes that place whole or not at all. The draft has
/// one name, so that killed writers leave one draft at most, and writers of one file take turns.
class PendingFile {
 public:
  explicit PendingFile(const std::filesystem::path& path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  /// Removes the draft, unless it was committed.
  ~PendingFile();

  void write(std::string_view bytes);
  /// Goes back to the start, to write over what is there.
  void rewind();
  /// Returns once the content and the new name are on the disk.
  void commit();

  // For libraries that do the writing themselves.
  int descriptor() const { return descriptor_; }
  /// Returns false where `write` would throw, with the cause in `errno`.
  bool try_write(std::string_view bytes) const;
  /// Names the file, and the cause that `errno` gives.
  [[noreturn]] void fail_with_errno() const;

 private:
  void open_draft();

  std::string name_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
  bool is_committed_ = false;
};

}  // namespace sievegrad::detail
#pragma GCC visibility pop
