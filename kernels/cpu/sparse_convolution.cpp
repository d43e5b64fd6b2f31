// The strip loops on panels of patches that never leave a core's caches. Forward, a task is a
// panel. Backward, it is a few input channels: it alone adds to their gradient and to that of their
// weights, panel after panel, so the thread count cannot change a bit.

#include "cpu_backend.h"
#include "matrix.h"
#include "parallel.h"
#include "patch_runs.h"
#include "processor.h"
#include "sparse_plan.h"

namespace sievegrad::detail::tuned {
namespace {

/// The weight's matrix, or its transpose, made ready once for all the panels.
class PanelWeight {
 public:
  /// Strips are a multiple of `row_group` rows tall, and about `tallest`.
  PanelWeight(const SparseConvolution& job, StripResult result, DType dtype, bool transposed,
              Int row_group, Int tallest)
      : rows(transposed ? job.weight.pattern.columns : job.weight.pattern.rows),
        strip_rows(std::min(rows, std::max<Int>(tallest / row_group, 1) * row_group)),
        strips(ceil_div(rows, strip_rows)),
        pattern_(job.weight.pattern),
        size_(element_size(dtype)) {
    const RegisterBudget budget = register_budget(dtype);
    const Int vectors =
        std::min(budget.strip_vectors, ceil_div(job.patches.columns(), budget.lanes));
    width = vectors * budget.lanes;
    pitch = width * size_;
    panels = ceil_div(job.patches.columns(), width);
    const Int columns = transposed ? pattern_.rows : pattern_.columns;
    Tiling tiling = choose_tiling(rows, columns, pattern_.stored, pitch, 1);
    if (tiling.strip_rows > 0) tiling.strip_rows = strip_rows;
    if (transposed || tiling.strip_rows > 0) plan = &plan_for(pattern_, transposed, tiling);
    values_ = job.weight.values;
    if (plan != nullptr && values_ != nullptr) {
      ordered_ = HostBuffer<char>(pattern_.stored * size_);
      plan->from_pattern_order(values_, size_, ordered_.data());
      values_ = ordered_.data();
    }
    const bool compact = pattern_.index_dtype == int32 && columns <= longest_plain_sum;
    loop = strip_loop({result, dtype, vectors, compact});
    threads = threads_for((pattern_.stored + job.patches.rows()) * panels * vectors * 2);
  }

  Int height(Int strip) const { return std::min(strip_rows, rows - strip * strip_rows); }

  Strip strip(Int index, Panel gathered) const {
    const Int first = index * strip_rows;
    return {.runs = plan != nullptr ? plan->runs(first, height(index))
                                    : whole_rows(pattern_.index_dtype, pattern_.offsets,
                                                 pattern_.indices, first, height(index)),
            .gathered = gathered,
            .values = values_};
  }

  Int rows, strip_rows, strips;
  Int width, pitch, panels;
  int threads;
  const SparsePlan* plan = nullptr;
  StripLoop loop;

 private:
  CompressedRows pattern_;
  Int size_;
  const void* values_;
  HostBuffer<char> ordered_;
};

/// The panels that every task of backward works on next: as many as stay in a second-level cache.
class Wave {
 public:
  Wave(const Patches& patches, DType image_dtype, const View& dy, const PanelWeight& weight)
      : patches_(patches),
        dtype_(image_dtype),
        dy_(Matrix::of(dy)),
        weight_(weight),
        panel_bytes_(dy_.rows * weight.pitch),
        capacity_(std::clamp<Int>(cache_sizes().level2 / 4 / panel_bytes_, 1, weight.panels)),
        seeds_(capacity_ * panel_bytes_) {}

  /// False after the last panel.
  bool advance() {
    first += std::ssize(runs);
    runs.clear();
    for (Int panel = first; panel < std::min(first + capacity_, weight_.panels); ++panel) {
      runs.emplace_back(patches_, dtype_, panel * weight_.width, weight_.width);
    }
    parallel_for(weight_.threads, std::ssize(runs), [&](Int i, int) {
      pack(dy_.block(0, (first + i) * weight_.width, dy_.rows, weight_.width), seeds(i));
    });
    return !runs.empty();
  }

