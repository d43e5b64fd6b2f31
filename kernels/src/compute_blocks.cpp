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
  const BlockMatrix a{
      compressed_rows(pattern), {.shape = pattern.values_shape()}, pattern.by_column()};
  return problem_of(kernel, a, dense.view());
}

void block_spmm_into(const Pattern& pattern, const Array& blocks, const Array& x,
                     const Array& addend, Epilogue epilogue, const Array& y, Tuning tuning) {
  if (!has_values(y)) return;
  Backend& kernels = backend(x.device());
  const Array packed = has_column_major_blocks(blocks) ? blocks : contiguous(blocks);
  if (addend.defined() && epilogue.beta != 0) epilogue.addend = addend.broadcast(y.shape()).view();
  const BlockMatrix a{compressed_rows(pattern), packed.view(), pattern.by_column()};
  kernels.block_spmm(a, x.view(), epilogue, y.view(),
                     given_or_stored(tuning, kernels, problem_of(BlockKernel::Spmm, a, x.view())));
}

Array block_sddmm(const Pattern& pattern, const Array& u, const Array& v, Tuning tuning) {
  Array out = empty(pattern.values_shape(), u.dtype(), u.device());
  if (!has_values(out)) return out;
  Backend& kernels = backend(u.device());
  const BlockMatrix a{compressed_rows(pattern), out.view(), pattern.by_column()};
  kernels.block_sddmm(
      u.view(), v.view(), a,
      given_or_stored(tuning, kernels, problem_of(BlockKernel::Sddmm, a, v.view())));
  return out;
}

}  // namespace sievegrad::detail::compute
