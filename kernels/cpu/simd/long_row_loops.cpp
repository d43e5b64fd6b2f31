#include "long_row_loops.h"

#include <hwy/cache_control.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/long_row_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Adds `value` times a row to `sums`, and returns that row's dot with `own`. Meanwhile it fetches
/// the row `next`.
template <class T, bool HasSums, bool HasDots>
HWY_INLINE T take_long_row(const T* row, const T* next, Int columns, T value, const T* own,
                           T* sums) {
  Vec<T> products[2]{splat(T(0)), splat(T(0))};
  const auto take = [&](Int j, Int count, Vec<T>& chain) HWY_ATTR {
    __builtin_prefetch(next + j, 0, 2);
    const Vec<T> term = load_up_to(count, row + j);
    if constexpr (HasSums) store(hn::MulAdd(splat(value), term, load(sums + j)), sums + j);
    if constexpr (HasDots) chain = hn::MulAdd(load_up_to(count, own + j), term, chain);
  };
  Int j = 0;
  for (; j + 2 * lanes<T> <= columns; j += 2 * lanes<T>) {
    take(j, lanes<T>, products[0]);
    take(j + lanes<T>, lanes<T>, products[1]);
  }
  for (; j < columns; j += lanes<T>) take(j, columns - j, products[0]);
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), hn::Add(products[0], products[1])));
}

template <class T, bool HasSums, bool HasDots>
void run_long_rows(const LongRows& shared_job, Int row, Int end_row, void* space) {
  const LongRows job = shared_job;  // A copy, which the stores cannot change.
  auto* sums = static_cast<T*>(space);
  for (; row < end_row; ++row) {
    const T start = job.bias == nullptr ? T(0) : static_cast<const T*>(job.bias)[row];
    for (Int j = 0; HasSums && j < job.columns; j += lanes<T>) store(splat(start), sums + j);
    for (Int k = job.offsets[row]; k < job.offsets[row + 1]; ++k) {
      const Int place = job.places == nullptr ? k : job.places[k];
      const Int next = job.indices[std::min(k + 2, job.stored - 1)];
      [[maybe_unused]] const T dot = take_long_row<T, HasSums, HasDots>(
          row_of<T>(job.gathered, job.indices[k]), row_of<T>(job.gathered, next), job.columns,
          HasSums ? static_cast<const T*>(job.values)[place] : T(0),
          HasDots ? row_of<T>(job.own, row) : nullptr, sums);
      if constexpr (HasDots) static_cast<T*>(job.dots)[place] = dot;
    }
    for (Int j = 0; HasSums && j < job.columns; j += lanes<T>) {
      T* out = row_of<T>(job.sums, row) + j;
      job.streams ? hn::Stream(load(sums + j), Tag<T>(), out)
                  : store_up_to(job.columns - j, load(sums + j), out);
    }
  }
  if (job.streams) hwy::FlushStream();
}

template <class T>
LongRowLoop long_rows_for(StripResult result) {
  if (result == StripResult::Both) return run_long_rows<T, true, true>;
  return result == StripResult::Sums ? run_long_rows<T, true, false>
                                     : run_long_rows<T, false, true>;
}

LongRowLoop find_long_rows(StripResult result, DType dtype) {
  return dtype == float32 ? long_rows_for<float>(result) : long_rows_for<double>(result);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

LongRowLoop long_row_loop(StripResult result, DType dtype) {
  return SIEVEGRAD_CHOSEN(find_long_rows)(result, dtype);
}

}  // namespace sievegrad::detail::tuned
#endif
