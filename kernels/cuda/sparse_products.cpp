// Brings operands into the form that the sparse kernels read, and picks the kernel.

#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

void multiply_by_rows(Gpu& gpu, const ByRows& a, const InVectors& x, const void* bias,
                      const View& y) {
  const InVectors out(gpu, y, InVectors::Write);
  spmm_by_rows(gpu, a.pattern, a.values, x.view(), bias, out.view());
  if (out.view().data != y.data) gpu.copy(out.unpadded(), y);
}

}  // namespace

void Gpu::spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) {
  const ByRows matrix(*this, a, x.dtype);
  const InVectors in(*this, x, InVectors::Read);
  const std::optional<int> threads = tiled_block_threads(*this, matrix.pattern, x);
  if (!threads) return multiply_by_rows(*this, matrix, in, bias, y);
  run_tiled(
      *this,
      {.pattern = matrix.pattern, .x = in.view(), .values = matrix.values, .bias = bias, .y = y},
      *threads);
}

void Gpu::sddmm(const CompressedRows& pattern, const View& u, const View& v, const View& out) {
  const InVectors right(*this, v, InVectors::Read);
  if (const std::optional<int> threads = tiled_block_threads(*this, pattern, v)) {
    return run_tiled(*this, {.pattern = pattern, .x = right.view(), .u = u, .dots = out}, *threads);
  }
  sddmm_by_entries(*this, pattern, InVectors(*this, u, InVectors::Read).view(), right.view(), out);
}

void Gpu::spmm_backward(const SparseMatrix& a, const View& x, const View& dy, const View& dvalues,
                        const View& dx) {
  const ByRows back(*this, {a.pattern, a.values, !a.transposed}, x.dtype);
  const InVectors grad(*this, dy, InVectors::Read);
  if (const std::optional<int> threads = tiled_block_threads(*this, back.pattern, dy)) {
    const TiledProducts both{.pattern = back.pattern,
                             .x = grad.view(),
                             .values = back.values,
                             .y = dx,
                             .u = x,
                             .dots = dvalues,
                             .targets = back.sources};
    return run_tiled(*this, both, *threads);
  }
  multiply_by_rows(*this, back, grad, nullptr, dx);
  const InVectors input(*this, x, InVectors::Read);
  sddmm_by_entries(*this, a.pattern, (a.transposed ? input : grad).view(),
                   (a.transposed ? grad : input).view(), dvalues);
}

}  // namespace sievegrad::detail::gpu
