#include <fcntl.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/detail/pending_file.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace sievegrad::detail {

PendingFile::PendingFile(const std::filesystem::path& path) : name_(path.string()) {
  struct stat existing {};
  const bool exists = stat(path.c_str(), &existing) == 0;
  if (!path.has_filename() || (exists && !S_ISREG(existing.st_mode))) {
    fail<IoError>("cannot write '{}': it is not the name of an ordinary file.", name_);
  }
  // Renaming would replace a file that its owner has protected.
  if (exists && access(path.c_str(), W_OK) != 0) fail_with_errno();
  if (!exists && errno != ENOENT) fail_with_errno();  // Such as a loop of links.
  // A link keeps pointing at the file, even at one that does not exist yet.
  target_ = path;
  for (std::error_code ignored; is_symlink(symlink_status(target_, ignored));) {
    target_ = target_.parent_path() / read_symlink(target_, ignored);
  }
  draft_ = target_.parent_path() / fmt::format(".{}.part", target_.filename().string());
  open_draft();
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

void PendingFile::open_draft() {
  while (descriptor_ < 0) {
    const int opened = open(draft_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (opened < 0) fail_with_errno();
    while (flock(opened, LOCK_EX) != 0 && errno == EINTR) {
    }
    // The writer that held the lock has renamed or removed its draft, unless it was killed.
    struct stat held {};
    struct stat named {};
    const bool is_draft = fstat(opened, &held) == 0 && stat(draft_.c_str(), &named) == 0 &&
                          held.st_ino == named.st_ino;
    if (is_draft && held.st_size == 0) {
      descriptor_ = opened;
      return;
    }
    const bool is_stuck = is_draft && unlink(draft_.c_str()) != 0;
    close(opened);
    if (is_stuck) fail_with_errno();
  }
}

PendingFile::~PendingFile() {
  if (!is_committed_) unlink(draft_.c_str());
  flock(descriptor_, LOCK_UN);  // A forked child would keep the lock past `close`.
  close(descriptor_);
}

void PendingFile::write(std::string_view bytes) {
  if (!try_write(bytes)) fail_with_errno();
}

bool PendingFile::try_write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

void PendingFile::rewind() {
  if (lseek(descriptor_, 0, SEEK_SET) != 0) fail_with_errno();
}

void PendingFile::commit() {
  if (fsync(descriptor_) != 0 || rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno();
  is_committed_ = true;
  const int folder = open((target_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;  // One that may be written but not listed.
  // EINVAL is from a file system that cannot sync folders.
  const int error = fsync(folder) != 0 && errno != EINVAL ? errno : 0;
  close(folder);
  if (error != 0) {
    fail<IoError>("{} is written, but may not outlast a crash: {}.", name_, std::strerror(error));
  }
}

void PendingFile::fail_with_errno() const {
  fail<IoError>("cannot write {}: {}. Any earlier file of that name is unchanged.", name_,
                std::strerror(errno));
}

}  // namespace sievegrad::detail
