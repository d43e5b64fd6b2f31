#include <sievegrad/core/detail/fail.h>
#include <sievegrad/io/idx.h>

#include "elements.h"

namespace sievegrad::io {
namespace {

using namespace detail;

StoredType idx_type(std::uint8_t code, const ByteSource& source) {
  switch (code) {
    case 0x08: return {'u', 1};
    case 0x09: return {'i', 1};
    case 0x0B: return {'i', 2, true};
    case 0x0C: return {'i', 4, true};
    case 0x0D: return {'f', 4, true};
    case 0x0E: return {'f', 8, true};
    default: source.refuse(fmt::format("its element type {:#04x} is unknown", code));
  }
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  const ErrorScope scope("read_idx");
  FileSource source(path, "IDX");
  const auto word = [&] {
    std::array<std::uint8_t, 4> bytes{};
    if (source.read(bytes.data(), 4) != 4) source.refuse("it ends inside its header");
    return bytes;
  };
  const auto magic = word();
  if (magic[0] != 0 || magic[1] != 0) source.refuse("it does not start with two zero bytes");
  const StoredType type = idx_type(magic[2], source);
  if (magic[3] > Shape::max_rank) source.refuse(fmt::format("it claims {} dimensions", magic[3]));
  Shape shape;
  for (int d = 0; d < magic[3]; ++d) {
    Int size = 0;
    for (const std::uint8_t byte : word()) size = size << 8 | byte;
    shape.push_back(size);
  }
  const std::string what = "the shape " + to_string(shape);
  Tensor data = read_elements(source, type, shape, what);
  source.expect_end(what);
  return data;
}

}  // namespace sievegrad::io
