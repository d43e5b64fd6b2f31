#include <sievegrad/kernels/detail/compute_extremes.h>

#include "folded.h"

namespace sievegrad::detail::compute {

std::array<Array, 2> extreme_products(ReduceOp op, const Pattern& matrix, const Array& values,
                                      const Array& x, bool counts_ties) {
  const Array y = empty({matrix.rows(), x.size(1)}, x.dtype(), x.device());
  const Array ties = counts_ties ? empty(y.shape(), int32, x.device()) : Array();
  if (has_values(y)) {
    backend(x.device())
        .extreme_products(
            op, {compressed_rows(matrix), data_of(contiguous(values)), matrix.by_column()},
            contiguous(x).view(), y.view(), data_of<std::int32_t>(ties));
  }
  return {y, ties};
}

SpmmGradients extreme_products_backward(const Pattern& matrix, const Array& values, const Array& x,
                                        const Array& y, const Array& shares, bool wants_dvalues,
                                        bool wants_dx) {
  const bool has_terms = has_values(values) && has_values(x);
  const auto gradient = [&](bool wanted, const Array& of) {
    return wanted ? (has_terms ? empty : zeros)(of.shape(), of.dtype(), of.device()) : Array();
  };
  SpmmGradients grads{gradient(wants_dvalues, values), gradient(wants_dx, x)};
  if (has_terms) {
    backend(x.device())
        .extreme_products_backward(
            {compressed_rows(matrix), data_of(contiguous(values)), matrix.by_column()},
            contiguous(x).view(), y.view(), contiguous(shares).view(), data_of(grads.values),
            data_of(grads.x));
  }
  return grads;
}

}  // namespace sievegrad::detail::compute
