// The band loops on panels of patches that never leave a core's caches. Forward, a task is a
// panel. Backward, it is a few input channels: it alone adds to their gradient and to that of their
// weights, panel after panel, so the thread count cannot change a bit.

#include "band_plans.h"
#include "cpu_backend.h"
#include "matrix.h"
#include "patch_runs.h"
#include "pieces.h"
#include "processor.h"

namespace sievegrad::detail::tuned {
namespace {

/// How the columns of the patches are cut.
struct PatchPanels {
  PatchPanels(const SparseConvolution& job, DType dtype) {
    const Int lanes = register_budget(dtype).lanes;
    vectors = std::min(band_vectors, ceil_div(job.patches.columns(), lanes));
    width = vectors * lanes;
    pitch = round_up(width * element_size(dtype), offset_unit);
    count = ceil_div(job.patches.columns(), width);
    threads = threads_for((job.weight.pattern.stored + job.patches.rows()) * count * vectors * 2);
  }

  Int vectors, width, pitch, count;
  int threads;
};

/// A panel takes a little of each of many rows, which the processor does not fetch ahead by itself.
void prefetch_rows(const Matrix& part) {
  if (part.column_step != part.size) return;
  for (Int i = 0; i < part.rows; ++i) {
    for (Int at = 0; at < part.columns * part.size; at += cache_line) {
      __builtin_prefetch(part.data + i * part.row_step + at, 0, 2);
    }
  }
}

/// The panels that every task of backward works on next: as many as stay in a second-level cache.
class Wave {
 public:
  Wave(const Patches& patches, DType image_dtype, const View& dy, const PatchPanels& panels,
       const SlotPlan& plan)
      : patches_(patches),
        dtype_(image_dtype),
        dy_(Matrix::of(dy)),
        panels_(panels),
        plan_(plan),
        capacity_(
            std::clamp<Int>(cache_sizes().level2 / 4 / (dy_.rows * panels.pitch), 1, panels.count)),
        seeds_(capacity_ * plan.bands, (1 + plan.band_rows) * panels.pitch) {}

  /// False after the last panel.
  bool advance() {
    const Int width = panels_.width;
    first += std::ssize(runs);
    runs.clear();
    for (Int panel = first; panel < std::min(first + capacity_, panels_.count); ++panel) {
      runs.emplace_back(patches_, dtype_, panel * width, width);
    }
    parallel_for(panels_.threads, std::ssize(runs) * plan_.bands, [&](Int i, int) {
      const Int row = i % plan_.bands * plan_.band_rows;
      std::fill_n(seeds_[i], panels_.pitch, 0);
      const Int panel = first + i / plan_.bands;
      const auto part = [&](Int p) { return dy_.block(row, p * width, plan_.band_rows, width); };
      if (panel + 1 < panels_.count) prefetch_rows(part(panel + 1));
      pack(part(panel), {seeds_[i] + panels_.pitch, panels_.pitch});
    });
    return !runs.empty();
  }

  const char* seeds(Int i, Int band) const { return seeds_[i * plan_.bands + band]; }

  Int first = 0;
  std::vector<PatchRuns> runs;

