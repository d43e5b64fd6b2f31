#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

struct Alias {
  static constexpr bool passes_values = true;
  Shape shape;

  static std::string_view name() { return "view"; }
  static constexpr PrimitiveKind kind() {
    return PrimitiveKind::Linear | PrimitiveKind::Elementwise;
  }
  Part region() const { return Part(shape); }
  static Array run(const Array& x) { return x.alias(); }
  static Array vjp(const Array& dy) { return dy; }
};

struct Reshape {
  static constexpr bool passes_values = true;
  Shape from;
  Shape to;

  static std::string_view name() { return "reshape"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Part region() const { return {from, to, {}, 0}; }
  Array run(const Array& x) const { return compute::reshape(x, to); }
  Array vjp(const Array& dy) const { return reshape(dy, from); }
  Reads reads() const { return {{{0, {route::Reshape{to}}}}, true}; }
};

struct Permute {
  // Transposing BSR turns each block of its values, and keeps the blocks in order.
  static constexpr bool passes_values = true;
  Shape from;
  Dims order;

  static std::string_view name() { return "permute"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Part region() const { return Part(from).permuted(order); }
  Array run(const Array& x) const { return x.permuted(order); }
  Array vjp(const Array& dy) const { return permute(dy, inverse_permutation(order)); }
  Reads reads() const { return {{{0, {route::Pick{region()}}}}, true}; }
};

struct Expand {
  Shape from;
  Shape to;

  static std::string_view name() { return "expand"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Part region() const { return Part(from).broadcast(to); }
  Array run(const Array& x) const { return x.broadcast(to); }
  Array vjp(const Array& dy) const { return sum_to(dy, from); }
  static Reads reads() { return {{{0}}, true}; }
};

struct Slice {
  Shape from;
  Window window;

  static std::string_view name() { return "slice"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  Part region() const { return Part(from).sliced(window); }
  Array run(const Array& x) const { return window.of(x); }
  Gradient vjp(const Array& dy) const { return {dy, region()}; }
  Reads reads() const { return {{{0, {route::Pick{region()}}}}, true}; }
};

struct Pick {
  Part part;

  static std::string_view name() { return "pick"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Linear; }
  std::optional<Part> region() const {
    return part.is_listed() ? std::nullopt : std::optional(part);
  }
  Array run(const Array& x) const { return read_part(x, part); }
  Gradient vjp(const Array& dy) const { return {dy, part}; }
  Reads reads() const { return {{{0, {route::Pick{part}}}}, true}; }
};

template <class Primitive>
Array apply_view(const Primitive& primitive, const Array& x) {
  Array out = apply(primitive, x);
  if (&out.storage() == &x.storage()) mark_as_view(out, x);
  return out;
}

}  // namespace

Array view(const Array& x) { return apply_view(Alias{x.shape()}, x); }

Array reshape(const Array& x, const Shape& shape) {
  return x.shape() == shape ? x : apply_view(Reshape{x.shape(), shape}, x);
}

Array permute(const Array& x, const Dims& order) {
  return std::is_sorted(order.begin(), order.end()) ? x : apply_view(Permute{x.shape(), order}, x);
}

Array swap_dims(const Array& x, Int a, Int b) {
  if (a == b) return x;
  Dims order = dims_below(x.rank());
  std::swap(order[a], order[b]);
  return permute(x, order);
}

Array transpose(const Array& x) { return swap_dims(x, x.rank() - 2, x.rank() - 1); }

Array expand(const Array& x, const Shape& shape) {
  return x.shape() == shape ? x : apply_view(Expand{x.shape(), shape}, x);
}

Array slice(const Array& x, const Window& window) {
  return window.length == window.size ? x : apply_view(Slice{x.shape(), window}, x);
}

Array narrow(const Array& x, Int dim, Int start, Int length) {
  return slice(x, {.dim = dim, .size = x.size(dim), .start = start, .length = length});
}

Array pick(const Array& x, const Part& part) { return apply_view(Pick{part}, x); }

}  // namespace sievegrad::detail::prim
