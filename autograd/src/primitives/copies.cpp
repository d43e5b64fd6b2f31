#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

struct Clone {
  static constexpr bool passes_values = true;

  static std::string_view name() { return "clone"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  static Array run(const Array& x) { return compute::clone(x); }
  static Array vjp(const Array& dy) { return dy; }
};

struct Cast {
  static constexpr bool passes_values = true;
  DType from;
  DType to;

  static std::string_view name() { return "cast"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  Array run(const Array& x) const { return compute::cast(x, to); }
  Array vjp(const Array& dy) const { return cast(dy, from); }
};

struct Transfer {
  Device from;
  Device to;

  static std::string_view name() { return "transfer"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  Array run(const Array& x) const { return compute::transfer(x, to); }
  Array vjp(const Array& dy) const { return transfer(dy, from); }
};

struct Concat {
  Shape whole;
  Int dim;
  std::vector<Int> lengths;

  static std::string_view name() { return "cat"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Grads vjp(const Array& dy, const Needs& needs) const {
    Grads grads(lengths.size());
    Int start = 0;
    for (std::size_t i = 0; i < lengths.size(); start += lengths[i++]) {
      if (needs[i]) grads[i] = narrow(dy, dim, start, lengths[i]);
    }
    return grads;
  }
  Reads reads() const {
    Reads all{{}, true};
    Int start = 0;
    for (Int i = 0; i < std::ssize(lengths); start += lengths[i++]) {
      all.paths.push_back({i, {}, Part(whole).sliced({dim, whole[dim], start, lengths[i]}), true});
    }
    return all;
  }
  /// The paths would write zeros first.
  Arrays jvp(const Application& call, Arrays tangents, const Shape& batch) const {
    for (std::size_t i = 0; i < tangents.size(); ++i) {
      if (tangents[i].defined()) continue;
      const Array zero = compute::zeros({}, call.inputs[i].dtype(), call.inputs[i].device());
      tangents[i] = zero.broadcast(joined(call.inputs[i].shape(), batch));
    }
    return {concat(tangents, dim)};
  }
};

}  // namespace

Array clone(const Array& x) { return apply(Clone{}, x); }

Array contiguous(const Array& x) { return x.is_contiguous() ? x : clone(x); }

Array cast(const Array& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(Cast{x.dtype(), dtype}, x);
}

Array widen(const Array& x) { return cast(x, accumulation_dtype(x.dtype())); }

Array summable(const Array& x) { return cast(x, info_of(x.dtype()).accumulator); }

Array transfer(const Array& x, Device device) {
  return x.device() == device ? x : apply(Transfer{x.device(), device}, x);
}

Array concat(const std::vector<Array>& parts, Int dim) {
  Array whole = compute::concat(parts, dim);
  if (std::ranges::none_of(parts, is_differentiated<Array>)) return whole;
  Concat primitive{whole.shape(), dim, {}};
  primitive.lengths.reserve(parts.size());
  for (const Array& part : parts) primitive.lengths.push_back(part.size(dim));
  differentiate_linear(primitive, parts, whole);
  return whole;
}

}  // namespace sievegrad::detail::prim
