#pragma once

#include <sievegrad/core/detail/view.h>
#include <sievegrad/core/tensor.h>
#include <sievegrad/io/detail/file_errors.h>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct z_stream_s;

namespace sievegrad::detail {

/// Deflate cannot do better than this.
inline constexpr Int best_compression = 1032;

/// Bytes in order, within the limits.
class ByteSource {
 public:
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  /// The count read, which is short only at the end.
  Int read(void* buffer, Int bytes);
  /// `what` names the bytes in errors, here and below.
  void read_exactly(void* buffer, Int bytes, std::string_view what);
  /// Refuses a header's promise that cannot be kept. Call it before allocating.
  void expect(Int count, Int bytes_each, std::string_view what) const;
  /// Reading to the end also makes a decompressor compare its checksum.
  void expect_end(std::string_view what);
  /// The most bytes that there can be in all.
  Int capacity() const { return capacity_; }
  /// The same as `expect`, for the limits alone.
  void check_limits(Int content) const;

  const std::string& name() const { return name_; }
  [[noreturn]] void refuse(std::string_view cause,
                           std::string_view way_out = "Check the path, or get another copy") const;

 protected:
  /// `kind` is what the file should be, for errors.
  ByteSource(std::string name, std::string_view kind) : name_(std::move(name)), kind_(kind) {}
  virtual Int fetch(void* buffer, Int bytes) = 0;
  /// Takes the size of the open file. That of a pipe stays unknown.
  void measure(const std::filesystem::path& path, bool is_compressed);
  [[noreturn]] void fail_with_errno(std::string_view verb) const;

  Int capacity_ = INT64_MAX;

 private:
  std::string name_;
  std::string_view kind_;
  Int stored_ = INT64_MAX;
  Int position_ = 0;
};

/// A file as it is, for formats whose first bytes can be those of gzip.
class RawFileSource : public ByteSource {
 public:
  RawFileSource(const std::filesystem::path& path, std::string_view kind);

 protected:
  Int fetch(void* buffer, Int bytes) override;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// A file's content, gzipped or not. It calls zlib's `inflate`, since `gzread` silently drops
/// whatever follows the last gzip member.
class FileSource : public RawFileSource {
 public:
  FileSource(const std::filesystem::path& path, std::string_view kind);

 private:
  Int fetch(void* buffer, Int bytes) override;
  Int decompress(unsigned char* buffer, Int bytes);
  /// Whether `unread_` has bytes, once it has been refilled.
  bool has_input();
  /// False if nothing follows but zeros, with which some writers pad.
  bool start_member();

  std::vector<unsigned char> input_;
  std::span<unsigned char> unread_;
  std::shared_ptr<z_stream_s> stream_;  ///< Null if the file is not gzipped.
  bool is_in_member_ = false;
};

bool is_utf8(std::string_view text);

}  // namespace sievegrad::detail
