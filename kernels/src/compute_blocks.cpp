#include <sievegrad/kernels/detail/compute_blocks.h>
#include <sievegrad/kernels/detail/tuning_table.h>

#include "folded.h"

namespace sievegrad::detail::compute {
namespace {

std::vector<Int> given_or_stored(Tuning given, Backend& kernels, const BlockProblem& problem) {
  return given.empty() ? stored_tuning(kernels, problem) : std::vector(given.begin(), given.end());
}

}  // namespace

BlockProblem block_problem(BlockKernel kernel, const Pattern& pattern, const Array& dense) {
  return {.kernel = kernel,
          .dtype = dense.dtype(),
          .rows = pattern.rows(),
          .columns = pattern.columns(),
          .block_height = pattern.form().blocksize[0],
          .block_width = pattern.form().blocksize[1],
          .stored = pattern.stored(),
          .width = dense.size(1),
          .transposed = pattern.by_column(),
          .column_major = is_column_major(dense.view())};
}

void block_spmm_into(const Pattern& pattern, const Array& blocks, const Array& x,
                     const Array& addend, Epilogue epilogue, const Array& y, Tuning tuning) {
  if (!has_values(y)) return;
  Backend& kernels = backend(x.device());
  const std::vector<Int> chosen =
      given_or_stored(tuning, kernels, block_problem(BlockKernel::Spmm, pattern, x));
  const Array packed = has_column_major_blocks(blocks) ? blocks : contiguous(blocks);
  if (addend.defined() && epilogue.beta != 0) epilogue.addend = addend.broadcast(y.shape()).view();
  kernels.block_spmm({compressed_rows(pattern), packed.view(), pattern.by_column()}, x.view(),
                     epilogue, y.view(), chosen);
}

Array block_sddmm(const Pattern& pattern, const Array& u, const Array& v, Tuning tuning) {
  Array out = empty(pattern.values_shape(), u.dtype(), u.device());
  if (!has_values(out)) return out;
  Backend& kernels = backend(u.device());
  const std::vector<Int> chosen =
      given_or_stored(tuning, kernels, block_problem(BlockKernel::Sddmm, pattern, v));
  kernels.block_sddmm(u.view(), v.view(),
                      {compressed_rows(pattern), out.view(), pattern.by_column()}, chosen);
  return out;
}

}  // namespace sievegrad::detail::compute
