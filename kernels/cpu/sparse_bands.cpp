// Products by the plans of band_plans.h. Dense columns are cut into panels, whose rows fit a few
// registers. Sums follow the order of the entries and dots that of the panels, so the thread count
// cannot change a bit.

#include "band_plans.h"
#include "packing.h"
#include "parallel.h"
#include "pieces.h"
#include "sparse_plan.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

/// Shares a product's dense columns evenly among panels.
class Panels {
 public:
  explicit Panels(const SparseProduct& product)
      : packing(product.dense_dtype, false),
        total_vectors_(ceil_div(product.gathered.columns, packing.lanes)),
        count(ceil_div(total_vectors_, band_vectors)),
        vectors(ceil_div(total_vectors_, count)),
        pitch(round_up(vectors * packing.vector_bytes, offset_unit)),
        threads(
            threads_for((product.matrix.pattern.stored + product.rows() + product.gathered.rows) *
                        total_vectors_ * 2)) {}

  Matrix part_of(Matrix matrix, InPanels form, Int panel, Int first_row, Int rows) const {
    if (form.step != 0) {
      matrix.data += panel * form.step;
      return matrix.block(first_row, 0, rows, pitch / packing.size);
    }
    const Int first = first_vector(panel);
    return matrix.block(first_row, first * packing.lanes, rows,
                        (first_vector(panel + 1) - first) * packing.lanes);
  }

  /// Loops of three and four vectors share their plans, so a panel may use the narrower one.
  Int vectors_of(Int panel) const {
    return std::max(std::min<Int>(vectors, 3), first_vector(panel + 1) - first_vector(panel));
  }

  bool usable_in_place(const Matrix& part) const {
    return part.size == packing.size && part.column_step == part.size && part.row_step == pitch &&
           part.columns * part.size == pitch &&
           reinterpret_cast<std::uintptr_t>(part.data) % packing.vector_bytes == 0;
  }

  void pack(const Matrix& part, InPanels form, char* space) const {
    if (!form.is_rectified) return packing.pack(part, {space, pitch});
    UnaryFunction relu{UnaryOp::Relu};
    void* const operands[]{space, part.data, &relu};
    unary_loop(relu.op, packing.dtype)(operands, part.rows * part.columns);
  }

  /// Where the loops read `part`.
  const char* packed(const Matrix& part, InPanels form, char* space) const {
    if (!form.is_rectified && usable_in_place(part)) return part.data;
    pack(part, form, space);
    return space;
  }

  /// Writes to `part` the gradient that `sums` is behind the ReLU of `activations`.
  void unpack_through_relu(char* sums, const char* activations, const Matrix& part) const {
    UnaryFunction relu{UnaryOp::Relu};
    void* const operands[]{part.data, sums, const_cast<char*>(activations), &relu};
    unary_gradient_loop(relu.op, packing.dtype)(operands, part.rows * part.columns);
  }

  /// Where the loops write `part`, before `unpack`.
  char* place_for(const Matrix& part, char* space) const {
    return usable_in_place(part) ? part.data : space;
  }

  void unpack(char* sums, const Matrix& part) const {
    if (sums != part.data) packing.unpack({sums, pitch}, part);
  }

  Packing packing;

 private:
  Int first_vector(Int panel) const { return total_vectors_ * panel / count; }

  Int total_vectors_;

 public:
  Int count;
  Int vectors;
  Int pitch;
  int threads;
};

const void* bias_from(const SparseProduct& product, Int row) {
  if (product.bias == nullptr) return nullptr;
  return static_cast<const char*>(product.bias) + row * element_size(product.dtype);
}

