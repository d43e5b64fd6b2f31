// Both ways compute w x^T, so that the large factor is read where it lies and only x is packed. A
// score does not depend on the thread that made it, and so neither does the choice.

#include <cmath>
#include <cstring>

#include "cpu_backend.h"
#include "gemm.h"
#include "pieces.h"
#include "simd/screening_loops.h"
#include "standings.h"

namespace sievegrad::detail::tuned {
namespace {

template <class T>
void select_among_all_sums(DType dtype, const Matrix& x, const Matrix& w, const T* bias, Int k,
                           Int* out) {
  Standings<T> standings(x.rows, k);
  DenseProduct product{dtype, w, x.transposed(), {nullptr, w.rows, x.rows}};
  product.take_c = [&](Int row, Int column, const Matrix& block, int thread) {
    for (Int i = 0; i < block.rows; ++i) {
      standings.offer(thread, row + i, column, reinterpret_cast<const T*>(block.panel().row(i)),
                      block.columns, bias == nullptr ? 0 : bias[row + i]);
    }
  };
  multiply_dense(product);
  standings.finish([&](Int i, Leaders<T>& leaders) { leaders.finish(out + i * k); });
}

/// Finds the same winners in float32 from a product of 16-bit integers, which takes half the time.
///
/// Every row is scaled to one norm and rounded, so by the Cauchy-Schwarz inequality no sum is off
/// by more than a known margin. The features with the highest upper bounds make a shortlist. Those
/// that their bounds do not decide are scored in float32.
class Screening {
 public:
  Screening(const Matrix& x, const Matrix& w, const float* bias, Int k)
      : x_(x),
        w_(w),
        bias_(bias),
        k_(k),
        shortlist_(shortlist_for(k, x.columns)),
        words_(ceil_div(x.columns, 2)),
        x_units_(x.rows),
        w_units_(w.rows) {
    const auto depth = static_cast<double>(x.columns);
    // Each element is off by half a unit at most. The last term covers the rounding of float32.
    margin_ = static_cast<float>(screened_norm * std::sqrt(depth) + depth +
                                 screened_norm * screened_norm * (depth * 0x1p-26 + 0x1p-18));
  }

  static bool suits(const Matrix& x, const Matrix& w, Int k) {
    constexpr Int fewest_rows = 32;  // Fewer would not repay rounding w.
    constexpr Int deepest = 8192;    // The margin grows with the depth, until it decides little.
    return screening_loops().multiply != nullptr && x.rows >= fewest_rows && x.columns >= 64 &&
           x.columns <= deepest && w.rows >= 32 * shortlist_for(k, x.columns) &&
           x.has_contiguous_rows() && w.has_contiguous_rows();
  }

  /// Returns the rows that it could not decide, because of many ties or numbers that are not
  /// finite.
  std::vector<Int> run(Int* out) {
    pack_x();
    Standings<float> standings(x_.rows, shortlist_);
    const int threads = threads_for(w_.rows * x_.rows * (words_ / 8));
    const Pieces rounded(threads, group_rows * words_ * 4);
    const Pieces sums(threads, gemm_tile_rows * panel_width_ * 4);
    parallel_for(threads, ceil_div(w_.rows, group_rows), [&](Int group, int thread) {
      screen(group * group_rows, {rounded[thread], words_ * 4}, {sums[thread], panel_width_ * 4},
             standings, thread);
    });
    const HostBuffer<bool> is_decided(x_.rows);
    standings.finish([&](Int row, Leaders<float>& leaders) {
      is_decided[row] = decide(row, leaders, out + row * k_);
    });
    std::vector<Int> undecided;
    for (Int row = 0; row < x_.rows; ++row) {
      if (!is_decided[row]) undecided.push_back(row);
    }
    return undecided;
  }

 private:
  /// The rows of w that are rounded together, and then meet each panel of x.
  static constexpr Int group_rows = 8 * gemm_tile_rows;

  /// The margin holds more runners-up in a deeper product.
  static Int shortlist_for(Int k, Int depth) { return k + 10 + k * depth / 3072; }

  Panel panel_of_x(Int first_row) const {
    return {packed_x_.data() + first_row * words_ * 4, panel_width_ * 4};
  }

  void pack_x() {
    const RegisterBudget budget = register_budget(float32);
    panel_width_ = budget.gemm_vectors * budget.lanes;
    packed_x_ = HostBuffer<char>(round_up(x_.rows, panel_width_) * words_ * 4);
    parallel_ranges(
        ceil_div(x_.rows, panel_width_), panel_width_ * words_, [&](Int begin, Int end) {
          const HostBuffer<char> space(panel_width_ * words_ * 4);
          for (Int first = begin * panel_width_; first < end * panel_width_;
               first += panel_width_) {
            const Matrix rows = x_.block(first, 0, panel_width_, x_.columns);
            const Matrix words{space.data(), rows.rows, words_, words_ * 4, 4, 4};
            loops_.round(rows.panel(), rows.rows, rows.columns, words.panel(), &x_units_[first]);
            pack(words.transposed(), panel_of_x(first));
          }
        });
  }

