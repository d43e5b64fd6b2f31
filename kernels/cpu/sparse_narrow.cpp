// With a few dense columns, a dense row is a few bytes, and reordering the values for a transposed
// plan would cost more than the product. So every pass follows the pattern's own rows.

#include <bit>
#include <cstring>
#include <vector>

#include "pieces.h"
#include "simd/narrow_loops.h"
#include "sparse_plan.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

class NarrowProduct {
 public:
  explicit NarrowProduct(const SparseProduct& product)
      : product_(product),
        pattern_(product.matrix.pattern),
        width_(static_cast<Int>(std::bit_ceil<std::uint64_t>(product.gathered.columns))),
        pitch_(width_ * product.gathered.size) {}

  void run() {
    const bool transposed = product_.matrix.transposed;
    void* values = const_cast<void*>(product_.matrix.values);
    if (const Matrix& x = product_.gathered; !transposed && !product_.wants_dots() && x.rows > 0 &&
                                             x.columns < width_ && has_no_gaps(x) &&
                                             has_no_gaps(product_.sums)) {
      over_rows(NarrowStep::PullUnpadded,
                {pattern_.offsets, pattern_.indices, values, product_.sums.data, x.data,
                 product_.bias, x.columns, x.rows});
      return;
    }
    char* gathered = packed(product_.gathered);
    if (product_.wants_dots()) {
      char* own = packed(product_.own);
      over_rows(NarrowStep::Dots, {pattern_.offsets, pattern_.indices, product_.dots,
                                   transposed ? gathered : own, transposed ? own : gathered});
    }
    if (!product_.wants_sums()) return;
    const Matrix& y = product_.sums;
    char* sums = is_packed(y) ? y.data : space_for(y);
    if (transposed) {
      push({pattern_.offsets, pattern_.indices, values, gathered, sums});
    } else {
      over_rows(NarrowStep::Pull,
                {pattern_.offsets, pattern_.indices, values, sums, gathered, product_.bias});
    }
    if (sums == y.data) return;
    parallel_ranges(y.rows, width_, [&](Int begin, Int end) {
      const Matrix part = y.block(begin, 0, end - begin, y.columns);
      copy_matrix(part.laid_on({sums + begin * pitch_, pitch_}), part);
    });
  }

 private:
  /// An entry takes about as long as this many simple elements.
  static constexpr Int entry_cost = 4;

  static bool has_no_gaps(const Matrix& x) {
    return x.column_step == x.size && x.row_step == x.columns * x.size;
  }
  bool is_packed(const Matrix& x) const { return x.columns == width_ && has_no_gaps(x); }

  char* space_for(const Matrix& x) { return copies_.emplace_back(x.rows * pitch_).data(); }

  char* packed(const Matrix& x) {
    if (is_packed(x)) return x.data;
    char* copy = space_for(x);
    parallel_ranges(x.rows, width_, [&](Int begin, Int end) {
      pack(x.block(begin, 0, end - begin, x.columns), {copy + begin * pitch_, pitch_});
    });
    return copy;
  }

  void over_rows(NarrowStep step, const NarrowJob& job) const {
    const NarrowLoop loop = narrow_loop(step, product_.dtype, width_);
    parallel_ranges(pattern_.rows, entry_cost * (1 + pattern_.stored / pattern_.rows),
                    [&](Int begin, Int end) { loop(job, begin, end); });
  }

  /// Each share of the rows adds into sums of its own. The pattern alone decides the shares.
  void push(const NarrowJob& job) const {
    constexpr Int most_shares = 8;
    constexpr Int entries_per_sum = 16;  // Fewer would not repay clearing a sum and adding it.
    const Int worthwhile = pattern_.stored / std::max(entries_per_sum * pattern_.columns, grain);
    const auto shares = static_cast<Int>(
        std::bit_floor<std::uint64_t>(std::clamp<Int>(worthwhile, 1, most_shares)));
    const Int bytes = pattern_.columns * pitch_;
    const Pieces others(shares - 1, bytes);
    const auto* offsets = static_cast<const std::int32_t*>(pattern_.offsets);
    const auto start_of = [&](Int share) {
      return std::lower_bound(offsets, offsets + pattern_.rows, pattern_.stored * share / shares) -
             offsets;
    };
    const NarrowLoop loop = narrow_loop(NarrowStep::Push, product_.dtype, width_);
    parallel_for(threads_for(entry_cost * pattern_.stored), shares, [&](Int share, int) {
      NarrowJob own = job;
      if (share > 0) own.by_column = others[share - 1];
      std::memset(own.by_column, 0, bytes);
      loop(own, start_of(share), start_of(share + 1));
    });
    const View sums{job.by_column, product_.dtype, {pattern_.columns, width_}, {width_, 1}};
    const auto add = [&](const void* terms, const Shape& strides) {
      const View view{const_cast<void*>(terms), sums.dtype, sums.shape, strides};
      cpu_backend().binary(BinaryOp::Add, sums, view, sums);
    };
    for (Int share = 1; share < shares; ++share) add(others[share - 1], sums.strides);
    if (product_.bias != nullptr) add(product_.bias, {1, 0});
  }

  const SparseProduct& product_;
  const CompressedRows& pattern_;
  Int width_;  ///< Of a packed row.
  Int pitch_;
  std::vector<HostBuffer<char>> copies_;
};

}  // namespace

bool is_narrow(const SparseProduct& product) {
  const CompressedRows& pattern = product.matrix.pattern;
  const Int columns = product.gathered.columns;
  if (columns > widest_narrow_product || pattern.index_dtype != int32) return false;
  // Where tiles suit the pattern, they are the faster from five columns on.
  return (columns <= 4 || !suits_bands_both_ways(product)) && !has_long_lines(pattern);
}

void multiply_narrow(const SparseProduct& product) { NarrowProduct(product).run(); }

}  // namespace sievegrad::detail::tuned
