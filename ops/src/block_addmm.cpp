#include "block_addmm.h"

#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/sparse/detail/block_products.h>
#include <sievegrad/sparse/detail/products.h>

namespace sievegrad::detail {

Tensor block_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                   const AddmmOptions& options) {
  const bool swapped = mat2.is_sparse();  // The kernel then gives the transpose.
  const Tensor& sparse = swapped ? mat2 : mat1;
  const Tensor& dense = swapped ? mat1 : mat2;
  if (!runs_on_blocks(pattern_of(sparse), sparse.dtype()) || sparse.is_masked() ||
      dense.is_sparse() || dense.is_masked() || input.is_sparse() || input.is_masked()) {
    return {};
  }
  const auto oriented = [&](const Array& x) { return swapped ? prim::transpose(x) : x; };
  const Tensor a = block_matrix(sparse, {}, swapped);
  const Array x = oriented(values_of(dense));
  const Array addend = oriented(prim::reshape(values_of(input), padded(input.shape(), 2)));
  if (options.out.defined()) {
    const Array& out = values_of(options.out);
    const auto overlaps = [&](const Array& read) { return may_overlap(read.view(), out.view()); };
    if (!overlaps(values_of(a)) && !overlaps(x) && !overlaps(addend)) {
      check_write(out, false);
      compute::block_spmm_into(pattern_of(a), values_of(a), x, addend,
                               {options.alpha, options.beta}, swapped ? out.transposed() : out);
      ++out.storage().version;
      return options.out;
    }
  }
  return wrap(
      oriented(prim::spmm(pattern_of(a), values_of(a), x, addend, {options.alpha, options.beta})));
}

}  // namespace sievegrad::detail
