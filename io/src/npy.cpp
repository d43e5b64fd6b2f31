// NumPy's format: a magic string, a version, and a Python dict of "descr", "fortran_order" and
// "shape", followed by the elements.

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/shaping.h>

#include <charconv>

#include "elements.h"
#include "formats.h"

namespace sievegrad::detail {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

struct NpyHeader {
  std::string descr;
  StoredType type;
  bool is_column_major = false;
  Shape shape;
};

/// Without spaces, and with one kind of quote.
std::string read_npy_dict(ByteSource& source) {
  constexpr Int longest = 1 << 16;
  std::array<char, 8> start{};
  source.read_exactly(start.data(), start.size(), "its header");
  if (std::string_view(start.data(), npy_magic.size()) != npy_magic) {
    source.refuse("it does not start as NumPy's files do");
  }
  if (start[6] < 1 || start[6] > 3) {
    source.refuse(fmt::format("its version is {}, and not 1, 2 or 3", static_cast<int>(start[6])));
  }
  Int length = 0;
  source.read_exactly(&length, start[6] == 1 ? 2 : 4, "its header");
  if (length > longest) source.refuse(fmt::format("its header claims {} bytes", length));
  std::string dict(length, ' ');
  source.read_exactly(dict.data(), length, "its header");
  std::erase_if(dict, [](char c) { return c == ' ' || c == '\n'; });
  std::ranges::replace(dict, '"', '\'');
  return dict;
}

NpyHeader read_npy_header(ByteSource& source) {
  const std::string dict = read_npy_dict(source);
  const auto after = [&](std::string_view key) {
    const std::size_t at = dict.find(key);
    if (at == std::string::npos) source.refuse(fmt::format("its header lacks {}", key));
    return std::string_view(dict).substr(at + key.size());
  };
  NpyHeader header;
  const std::string_view descr = after("'descr':");
  header.descr = descr.starts_with('\'') ? descr.substr(1, descr.find('\'', 1) - 1) : "a record";
  const std::string& code = header.descr;
  if (code.size() > 1 && std::string_view("<>|=").find(code[0]) != std::string_view::npos) {
    header.type = {code[1], 0, code[0] == '>'};
    const char* end = code.data() + code.size();
    if (std::from_chars(code.data() + 2, end, header.type.bytes).ptr != end) header.type.bytes = 0;
  } else {
    header.type = {'V', 0};
  }
  const std::string_view order = after("'fortran_order':");
  header.is_column_major = order.starts_with("True");
  if (!header.is_column_major && !order.starts_with("False")) {
    source.refuse("its fortran_order is neither True nor False");
  }
  for (std::string_view rest = after("'shape':("); !rest.starts_with(')');) {
    Int size = -1;
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), size).ptr - rest.begin());
    if (rest.starts_with('L')) rest.remove_prefix(1);  // From Python 2.
    if (size < 0 || header.shape.size() == Shape::max_rank) {
      source.refuse("its shape is not a list of up to 12 sizes");
    }
    header.shape.push_back(size);
    if (rest.starts_with(',')) rest.remove_prefix(1);
  }
  return header;
}

std::string npy_head(std::string_view descr, const Shape& shape) {
  std::string sizes;
  for (const Int size : shape) sizes += fmt::format("{}, ", size);
  std::string dict =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);
  constexpr std::size_t before = 10;
  constexpr std::size_t alignment = 64;
  dict.append(alignment - 1 - (before + dict.size()) % alignment, ' ').push_back('\n');
  return std::string(npy_magic) +
         std::string{1, 0, static_cast<char>(dict.size() & 0xFF),
                     static_cast<char>(dict.size() >> 8)} +
         dict;
}

}  // namespace

Tensor read_npy(ByteSource& source) {
  NpyHeader header = read_npy_header(source);
  if (header.type.kind == 'h' || !header.type.dtype()) {
    if (header.type.kind == 'c') {
      fail<IoError>(
          "{} holds complex numbers, which are not supported. Save the real and imaginary parts "
          "apart.",
          source.name());
    }
    fail<IoError>(
        "{} holds {}, which is not supported. Save an array of bools, integers or floats, or a "
        "sparse matrix with SciPy's save_npz.",
        source.name(),
        header.type.kind == 'O' ? "pickled Python objects" : "the type " + in_quotes(header.descr));
  }
  const std::string what = "the shape " + to_string(header.shape);
  if (header.is_column_major) std::ranges::reverse(header.shape);
  Tensor data = read_elements(source, header.type, header.shape, what);
  source.expect_end(what);
  Dims order = dims_below(data.dim());
  std::ranges::reverse(order);
  return header.is_column_major ? permute(data, order).contiguous() : data;
}

std::string read_npy_text(ByteSource& source) {
  constexpr Int longest = 64;
  const NpyHeader header = read_npy_header(source);
  const StoredType& type = header.type;
  if ((type.kind != 'S' && type.kind != 'U') || type.bytes < 1 || type.bytes > longest) {
    source.refuse("it is not a short string");
  }
  // In UTF-32, ASCII has three zero bytes to each letter.
  std::string text(type.bytes * (type.kind == 'U' ? 4 : 1), '\0');
  source.read_exactly(text.data(), std::ssize(text), "its string");
  source.expect_end("one string");
  std::erase(text, '\0');
  return text;
}

NpyContent::NpyContent(const Tensor& strided)
    : elements(strided.to(strided.dtype() == bfloat16 ? float32 : strided.dtype()).contiguous()) {
  const StoredType type = stored_type_of(elements.dtype());
  head = npy_head(fmt::format("{}{}{}", type.bytes == 1 ? '|' : '<', type.kind, type.bytes),
                  elements.shape());
}

NpyContent::NpyContent(std::string_view text)
    : head(npy_head(fmt::format("|S{}", text.size()), {})),
      elements(from_host(text.data(), std::ssize(text), uint8)) {}

}  // namespace sievegrad::detail
