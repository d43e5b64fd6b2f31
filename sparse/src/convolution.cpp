#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/convolution.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/convolution.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/observed_pass.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {
namespace {

using compute::Convolution;

Array convolve(const Convolution& job, const Array& weight, const Array& x,
               const Observed& observed = {});
Array image_gradient(const Convolution& job, const Array& weight, const Array& dy,
                     const Observed& observed = {});
Array weight_gradient(const Convolution& job, const Array& x, const Array& dy);

/// All three primitives are linear in each of two operands, and their derivatives are each other.
struct Bilinear {
  Convolution job;
  Observed observed{};  ///< Of the first operand, if that is a sparse weight.

  void show_weight_gradient(const Array& x, const Array& dy) const {
    if (ObservedPass* pass = ObservedPass::current()) pass->add_convolution(observed, {job, x, dy});
  }

  static std::string_view name() { return "convolution"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
};

struct Convolve : Bilinear {
  Array run(const Array& weight, const Array& x, const Array& bias) const {
    return compute::convolve(job, weight, x, bias);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& weight, const Array& x) const {
    Grads grads(3);
    if (needs[0]) show_weight_gradient(x, dy);
    if (is_differentiated(dy, weight, x)) {
      if (needs[0]) grads[0] = weight_gradient(job, x, dy);
      if (needs[1]) grads[1] = image_gradient(job, weight, dy, observed);
    } else if (needs[0] || needs[1]) {
      const auto [of_weight, of_x] =
          compute::convolve_backward(job, needs[1] ? weight : Array(), needs[0] ? x : Array(), dy);
      grads = {of_weight, of_x, {}};
    }
    if (needs[2]) grads[2] = prim::reshape(prim::sum(dy, 1), job.outputs);
    return grads;
  }
};

struct ImageGradient : Bilinear {
  Array run(const Array& weight, const Array& dy) const {
    return compute::convolve_backward(job, weight, {}, dy).x;
  }
  Grads vjp(const Array& seed, const Needs& needs, const Array& weight, const Array& dy) const {
    if (needs[0]) show_weight_gradient(seed, dy);
    return {needs[0] ? weight_gradient(job, seed, dy) : Array(),
            needs[1] ? convolve(job, weight, seed, observed) : Array()};
  }
};

struct WeightGradient : Bilinear {
  Array run(const Array& x, const Array& dy) const {
    return compute::convolve_backward(job, {}, x, dy).weight;
  }
  Grads vjp(const Array& seed, const Needs& needs, const Array& x, const Array& dy) const {
    return {needs[0] ? image_gradient(job, seed, dy) : Array(),
            needs[1] ? convolve(job, seed, x) : Array()};
  }
};

Array convolve(const Convolution& job, const Array& weight, const Array& x,
               const Observed& observed) {
  return apply(Convolve{{job, observed}}, weight, x, Array());
}

Array image_gradient(const Convolution& job, const Array& weight, const Array& dy,
                     const Observed& observed) {
  return apply(ImageGradient{{job, observed}}, weight, dy);
}

Array weight_gradient(const Convolution& job, const Array& x, const Array& dy) {
  return apply(WeightGradient{{job}}, x, dy);
}

/// The weight as the matrix that multiplies the patches: block-diagonal if there are groups.
struct FilterPlan {
  Placement placement;
};

const Placement& filter_matrix(const Pattern& pattern, Int groups) {
  const auto build = [&] {
    const Shape& shape = pattern.shape();
    const Int per_group = product(shape, 1, shape.size());
    const Coordinates all = coordinates(pattern);
    Coordinates at = unravel(ravel(all, shape), {shape[0], per_group});
    const Array group =
        compute::binary(BinaryOp::FloorDivide, at.along[0], std::max<Int>(shape[0] / groups, 1));
    at.along[1] = at.along[1] + group * per_group;
    return FilterPlan{
        place(at, {sparse_csr, {shape[0], per_group * groups}}, IndexMap::Sources::Distinct)};
  };
  return pattern.plan<FilterPlan>(groups, build).placement;
}

}  // namespace

Array convolution(const Patches& patches, Int groups, const Array& x, const Tensor& weight,
                  const Array& bias) {
  Convolve primitive{{{patches, weight.size(0), groups}}};
  Array values = values_of(weight);
  if (weight.is_sparse()) {
    const Placement& placement = filter_matrix(pattern_of(weight), groups);
    primitive.job.matrix = placement.pattern;
    primitive.observed = Observed(pattern_of(weight), values);
    values = values_of(placed(flat_values(weight), placement));
  }
  values = prim::cast(prim::reshape(values, primitive.job.weight_shape()), x.dtype());
  primitive.observed = primitive.observed.through(values);
  const Array y = apply(primitive, values, prim::contiguous(prim::permute(x, {1, 2, 3, 0})), bias);
  const Shape shape{weight.size(0), patches.down.steps, patches.across.steps, patches.batch};
  return prim::permute(prim::reshape(y, shape), {3, 0, 1, 2});
}

}  // namespace sievegrad::detail
