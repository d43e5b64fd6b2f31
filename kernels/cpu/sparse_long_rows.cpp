// Where a wide layer has few active units, each long row of its weight is used about once. The time
// then goes on moving those rows, which is fastest from end to end, and not a panel at a time.

#include "pieces.h"
#include "simd/long_row_loops.h"
#include "sparse_plan.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {

bool multiply_long_rows(const SparseProduct& given) {
  // Dots are the same either way round, and the taller matrix is best read in order.
  const bool turns = given.result == StripResult::Dots && given.gathered.rows > given.own.rows &&
                     given.gathered.rows <= 2 * given.matrix.pattern.stored;
  const SparseProduct product = turns ? given.transposed() : given;
  constexpr Int shortest_bytes = 1024;
  constexpr Int most_uses = 4;  // Of a row of the taller dense matrix, on average.
  const CompressedRows& pattern = product.matrix.pattern;
  const Matrix& gathered = product.gathered;
  const Matrix& sums = product.sums;
  const Int bytes = gathered.columns * gathered.size;
  const Int height = std::max(pattern.rows, pattern.columns);
  if (bytes < shortest_bytes || pattern.stored > most_uses * height || product.holds_pairs ||
      pattern.index_dtype != int32 || !gathered.has_contiguous_rows() ||
      (product.wants_sums() && !sums.has_contiguous_rows()) ||
      (product.wants_dots() && !product.own.has_contiguous_rows()) || has_long_lines(pattern)) {
    return false;
  }
  const TransposePlan* plan = product.matrix.transposed ? &TransposePlan::of(pattern) : nullptr;
  const auto integers = [](const void* data) { return static_cast<const std::int32_t*>(data); };
  const bool is_aligned =
      (reinterpret_cast<std::uintptr_t>(sums.data) | sums.row_step | bytes) % cache_line == 0;
  const LongRows job{.offsets = integers(plan ? plan->offsets.data() : pattern.offsets),
                     .indices = integers(plan ? plan->indices.data() : pattern.indices),
                     .places = plan ? integers(plan->sources.data()) : nullptr,
                     .stored = pattern.stored,
                     .columns = gathered.columns,
                     .gathered = gathered.panel(),
                     .values = product.matrix.values,
                     .bias = product.bias,
                     .sums = sums.panel(),
                     .own = product.own.panel(),
                     .dots = product.dots,
                     .streams = is_aligned && sums.rows * bytes > 16 * cache_sizes().level2};
  const LongRowLoop loop = long_row_loop(product.result, product.dtype);
  const Int rows = product.rows();
  const Int work = (rows + pattern.stored) * gathered.columns / 2;
  const int threads = threads_for(work);
  const Int tasks = std::min(rows, Int{16} * threads);
  const Pieces space(threads, bytes);
  parallel_for(threads, tasks, [&](Int task, int thread) {
    loop(job, rows * task / tasks, rows * (task + 1) / tasks, space[thread]);
  });
  return true;
}

}  // namespace sievegrad::detail::tuned
