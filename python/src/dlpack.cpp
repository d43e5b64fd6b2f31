// DLPack capsules, both with a version (1.x) and without. The structs restate the protocol's binary
// layout, because Debian's header predates version 1.

#include <sievegrad/autograd/detail/outside_writes.h>
#include <sievegrad/core/detail/dlpack_device.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/tensor_impl.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using detail::fail;

struct ElementType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  bool operator==(const ElementType&) const = default;
};

struct Described {
  void* data;
  std::int32_t device_type;
  std::int32_t device_index;
  std::int32_t rank;
  ElementType element;
  Int* shape;
  Int* strides;
  std::uint64_t byte_offset;
};

struct Unversioned {
  static constexpr const char* fresh = "dltensor";
  static constexpr const char* used = "used_dltensor";
  Described tensor;
  void* context;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  static constexpr const char* fresh = "dltensor_versioned";
  static constexpr const char* used = "used_dltensor_versioned";
  std::uint32_t major_version = 1;
  std::uint32_t minor_version = 0;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Described tensor;
};

constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

ElementType element_type(DType dtype) {
  return {detail::info_of(dtype).dlpack_code, static_cast<std::uint8_t>(8 * element_size(dtype)),
          1};
}

DType dtype_from(ElementType element) {
  for (const detail::DTypeInfo& own : detail::dtype_table) {
    if (element_type(own.dtype) == element) return own.dtype;
  }
  fail<DTypeError>("no dtype has DLPack's code {} with {} bits. Convert the array first.",
                   element.code, element.bits);
}

template <class Managed>
py::capsule export_as(X x, std::uint64_t flags) {
  struct Holder {
    detail::Loan loan;
    Shape shape;
    Shape strides;
    Managed managed;
    Holder* next = nullptr;
  };
  detail::refuse_in_trace("__dlpack__", detail::Escape::Value);
  std::unique_ptr<Holder> holder(
      new Holder{detail::Loan(detail::raw_values(x)), x.shape(), x.strides(), {}});
  Managed& managed = holder->managed;
  managed.tensor = {x.data_ptr(),
                    detail::dlpack_type_of(x.device()),
                    x.device().index(),
                    static_cast<std::int32_t>(x.dim()),
                    element_type(x.dtype()),
                    holder->shape.begin(),
                    holder->strides.begin(),
                    0};
  managed.deleter = [](Managed* self) {
    // A loan may hold an import of another loan, and so on. A queue keeps the stack shallow.
    thread_local Holder* waiting = nullptr;
    thread_local bool is_draining = false;
    auto* freed = static_cast<Holder*>(self->context);
    freed->next = std::exchange(waiting, freed);
    if (std::exchange(is_draining, true)) return;
    while (waiting != nullptr) delete std::exchange(waiting, waiting->next);
    is_draining = false;
  };
  if constexpr (std::is_same_v<Managed, Versioned>) managed.flags = flags;
  managed.context = holder.release();
  return py::capsule(&managed, Managed::fresh, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::fresh) == 0) return;  // A consumer has taken it.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::fresh));
    unused->deleter(unused);
  });
}

/// A tensor on the memory at `first`, or a copy where kernels could not use that memory as it is.
Tensor tensor_at(char* first, const Shape& shape, DType dtype, BlobOptions options,
                 bool read_only) {
  if (detail::checked_numel(shape) == 0) return empty(shape, {dtype, options.device});
  if (first == nullptr) fail<ValueError>("the tensor's memory has been freed.");
  const Int size = element_size(dtype);
  Shape strides = options.strides.value_or(detail::contiguous_strides(shape));
  Dims reversed;
  for (Int d = 0; d < shape.size(); ++d) {
    if (strides[d] >= 0) continue;
    first += (shape[d] - 1) * strides[d] * size;
    strides[d] = -strides[d];
    reversed.push_back(d);
  }
  if (reinterpret_cast<std::uintptr_t>(first) % size != 0) {
    const Int bytes = detail::extent({first, dtype, shape, strides}) * size;
    options.strides.reset();
    const auto aligned = std::make_shared<Tensor>(from_blob(first, bytes, uint8, options).clone());
    first = static_cast<char*>(aligned->data_ptr());
    options.owner = aligned;
  }
  options.strides = strides;
  const Tensor shared = from_blob(first, shape, dtype, options);
  if (!reversed.empty()) return flip(shared, reversed);
  return read_only ? shared.clone() : shared;
}

template <class Managed>
Tensor import_as(const py::object& capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::fresh));
  PyCapsule_SetName(capsule.ptr(), Managed::used);
  BlobOptions options;
  options.owner = std::shared_ptr<Managed>(managed, [](Managed* taken) {
    if (taken->deleter != nullptr) taken->deleter(taken);
  });
  bool read_only = false;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major_version != 1) {
      fail<ValueError>("the capsule has DLPack version {}, not 1.", managed->major_version);
    }
    read_only = (managed->flags & read_only_flag) != 0;
  }
  const Described& given = managed->tensor;
  const std::optional device = detail::device_from_dlpack(given.device_type, given.device_index);
  if (!device) {
    fail<DeviceError>("DLPack device type {} is not supported. Move the array to the CPU or CUDA.",
                      given.device_type);
  }
  options.device = *device;
  if (given.strides != nullptr) options.strides = Shape(given.strides, given.strides + given.rank);
  const Shape shape(given.shape, given.shape + given.rank);
  return tensor_at(static_cast<char*>(given.data) + given.byte_offset, shape,
                   dtype_from(given.element), std::move(options), read_only);
}

}  // namespace

Tensor import_capsule(const py::object& capsule) {
  const detail::ErrorScope scope("from_dlpack");
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::fresh) != 0) return import_as<Versioned>(capsule);
  if (PyCapsule_IsValid(capsule.ptr(), Unversioned::fresh) != 0)
    return import_as<Unversioned>(capsule);
  fail<ValueError>("takes an object with __dlpack__, or a DLPack capsule that has not been used.");
}

void bind_dlpack(Binder& b) {
  b.internal("_import_dlpack", import_capsule);
  b.internal("_export_dlpack", [](X x, bool versioned, bool copied, bool read_only) -> py::object {
    const std::uint64_t flags = (copied ? copied_flag : 0) | (read_only ? read_only_flag : 0);
    return versioned ? export_as<Versioned>(x, flags) : export_as<Unversioned>(x, flags);
  });
}

}  // namespace sievegrad::python
