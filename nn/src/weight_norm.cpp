#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/nn/detail/weight_norm.h>
#include <sievegrad/nn/parametrize.h>
#include <sievegrad/ops/comparison.h>
#include <sievegrad/ops/elementwise.h>
#include <sievegrad/ops/reduction.h>

namespace sievegrad {

using namespace detail;

namespace {

Tensor weight_lengths(const Tensor& v, std::optional<Int> dim) {
  if (!dim || *dim == -1) return vector_norm(v, 2);
  if (*dim < -v.dim() || *dim >= v.dim())
    fail<IndexError>("weight_norm: shape {} has no dimension {}.", v.shape(), *dim);
  Dims others;
  for (Int d = 0; d < v.dim(); ++d) {
    if (d != wrap_dim(*dim, v.dim())) others.push_back(d);
  }
  return (others.empty() ? abs(v) : vector_norm(v, 2, others, true)).to_dense();
}

class WeightNorm final : public nn::utils::parametrize::Parametrization {
 public:
  explicit WeightNorm(std::optional<Int> dim) : dim_(dim) {}
  Tensors right_inverse(const Tensor& weight) override {
    return {initial_lengths(weight, dim_), weight};
  }
  Tensor compute(const Tensors& originals) override {
    return weight_of_length(originals[0], originals[1], dim_);
  }
  bool keeps_pattern() const override { return true; }

 private:
  std::optional<Int> dim_;
};

}  // namespace

Tensor detail::weight_of_length(const Tensor& g, const Tensor& v, std::optional<Int> dim) {
  const Tensor lengths = weight_lengths(v, dim);
  // A sparse weight may have rows that store nothing, whose gradients must not be 0 / 0.
  return v * (g / where(lengths == 0, 1, lengths));
}

Tensor detail::initial_lengths(const Tensor& weight, std::optional<Int> dim) {
  const Tensor lengths = weight_lengths(weight, dim);
  // With a length of 0, an empty row would get no gradient even after it has grown entries.
  return where(lengths == 0, mean(lengths), lengths);
}

void nn::utils::parametrizations::weight_norm(Module& module, const std::string& name,
                                              std::optional<Int> dim) {
  if (parametrize::is_parametrized(module, name)) {
    fail<ValueError>("weight_norm: '{}' is computed already. Call remove_parametrizations first.",
                     name);
  }
  parametrize::register_parametrization(module, name, WeightNorm(dim), true);
}

}  // namespace sievegrad
