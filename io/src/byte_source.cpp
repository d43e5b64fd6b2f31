#include "byte_source.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/errors.h>
#include <sievegrad/io/limits.h>
#include <zlib.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

namespace sievegrad {
namespace {

std::atomic<std::int64_t> byte_limit = io::Limits().max_bytes;
std::atomic<std::int64_t> expansion_limit = io::Limits().max_expansion;
std::atomic<std::int64_t> line_limit = io::Limits().max_line_bytes;

}  // namespace

io::Limits io::get_limits() { return {byte_limit, expansion_limit, line_limit}; }

void io::set_limits(const Limits& limits) {
  if (std::min({limits.max_bytes, limits.max_expansion, limits.max_line_bytes}) < 1) {
    detail::fail<ValueError>("set_limits: every limit must be at least 1.");
  }
  byte_limit = limits.max_bytes;
  expansion_limit = limits.max_expansion;
  line_limit = limits.max_line_bytes;
}

}  // namespace sievegrad

namespace sievegrad::detail {

void ByteSource::check_limits(Int content) const {
  constexpr Int any_file_expands_to = 1 << 30;
  const io::Limits limits = io::get_limits();
  if (content > limits.max_bytes) {
    fail<IoError>(
        "{} holds more than {} bytes. If you trust it, raise max_bytes with io.set_limits or "
        "--max-bytes.",
        name_, limits.max_bytes);
  }
  if (content > any_file_expands_to && content / limits.max_expansion > stored_) {
    fail<IoError>(
        "{} expands to more than {} times its size. If you trust it, raise max_expansion with "
        "io.set_limits or --max-expansion.",
        name_, limits.max_expansion);
  }
}

void blame_file(const std::string& name, const Error& error) {
  std::string_view cause = error.what();
  const std::string operation = error_message("", {});
  if (cause.starts_with(operation)) cause.remove_prefix(operation.size());
  fail<IoError>("{} is not valid: {}", name, cause);
}

Int ByteSource::read(void* buffer, Int bytes) {
  const Int count = bytes == 0 ? 0 : fetch(buffer, bytes);
  check_limits(position_ += count);
  return count;
}

void ByteSource::read_exactly(void* buffer, Int bytes, std::string_view what) {
  if (const Int count = read(buffer, bytes); count < bytes) {
    refuse(fmt::format("{} needs {} bytes, but it holds {}", what, bytes, count));
  }
}

void ByteSource::expect(Int count, Int bytes_each, std::string_view what) const {
  Int bytes = 0;
  if (__builtin_mul_overflow(count, bytes_each, &bytes)) {
    refuse(fmt::format("{} needs more than any file holds", what));
  }
  if (bytes > capacity_ - position_) {
    refuse(fmt::format("{} needs {} bytes, but it holds {} at most", what, bytes,
                       capacity_ - position_));
  }
  check_limits(position_ + bytes);
}

void ByteSource::expect_end(std::string_view what) {
  if (char extra = 0; read(&extra, 1) != 0) refuse(fmt::format("it holds more data than {}", what));
}

void ByteSource::refuse(std::string_view cause, std::string_view way_out) const {
  fail<IoError>("{} is not a whole {} file: {}. {}.", name_, kind_, cause, way_out);
}

void ByteSource::measure(const std::filesystem::path& path, bool is_compressed) {
  std::error_code unknown;
  const auto size = static_cast<Int>(std::filesystem::file_size(path, unknown));
  if (unknown) return;
  check_limits(stored_ = size);
  capacity_ = is_compressed ? size * best_compression : size;
}

void ByteSource::fail_with_errno(std::string_view verb) const {
  if (errno == ENOENT)
    fail<io::FileNotFoundError>("cannot {} {}: {}.", verb, name_, std::strerror(errno));
  fail<IoError>("cannot {} {}: {}.", verb, name_, std::strerror(errno));
}

RawFileSource::RawFileSource(const std::filesystem::path& path, std::string_view kind)
    : ByteSource(path.string(), kind), file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  if (!file_) fail_with_errno("open");
  measure(path, false);
}

Int RawFileSource::fetch(void* buffer, Int bytes) {
  const auto count = static_cast<Int>(std::fread(buffer, 1, bytes, file_.get()));
  if (std::ferror(file_.get()) != 0) fail_with_errno("read");
  return count;
}

constexpr std::array<unsigned char, 2> gzip_magic{0x1F, 0x8B};

FileSource::FileSource(const std::filesystem::path& path, std::string_view kind)
    : RawFileSource(path, kind), input_(gzip_magic.size()) {
  if (!has_input() || !std::ranges::equal(unread_, gzip_magic)) return;
  measure(path, true);
  input_.resize(1 << 16);
  unread_ = std::span(input_).first(gzip_magic.size());
  stream_.reset(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  constexpr int gzip_alone = 16;
  if (inflateInit2(stream_.get(), MAX_WBITS + gzip_alone) != Z_OK) {
    fail<OutOfMemoryError>("there is no memory left to decompress {}.", name());
  }
}

Int FileSource::fetch(void* buffer, Int bytes) {
  auto* const target = static_cast<unsigned char*>(buffer);
  if (stream_) return decompress(target, bytes);
  const Int held = std::min<Int>(bytes, std::ssize(unread_));
  std::ranges::copy(unread_.first(held), target);
  unread_ = unread_.subspan(held);
  return held + RawFileSource::fetch(target + held, bytes - held);
}

Int FileSource::decompress(unsigned char* buffer, Int bytes) {
  constexpr Int largest_step = 1 << 30;  // zlib counts in 32 bits.
  Int count = 0;
  while (count < bytes && (is_in_member_ || start_member())) {
    has_input();
    stream_->next_in = unread_.data();
    stream_->avail_in = static_cast<uInt>(unread_.size());
    stream_->next_out = buffer + count;
    stream_->avail_out = static_cast<uInt>(std::min(bytes - count, largest_step));
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) refuse("its gzip stream is cut short");
    if (status != Z_OK && status != Z_STREAM_END) refuse("its gzip stream is corrupt");
    is_in_member_ = status == Z_OK;
    unread_ = unread_.last(stream_->avail_in);
    count = stream_->next_out - buffer;
  }
  return count;
}

bool FileSource::has_input() {
  if (unread_.empty()) {
    unread_ = std::span(input_).first(RawFileSource::fetch(input_.data(), std::ssize(input_)));
  }
  return !unread_.empty();
}

bool FileSource::start_member() {
  while (has_input() && unread_[0] == 0) unread_ = unread_.subspan(1);
  if (unread_.empty()) return false;
  if (unread_[0] != gzip_magic[0]) {
    refuse("its gzip stream is followed by other data",
           "If that was appended, compress it before appending it");
  }
  inflateReset(stream_.get());
  return true;
}

namespace {

/// With U+FFFD for bytes that are not UTF-8.
std::string as_utf8(std::string_view text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace

bool is_utf8(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; }) ||
         as_utf8(text) == text;
}

std::string in_quotes(std::string_view field, std::size_t longest) {
  constexpr std::size_t longest_character = 4;
  const std::string text = as_utf8(field.substr(0, (longest + 1) * longest_character));
  std::string shown = "'";
  std::size_t characters = 0;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xC0) != 0x80 && characters++ == longest) return shown + "...'";
    // Control characters would act on a terminal. U+0080 to U+009F are such too.
    if (byte < 0xA0 && shown.back() == '\xC2') {
      shown.back() = '?';
    } else {
      shown += (byte < ' ' && c != '\t') || byte == 0x7F ? '?' : c;
    }
  }
  return shown + "'";
}

}  // namespace sievegrad::detail
