#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

struct Clone {
  static constexpr bool passes_values = true;

  static std::string_view name() { return "clone"; }
  static Array run(const Array& x) { return compute::clone(x); }
  static Grads vjp(const Array& dy, const Saved&, const Needs&) { return {dy}; }
};

struct Cast {
  static constexpr bool passes_values = true;
  DType from;
  DType to;

  static std::string_view name() { return "cast"; }
  Array run(const Array& x) const { return compute::cast(x, to); }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const { return {cast(dy, from)}; }
};

struct Transfer {
  Device from;
  Device to;

  static std::string_view name() { return "transfer"; }
  Array run(const Array& x) const { return compute::transfer(x, to); }
  Grads vjp(const Array& dy, const Saved&, const Needs&) const { return {transfer(dy, from)}; }
};

struct Concat {
  Int dim;
  std::vector<Int> lengths;

  static std::string_view name() { return "cat"; }
  Grads vjp(const Array& dy, const Saved&, const Needs& needs) const {
    Grads grads(lengths.size());
    Int start = 0;
    for (std::size_t i = 0; i < lengths.size(); start += lengths[i++]) {
      if (needs[i]) grads[i] = narrow(dy, dim, start, lengths[i]);
    }
    return grads;
  }
};

}  // namespace

Array clone(const Array& x) { return apply(Clone{}, x); }

Array contiguous(const Array& x) { return x.is_contiguous() ? x : clone(x); }

Array cast(const Array& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(Cast{x.dtype(), dtype}, x);
}

Array widen(const Array& x) { return cast(x, compute::accumulation_dtype(x.dtype())); }

Array summable(const Array& x) { return is_floating_point(x.dtype()) ? widen(x) : cast(x, int64); }

Array transfer(const Array& x, Device device) {
  return x.device() == device ? x : apply(Transfer{x.device(), device}, x);
}

// `apply` takes a fixed count of inputs, so this one records itself.
Array concat(const std::vector<Array>& parts, Int dim) {
  Array out = compute::concat(parts, dim);
  if (!is_grad_enabled() || std::none_of(parts.begin(), parts.end(), requires_grad)) return out;
  Concat primitive{dim, {}};
  for (const Array& part : parts) primitive.lengths.push_back(part.size(dim));
  auto node = make_node<PrimitiveNode<Concat>>(std::move(primitive));
  for (const Array& part : parts) node->inputs.push_back(edge_of(part));
  out.history().edge = {std::move(node)};
  return out;
}

}  // namespace sievegrad::detail::prim
