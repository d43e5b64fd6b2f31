// Brings operands into the form that the sparse kernels read, and picks the kernel.

#include "sparse.h"

namespace sievegrad::detail::gpu {
namespace {

/// A dense matrix in packs: its own memory where that will do, else padded scratch space.
class InPacks {
 public:
  enum Use : bool { Read, Write };

  InPacks(Card& card, const View& matrix, Use use) : view_(matrix), unpadded_(matrix) {
    const Int size = pack_bytes / element_size(matrix.dtype);
    const Int width = matrix.shape[1];
    if (matrix.strides[1] == 1 && matrix.strides[0] % size == 0 && width % size == 0 &&
        reinterpret_cast<std::uintptr_t>(matrix.data) % pack_bytes == 0) {
      return;
    }
    scratch_ = DeviceArray(card, matrix.dtype, {matrix.shape[0], (width + size - 1) / size * size});
    view_ = unpadded_ = scratch_.view();
    unpadded_.shape = matrix.shape;
    if (use == Write || matrix.numel() == 0) return;
    if (width % size != 0) card.fill(0, view_);
    card.copy(matrix, unpadded_);
  }

  const View& view() const { return view_; }
  const View& unpadded() const { return unpadded_; }

 private:
  DeviceArray scratch_;
  View view_;
  View unpadded_;
};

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
