#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail::prim {
namespace {

bool is_column_major(const Array& x) { return x.strides()[1] == 1 && x.strides()[2] > 1; }

/// a b, column-major on request: the gradient of `w.t()` should reach `w` without a copy.
Array product(const Array& a, const Array& b, bool column_major) {
  return column_major ? transpose(gemm(transpose(b), transpose(a))) : gemm(a, b);
}

struct Gemm {
  bool a_column_major;
  bool b_column_major;

  static std::string_view name() { return "matmul"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  static Array run(const Array& a, const Array& b) { return compute::gemm(a, b); }
  Grads vjp(const Array& dy, const Needs& needs, const Array& a, const Array& b) const {
    Grads grads(2);
    if (needs[0]) grads[0] = product(dy, transpose(b), a_column_major);
    if (needs[1]) grads[1] = product(transpose(a), dy, b_column_major);
    return grads;
  }
  static Reads reads() { return {{{0, {route::Sum{2}}}, {1, {route::Sum{1}}}}}; }

  /// A batch of tangents makes one wider product of each factor.
  static Arrays jvp(const Application& call, const Arrays& tangents, const Shape& batch) {
    if (batch.empty()) return {};
    const auto times = [&](const Array& left, const Array& right) {
      const Array wide = reshape(right, {right.size(0), right.size(1), right.size(2) * batch[0]});
      return reshape(gemm(left, wide), {left.size(0), left.size(1), right.size(2), batch[0]});
    };
    const Array second = tangents[1].defined() ? times(call.inputs[0], tangents[1]) : Array();
    if (!tangents[0].defined()) return {second};
    const Array first =
        swap_dims(times(transpose(call.inputs[1]), swap_dims(tangents[0], 1, 2)), 1, 2);
    return {second.defined() ? first + second : first};
  }
};

}  // namespace

Array gemm(const Array& a, const Array& b) {
  return apply(Gemm{is_column_major(a), is_column_major(b)}, a, b);
}

}  // namespace sievegrad::detail::prim