/// A task is one band against one panel. Each thread packs the panels that it meets, unless they
/// are too large for its cache.
void multiply_by_rows(const SparseProduct& product, const Panels& panels) {
  const RowPlan& plan = RowPlan::of(product.matrix.pattern, panels.pitch, panels.vectors);
  const Matrix& x = product.gathered;
  const InPanels form = product.gathered_panels;
  const Int panel_bytes = x.rows * panels.pitch;
  const bool shares_panels = panel_bytes > 4 * cache_sizes().level2;
  const Pieces packed(shares_panels ? 1 : panels.threads, panel_bytes);
  const Pieces sums(panels.threads, plan.band_rows * panels.pitch);
  const auto run_band = [&](Int panel, Int band, const char* gathered, int thread) {
    const Int row = band * plan.band_rows;
    const Matrix out =
        panels.part_of(product.sums, product.sums_panels, panel, row, plan.band_rows);
    char* place = panels.place_for(out, sums[thread]);
    row_band_loop(product.dtype, panels.vectors_of(panel))(plan.band(
        band, product.matrix.values, gathered, bias_from(product, row), {place, panels.pitch}));
    panels.unpack(place, out);
  };
  if (!shares_panels) {
    std::vector<std::pair<Int, const char*>> held(panels.threads, {-1, nullptr});
    return parallel_for(panels.threads, panels.count * plan.bands(), [&](Int task, int thread) {
      const Int panel = task / plan.bands();
      if (held[thread].first != panel) {
        held[thread] = {
            panel, panels.packed(panels.part_of(x, form, panel, 0, x.rows), form, packed[thread])};
      }
      run_band(panel, task % plan.bands(), held[thread].second, thread);
    });
  }
  for (Int panel = 0; panel < panels.count; ++panel) {
    const bool in_place =
        !form.is_rectified && panels.usable_in_place(panels.part_of(x, form, panel, 0, x.rows));
    parallel_ranges(in_place ? 0 : x.rows, panels.pitch / 4, [&](Int begin, Int end) {
      panels.pack(panels.part_of(x, form, panel, begin, end - begin), form,
                  packed[0] + begin * panels.pitch);
    });
    parallel_for(panels.threads, plan.bands(), [&](Int band, int thread) {
      run_band(panel, band, in_place ? x.data : packed[0], thread);
    });
  }
}

/// The rows of a block, so that its sums and its own rows stay in the second-level cache.
Int rows_per_block(const Panels& panels) {
  return std::min(cache_sizes().level2 / 4 / panels.pitch, SlotPlan::largest_block) / 16 * 16;
}

/// A task is one block against a share of the panels. The first share adds up its dots as it goes.
/// The others keep each panel's apart, until a second step adds them in the same order.
class SlotProduct {
 public:
  SlotProduct(const SparseProduct& product, const Panels& panels)
      : product_(product),
        panels_(panels),
        size_(element_size(product.dtype)),
        natural_blocks_(ceil_div(product.rows(), rows_per_block(panels))),
        shares_(natural_blocks_ >= Int{2} * panels.threads
                    ? 1
                    : std::min<Int>(panels.count, panels.threads)),
        plan_(choose_plan()),
        share_panels_(choose_share_panels()),
        // Threads that cut the pattern's rows would write to the same cache lines of the result.
        defers_dots_(product.wants_dots() &&
                     (shares_ > 1 || (plan_.transposed && plan_.blocks > natural_blocks_))),
        keeps_values_(panels.count > shares_),
        keeps_dots_(defers_dots_ || panels.count > 1),
        values_(slot_arrays(product.wants_sums(), keeps_values_, shares_)),
        dots_(slot_arrays(product.wants_dots(), keeps_dots_, 1 + (shares_ - 1) * share_panels_)),
        own_(product.wants_dots() ? panels.threads : 0, plan_.block_rows * panels.pitch),
        sums_(product.wants_sums() ? panels.threads : 0, plan_.block_rows * panels.pitch),
        gathered_(panels.threads, (1 + plan_.band_rows) * panels.pitch) {}

