#include <sievegrad/core/detail/fail.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>

namespace sievegrad {

Parts to_parts(const Tensor& x) {
  const detail::ErrorScope scope("to_parts");
  const Description description{x.layout(), x.shape()};
  if (x.layout() == sparse_csr)
    return {description, {x.crow_indices(), x.col_indices(), x.values()}};
  if (x.layout() == sparse_csc)
    return {description, {x.ccol_indices(), x.row_indices(), x.values()}};
  return {description, {x}};
}

Tensor from_parts(const Description& description, const std::vector<Tensor>& tensors) {
  const detail::ErrorScope scope("from_parts");
  const std::size_t expected = description.layout == strided ? 1 : 3;
  if (tensors.size() != expected) {
    detail::fail<ValueError>("a {} tensor has {} parts, not {}.", description.layout, expected,
                             tensors.size());
  }
  if (description.layout == strided) return reshape(tensors[0], description.shape);
  const auto build = description.layout == sparse_csr ? sparse_csr_tensor : sparse_csc_tensor;
  return build(tensors[0], tensors[1], tensors[2], description.shape, {});
}

}  // namespace sievegrad