  Panel seeds(Int i) const { return {seeds_.data() + i * panel_bytes_, weight_.pitch}; }

  Int first = 0;
  std::vector<PatchRuns> runs;

 private:
  const Patches& patches_;
  DType dtype_;
  Matrix dy_;
  const PanelWeight& weight_;
  Int panel_bytes_;
  Int capacity_;
  HostBuffer<char> seeds_;
};

}  // namespace

void CpuBackend::sparse_convolve(const SparseConvolution& job, const View& images, const void* bias,
                                 const View& y) {
  const Patches& patches = job.patches;
  const PanelWeight matrix(job, StripResult::Sums, y.dtype, false, 1, usual_strip_rows);
  const Matrix out = Matrix::of(y);
  const Int own_bytes = round_up((patches.rows() + matrix.strip_rows) * matrix.pitch, cache_line);
  const HostBuffer<char> scratch(matrix.threads * own_bytes);
  parallel_for(matrix.threads, matrix.panels, [&](Int panel, int thread) {
    const Panel gathered{scratch.data() + thread * own_bytes, matrix.pitch};
    const Int first = panel * matrix.width;
    PatchRuns(patches, images.dtype, first, matrix.width)
        .unfold(images.data, 0, patches.channels, gathered);
    for (Int index = 0; index < matrix.strips; ++index) {
      const Int row = index * matrix.strip_rows;
      Strip strip = matrix.strip(index, gathered);
      strip.sums = {gathered.row(patches.rows()), matrix.pitch};
      if (bias != nullptr) strip.bias = static_cast<const char*>(bias) + row * out.size;
      matrix.loop(strip);
      const Matrix part = out.block(row, first, matrix.strip_rows, matrix.width);
      copy_matrix(part.laid_on(strip.sums), part);
    }
  });
}

void CpuBackend::sparse_convolve_backward(const SparseConvolution& job, const View& images,
                                          const View& dy, void* dweight, void* dimages) {
  using enum StripResult;
  const Patches& patches = job.patches;
  const Int taps = patches.taps();
  const bool wants_dweight = images.data != nullptr;
  const bool wants_dimages = job.weight.values != nullptr;
  const StripResult result = !wants_dweight ? Sums : wants_dimages ? Both : Dots;
  const PanelWeight matrix(job, result, dy.dtype, true, taps,
                           std::min<Int>(usual_strip_rows, patches.rows() / 8));
  Wave wave(patches, wants_dweight ? images.dtype : dy.dtype, dy, matrix);
  const Int size = element_size(dy.dtype);
  const HostBuffer<char> dots(wants_dweight ? job.weight.pattern.stored * size : 0);
  const Int strip_bytes = round_up(matrix.strip_rows * matrix.pitch, cache_line);
  const HostBuffer<char> scratch(2 * strip_bytes * matrix.threads);
  const auto run_strip = [&](Int index, int thread) {
    const Int first_channel = index * matrix.strip_rows / taps;
    const Int channels = matrix.height(index) / taps;
    Strip strip = matrix.strip(index, {});
    strip.own = {scratch.data() + 2 * strip_bytes * thread, matrix.pitch};
    strip.sums = {strip.own.data + strip_bytes, matrix.pitch};
    strip.dots = dots.data();
    for (Int i = 0; i < std::ssize(wave.runs); ++i) {
      const PatchRuns& runs = wave.runs[i];
      if (wants_dweight) runs.unfold(images.data, first_channel, channels, strip.own);
      strip.gathered = wave.seeds(i);
      strip.add_to_dots = wave.first + i > 0;
      matrix.loop(strip);
      if (wants_dimages) runs.fold(strip.sums, first_channel, channels, dimages);
    }
  };
  while (wave.advance()) parallel_for(matrix.threads, matrix.strips, run_strip);
  if (wants_dweight) matrix.plan->to_pattern_order(dots.data(), size, dweight);
}

}  // namespace sievegrad::detail::tuned
