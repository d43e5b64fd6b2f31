#include "byte_source.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/errors.h>
#include <sievegrad/io/limits.h>
#include <zlib.h>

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

void check_content_size(const std::string& name, Int stored, Int content) {
  constexpr Int any_file_expands_to = 1 << 30;
  const io::Limits limits = io::get_limits();
  if (content > limits.max_bytes) {
    fail<IoError>(
        "{} holds more than {} bytes. If you trust it, raise max_bytes with io.set_limits or "
        "--max-bytes.",
        name, limits.max_bytes);
  }
  if (content > any_file_expands_to && content / limits.max_expansion > stored) {
    fail<IoError>(
        "{} expands to more than {} times its size. If you trust it, raise max_expansion with "
        "io.set_limits or --max-expansion.",
        name, limits.max_expansion);
  }
}

void blaming_file(const std::string& name, const std::function<void()>& build) {
  try {
    build();
  } catch (const IoError&) {
    throw;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const DeviceError&) {
    throw;
  } catch (const Error& error) {
    std::string_view cause = error.what();
    const std::string operation = error_message("", {});
    if (cause.starts_with(operation)) cause.remove_prefix(operation.size());
    fail<IoError>("{} is not valid: {}", name, cause);
  }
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

FileSource::FileSource(const std::filesystem::path& path, std::string_view kind)
    : ByteSource(path.string(), kind), file_(gzopen(path.c_str(), "rbe"), gzclose) {
  if (!file_) fail_with_errno("open");
  if (std::error_code ignored; std::filesystem::is_regular_file(path, ignored)) {
    measure(path, gzdirect(file_.get()) == 0);
  }
}

Int FileSource::fetch(void* buffer, Int bytes) {
  const auto count = static_cast<Int>(gzfread(buffer, 1, bytes, file_.get()));
  int status = Z_OK;
  gzerror(file_.get(), &status);
  if (status == Z_ERRNO) fail_with_errno("read");
  if (status == Z_BUF_ERROR) refuse("its gzip stream is cut short");
  if (status != Z_OK) refuse("its gzip stream is corrupt");
  return count;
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
