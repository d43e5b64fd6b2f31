// The values of a sparse x sparse product and of its two gradients: each is a dot of two sparse
// rows for every entry of a known pattern, which needs no table and no atomics.

#include "elements.cuh"
#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

struct Run {
  Elements indices, values;
  Int begin, end;

  __device__ Int length() const { return end - begin; }
};

struct SparseRows {
  SparseRows(const ByRows& matrix, DType dtype)
      : offsets(matrix.pattern.offsets, matrix.pattern.index_dtype),
        indices(matrix.pattern.indices, matrix.pattern.index_dtype),
        values(matrix.values, dtype) {}

  __device__ Run row(Int i) const {
    return {indices, values, offsets.index(i), offsets.index(i + 1)};
  }

  Elements offsets, indices, values;
};

/// Looks each index of the shorter row up in the longer one.
template <class C>
__device__ C sparse_dot(Run shorter, Run longer) {
  C total = 0;
  for (Int k = shorter.begin; k < shorter.end; ++k) {
    const Int index = shorter.indices.index(k);
    longer.begin = count_below(longer.indices, longer.end, index, longer.begin);
    if (longer.length() == 0) break;
    if (longer.indices.index(longer.begin) != index) continue;
    const C term = math::combine(ReduceOp::Prod, shorter.values.load<C>(k),
                                 longer.values.load<C>(longer.begin));
    total = math::combine(ReduceOp::Sum, total, term);
  }
  return total;
}

template <class C>
__global__ void sparse_dots_kernel(Elements rows, Elements columns, Int stored, SparseRows u,
                                   SparseRows v, Elements out) {
  const Int k = thread_number();
  if (k >= stored) return;
  const Run left = u.row(rows.index(k));
  const Run right = v.row(columns.index(k));
  const bool swaps = right.length() < left.length();
  out.store(k, sparse_dot<C>(swaps ? right : left, swaps ? left : right));
}

}  // namespace

void Gpu::spgemm_values(Factor wanted, const SpgemmPatterns& patterns, const void* first,
                        const void* second, const View& out) {
  // Each of C B^T, A^T C and A B is the product u v^T, sampled on a pattern.
  struct Sampled {
    CompressedRows pattern;
    SparseMatrix u, v;
  };
  const auto& [a, b, c] = patterns;
  const Sampled job = wanted == Factor::Left    ? Sampled{a, {c, second}, {b, first}}
                      : wanted == Factor::Right ? Sampled{b, {a, first, true}, {c, second, true}}
                                                : Sampled{c, {a, first}, {b, second, true}};
  const CompressedRows& pattern = job.pattern;
  const ByRows left(*this, job.u, out.dtype);
  const ByRows right(*this, job.v, out.dtype);
  const View& rows = entry_rows(*this, pattern);
  with_computed_type(out.dtype, [&]<class C>(C) {
    launch(*this, sparse_dots_kernel<C>, threads_for(pattern.stored), rows,
           Elements(pattern.indices, pattern.index_dtype), pattern.stored,
           SparseRows(left, out.dtype), SparseRows(right, out.dtype), out);
  });
}

}  // namespace sievegrad::detail::gpu
