// One thread owns each line of the matrix, so the thread count cannot change a bit.

#include "cpu_backend.h"
#include "parallel.h"
#include "simd/extreme_loops.h"
#include "sparse_plan.h"

namespace sievegrad::detail::tuned {
namespace {

/// Completes `job` with the lines that the pass follows, and runs it on all of them.
void follow_lines(ExtremePass pass, const SparseMatrix& a, DType dtype, ExtremeLines job) {
  const CompressedRows& pattern = a.pattern;
  Int lines = pattern.rows;
  job.offsets = pattern.offsets;
  job.indices = pattern.indices;
  job.values = a.values;
  if (a.transposed != (pass == ExtremePass::ToFactor)) {
    const TransposePlan& plan = TransposePlan::of(pattern);
    lines = pattern.columns;
    job.offsets = plan.offsets.data();
    job.indices = plan.indices.data();
    job.sources = plan.sources.data();
  }
  const ExtremeLoop loop = extreme_loop(pass, dtype, pattern.index_dtype);
  parallel_ranges(lines, (1 + pattern.stored / lines) * (4 + job.width / 4),
                  [&](Int begin, Int end) { loop(job, begin, end); });
}

}  // namespace

void CpuBackend::extreme_products(ReduceOp op, const SparseMatrix& a, const View& x, const View& y,
                                  std::int32_t* ties) {
  follow_lines(op == ReduceOp::Max ? ExtremePass::Largest : ExtremePass::Smallest, a, x.dtype,
               {.width = x.shape[1], .x = x.data, .y = y.data, .ties = ties});
}

void CpuBackend::extreme_products_backward(const SparseMatrix& a, const View& x, const View& y,
                                           const View& shares, void* dvalues, void* dx) {
  for (const auto& [pass, gradient] :
       {std::pair(ExtremePass::ToValues, dvalues), std::pair(ExtremePass::ToFactor, dx)}) {
    if (gradient == nullptr) continue;
    follow_lines(pass, a, x.dtype,
                 {.width = x.shape[1],
                  .x = x.data,
                  .y = y.data,
                  .shares = shares.data,
                  .gradient = gradient});
  }
}

}  // namespace sievegrad::detail::tuned
