// A convolution and its two gradients are each bilinear, and each one's gradients are the other
// two.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/convolution.h>

namespace sievegrad::detail::prim {
namespace {

using compute::Convolution;

struct WeightGradient {
  Convolution job;

  static std::string_view name() { return "convolution"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& x, const Array& dy) const {
    return compute::convolve_backward(job, {}, x, dy).weight;
  }
  Grads vjp(const Array& seed, const Needs& needs, const Array& x, const Array& dy) const;
};

struct ImageGradient {
  Convolution job;
  SparseSource source{};

  static std::string_view name() { return "convolution"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& weight, const Array& dy) const {
    return compute::convolve_backward(job, weight, {}, dy).x;
  }
  Grads vjp(const Array& seed, const Needs& needs, const Array& weight, const Array& dy) const {
    return {needs[0] ? apply(WeightGradient{job}, seed, dy) : Array(),
            needs[1] ? convolve(job, weight, seed, {}, source) : Array()};
  }
  GradientFactors gradient_factors(const Array& seed, const Array& dy) const {
    return {source, dy, seed, &job};
  }
};

Grads WeightGradient::vjp(const Array& seed, const Needs& needs, const Array& x,
                          const Array& dy) const {
  return {needs[0] ? apply(ImageGradient{job}, seed, dy) : Array(),
          needs[1] ? convolve(job, seed, x) : Array()};
}

struct Convolve {
  Convolution job;
  SparseSource source;

  static std::string_view name() { return "convolution"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::Bilinear; }
  Array run(const Array& weight, const Array& x, const Array& bias) const {
    return compute::convolve(job, weight, x, bias);
  }
  Grads vjp(const Array& dy, const Needs& needs, const Array& weight, const Array& x) const {
    Grads grads(3);
    if (is_differentiated(dy, weight, x)) {
      if (needs[0]) grads[0] = apply(WeightGradient{job}, x, dy);
      if (needs[1]) grads[1] = apply(ImageGradient{job, source}, weight, dy);
    } else if (needs[0] || needs[1]) {
      const auto [dweight, dx] =
          compute::convolve_backward(job, needs[1] ? weight : Array(), needs[0] ? x : Array(), dy);
      grads = {dweight, dx, {}};
    }
    if (needs[2]) grads[2] = reshape(sum(dy, 1, accumulation_dtype(dy.dtype())), job.outputs);
    return grads;
  }
  GradientFactors gradient_factors(const Array& dy, const Array& x) const {
    return {source, dy, x, &job};
  }
};

}  // namespace

Array convolve(const Convolution& job, const Array& weight, const Array& x, const Array& bias,
               const SparseSource& source) {
  return apply(Convolve{job, source}, weight, x, bias);
}

}  // namespace sievegrad::detail::prim
