#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/kernels/detail/offered_memory.h>

#include <atomic>
#include <utility>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

struct OwnedStorage final : Storage {
  OwnedStorage(Device where, Int size)
      : Storage(where),
        owner(backend(where)),
        bytes(size),
        data(size == 0 ? nullptr : owner.allocate(size)) {}
  ~OwnedStorage() override {
    if (data != nullptr) owner.release(data, bytes);
  }

  Backend& owner;
  Int bytes;
  void* data;
};

struct BorrowedStorage final : Storage {
  BorrowedStorage(Device where, std::shared_ptr<void> keeper)
      : Storage(where), owner(std::move(keeper)) {
    is_borrowed = true;
  }

  std::shared_ptr<void> owner;
};

/// Views and overlaps are told by address, so an array on the meta device gets a range of its own.
void* unused_addresses(Int bytes) {
  static constinit std::atomic<std::uintptr_t> next = 0;
  constexpr std::uintptr_t alignment = 64;
  constexpr std::uintptr_t span = std::uintptr_t{1} << 62;
  if (bytes == 0) return nullptr;
  const std::uintptr_t taken = (bytes / alignment + 1) * alignment;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(alignment + next.fetch_add(taken) % span);
}

/// The blocks of this thread's OfferedMemory that are still free.
thread_local std::vector<Array>* free_blocks = nullptr;

/// Undefined if no block fits.
Array take_offered(Int numel, DType dtype, Device device) {
  for (Array& block : *free_blocks) {
    if (block.defined() && block.numel() == numel && block.dtype() == dtype &&
        block.device() == device) {
      return std::exchange(block, {});
    }
  }
  return {};
}

Array allocate(const Shape& shape, const Shape& strides, Int numel, DType dtype, Device device) {
  Int bytes = 0;
  if (__builtin_mul_overflow(numel, element_size(dtype), &bytes)) {
    fail<OutOfMemoryError>("a {} tensor of shape {} does not fit any memory.", dtype, shape);
  }
  if (device.is_meta()) {
    return {std::make_shared<Storage>(device), {unused_addresses(bytes), dtype, shape, strides}};
  }
  if (free_blocks != nullptr && numel > 0) {
    const Array block = take_offered(numel, dtype, device);
    if (block.defined()) return block.restrided(shape, strides);
  }
  auto storage = std::make_shared<OwnedStorage>(device, bytes);
  const View view{.data = storage->data, .dtype = dtype, .shape = shape, .strides = strides};
  return {std::move(storage), view};
}

Int byte_count(const Array& x) { return x.numel() * element_size(x.dtype()); }

template <class T>
Scalar read_as(const Array& x) {
  T value{};
  to_host(cast(x, dtype_of<T>), &value);
  return value;
}

}  // namespace

OfferedMemory::OfferedMemory(std::vector<Array> blocks)
    : blocks_(std::move(blocks)), outer_(std::exchange(free_blocks, &blocks_)) {}

OfferedMemory::~OfferedMemory() { free_blocks = outer_; }

Array empty(const Shape& shape, DType dtype, Device device) {
  const Int numel = checked_numel(shape);
  return allocate(shape, contiguous_strides(shape), numel, dtype, device);
}

Array empty_like(const Array& like, DType dtype) {
  if (like.is_contiguous() || !is_packed(like.view())) {
    return empty(like.shape(), dtype, like.device());
  }
  return allocate(like.shape(), like.strides(), like.numel(), dtype, like.device());
}

Array full(const Shape& shape, Scalar value, DType dtype, Device device) {
  Array out = empty(shape, dtype, device);
  fill_into(value, out);
  return out;
}

Array zeros(const Shape& shape, DType dtype, Device device) {
  return full(shape, 0, dtype, device);
}

Array constant_like(const Array& like, Scalar value) {
  return full({}, value, like.dtype(), like.device()).broadcast(like.shape());
}

Array from_host(const void* data, const Shape& shape, DType dtype, Device device) {
  Array out = empty(shape, dtype, device);
  if (has_values(out)) backend(device).upload(data, out.view().data, byte_count(out));
  return out;
}

Array borrow(const View& view, Device device, std::shared_ptr<void> owner) {
  return {std::make_shared<BorrowedStorage>(device, std::move(owner)), view};
}

Array clone(const Array& x) {
  Array out = empty(x.shape(), x.dtype(), x.device());
  copy_into(x, out);
  return out;
}

Array contiguous(const Array& x) { return x.is_contiguous() ? x : clone(x); }

Array cast(const Array& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Array out = empty_like(x, dtype);
  copy_into(x, out);
  return out;
}

Array transfer(const Array& x, Device device) {
  if (x.device() == device) return x;
  if (device.is_meta()) return empty(x.shape(), x.dtype(), device);
  check_has_values(x.device());
  if (properties(x.device()).has_host_memory) {
    return from_host(contiguous(x).view().data, x.shape(), x.dtype(), device);
  }
  const Array host = empty(x.shape(), x.dtype(), cpu);
  to_host(x, host.view().data);
  return transfer(host, device);
}

Array reshape(const Array& x, const Shape& shape) {
  if (const auto strides = reshaped_strides(x.view(), shape)) return x.restrided(shape, *strides);
  return clone(x).restrided(shape, contiguous_strides(shape));
}

Array concat(const std::vector<Array>& parts, Int dim) {
  Shape shape = parts[0].shape();
  shape[dim] = 0;
  for (const Array& part : parts) shape[dim] += part.size(dim);
  Array out = empty(shape, parts[0].dtype(), parts[0].device());
  Int start = 0;
  for (const Array& part : parts) {
    copy_into(part, out.sliced(dim, start, part.size(dim)));
    start += part.size(dim);
  }
  return out;
}

void copy_into(const Array& source, const Array& target) {
  if (has_values(target)) backend(target.device()).copy(source.view(), target.view());
}

void fill_into(Scalar value, const Array& target) {
  if (has_values(target)) backend(target.device()).fill(value, target.view());
}

Scalar item(const Array& x) {
  if (is_floating_point(x.dtype())) return read_as<double>(x);
  return x.dtype() == boolean ? read_as<bool>(x) : read_as<Int>(x);
}

void to_host(const Array& x, void* destination) {
  if (x.numel() == 0) return;
  backend(x.device()).download(contiguous(x).view().data, destination, byte_count(x));
  raise_failed_check(x.device());
}

}  // namespace sievegrad::detail::compute