  void run() const {
    for (Int wave = 0; wave < panels_.count; wave += shares_ * share_panels_) {
      const Int wave_end = std::min(wave + shares_ * share_panels_, panels_.count);
      parallel_for(panels_.threads, shares_ * plan_.blocks, [&](Int task, int thread) {
        const Int share = task / plan_.blocks;
        const Int first = wave + share * share_panels_;
        for (Int panel = first; panel < std::min(first + share_panels_, wave_end); ++panel) {
          const Int dots_array = share == 0 ? 0 : 1 + panel - wave - share_panels_;
          multiply({task % plan_.blocks, panel, share, dots_array, thread});
        }
      });
      if (!defers_dots_) continue;
      parallel_for(panels_.threads, std::ssize(plan_.tiles), [&](Int tile, int) {
        add_dots(plan_.tiles[tile], wave_end - wave - share_panels_, wave_end == panels_.count);
      });
    }
  }

 private:
  struct Task {
    Int block;
    Int panel;
    Int share;
    Int dots_array;
    int thread;
  };

  const SlotPlan& choose_plan() const {
    const Int blocks = shares_ == panels_.threads
                           ? natural_blocks_
                           : round_up(natural_blocks_, ceil_div(panels_.threads, shares_));
    return SlotPlan::of(product_.matrix.pattern, product_.matrix.transposed,
                        round_up(ceil_div(product_.rows(), blocks), 16), panels_.pitch,
                        panels_.vectors);
  }

  /// A wave takes all the panels, unless their separate dots would overflow the caches.
  Int choose_share_panels() const {
    const Int all = ceil_div(panels_.count, shares_);
    if (shares_ == 1 || !product_.wants_dots()) return all;
    const Int waves = ceil_div(all * plan_.slots * size_, 4 * cache_sizes().level2);
    return ceil_div(all, waves);
  }

  /// What a single panel uses is held for one tile at a time, and so never leaves the cache.
  Pieces slot_arrays(bool wanted, bool kept, Int count) const {
    if (!wanted) return {0, 0};
    return kept ? Pieces(count, plan_.slots * size_)
                : Pieces(panels_.threads, plan_.most_tile_slots * size_);
  }

  void multiply(const Task& task) const {
    const Int row = task.block * plan_.block_rows;
    const Int pitch = panels_.pitch;
    const auto block_of = [&](const Matrix& matrix, InPanels form) {
      return panels_.part_of(matrix, form, task.panel, row, plan_.block_rows);
    };
    const Matrix own = block_of(product_.own, product_.own_panels);
    const Matrix sums = block_of(product_.sums, product_.sums_panels);
    const bool passes_relu = product_.own_panels.is_rectified;
    char* gathered = gathered_[task.thread];
    std::fill_n(gathered, pitch, 0);
    SlotTile job{{}, nullptr, gathered, pitch};
    job.bias = bias_from(product_, row);
    job.adds_to_dots = task.share == 0 && task.panel > 0;
    if (product_.wants_dots())
      job.own = panels_.packed(own, product_.own_panels, own_[task.thread]);
    if (product_.wants_sums())
      job.sums = passes_relu ? sums_[task.thread] : panels_.place_for(sums, sums_[task.thread]);
    const SlotTileLoop loop =
        slot_tile_loop(product_.result, product_.word(), panels_.vectors_of(task.panel));
    for (Int band = 0; band < plan_.bands; ++band) {
      const SlotPlan::Tile& tile = plan_.tile(task.block, band);
      if (product_.wants_sums()) job.values = values_of(tile, task);
      if (product_.wants_dots()) {
        job.dots =
            keeps_dots_ ? dots_[task.dots_array] + tile.first_slot * size_ : dots_[task.thread];
      }
      if (tile.places.size() > 0) {
        panels_.packing.pack(panels_.part_of(product_.gathered, product_.gathered_panels,
                                             task.panel, band * plan_.band_rows, plan_.band_rows),
                             {gathered + pitch, pitch});
      }
      job.groups = tile.groups;
      job.offsets = tile.offsets.data();
      job.starts_sums = band == 0;
      loop(job);
      if (product_.wants_dots() && !defers_dots_ && task.panel + 1 == panels_.count) {
        tile.empty_slots(job.dots, product_.dtype, product_.dots);
      }
    }
    if (!product_.wants_sums()) return;
    if (!passes_relu) return panels_.unpack(job.sums, sums);
    panels_.unpack_through_relu(job.sums, product_.wants_dots() ? job.own : own.data, sums);
  }

