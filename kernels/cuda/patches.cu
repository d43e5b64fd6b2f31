// Convolutions copy panels of patches out of the images, and pass them to the matrix products.

#include "elements.cuh"

namespace sievegrad::detail::gpu {
namespace {

template <class T>
__global__ void unfold_kernel(Patches patches, const T* images, Int first, Int count,
                              Computed<T>* panel) {
  const Int j = thread_number();
  if (j >= count) return;
  for (Int tap = 0; tap < patches.taps(); ++tap) {
    const Int source = patches.source(tap, first + j);
    for (Int channel = blockIdx.y; channel < patches.channels; channel += gridDim.y) {
      panel[(channel * patches.taps() + tap) * count + j] =
          source < 0 ? Computed<T>(0) : widen(images[channel * patches.plane() + source]);
    }
  }
}

/// Each of the elements from `begin` to `end` of a channel pulls its own terms.
template <class T>
__global__ void fold_kernel(Patches patches, const T* panel, Int first, Int count, T* images,
                            Int begin, Int end) {
  const Int at = begin + thread_number();
  if (at >= end) return;
  const Int pixel = at / patches.batch;
  for (Int tap = 0; tap < patches.taps(); ++tap) {
    const Int y = patches.down.step(pixel / patches.across.size, tap / patches.across.kernel);
    const Int x = patches.across.step(pixel % patches.across.size, tap % patches.across.kernel);
    const Int j = (y * patches.across.steps + x) * patches.batch + at % patches.batch - first;
    if (y < 0 || x < 0 || j < 0 || j >= count) continue;
    for (Int channel = blockIdx.y; channel < patches.channels; channel += gridDim.y) {
      images[channel * patches.plane() + at] += panel[(channel * patches.taps() + tap) * count + j];
    }
  }
}

/// A thread takes several channels, which share its divisions.
Grid over_channels(Int elements, const Patches& patches) {
  Grid grid = threads_for(elements);
  grid.blocks_y = ceil_div(patches.channels, 8);
  return grid;
}

}  // namespace

void Gpu::unfold(const Patches& patches, const View& images, Int first, const View& panel) {
  const Int count = panel.shape[1];
  with_floating_type(images.dtype, [&]<class T>(T) {
    launch(*this, unfold_kernel<T>, over_channels(count, patches), patches, images.as<T>(), first,
           count, panel.as<Computed<T>>());
  });
}

void Gpu::fold(const Patches& patches, const View& panel, Int first, const View& images) {
  const Int count = panel.shape[1];
  const Sliding& down = patches.down;
  const auto start_of_row = [&](Int column, Int reach) {
    const Int row = column / patches.batch / patches.across.steps * down.stride - down.padding;
    return std::clamp<Int>(row + reach, 0, down.size) * patches.across.size * patches.batch;
  };
  const Int begin = start_of_row(first, 0);
  const Int end = start_of_row(first + count - 1, (down.kernel - 1) * down.dilation + 1);
  with_computed_floating_type(panel.dtype, [&]<class T>(T) {
    launch(*this, fold_kernel<T>, over_channels(end - begin, patches), patches, panel.as<T>(),
           first, count, images.as<T>(), begin, end);
  });
}

}  // namespace sievegrad::detail::gpu
