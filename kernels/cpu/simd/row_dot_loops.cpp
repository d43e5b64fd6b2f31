// A sparse matrix times one vector. Most rows are too short to fill vectors, and where each ends is
// hard to predict, so the terms of many rows are formed in one pass, and summed in a second.

#include <algorithm>
#include <utility>

#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/row_dot_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Terms that are held at once. A longer row is summed in pieces of this length.
constexpr Int held_terms = 2048;

/// By one load for each lane, which beats the gather instructions on Zen 3.
template <class T, class Index, std::size_t... Lane>
HWY_INLINE void form_vector(const T* values, const Index* indices, const T* x, T* terms,
                            std::index_sequence<Lane...> /*lanes*/) {
  using Lanes [[gnu::vector_size(sizeof...(Lane) * sizeof(T))]] = T;
  Lanes factors;
  std::memcpy(&factors, values, sizeof factors);
  factors *= Lanes{x[indices[Lane]]...};
  std::memcpy(terms, &factors, sizeof factors);
}

template <class T, class Index>
HWY_INLINE void form_terms(const RowDots& job, Int first, Int count, T* terms) {
  const T* values = static_cast<const T*>(job.values) + first;
  const Index* indices = static_cast<const Index*>(job.indices) + first;
  const auto* x = static_cast<const T*>(job.x);
  Int k = 0;
  const Int stride = job.x_stride;
  for (; stride == 1 && k + lanes<T> <= count; k += lanes<T>)
    form_vector(values + k, indices + k, x, terms + k, std::make_index_sequence<lanes<T>>());
  for (; k < count; ++k) terms[k] = values[k] * x[indices[k] * stride];
}

/// Reads up to two vectors past the terms, so that a row of that length takes no branch.
template <class T>
HWY_INLINE Vec<T> partial_sums(const T* terms, Int count) {
  Vec<T> sums = splat(T(0));
  for (; count > 2 * lanes<T>; count -= 2 * lanes<T>, terms += 2 * lanes<T>)
    sums = hn::Add(sums, hn::Add(load(terms), load(terms + lanes<T>)));
  const Vec<T> left = splat(static_cast<T>(count));
  const Vec<T> low = hn::IfThenElseZero(hn::Lt(hn::Iota(Tag<T>(), 0), left), load(terms));
  const Vec<T> high =
      hn::IfThenElseZero(hn::Lt(hn::Iota(Tag<T>(), lanes<T>), left), load(terms + lanes<T>));
  return hn::Add(sums, hn::Add(low, high));
}

template <class T, class Index>
double long_row_sum(const RowDots& job, Int first, Int last, T* terms) {
  double total = 0;
  for (; first < last; first += held_terms) {
    const Int count = std::min(held_terms, last - first);
    form_terms<T, Index>(job, first, count, terms);
    total += hn::GetLane(hn::SumOfLanes(Tag<T>(), partial_sums(terms, count)));
  }
  return total;
}

template <class T, class Index>
void dot_rows(const RowDots& job, Int row, Int end) {
  const auto* offsets = static_cast<const Index*>(job.offsets);
  auto* y = static_cast<T*>(job.y);
  HWY_ALIGN T terms[held_terms + 2 * lanes<T>];
  HWY_ALIGN T pending[lanes<T> * lanes<T>]{};
  while (row < end) {
    const Int first = offsets[row];
    const Index* ends = offsets + row + 1;
    const Int stop =
        row +
        (std::upper_bound(ends, ends + std::min(end - row, held_terms), first + held_terms) - ends);
    const Int count =
        stop == row ? std::min<Int>(*ends - first, held_terms) : offsets[stop] - first;
    std::fill_n(terms + count, 2 * lanes<T>, T(0));
    if (stop == row) {
      y[row++] = static_cast<T>(long_row_sum<T, Index>(job, first, *ends, terms));
      continue;
    }
    form_terms<T, Index>(job, first, count, terms);
    while (row < stop) {
      const Int rows = std::min(lanes<T>, stop - row);
      for (Int i = 0; i < rows; ++i) {
        const Int start = offsets[row + i];
        store(partial_sums(terms + (start - first), offsets[row + i + 1] - start),
              pending + i * lanes<T>);
      }
      store_up_to(rows, sum_each(pending), y + row);
      row += rows;
    }
  }
}

RowDotLoop find_row_dots(DType dtype, DType index_dtype) {
  if (index_dtype == int32)
    return dtype == float32 ? dot_rows<float, std::int32_t> : dot_rows<double, std::int32_t>;
  return dtype == float32 ? dot_rows<float, Int> : dot_rows<double, Int>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

RowDotLoop row_dot_loop(DType dtype, DType index_dtype) {
  return SIEVEGRAD_CHOSEN(find_row_dots)(dtype, index_dtype);
}

}  // namespace sievegrad::detail::tuned
#endif
