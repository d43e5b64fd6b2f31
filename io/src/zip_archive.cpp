#include "zip_archive.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <sievegrad/core/detail/fail.h>

namespace sievegrad::detail {
namespace {

/// minizip counts bytes in an int.
constexpr Int zip_step = 1 << 30;

class ZipMember : public ByteSource {
 public:
  ZipMember(unzFile archive, std::string name, Int size)
      : ByteSource(std::move(name), ".npy"), archive_(archive) {
    capacity_ = size;
    if (unzOpenCurrentFile(archive) != UNZ_OK)
      refuse("it is damaged, or neither stored nor deflated");
  }
  ZipMember(const ZipMember&) = delete;
  ZipMember& operator=(const ZipMember&) = delete;
  ~ZipMember() override { unzCloseCurrentFile(archive_); }

 private:
  Int fetch(void* buffer, Int bytes) override {
    Int done = 0;
    while (done < bytes && left_open_) {
      const int count = unzReadCurrentFile(archive_, static_cast<char*>(buffer) + done,
                                           std::min(bytes - done, zip_step));
      if (count < 0) refuse("its compressed data is corrupt");
      done += count;
      if (count > 0) continue;
      left_open_ = false;
      // minizip compares checksums only if the member had its declared size.
      if (unzeof(archive_) != 1 || unzCloseCurrentFile(archive_) != UNZ_OK) {
        refuse("its size or checksum is wrong");
      }
    }
    return done;
  }

  unzFile archive_;
  bool left_open_ = true;
};

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& path, std::string_view kind)
    : file_(path, kind), archive_(unzOpen64(path.c_str()), unzClose) {
  constexpr std::size_t most_members = 1000;
  if (!archive_) refuse("it has no zip directory at its end");
  const auto stored = static_cast<ZPOS64_T>(file_.capacity());
  Int total = 0;
  for (int status = unzGoToFirstFile(archive_.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive_.get())) {
    unz_file_info64 info{};
    std::array<char, 256> name{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(archive_.get(), &info, name.data(), name.size() - 1, nullptr, 0,
                                nullptr, 0) != UNZ_OK) {
      refuse("its zip directory is corrupt");
    }
    if (info.compressed_size > stored ||
        info.uncompressed_size / best_compression > info.compressed_size) {
      refuse(fmt::format("{} claims more bytes than the file can hold", in_quotes(name.data())));
    }
    file_.check_limits(total += static_cast<Int>(info.uncompressed_size));
    if (members_.size() == most_members) refuse("it has over 1000 members, and a matrix has a few");
    members_.emplace_back(name.data());
  }
}

std::unique_ptr<ByteSource> ZipReader::open(const std::string& member) const {
  unz_file_info64 info{};
  if (!contains(member) || unzLocateFile(archive_.get(), member.c_str(), 1) != UNZ_OK ||
      unzGetCurrentFileInfo64(archive_.get(), &info, nullptr, 0, nullptr, 0, nullptr, 0) !=
          UNZ_OK) {
    refuse("it lacks " + in_quotes(member));
  }
  return std::make_unique<ZipMember>(archive_.get(), in_quotes(member) + " in " + file_.name(),
                                     static_cast<Int>(info.uncompressed_size));
}

ZipWriter::ZipWriter(const std::filesystem::path& path)
    : file_(path),
      archive_(zipOpen64(file_.draft().c_str(), APPEND_STATUS_CREATE),
               [](zipFile archive) { return zipClose(archive, nullptr); }) {
  if (!archive_) file_.fail_with_errno();
}

void ZipWriter::add(const std::string& member, std::string_view head, std::string_view body) {
  zip_fileinfo info{};  // Dated 1 January 1980, so that equal matrices give equal files.
  info.tmz_date.tm_mday = 1;
  const int needs_zip64 = std::ssize(body) > zip_step ? 1 : 0;
  check(zipOpenNewFileInZip64(archive_.get(), member.c_str(), &info, nullptr, 0, nullptr, 0,
                              nullptr, Z_DEFLATED, Z_DEFAULT_COMPRESSION, needs_zip64));
  for (std::string_view rest : {head, body}) {
    while (!rest.empty()) {
      const std::string_view part = rest.substr(0, zip_step);
      check(zipWriteInFileInZip(archive_.get(), part.data(), part.size()));
      rest.remove_prefix(part.size());
    }
  }
  check(zipCloseFileInZip(archive_.get()));
}

void ZipWriter::commit() {
  check(zipClose(archive_.release(), nullptr));
  file_.commit();
}

void ZipWriter::check(int status) const {
  if (status != ZIP_OK) file_.fail_with_errno();
}

}  // namespace sievegrad::detail
