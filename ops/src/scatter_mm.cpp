// The listed products are one product with a BSR matrix, which has blocks[p] at (r, q).

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/scatter_mm.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/entries.h>
#include <sievegrad/sparse/detail/matmul.h>

namespace sievegrad {

using namespace detail;

namespace {

ProductWork scattered_cost(const FinishedCall& call) {
  const double per_item =
      static_cast<double>(call[2].size(0)) / std::max<Int>(call.result.size(0), 1);
  return call.summing(per_item * call[0].size(2), {call[0], call[1]});
}

}  // namespace

const Operation sparse_scatter_mm_op(
    sparse::scatter_mm, "sparse.scatter_mm(blocks, others, indices, size)",
    "Zeros of [size, m, n], with out[r] += blocks[p] @ others[q] for each (r, p, q) in indices.",
    Precision::Lowered, scattered_cost, in::Private);
Tensor sparse::scatter_mm(const Tensor& blocks, const Tensor& others, const Tensor& indices,
                          std::int64_t size) {
  return sparse_scatter_mm_op.call(blocks, others, indices, size, [&] {
    const Array& left = floating_values(blocks);
    const Array& right = strided_values(others);
    check_same_dtype(blocks, others);
    if (left.rank() != 3 || right.rank() != 3 || left.size(2) != right.size(1)) {
      fail<ShapeError>("takes blocks of [P, m, k] and others of [Q, k, n], but received {} and {}.",
                       left.shape(), right.shape());
    }
    if (indices.dim() != 2 || indices.size(1) != 3) {
      fail<ShapeError>("the indices have shape {}, but must be [count, 3]: rows of (r, p, q).",
                       indices.shape());
    }
    const Int height = left.size(1);
    const Int depth = left.size(2);
    const Shape shape{size, height, right.size(2)};
    checked_numel(shape);
    const Coordinates listed =
        unstacked(copy_indices(strided_values(indices).transposed(), "indices"));
    check_index_range(listed.along[0], size, "r");
    check_index_range(listed.along[1], left.size(0), "p");
    check_index_range(listed.along[2], right.size(0), "q");
    const Array picked =
        prim::gather(left, {listed.along[1], left.size(0), IndexMap::Sources::MayRepeat});
    if (height == 0 || depth == 0) {  // No layout has such blocks, but the zeros need gradients.
      const Array terms = prim::gemm(picked, prim::gather(right, {listed.along[2], right.size(0),
                                                                  IndexMap::Sources::MayRepeat}));
      return wrap(prim::segment_sum(terms, {listed.along[0], size, IndexMap::Sources::MayRepeat}));
    }

    const Form form = requested_form(
        sparse_bsr, {checked_numel({size, height}), right.size(0) * depth}, Shape{height, depth});
    const Placement placement = place_cells(
        keys_of({{listed.along[0], listed.along[2]}, listed.count, listed.device}, form), form);
    // Blocks that meet at one place are added first, and a half type would round their sum.
    const bool merges = placement.pattern.stored() < listed.count;
    const Array columns =
        prim::reshape(merges ? prim::widen(right) : right, {form.shape[1], shape[2]});
    const Array out = sparse_times_strided(placed(merges ? prim::widen(picked) : picked, placement),
                                           false, columns);
    return wrap(prim::reshape(prim::cast(out, left.dtype()), shape));
  });
}

}  // namespace sievegrad
