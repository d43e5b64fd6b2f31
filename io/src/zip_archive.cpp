#include "zip_archive.h"

#include <sievegrad/core/detail/fail.h>
#include <unistd.h>
#include <zip.h>

#include <cerrno>

#include "elements.h"

namespace sievegrad::detail {
namespace {

class ZipMember : public ByteSource {
 public:
  ZipMember(zip_t* archive, zip_uint64_t index, std::string name, Int size)
      : ByteSource(std::move(name), ".npy"), file_(zip_fopen_index(archive, index, 0), zip_fclose) {
    capacity_ = size;
    if (!file_) refuse(fmt::format("it cannot be unpacked ({})", zip_strerror(archive)));
  }

 private:
  Int fetch(void* buffer, Int bytes) override {
    constexpr Int step = 1 << 30;  // Below libzip, zlib counts bytes in 32 bits.
    Int done = 0;
    while (done < bytes) {
      const Int count =
          zip_fread(file_.get(), static_cast<char*>(buffer) + done, std::min(bytes - done, step));
      if (count < 0) refuse(fmt::format("it is damaged ({})", zip_file_strerror(file_.get())));
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file_;
};

/// Lets libzip write into a PendingFile's draft. Given the draft's path, it would rename a file of
/// its own over the one that is locked and synced.
struct ZipDraft {
  PendingFile file;
  int failure = 0;  ///< The `errno` of a write or a seek that failed.

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& draft = *static_cast<ZipDraft*>(self);
    const auto noted = [&](zip_int64_t result) {
      if (result < 0) draft.failure = errno;
      return result;
    };
    switch (command) {
      case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{ZIP_ER_WRITE, draft.failure, nullptr};
        return zip_error_to_data(&error, data, length);
      }
      case ZIP_SOURCE_STAT:
        zip_stat_init(static_cast<zip_stat_t*>(data));
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_WRITE: {
        const std::string_view bytes(static_cast<const char*>(data), length);
        return noted(draft.file.try_write(bytes) ? std::ssize(bytes) : -1);
      }
      case ZIP_SOURCE_TELL_WRITE: return noted(lseek(draft.file.descriptor(), 0, SEEK_CUR));
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto* to = static_cast<const zip_source_args_seek_t*>(data);
        return noted(lseek(draft.file.descriptor(), to->offset, to->whence) < 0 ? -1 : 0);
      }
      // There is nothing to read, and the PendingFile commits or removes the draft.
      default: return 0;
    }
  }
};

zip_buffer_fragment_t zip_fragment(std::string_view bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

/// libzip keeps pointers to the entry's bytes, and reads them when the archive is closed.
bool add_zip_entry(zip_t* archive, const ZipEntry& entry) {
  constexpr zip_uint32_t level = 6;  // zlib's default. libzip's is 9, which is far slower.
  constexpr zip_uint16_t first_of_1980 = 1 << 5 | 1;  // So that equal matrices give equal files.
  const std::string_view body = bytes_of(entry.content.elements);
  const std::array fragments{zip_fragment(entry.content.head), zip_fragment(body)};
  zip_source_t* content =
      zip_source_buffer_fragment(archive, fragments.data(), body.empty() ? 1 : 2, 0);
  if (content == nullptr) return false;
  const zip_int64_t index = zip_file_add(archive, entry.name.c_str(), content, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(content);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, level) == 0 &&
         zip_file_set_dostime(archive, index, 0, first_of_1980, 0) == 0;
}

}  // namespace

ZipReader::ZipReader(const std::filesystem::path& path)
    : file_(path, ".npz"), archive_(nullptr, zip_discard) {
  constexpr Int most_members = 1000;
  int status = ZIP_ER_OK;
  archive_.reset(zip_open(path.c_str(), ZIP_RDONLY, &status));
  if (!archive_) {
    refuse(status == ZIP_ER_NOZIP ? "it has no zip directory at its end"
                                  : "its zip directory cannot be read");
  }
  const Int count = zip_get_num_entries(archive_.get(), 0);
  if (count > most_members) refuse("it has over 1000 members, and a matrix has a few");
  const auto stored = static_cast<zip_uint64_t>(file_.capacity());
  Int total = 0;
  for (Int index = 0; index < count; ++index) {
    zip_stat_t member{};
    if (zip_stat_index(archive_.get(), index, 0, &member) != 0) {
      refuse("its zip directory is corrupt");
    }
    if (member.comp_size > stored || member.size / best_compression > member.comp_size) {
      refuse(fmt::format("{} claims more bytes than the file can hold", in_quotes(member.name)));
    }
    if (contains(member.name)) refuse("it has two members named " + in_quotes(member.name));
    members_.emplace_back(member.name);
    sizes_.push_back(static_cast<Int>(member.size));
    file_.check_limits(total += sizes_.back());
  }
}

std::unique_ptr<ByteSource> ZipReader::open(const std::string& member) const {
  const auto index = std::ranges::find(members_, member) - members_.begin();
  if (index == std::ssize(members_)) refuse("it lacks " + in_quotes(member));
  return std::make_unique<ZipMember>(archive_.get(), index, in_quotes(member) + " in " + name(),
                                     sizes_[index]);
}

void write_zip(const std::filesystem::path& path, const std::vector<ZipEntry>& entries) {
  ZipDraft draft{PendingFile(path)};
  zip_source_t* sink = zip_source_function_create(ZipDraft::serve, &draft, nullptr);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open_from_source(sink, ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) {
    zip_source_free(sink);
    fail<IoError>("cannot write {}: no zip file could be started.", path.string());
  }
  const auto add = [&](const ZipEntry& entry) { return add_zip_entry(archive.get(), entry); };
  if (!std::ranges::all_of(entries, add) || zip_close(archive.get()) != 0) {
    errno = draft.failure;
    if (errno != 0) draft.file.fail_with_errno();
    fail<IoError>("cannot write {}: {}.", path.string(), zip_strerror(archive.get()));
  }
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
  draft.file.commit();
}

}  // namespace sievegrad::detail
