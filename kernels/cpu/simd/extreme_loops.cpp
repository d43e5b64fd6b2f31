// Each loop along a dense row is plain enough for the compiler to vectorise.

#include "extreme_loops.h"

#include <algorithm>
#include <cmath>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/extreme_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE bool wins(T term, T result) {
  return (static_cast<int>(term == result) | static_cast<int>(std::isnan(term))) != 0;
}

template <class T, class Index>
class ExtremeWalk {
 public:
  /// It works on lines below `end`.
  ExtremeWalk(const ExtremeLines& job, Int end)
      : job_(job),
        offsets_(static_cast<const Index*>(job.offsets)),
        indices_(static_cast<const Index*>(job.indices)),
        last_entry_(offsets_[end] - 1),
        entries_ahead_(std::clamp<Int>(2048 / sizeof(T) / job.width, 2, 8)) {}

  template <bool Largest>
  void find_results(Int i) const {
    const Int width = job_.width;
    T* __restrict best = row(job_.y, i);
    if (offsets_[i] == offsets_[i + 1]) std::fill_n(best, width, T(0));
    for (Int k = offsets_[i]; k < offsets_[i + 1]; ++k) {
      const T* x = gathered(job_.x, k);
      const T factor = value(k);
      if (k == offsets_[i]) {
        for (Int f = 0; f < width; ++f) best[f] = factor * x[f];
        continue;
      }
      for (Int f = 0; f < width; ++f) {
        const T term = factor * x[f];
        const T better = (Largest ? term > best[f] : term < best[f]) ? term : best[f];
        best[f] = std::isnan(term) ? term : better;
      }
    }
    if (job_.ties == nullptr) return;
    std::int32_t* __restrict ties = job_.ties + i * width;
    std::fill_n(ties, width, 0);
    for (Int k = offsets_[i]; k < offsets_[i + 1]; ++k) {
      const T* x = row(job_.x, indices_[k]);
      const T factor = value(k);
      for (Int f = 0; f < width; ++f) ties[f] += wins(factor * x[f], best[f]) ? 1 : 0;
    }
  }

  /// `terms` is a row that zeros fill up to whole vectors.
  void reward_values(Int i, T* __restrict terms) const {
    const Int width = job_.width;
    const T* y = row(job_.y, i);
    const T* shares = row(job_.shares, i);
    for (Int k = offsets_[i]; k < offsets_[i + 1]; ++k) {
      const T* x = gathered(job_.x, k);
      const T factor = value(k);
      for (Int f = 0; f < width; ++f) {
        const T slope = shares[f] * x[f];
        terms[f] = wins(factor * x[f], y[f]) ? slope : T(0);
      }
      Vec<T> total = splat(T(0));
      for (Int f = 0; f < width; f += lanes<T>) total = hn::Add(total, load(terms + f));
      static_cast<T*>(job_.gradient)[source(k)] = hn::GetLane(hn::SumOfLanes(Tag<T>(), total));
    }
  }

  /// A long column is summed in pieces, each but the first in `piece`.
  void reward_factor(Int j, T* piece) const {
    T* dx = row(job_.gradient, j);
    const Int end = offsets_[j + 1];
    Int first = offsets_[j];
    sum_winners(j, first, std::min(first + longest_plain_sum, end), dx);
    while ((first += longest_plain_sum) < end) {
      sum_winners(j, first, std::min(first + longest_plain_sum, end), piece);
      for (Int f = 0; f < job_.width; ++f) dx[f] += piece[f];
    }
  }

 private:
  T* row(const void* matrix, Int i) const {
    return static_cast<T*>(const_cast<void*>(matrix)) + i * job_.width;
  }
  Int source(Int k) const {
    return job_.sources == nullptr ? k : static_cast<const Index*>(job_.sources)[k];
  }
  T value(Int k) const { return static_cast<const T*>(job_.values)[source(k)]; }

  /// The row that entry k reads. The start of a later entry's row is fetched meanwhile, and the
  /// processor follows a long row by itself.
  HWY_INLINE const T* gathered(const void* matrix, Int k) const {
    constexpr Int line = 64 / sizeof(T);
    const T* later = row(matrix, indices_[std::min(k + entries_ahead_, last_entry_)]);
    for (Int f = 0; f < std::min(job_.width, 32 * line); f += line) __builtin_prefetch(later + f);
    return row(matrix, indices_[k]);
  }

  void sum_winners(Int j, Int first, Int end, T* __restrict sums) const {
    const Int width = job_.width;
    const T* x = row(job_.x, j);
    std::fill_n(sums, width, T(0));
    for (Int k = first; k < end; ++k) {
      const T* y = gathered(job_.y, k);
      const T* shares = gathered(job_.shares, k);
      const T factor = value(k);
      for (Int f = 0; f < width; ++f) {
        const T slope = shares[f] * factor;
        sums[f] += wins(factor * x[f], y[f]) ? slope : T(0);
      }
    }
  }

  ExtremeLines job_;
  const Index* offsets_;
  const Index* indices_;
  Int last_entry_;
  Int entries_ahead_;
};

template <class T, class Index, ExtremePass Pass>
void run_extreme_pass(const ExtremeLines& job, Int begin, Int end) {
  const ExtremeWalk<T, Index> walk(job, end);
  std::vector<T> scratch(job.gradient == nullptr ? 0 : job.width + lanes<T>);
  for (Int line = begin; line < end; ++line) {
    if constexpr (Pass == ExtremePass::ToValues) {
      walk.reward_values(line, scratch.data());
    } else if constexpr (Pass == ExtremePass::ToFactor) {
      walk.reward_factor(line, scratch.data());
    } else {
      walk.template find_results<Pass == ExtremePass::Largest>(line);
    }
  }
}

template <class T, class Index>
ExtremeLoop with_pass(ExtremePass pass) {
  using enum ExtremePass;
  if (pass == Largest) return run_extreme_pass<T, Index, Largest>;
  if (pass == Smallest) return run_extreme_pass<T, Index, Smallest>;
  return pass == ToValues ? run_extreme_pass<T, Index, ToValues>
                          : run_extreme_pass<T, Index, ToFactor>;
}

ExtremeLoop find_extreme_loop(ExtremePass pass, DType dtype, DType index_dtype) {
  if (index_dtype == int32) {
    return dtype == float32 ? with_pass<float, std::int32_t>(pass)
                            : with_pass<double, std::int32_t>(pass);
  }
  return dtype == float32 ? with_pass<float, Int>(pass) : with_pass<double, Int>(pass);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

ExtremeLoop extreme_loop(ExtremePass pass, DType dtype, DType index_dtype) {
  return SIEVEGRAD_CHOSEN(find_extreme_loop)(pass, dtype, index_dtype);
}

}  // namespace sievegrad::detail::tuned
#endif