  void screen(Int first, Panel rounded, Panel sums, Standings<float>& standings, int thread) const {
    const Matrix rows = w_.block(first, 0, group_rows, w_.columns);
    loops_.round(rows.panel(), rows.rows, rows.columns, rounded, &w_units_[first]);
    const Int panels = ceil_div(x_.rows, panel_width_);
    const Int share = round_up(ceil_div(w_.columns * 4, panels), cache_line);
    for (Int panel = 0; panel < panels; ++panel) {
      const Int column = panel * panel_width_;
      const Int width = std::min(panel_width_, x_.rows - column);
      for (Int i = 0; i < rows.rows; i += gemm_tile_rows) {
        const Int height = std::min(gemm_tile_rows, rows.rows - i);
        loops_.multiply({{rounded.row(i), rounded.pitch},
                         panel_of_x(column),
                         sums,
                         height,
                         width,
                         words_,
                         false});
        for (Int r = 0; r < height; ++r) {
          const Int feature = first + i + r;
          fetch_part(feature + group_rows, panel * share, share);
          auto* bounds = reinterpret_cast<float*>(sums.row(r));
          loops_.bound(bounds, width, margin_, w_units_[feature], &x_units_[column]);
          standings.offer(thread, feature, column, bounds, width, bias_of(feature));
        }
      }
    }
  }

  /// The next group comes from memory a little at a time, while this one is multiplied.
  void fetch_part(Int feature, Int first_byte, Int bytes) const {
    if (feature >= w_.rows) return;
    prefetch(w_.panel().row(feature) + first_byte, std::min(bytes, w_.columns * 4 - first_byte));
  }

  float bias_of(Int feature) const { return bias_ == nullptr ? 0 : bias_[feature]; }

  bool decide(Int row, Leaders<float>& shortlist, Int* out) const {
    shortlist.settle();
    std::vector<float> lower(shortlist_);
    std::vector<float> upper(shortlist_);
    for (Int i = 0; i < shortlist_; ++i) {
      upper[i] = shortlist.score(i);
      lower[i] = upper[i] - 2 * margin_ * x_units_[row] * w_units_[shortlist.position(i)] -
                 std::abs(upper[i]) * 0x1p-21F;
      if (!std::isfinite(lower[i])) return false;
    }
    const auto nth_largest = [](std::vector<float> bounds, Int n) {
      std::ranges::nth_element(bounds, bounds.begin() + n, std::greater());
      return bounds[n];
    };
    const float least_winner = nth_largest(lower, k_ - 1);
    const float best_loser = nth_largest(upper, k_);
    // Whatever is not on the shortlist lies at or below its last.
    if (upper.back() >= least_winner) return false;
    std::vector<Leaders<float>::Key> space(Leaders<float>::room_for(k_));
    Leaders<float> winners(space.data(), k_, true);
    const DotLoop dot = dot_loop(float32);
    std::vector<Int> open;
    for (Int i = 0; i < shortlist_; ++i) {
      if (lower[i] > best_loser) {
        winners.offer(INFINITY, shortlist.position(i));
      } else if (upper[i] >= least_winner) {
        prefetch(w_.panel().row(open.emplace_back(shortlist.position(i))), 4 * cache_line);
      }
    }
    for (const Int feature : open) {
      float sum = 0;
      dot({w_.panel().row(feature)}, 1, x_.panel().row(row), x_.columns, &sum);
      winners.offer(sum + bias_of(feature), feature);
    }
    winners.finish(out);
    return true;
  }

  const Matrix& x_;
  const Matrix& w_;
  const float* bias_;
  Int k_;
  Int shortlist_;
  Int words_;  ///< In a rounded row. Each holds two integers.
  /// What one step of a rounded row's integers is worth.
  HostBuffer<float> x_units_;
  HostBuffer<float> w_units_;
  float margin_;
  ScreeningLoops loops_ = screening_loops();
  Int panel_width_ = 0;
  HostBuffer<char> packed_x_;
};

void select_with_screening(const Matrix& x, const Matrix& w, const float* bias, Int k, Int* out) {
  const std::vector<Int> undecided = Screening(x, w, bias, k).run(out);
  const Int count = std::ssize(undecided);
  if (count == 0) return;
  const Int bytes = x.columns * x.size;
  const HostBuffer<char> space(count * bytes);
  const Matrix rest{space.data(), count, x.columns, bytes, x.size, x.size};
  for (Int i = 0; i < count; ++i)
    std::memcpy(rest.panel().row(i), x.panel().row(undecided[i]), bytes);
  const HostBuffer<Int> found(count * k);
  select_among_all_sums(float32, rest, w, bias, k, found.data());
  for (Int i = 0; i < count; ++i) std::copy_n(&found[i * k], k, out + undecided[i] * k);
}

}  // namespace

bool CpuBackend::supports(const ProductTopK& problem) {
  return problem.columns <= Leaders<float>::most_positions;
}

void CpuBackend::product_top_k(const View& x, const View& w, const void* bias, const View& out) {
  // Every thread keeps standings for each row that is under way.
  constexpr Int rows_at_once = 1024;
  const Int k = out.shape[1];
  const Matrix weight = Matrix::of(w);
  for (Int first = 0; first < x.shape[0]; first += rows_at_once) {
    const Matrix rows = Matrix::of(x).block(first, 0, rows_at_once, x.shape[1]);
    Int* found = out.as<Int>() + first * k;
    if (x.dtype == float64) {
      select_among_all_sums(x.dtype, rows, weight, static_cast<const double*>(bias), k, found);
    } else if (x.dtype == float32 && Screening::suits(rows, weight, k)) {
      select_with_screening(rows, weight, static_cast<const float*>(bias), k, found);
    } else {
      select_among_all_sums(x.dtype, rows, weight, static_cast<const float*>(bias), k, found);
    }
  }
}

}  // namespace sievegrad::detail::tuned
