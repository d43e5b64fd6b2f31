#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_relu_chain.h>
#include <sievegrad/pattern/detail/matrices.h>
#include <sievegrad/sparse/detail/matmul.h>
#include <sievegrad/sparse/detail/products.h>
#include <sievegrad/sparse/detail/relu_chain.h>

namespace sievegrad::detail {
namespace {

bool is_in_panels(const Array& x) { return x.rank() == 3; }

Array out_of_panels(const Array& x) {
  if (!is_in_panels(x)) return x;
  return prim::reshape(prim::swap_dims(x, 0, 1), {x.size(1), x.size(0) * x.size(2)});
}

/// What the layer multiplies.
Array activation_of(const Array& x) {
  return is_in_panels(x) ? out_of_panels(prim::unary({UnaryOp::Relu}, x)) : x;
}

/// A relu(x) + bias, or A x + bias for the first layer, whose x is a plain matrix.
struct ChainedSpmm {
  Pattern pattern;
  Int result_panel_width;  ///< 0 for the last layer, whose result is a plain matrix.

  static std::string_view name() { return "sparse matmul with relu"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }

  Array run(const Array& values, const Array& x, const Array& bias) const {
    return compute::chained_spmm(pattern, values, x, bias, result_panel_width);
  }

  static Saved<2> save(const Array& values, const Array& x, const Array& /*bias*/,
                       const Array& /*y*/) {
    return {saved_for(x, values), is_in_panels(x) ? x : saved_for(values, x)};
  }

  Grads vjp(const Array& dy, const Needs& needs, const Array& values, const Array& x) const {
    Grads grads(3);
    if ((needs[0] || needs[1]) && x.defined() && !is_differentiated(dy, values, x)) {
      auto both = compute::chained_spmm_backward(pattern, values, x, dy, needs[0], needs[1]);
      grads[0] = std::move(both.values);
      grads[1] = std::move(both.x);
    } else {
      if (needs[0]) grads[0] = prim::sddmm(pattern, out_of_panels(dy), activation_of(x));
      if (needs[1]) grads[1] = to_x(out_of_panels(dy), values, x);
    }
    if (needs[2]) {
      const Array columns = is_in_panels(dy) ? prim::sum(dy, {0}) : dy;
      grads[2] = prim::sum_to(prim::transpose(prim::reshape(
                                  columns, {pattern.rows(), columns.numel() / pattern.rows()})),
                              pattern.rows());
    }
    return grads;
  }

  Reads reads(std::span<const Array> inputs) const {
    const Array& x = inputs[1];
    const Int batch = x.numel() / pattern.columns();
    Reads all = spmm_reads(pattern);
    std::vector<route::Step>& steps = all.paths[1].steps;
    const auto swapping = [](const Shape& shape) {
      return route::Pick{Part(shape).permuted({1, 0, 2})};
    };
    if (is_in_panels(x)) {
      steps.insert(steps.begin(), {swapping(x.shape()), route::Reshape{{x.size(1), batch}}});
    }
    if (result_panel_width > 0) {
      const Shape cut{pattern.rows(), batch / result_panel_width, result_panel_width};
      steps.insert(steps.end(), {route::Reshape{cut}, swapping(cut)});
    }
    all.paths.push_back({2, {route::Reshape{{pattern.rows(), 1}}}});
    return all;
  }

  /// The kernels give a tangent that nothing differentiates again.
  Arrays jvp(const Application& call, const Arrays& tangents, const Shape& batch) const {
    const Array& values = call.inputs[0];
    const Array& x = call.inputs[1];
    if (!batch.empty() || !(tangents[0].defined() || tangents[1].defined()) ||
        is_differentiated(values, x, tangents[0], tangents[1], tangents[2])) {
      return {};
    }
    if (!tangents[1].defined()) return {run(tangents[0], x, tangents[2])};
    const Array passed =
        is_in_panels(x)
            ? compute::contiguous(compute::unary_gradient({UnaryOp::Relu}, tangents[1], x, false))
            : tangents[1];
    const Array total =
        compute::chained_spmm(pattern, values, passed, tangents[2], result_panel_width, false);
    if (tangents[0].defined()) {
      compute::binary_into(BinaryOp::Add, total, run(tangents[0], x, {}), total);
    }
    return {total};
  }

  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {{pattern}, out_of_panels(dy), activation_of(x)};
  }

  Array to_x(const Array& dy, const Array& values, const Array& x) const {
    Array dx = prim::spmm(pattern.transposed(), values, dy);
    if (!x.defined() || !is_in_panels(x)) return dx;
    dx = prim::swap_dims(prim::reshape(dx, {x.size(1), x.size(0), x.size(2)}), 0, 1);
    return prim::where(compute::compare(CompareOp::LessEqual, x, 0), 0, dx);
  }
};

/// Whether `t` is unmasked, and has the dtype and the device of `x`.
bool goes_with(const Tensor& t, const Array& x) {
  return !t.is_masked() && t.dtype() == x.dtype() && t.device() == x.device();
}

bool continues_chain(const AffineTensors& layer, const Array& x, Int features) {
  const auto& [weight, bias] = layer;
  if (!weight.defined() || !goes_with(weight, x) || weight.dim() != 2 || features == 0 ||
      (weight.layout() != sparse_csr && weight.layout() != sparse_coo) ||
      pattern_of(weight).form().dense_dim != 0 || weight.size(1) != features) {
    return false;
  }
  if (bias.defined() &&
      (!goes_with(bias, x) || bias.is_sparse() || bias.shape() != Shape(weight.size(0)))) {
    return false;
  }
  const Int batch = x.numel() / x.shape().back();
  return compute::chain_panel_width(matrix_plan(pattern_of(weight)).matrix, x.dtype(), batch) > 0;
}

}  // namespace

Int chain_length(const Tensor& input, std::span<const AffineTensors> layers) {
  if (!input.defined() || input.is_sparse() || input.is_masked() || input.dim() == 0 ||
      input.device().is_meta()) {
    return 0;
  }
  const Array& x = values_of(input);
  Int count = 0;
  for (Int features = x.shape().back();
       count < std::ssize(layers) && continues_chain(layers[count], x, features); ++count) {
    features = layers[count].weight.size(0);
  }
  return count;
}

Array relu_chain(const Array& x, std::span<const AffineTensors> layers) {
  const Shape leading = part_of(x.shape(), 0, x.rank() - 1);
  const Int batch = checked_numel(leading);
  Array y = prim::transpose(prim::reshape(x, {batch, x.shape().back()}));
  for (const auto& [weight, bias] : layers) {
    const MatrixPlan plan = matrix_plan(pattern_of(weight));
    const bool is_last = &weight == &layers.back().weight;
    y = apply(ChainedSpmm{plan.matrix,
                          is_last ? 0 : compute::chain_panel_width(plan.matrix, x.dtype(), batch)},
              matrix_values(plan, weight), y, bias.defined() ? values_of(bias) : Array());
  }
  return prim::reshape(prim::transpose(y), joined(leading, y.size(0)));
}

}  // namespace sievegrad::detail
