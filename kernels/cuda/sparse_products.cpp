// Brings operands into the form that the sparse kernels read, and picks the kernel.

#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

void multiply_by_rows(Card& card, const ByRows& a, const InPacks& x, const void* bias,
                      const View& y) {
  const InPacks out(card, y, InPacks::Write);
  spmm_by_rows(card, a.pattern, a.values, x.view(), bias, out.view());
  if (out.view().data != y.data) card.copy(out.unpadded(), y);
}

}  // namespace

void Card::spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) {
  const ByRows matrix(*this, a, x.dtype);
  const InPacks in(*this, x, InPacks::Read);
  const std::optional<int> threads = tiled_block_threads(*this, matrix.pattern, x);
  if (!threads) return multiply_by_rows(*this, matrix, in, bias, y);
  run_tiled(
      *this,
      {.pattern = matrix.pattern, .x = in.view(), .values = matrix.values, .bias = bias, .y = y},
      *threads);
}

void Card::sddmm(const CompressedRows& pattern, const View& u, const View& v, const View& out) {
  const InPacks right(*this, v, InPacks::Read);
  if (const std::optional<int> threads = tiled_block_threads(*this, pattern, v)) {
    return run_tiled(*this, {.pattern = pattern, .x = right.view(), .u = u, .dots = out}, *threads);
  }
  sddmm_by_entries(*this, pattern, InPacks(*this, u, InPacks::Read).view(), right.view(), out);
}

void Card::spmm_backward(const SparseMatrix& a, const View& x, const View& dy, const View& dvalues,
                         const View& dx) {
  const ByRows back(*this, {a.pattern, a.values, !a.transposed}, x.dtype);
  const InPacks grad(*this, dy, InPacks::Read);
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
  const InPacks input(*this, x, InPacks::Read);
  sddmm_by_entries(*this, a.pattern, (a.transposed ? input : grad).view(),
                   (a.transposed ? grad : input).view(), dvalues);
}

}  // namespace sievegrad::detail::gpu
