#include <sievegrad/core/detail/host_buffer.h>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(element of the panel, element of the images or null)`.
template <class Visit>
void for_each_tap(const Patches& patches, const View& images, Int first, const View& panel,
                  const Visit& visit) {
  with_floating_type(images.dtype, [&]<class T>(T) {
    for (Int row = 0; row < patches.rows(); ++row) {
      T* channel = images.as<T>() + row / patches.taps() * patches.plane();
      for (Int j = 0; j < panel.shape[1]; ++j) {
        const Int source = patches.source(row % patches.taps(), first + j);
        visit(element<Computed<T>>(panel, row, j), source < 0 ? nullptr : channel + source);
      }
    }
  });
}

/// Room for all the patches at once.
struct WholePanel {
  WholePanel(const Patches& patches, DType dtype)
      : memory(patches.rows() * patches.columns() * element_size(dtype)),
        view{memory.data(), dtype, {patches.rows(), patches.columns()}, {patches.columns(), 1}} {}

  HostBuffer<char> memory;
  View view;
};

}  // namespace

void ReferenceBackend::unfold(const Patches& patches, const View& images, Int first,
                              const View& panel) {
  for_each_tap(patches, images, first, panel,
               [](auto& tap, const auto* pixel) { tap = pixel == nullptr ? 0 : widen(*pixel); });
}

void ReferenceBackend::fold(const Patches& patches, const View& panel, Int first,
                            const View& images) {
  for_each_tap(patches, images, first, panel, []<class T>(Computed<T> tap, T* pixel) {
    if (pixel != nullptr) *pixel = narrow<T>(widen(*pixel) + tap);
  });
}

void ReferenceBackend::sparse_convolve(const SparseConvolution& job, const View& images,
                                       const void* bias, const View& y) {
  const WholePanel panel(job.patches, y.dtype);
  unfold(job.patches, images, 0, panel.view);
  spmm(job.weight, panel.view, bias, y);
}

void ReferenceBackend::sparse_convolve_backward(const SparseConvolution& job, const View& images,
                                                const View& dy, void* dweight, void* dimages) {
  const WholePanel panel(job.patches, dy.dtype);
  const CompressedRows& pattern = job.weight.pattern;
  if (images.data != nullptr) {
    unfold(job.patches, images, 0, panel.view);
    sddmm(pattern, dy, panel.view, {dweight, dy.dtype, pattern.stored, 1});
  }
  if (job.weight.values == nullptr) return;
  spmm({pattern, job.weight.values, true}, dy, nullptr, panel.view);
  fold(job.patches, panel.view, 0,
       {dimages, dy.dtype, job.patches.channels * job.patches.plane(), 1});
}

}  // namespace sievegrad::detail
