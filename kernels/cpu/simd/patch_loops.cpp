#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/patch_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T, bool Folds>
HWY_INLINE void move_run(T* pixels, Int step, Int length, T* taps) {
  Int j = 0;
  for (; step == 1 && j + lanes<T> <= length; j += lanes<T>) {
    if constexpr (Folds) {
      store(hn::Add(load(pixels + j), load(taps + j)), pixels + j);
    } else {
      store(load(pixels + j), taps + j);
    }
  }
  for (; j < length; ++j) {
    if constexpr (Folds) {
      pixels[j * step] += taps[j];
    } else {
      taps[j] = pixels[j * step];
    }
  }
}

/// The next panel mostly reads on where this one stops, and the next channel lies `pitch` bytes on.
/// Short runs in many channels are more streams than the processor follows by itself.
template <class T>
HWY_INLINE void prefetch_next(const T* pixels, Int length, Int pitch) {
  constexpr Int line = 64 / sizeof(T);
  if (length > 4 * line) return;
  for (Int j = 0; j < length; j += line) {
    __builtin_prefetch(pixels + length + j, 0, 2);
    __builtin_prefetch(reinterpret_cast<const char*>(pixels + j) + pitch);
  }
}

template <class T, bool Folds>
void move_patches(const PatchMoves& shared_moves) {
  const PatchMoves moves = shared_moves;  // A copy, which the stores cannot change.
  for (Int channel = 0; channel < moves.channels; ++channel) {
    T* image = row_of<T>(moves.images, channel);
    for (const PatchRun& run : moves.runs) {
      T* taps = row_of<T>(moves.panel, channel * moves.taps + run.tap) + run.column;
      if (run.source >= 0) {
        prefetch_next(image + run.source, run.length, moves.images.pitch);
        move_run<T, Folds>(image + run.source, moves.step, run.length, taps);
      } else if (!Folds) {
        for (Int j = 0; j < run.length; j += lanes<T>) {
          store_up_to(run.length - j, splat(T(0)), taps + j);
        }
      }
    }
  }
}

PatchLoop find_patch_loop(DType dtype, bool folds) {
  if (dtype == float32) return folds ? move_patches<float, true> : move_patches<float, false>;
  return folds ? move_patches<double, true> : move_patches<double, false>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

PatchLoop patch_loop(DType dtype, bool folds) {
  return SIEVEGRAD_CHOSEN(find_patch_loop)(dtype, folds);
}

}  // namespace sievegrad::detail::tuned
#endif
