#include "patch_runs.h"

#include <sievegrad/kernels/detail/host_types.h>

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"

namespace sievegrad::detail::tuned {

PatchRuns::PatchRuns(const Patches& patches, DType dtype, Int first, Int count)
    : patches_(patches), dtype_(dtype), step_(patches.batch == 1 ? patches.across.stride : 1) {
  const Sliding& across = patches.across;
  const Int start_pixel = first / patches.batch;
  runs_.reserve(2 * patches.taps());
  for (Int tap = 0; tap < patches.taps(); ++tap) {
    const Int tap_down = tap / across.kernel;
    const Int tap_across = tap % across.kernel;
    Int down = start_pixel / across.steps;
    Int along = start_pixel % across.steps;
    for (Int at = 0, item = first % patches.batch; at < count; item = 0) {
      const Int length = std::min(patches.batch - item, count - at);
      const Int y = down < patches.down.steps ? patches.down.pixel(down, tap_down) : -1;
      const Int x = across.pixel(along, tap_across);
      const Int source = y < 0 || x < 0 ? -1 : (y * across.size + x) * patches.batch + item;
      PatchRun* last = at > 0 ? &runs_.back() : nullptr;
      if (last != nullptr &&
          source == (last->source < 0 ? -1 : last->source + last->length * step_)) {
        last->length += length;
      } else {
        runs_.push_back({tap, at, source, length});
      }
      at += length;
      if (++along == across.steps) along = 0, ++down;
    }
  }
}

void PatchRuns::unfold_halves(Panel images, Int channels, Panel panel) const {
  constexpr Int shortest_vector_run = 8;
  const MapLoop widen_run = convert_loop(dtype_, float32);
  const auto unfold_as = [&]<class T>(T) {
    for (Int channel = 0; channel < channels; ++channel) {
      T* image = reinterpret_cast<T*>(images.row(channel));
      for (const PatchRun& run : runs_) {
        float* taps =
            reinterpret_cast<float*>(panel.row(channel * patches_.taps() + run.tap)) + run.column;
        if (run.source < 0) {
          std::fill_n(taps, run.length, 0.0F);
        } else if (step_ == 1 && run.length >= shortest_vector_run) {
          convert(widen_run, taps, image + run.source, run.length);
        } else {
          for (Int j = 0; j < run.length; ++j) taps[j] = widen(image[run.source + j * step_]);
        }
      }
    }
  };
  dtype_ == float16 ? unfold_as(Eigen::half{}) : unfold_as(Eigen::bfloat16{});
}

void PatchRuns::run(bool folds, const void* images, Int first_channel, Int channels,
                    Panel panel) const {
  const DType dtype = folds ? accumulation_dtype(dtype_) : dtype_;
  const Int plane = patches_.plane() * element_size(dtype);
  char* start = static_cast<char*>(const_cast<void*>(images)) + first_channel * plane;
  if (is_half(dtype)) return unfold_halves({start, plane}, channels, panel);
  patch_loop(dtype, folds)({runs_, step_, patches_.taps(), channels, {start, plane}, panel});
}

void PatchRuns::unfold(const void* images, Int first_channel, Int channels, Panel panel) const {
  run(false, images, first_channel, channels, panel);
}

void PatchRuns::fold(Panel panel, Int first_channel, Int channels, void* images) const {
  run(true, images, first_channel, channels, panel);
}

void CpuBackend::unfold(const Patches& patches, const View& images, Int first, const View& panel) {
  const PatchRuns runs(patches, images.dtype, first, panel.shape[1]);
  const Panel rows = Matrix::of(panel).panel();
  parallel_ranges(patches.channels, patches.taps() * panel.shape[1], [&](Int begin, Int end) {
    runs.unfold(images.data, begin, end - begin, {rows.row(begin * patches.taps()), rows.pitch});
  });
}

void CpuBackend::fold(const Patches& patches, const View& panel, Int first, const View& images) {
  const PatchRuns runs(patches, images.dtype, first, panel.shape[1]);
  const Panel rows = Matrix::of(panel).panel();
  parallel_ranges(patches.channels, patches.taps() * panel.shape[1], [&](Int begin, Int end) {
    runs.fold({rows.row(begin * patches.taps()), rows.pitch}, begin, end - begin, images.data);
  });
}

}  // namespace sievegrad::detail::tuned
