// Dense columns are cut into panels whose rows fit a few registers, and sparse rows into strips.
// A task is one strip against one panel. Sums run along a row in column order and dots add up in
// panel order, so the thread count cannot change a bit.

#include "parallel.h"
#include "processor.h"
#include "sparse_plan.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

/// Rows of the gathered operand that one task packs.
constexpr Int packed_piece = 512;

/// A task's rows, at most.
constexpr Int tallest_strip = 256;

class PanelProduct {
 public:
  explicit PanelProduct(const SparseProduct& product)
      : product_(product), pattern_(product.matrix.pattern), size_(product.gathered.size) {
    const RegisterBudget budget = register_budget(product.dtype);
    const Int vectors = ceil_div(product.gathered.columns, budget.lanes);
    lanes_ = budget.lanes;
    panels_ = ceil_div(vectors, budget.strip_vectors);
    panel_width_ = ceil_div(vectors, panels_) * lanes_;
    panel_bytes_ = round_up(product.gathered.rows * panel_width_ * size_, cache_line);
    threads_ =
        threads_for((pattern_.stored + product.rows() + product.gathered.rows) * vectors * 2);
    // Each thread gets a panel of its own if that stays in its cache; else they share one.
    const bool private_panels = panel_bytes_ <= 4 * cache_sizes().level2;
    wave_ = private_panels ? std::min<Int>(threads_, panels_) : 1;
    cached_ = panel_bytes_ <= cache_sizes().level2;
    strip_rows_ =
        std::min(round_up(ceil_div(product.rows(), Int{8} * threads_), 16), tallest_strip);
    if (product.matrix.transposed) plan_ = &TransposePlan::of(pattern_);
  }

  void run() {
    const bool sums = product_.wants_sums();
    const bool dots = product_.wants_dots();
    const Int value_bytes = pattern_.stored * size_;
    const bool reorders = plan_ != nullptr;
    const HostBuffer<char> ordered_values(sums && reorders ? value_bytes : 0);
    values_ = reorders ? ordered_values.data() : product_.matrix.values;
    if (sums && reorders) {
      plan_->from_pattern_order(product_.matrix.values, size_, ordered_values.data());
    }
    const HostBuffer<char> ordered_dots(dots && reorders ? value_bytes : 0);
    dots_ = reorders ? ordered_dots.data() : static_cast<char*>(product_.dots);
    more_dots_ = HostBuffer<char>(dots ? (wave_ - 1) * value_bytes : 0);
    strip_bytes_ = round_up(strip_rows_ * panel_width_ * size_, cache_line);
    strip_space_ = HostBuffer<char>(strip_bytes_ * 2 * threads_);

    for (Int first = 0; first < panels_; first += wave_) {
      const Int count = std::min(wave_, panels_ - first);
      pack_wave(first, count);
      const Int strips = ceil_div(product_.rows(), strip_rows_);
      parallel_for(threads_, count * strips, [&](Int task, int thread) {
        run_strip(first + task / strips, task % strips * strip_rows_, thread);
      });
      for (Int slot = 1; dots && slot < count; ++slot) {
        cpu_backend().binary(BinaryOp::Add, entries(dots_), entries(dots_of(slot)), entries(dots_));
      }
    }
    if (dots && reorders) plan_->to_pattern_order(dots_, size_, product_.dots);
  }

 private:
  View entries(char* data) const { return {data, product_.dtype, pattern_.stored, 1}; }

  /// The first panel of a wave adds to the total; the others wait their turn in arrays of their
  /// own.
  char* dots_of(Int slot) const {
    return slot == 0 ? dots_ : more_dots_.data() + (slot - 1) * pattern_.stored * size_;
  }

  /// Panels come from the two halves of the columns by turns. Of two threads, each then keeps the
  /// half of a batch that elementwise loops give it, and activations stay in its core's cache.
  Matrix part_of(const Matrix& matrix, Int panel, Int first_row, Int rows) const {
    const Int place = panel % 2 * ceil_div(panels_, 2) + panel / 2;
    return matrix.block(first_row, place * panel_width_, rows, panel_width_);
  }

  Int pitch_of(const Matrix& part) const { return round_up(part.columns, lanes_) * size_; }