 private:
  const Patches& patches_;
  DType dtype_;
  Matrix dy_;
  const PatchPanels& panels_;
  const SlotPlan& plan_;
  Int capacity_;
  Pieces seeds_;
};

}  // namespace

bool CpuBackend::supports(const SparseConvolution& problem) {
  return problem.weight.pattern.stored <= INT32_MAX &&
         problem.patches.taps() <= SlotPlan::largest_block;
}

void CpuBackend::sparse_convolve(const SparseConvolution& job, const View& images, const void* bias,
                                 const View& y) {
  const Patches& patches = job.patches;
  const PatchPanels panels(job, y.dtype);
  const RowPlan& plan = RowPlan::of(job.weight.pattern, panels.pitch, panels.vectors);
  const RowBandLoop loop = row_band_loop(y.dtype, panels.vectors);
  const Matrix out = Matrix::of(y);
  const Pieces scratch(panels.threads, (patches.rows() + plan.band_rows) * panels.pitch);
  parallel_for(panels.threads, panels.count, [&](Int panel, int thread) {
    const Panel gathered{scratch[thread], panels.pitch};
    const Panel sums{gathered.row(patches.rows()), panels.pitch};
    const Int first = panel * panels.width;
    PatchRuns(patches, images.dtype, first, panels.width)
        .unfold(images.data, 0, patches.channels, gathered);
    for (Int band = 0; band < plan.bands(); ++band) {
      const Int row = band * plan.band_rows;
      const void* own_bias =
          bias == nullptr ? nullptr : static_cast<const char*>(bias) + row * out.size;
      const Matrix part = out.block(row, first, plan.band_rows, panels.width);
      prefetch_rows(part);
      loop(plan.band(band, job.weight.values, gathered.data, own_bias, sums));
      copy_matrix(part.laid_on(sums), part);
    }
  });
}

void CpuBackend::sparse_convolve_backward(const SparseConvolution& job, const View& images,
                                          const View& dy, void* dweight, void* dimages) {
  using enum StripResult;
  constexpr Int tallest_block = 256;
  const Patches& patches = job.patches;
  const bool wants_dweight = images.data != nullptr;
  const bool wants_dimages = job.weight.values != nullptr;
  const StripResult result = !wants_dweight ? Sums : wants_dimages ? Both : Dots;
  const PatchPanels panels(job, dy.dtype);
  const Int block_channels =
      std::max<Int>(std::min(tallest_block / patches.taps(), patches.channels / 8), 1);
  const SlotPlan& plan = SlotPlan::of(job.weight.pattern, true, block_channels * patches.taps(),
                                      panels.pitch, panels.vectors);
  const SlotTileLoop loop = slot_tile_loop(result, word_of(dy.dtype), panels.vectors);
  const Int size = element_size(dy.dtype);
  const Pieces slots(2, plan.slots * size);
  const auto values_of = [&](const SlotPlan::Tile& tile) {
    return slots[0] + tile.first_slot * size;
  };
  const auto dots_of = [&](const SlotPlan::Tile& tile) {
    return slots[1] + tile.first_slot * size;
  };
  const Pieces scratch(panels.threads, 2 * plan.block_rows * panels.pitch);
  Wave wave(patches, wants_dweight ? images.dtype : dy.dtype, dy, panels, plan);
  const auto run_block = [&](Int block, int thread) {
    const Int first_channel = block * block_channels;
    const Int channels = std::min(block_channels, patches.channels - first_channel);
    const Panel own{scratch[thread], panels.pitch};
    const Panel sums{own.row(plan.block_rows), panels.pitch};
    for (Int i = 0; i < std::ssize(wave.runs); ++i) {
      const bool is_first = wave.first + i == 0;
      if (wants_dweight) wave.runs[i].unfold(images.data, first_channel, channels, own);
      for (Int band = 0; band < plan.bands; ++band) {
        const SlotPlan::Tile& tile = plan.tile(block, band);
        if (wants_dimages && is_first)
          tile.fill_slots(job.weight.values, dy.dtype, values_of(tile));
        loop({.groups = tile.groups,
              .offsets = tile.offsets.data(),
              .gathered = wave.seeds(i, band),
              .pitch = panels.pitch,
              .values = values_of(tile),
              .sums = sums.data,
              .starts_sums = band == 0,
              .own = own.data,
              .dots = dots_of(tile),
              .adds_to_dots = !is_first});
      }
      if (wants_dimages) wave.runs[i].fold(sums, first_channel, channels, dimages);
    }
  };
  while (wave.advance()) parallel_for(panels.threads, plan.blocks, run_block);
  if (!wants_dweight) return;
  parallel_for(panels.threads, std::ssize(plan.tiles), [&](Int i, int) {
    plan.tiles[i].empty_slots(dots_of(plan.tiles[i]), dy.dtype, dweight);
  });
}

}  // namespace sievegrad::detail::tuned