  /// A share puts the values into slots at its first panel.
  const void* values_of(const SlotPlan::Tile& tile, const Task& task) const {
    char* slots =
        keeps_values_ ? values_[task.share] + tile.first_slot * size_ : values_[task.thread];
    if (task.panel == task.share * share_panels_) {
      tile.fill_slots(product_.matrix.values, product_.dtype, slots);
    }
    return slots;
  }

  void add_dots(const SlotPlan::Tile& tile, Int separate, bool is_last) const {
    char* total = dots_[0] + tile.first_slot * size_;
    for (Int i = 1; i <= separate; ++i) {
      void* const operands[]{total, total, dots_[i] + tile.first_slot * size_};
      binary_loop(BinaryOp::Add, product_.dtype)(operands, tile.offsets.size());
    }
    if (is_last) tile.empty_slots(total, product_.dtype, product_.dots);
  }

  const SparseProduct& product_;
  const Panels& panels_;
  Int size_;
  Int natural_blocks_;
  Int shares_;
  const SlotPlan& plan_;
  Int share_panels_;  ///< In each wave.
  bool defers_dots_;
  bool keeps_values_;
  bool keeps_dots_;
  Pieces values_;
  Pieces dots_;
  Pieces own_;
  Pieces sums_;
  Pieces gathered_;
};

/// Whether tiles repay their plan, and the copies of dense rows. Dots round differently without
/// them, so this reads nothing but the pattern and the width.
bool suits_tiles(const SparseProduct& product, const Panels& panels, bool by_rows) {
  constexpr Int fewest_entries = 256;
  constexpr double shortest_run = 3;
  constexpr Int fewest_uses = 6;  // Of each dense row that is copied.
  const CompressedRows& pattern = product.matrix.pattern;
  if (pattern.stored < fewest_entries || pattern.stored > INT32_MAX ||
      pattern.stored < fewest_uses * std::max(pattern.rows, pattern.columns)) {
    return false;
  }
  const auto cuts_well = [&](Int size, Int piece, double fewest) {
    return size <= piece || product.density() * piece >= fewest;
  };
  // Each block copies the gathered rows again.
  return cuts_well(product.gathered.rows, gathered_per_tile(pattern, panels.pitch), shortest_run) &&
         (by_rows || cuts_well(product.rows(), rows_per_block(panels), fewest_uses)) &&
         !has_long_lines(pattern);
}

}  // namespace

bool multiply_in_bands(const SparseProduct& given) {
  // Dots are the same either way round, and the pattern's rows make the longer segments.
  const SparseProduct product = given.result == StripResult::Dots ? given.transposed() : given;
  const Panels panels(product);
  const bool by_rows = !product.matrix.transposed && !product.wants_dots();
  if (!suits_tiles(product, panels, by_rows)) return false;
  // Sums along rows need no plan, and round alike without one.
  if (by_rows && !repays_plan(product.matrix.pattern, panels.count * panels.vectors)) return false;
  by_rows ? multiply_by_rows(product, panels) : SlotProduct(product, panels).run();
  return true;
}

bool suits_bands_both_ways(const SparseProduct& product) {
  const Panels panels(product);
  SparseProduct backward = product.transposed();
  backward.gathered.rows = product.rows();
  return suits_tiles(product, panels, true) && suits_tiles(backward, panels, false);
}

void multiply_chained(const SparseProduct& product) {
  const Panels panels(product);
  product.matrix.transposed ? SlotProduct(product, panels).run()
                            : multiply_by_rows(product, panels);
}

}  // namespace sievegrad::detail::tuned
