// A convolution and its two gradients are each bilinear, and each one's gradients are the other
// two.

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/kernels/detail/convolution.h>
#include <sievegrad/pattern/detail/relations.h>

namespace sievegrad::detail::prim {
namespace {

using compute::Convolution;

/// The path from the image to the result, or `backwards`. It takes a sparse kernel for a full one.
Path through_windows(const Convolution& job, Device device, bool backwards) {
  const Patches& patches = job.patches;
  const auto side = [](const Sliding& along, bool of_result) {
    return of_result ? along.steps : along.size;
  };
  const auto channels = [&](bool of_result) { return of_result ? job.outputs : patches.channels; };
  Shape shape{job.groups, channels(backwards) / job.groups, side(patches.down, backwards),
              side(patches.across, backwards), patches.batch};
  Path path{1, {route::Reshape{shape}, route::Sum{1}}};
  shape[1] = 1;
  for (const auto& [dim, along] : {std::pair(2, patches.down), std::pair(3, patches.across)}) {
    std::vector<Int> sources;
    for (Int at = 0; at < side(along, !backwards); ++at) {
      for (Int tap = 0; tap < along.kernel; ++tap) {
        sources.push_back(backwards ? along.step(at, tap) : along.pixel(at, tap));
      }
    }
    const IndexMap taps(compute::from_host(sources.data(), std::ssize(sources), int64, device),
                        shape[dim], IndexMap::Sources::MayRepeat);
    shape[dim] = side(along, !backwards);
    Shape by_tap = shape;
    by_tap.insert(dim + 1, along.kernel);
    path = path.then(route::Gather{taps, dim})
               .then(route::Reshape{by_tap})
               .then(route::Sum{dim + 1})
               .then(route::Reshape{shape});
  }
  Shape spread = shape;
  spread[1] = channels(!backwards) / job.groups;
  return path.then(route::Pick{Part(shape).broadcast(spread)})
      .then(route::Reshape{backwards ? job.image_shape() : Shape{job.outputs, patches.columns()}});
}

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
  Reads reads(std::span<const Array> inputs) const {
    return {{{0, {route::Reshape{inputs[0].numel()}, route::Sum{0}}},
             through_windows(job, inputs[1].device(), true)}};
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
  Reads reads(std::span<const Array> inputs) const {
    const Shape column{job.outputs, 1};
    const route::Step by_output = job.matrix.is_sparse()
                                      ? route::SegmentSum{elements_in(column, job.matrix)}
                                      : route::Step(route::Sum{2});
    return {{{0, {by_output, route::Reshape{column}}},
             through_windows(job, inputs[1].device(), false),
             {2, {route::Reshape{column}}}}};
  }
};

}  // namespace

Array convolve(const Convolution& job, const Array& weight, const Array& x, const Array& bias,
               const SparseSource& source) {
  return apply(Convolve{job, source}, weight, x, bias);
}

}  // namespace sievegrad::detail::prim
