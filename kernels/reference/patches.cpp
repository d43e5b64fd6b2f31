#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(element of the panel, element of the images or null)`.
template <class T, class Visit>
void for_each_tap(const Patches& patches, const View& images, Int first, const View& panel,
                  const Visit& visit) {
  for (Int row = 0; row < patches.rows(); ++row) {
    T* channel = images.as<T>() + row / patches.taps() * patches.plane();
    for (Int j = 0; j < panel.shape[1]; ++j) {
      const Int source = patches.source(row % patches.taps(), first + j);
      visit(element<T>(panel, row, j), source < 0 ? nullptr : channel + source);
    }
  }
}

}  // namespace

void ReferenceBackend::unfold(const Patches& patches, const View& images, Int first,
                              const View& panel) {
  const auto copy = []<class T>(T& tap, const T* pixel) { tap = pixel == nullptr ? 0 : *pixel; };
  if (panel.dtype == float32) return for_each_tap<float>(patches, images, first, panel, copy);
  for_each_tap<double>(patches, images, first, panel, copy);
}

void ReferenceBackend::fold(const Patches& patches, const View& panel, Int first,
                            const View& images) {
  const auto add = []<class T>(T tap, T* pixel) {
    if (pixel != nullptr) *pixel += tap;
  };
  if (panel.dtype == float32) return for_each_tap<float>(patches, images, first, panel, add);
  for_each_tap<double>(patches, images, first, panel, add);
}

}  // namespace sievegrad::detail
