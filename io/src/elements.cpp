#include "elements.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/ops/creation.h>

#include <bit>
#include <span>

namespace sievegrad::detail {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Files are read into memory as they are.");

template <class Narrow, class Wide>
void widen_integers(const HostBuffer<char>& stored, const Tensor& out) {
  std::copy_n(reinterpret_cast<const Narrow*>(stored.data()), out.numel(), out.data<Wide>());
}

}  // namespace

StoredType stored_type_of(DType dtype) { return {info_of(dtype).numpy_kind, element_size(dtype)}; }

std::optional<DType> StoredType::dtype() const {
  for (const DTypeInfo& own : dtype_table) {
    if (own.numpy_kind == kind && own.size == bytes) return own.dtype;
  }
  if ((kind == 'i' || kind == 'u') && bytes == 2) return int32;
  if (kind == 'u' && (bytes == 4 || bytes == 8)) return int64;
  return std::nullopt;
}

Tensor read_elements(ByteSource& source, const StoredType& type, const Shape& shape,
                     std::string_view what) {
  const DType dtype = type.dtype().value_or(uint8);
  // Strides are products of sizes even where one size is 0.
  Int reach = element_size(dtype);
  for (const Int size : shape) {
    if (size < 0 || __builtin_mul_overflow(reach, std::max<Int>(size, 1), &reach)) {
      source.refuse(fmt::format("{} needs more than any file holds", what));
    }
  }
  const Int count = std::ranges::count(shape, 0) > 0 ? 0 : reach / element_size(dtype);
  source.expect(count, type.bytes, what);
  Tensor out = empty(shape, {dtype});
  const bool widens = type.bytes < element_size(dtype);
  const HostBuffer<char> narrow(widens ? count * type.bytes : 0);
  char* bytes = widens ? narrow.data() : static_cast<char*>(out.data_ptr());
  source.read_exactly(bytes, count * type.bytes, what);
  for (Int at = 0; type.is_big_endian && type.bytes > 1 && at < count; ++at) {
    std::reverse(bytes + at * type.bytes, bytes + (at + 1) * type.bytes);
  }
  if (widens) {
    (type.kind == 'i'  ? widen_integers<std::int16_t, std::int32_t>
     : type.bytes == 2 ? widen_integers<std::uint16_t, std::int32_t>
                       : widen_integers<std::uint32_t, Int>)(narrow, out);
  } else if (dtype == boolean) {
    if (std::any_of(bytes, bytes + count, [](unsigned char byte) { return byte > 1; })) {
      source.refuse(fmt::format("{} has a bool that is neither 0 nor 1", what));
    }
  } else if (type.kind == 'u' && type.bytes == 8) {
    if (std::ranges::any_of(std::span(out.data<Int>(), count), [](Int x) { return x < 0; })) {
      fail<IoError>("{}: {} has a number of 2^63 or more, which no dtype holds.", source.name(),
                    what);
    }
  }
  return out;
}

std::string_view bytes_of(const Tensor& x) {
  return {static_cast<const char*>(x.data_ptr()),
          static_cast<std::size_t>(x.numel() * element_size(x.dtype()))};
}

}  // namespace sievegrad::detail