  /// Rows with gaps between them would fill only some of a cache's sets.
  bool usable_in_place(const Matrix& part) const {
    return part.column_step == size_ && part.columns % lanes_ == 0 &&
           (!cached_ || part.row_step == pitch_of(part));
  }

  Panel gathered_panel(Int panel) const {
    const Matrix part = part_of(product_.gathered, panel, 0, product_.gathered.rows);
    if (usable_in_place(part)) return part.panel();
    return {packed_.data() + panel % wave_ * panel_bytes_, pitch_of(part)};
  }

  void pack_wave(Int first, Int count) {
    const Matrix& gathered = product_.gathered;
    const auto in_place = [&](Int panel) {
      return usable_in_place(part_of(gathered, panel, 0, 1));
    };
    Int ready = 0;
    while (ready < count && in_place(first + ready)) ++ready;
    if (ready == count) return;
    if (packed_.size() == 0) packed_ = HostBuffer<char>(wave_ * panel_bytes_);
    const Int pieces = ceil_div(gathered.rows, packed_piece);
    parallel_for(threads_, count * pieces, [&](Int task, int) {
      const Int panel = first + task / pieces;
      if (in_place(panel)) return;
      const Int first_row = task % pieces * packed_piece;
      const Panel to = gathered_panel(panel);
      pack(part_of(gathered, panel, first_row, packed_piece), {to.row(first_row), to.pitch});
    });
  }

  Runs runs_of(Int first_row, Int rows) const {
    if (plan_ != nullptr) {
      return whole_rows(plan_->index_dtype, plan_->offsets.data(), plan_->indices.data(), first_row,
                        rows);
    }
    return whole_rows(pattern_.index_dtype, pattern_.offsets, pattern_.indices, first_row, rows);
  }

  void run_strip(Int panel, Int first_row, int thread) const {
    const Int rows = std::min(strip_rows_, product_.rows() - first_row);
    const Int pitch = pitch_of(part_of(product_.gathered, panel, 0, 1));
    char* space = strip_space_.data() + strip_bytes_ * 2 * thread;
    Strip strip{.runs = runs_of(first_row, rows),
                .gathered = gathered_panel(panel),
                .prefetch_below = cached_ ? 0 : pattern_.stored,
                .values = values_};
    Matrix sums;
    if (product_.wants_sums()) {
      sums = part_of(product_.sums, panel, first_row, rows);
      strip.sums = usable_in_place(sums) ? sums.panel() : Panel{space, pitch};
      if (product_.bias != nullptr)
        strip.bias = static_cast<const char*>(product_.bias) + first_row * size_;
    }
    if (product_.wants_dots()) {
      const Matrix own = part_of(product_.own, panel, first_row, rows);
      strip.own = usable_in_place(own) ? own.panel() : Panel{space + strip_bytes_, pitch};
      if (!usable_in_place(own)) pack(own, strip.own);
      strip.dots = dots_of(panel % wave_);
      strip.add_to_dots = panel > 0 && panel % wave_ == 0;
    }
    const bool compact =
        cached_ && pattern_.index_dtype == int32 && product_.gathered.rows <= longest_plain_sum;
    strip_loop({product_.result, product_.word(), pitch / size_ / lanes_, compact})(strip);
    if (strip.sums.data == space) copy_matrix(sums.laid_on(strip.sums), sums);
  }

  const SparseProduct& product_;
  const CompressedRows& pattern_;
  Int size_;
  Int lanes_;
  Int panels_;
  Int panel_width_;
  Int panel_bytes_;
  int threads_;
  Int wave_;                             ///< Panels that are worked on at once.
  bool cached_;                          ///< A panel fits the second-level cache.
  const TransposePlan* plan_ = nullptr;  ///< Null to follow the pattern itself.
  Int strip_rows_;
  Int strip_bytes_ = 0;
  const void* values_ = nullptr;
  char* dots_ = nullptr;
  HostBuffer<char> more_dots_;
  HostBuffer<char> packed_;
  HostBuffer<char> strip_space_;
};

}  // namespace

void multiply_panels(const SparseProduct& product) { PanelProduct(product).run(); }

}  // namespace sievegrad::detail::tuned
