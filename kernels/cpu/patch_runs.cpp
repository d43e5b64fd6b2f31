#include "patch_runs.h"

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

void PatchRuns::run(bool folds, const void* images, Int first_channel, Int channels,
                    Panel panel) const {
  const Int plane = patches_.plane() * element_size(dtype_);
  char* start = static_cast<char*>(const_cast<void*>(images)) + first_channel * plane;
  patch_loop(dtype_, folds)({runs_, step_, patches_.taps(), channels, {start, plane}, panel});
}

void PatchRuns::unfold(const void* images, Int first_channel, Int channels, Panel panel) const {
  run(false, images, first_channel, channels, panel);
}

void PatchRuns::fold(Panel panel, Int first_channel, Int channels, void* images) const {
  run(true, images, first_channel, channels, panel);
}

void CpuBackend::unfold(const Patches& patches, const View& images, Int first, const View& panel) {
  const PatchRuns runs(patches, panel.dtype, first, panel.shape[1]);
  const Panel rows = Matrix::of(panel).panel();
  parallel_ranges(patches.channels, patches.taps() * panel.shape[1], [&](Int begin, Int end) {
    runs.unfold(images.data, begin, end - begin, {rows.row(begin * patches.taps()), rows.pitch});
  });
}

void CpuBackend::fold(const Patches& patches, const View& panel, Int first, const View& images) {
  const PatchRuns runs(patches, panel.dtype, first, panel.shape[1]);
  const Panel rows = Matrix::of(panel).panel();
  parallel_ranges(patches.channels, patches.taps() * panel.shape[1], [&](Int begin, Int end) {
    runs.fold({rows.row(begin * patches.taps()), rows.pitch}, begin, end - begin, images.data);
  });
}

}  // namespace sievegrad::detail::tuned
