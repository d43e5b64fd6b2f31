#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/io/idx.h>
#include <sievegrad/kernels/detail/compute.h>

#include <bit>

#include "byte_source.h"

namespace sievegrad::io {
namespace {

using namespace detail;

static_assert(std::endian::native == std::endian::little, "IDX numbers are reversed on reading.");

struct IdxHeader {
  DType dtype;
  Int element_bytes;
  Shape shape{};
  Int data_bytes = 0;
};

IdxHeader element_type(std::uint8_t code, const ByteSource& source) {
  switch (code) {
    case 0x08: return {uint8, 1};
    case 0x09: return {int8, 1};
    case 0x0B: return {int32, 2};
    case 0x0C: return {int32, 4};
    case 0x0D: return {float32, 4};
    case 0x0E: return {float64, 8};
    default: source.refuse(fmt::format("its element type {:#04x} is unknown", code));
  }
}

IdxHeader read_header(ByteSource& source) {
  const auto word = [&] {
    std::array<std::uint8_t, 4> bytes{};
    if (source.read(bytes.data(), 4) != 4) source.refuse("it ends inside its header");
    return bytes;
  };
  const auto magic = word();
  if (magic[0] != 0 || magic[1] != 0) source.refuse("it does not start with two zero bytes");
  IdxHeader header = element_type(magic[2], source);
  if (magic[3] > Shape::max_rank) source.refuse(fmt::format("it claims {} dimensions", magic[3]));
  Int bound = element_size(header.dtype);
  for (int d = 0; d < magic[3]; ++d) {
    Int size = 0;
    for (const std::uint8_t byte : word()) size = size << 8 | byte;
    if (__builtin_mul_overflow(bound, std::max<Int>(size, 1), &bound)) {
      source.refuse("its sizes multiply to more than any file holds");
    }
    header.shape.push_back(size);
  }
  header.data_bytes = checked_numel(header.shape) * header.element_bytes;
  return header;
}

/// The buffer doubles as data arrives, so a header alone cannot make it large.
Array read_data(ByteSource& source, const IdxHeader& header) {
  Array data = compute::empty(0, uint8, cpu);
  while (data.size(0) < header.data_bytes) {
    const Int held = data.size(0);
    Array larger = compute::empty(std::min(header.data_bytes, 2 * held + (1 << 20)), uint8, cpu);
    compute::copy_into(data, larger.sliced(0, 0, held));
    const Int total = held + source.read(larger.view().as<char>() + held, larger.size(0) - held);
    if (total < larger.size(0)) {
      source.refuse(fmt::format("the shape {} needs {} bytes of data, but it holds {}",
                                to_string(header.shape), header.data_bytes, total));
    }
    data = std::move(larger);
  }
  // Reading to the end also makes zlib compare its checksum.
  if (char extra = 0; source.read(&extra, 1) != 0) {
    source.refuse(fmt::format("it holds more data than the shape {}", to_string(header.shape)));
  }
  return data;
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  const ErrorScope scope("read_idx");
  ByteSource source(path, "IDX");
  const IdxHeader header = read_header(source);
  const Array data = read_data(source, header);
  const Array out = compute::empty(header.shape, header.dtype, cpu);
  auto* bytes = data.view().as<std::uint8_t>();
  const Int width = header.element_bytes;
  for (Int at = 0; width > 1 && at < header.data_bytes; at += width) {
    std::reverse(bytes + at, bytes + at + width);
  }
  if (width == 2) {
    std::copy_n(data.view().as<std::int16_t>(), out.numel(), out.view().as<std::int32_t>());
  } else {
    std::copy_n(bytes, header.data_bytes, out.view().as<std::uint8_t>());
  }
  return wrap(out);
}

}  // namespace sievegrad::io
