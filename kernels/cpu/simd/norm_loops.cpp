#include <cmath>

#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/norm_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE double total_of(Vec<T> v) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), v));
}

/// Short enough that a piece's sum loses little to rounding. Pieces add up in double.
constexpr Int piece = 1024;

/// A weight or a bias: one number for the row, or one for each column.
template <class T, bool ByColumn>
HWY_INLINE Vec<T> parameter(const void* data, Int row, Int column, Int rest) {
  const T* numbers = static_cast<const T*>(data);
  return ByColumn ? load_up_to(rest, numbers + column) : splat(numbers[row]);
}

/// The means of x - centre, and of its square.
template <class T>
HWY_INLINE std::pair<double, double> moments(const T* x, Int width, T centre) {
  double first = 0;
  double second = 0;
  for (Int start = 0; start < width; start += piece) {
    Vec<T> sums = splat(T(0));
    Vec<T> squares = sums;
    for (Int j = start; j < std::min(start + piece, width); j += lanes<T>) {
      const Vec<T> distance = hn::Sub(load_up_to(width - j, x + j, centre), splat(centre));
      sums = hn::Add(sums, distance);
      squares = hn::MulAdd(distance, distance, squares);
    }
    first += total_of<T>(sums);
    second += total_of<T>(squares);
  }
  return {first / width, second / width};
}

template <class T, bool ByColumn>
void forward(const NormRows& shared_job, Int rows) {
  const NormRows job = shared_job;  // A copy, which the stores cannot change.
  for (Int row = 0; row < rows; ++row) {
    const T* x = static_cast<const T*>(job.x) + row * job.width;
    T* y = static_cast<T*>(job.out) + row * job.width;
    T* statistics = static_cast<T*>(job.statistics) + 2 * row;
    const T mean = statistics[0] =
        job.is_centred ? static_cast<T>(x[0] + moments(x, job.width, x[0]).first) : T(0);
    statistics[1] = static_cast<T>(moments(x, job.width, mean).second);
    const Vec<T> scale = splat(static_cast<T>(1 / std::sqrt(statistics[1] + job.eps)));
    for (Int j = 0, rest = job.width; rest > 0; j += lanes<T>, rest -= lanes<T>) {
      const Vec<T> standard = hn::Mul(hn::Sub(load_up_to(rest, x + j), splat(mean)), scale);
      store_up_to(rest,
                  hn::MulAdd(standard, parameter<T, ByColumn>(job.weight, row, j, rest),
                             parameter<T, ByColumn>(job.bias, row, j, rest)),
                  y + j);
    }
  }
}

template <class T, bool ByColumn>
void backward(const NormRows& shared_job, Int rows) {
  const NormRows job = shared_job;
  auto* dweight = static_cast<T*>(job.dweight);
  auto* dbias = static_cast<T*>(job.dbias);
  for (Int row = 0; row < rows; ++row) {
    const T* x = static_cast<const T*>(job.x) + row * job.width;
    const T* dy = static_cast<const T*>(job.dy) + row * job.width;
    const T* statistics = static_cast<const T*>(job.statistics) + 2 * row;
    const Vec<T> mean = splat(statistics[0]);
    const Vec<T> scale = splat(static_cast<T>(1 / std::sqrt(statistics[1] + job.eps)));
    double pull = 0;
    double stretch = 0;
    for (Int start = 0; start < job.width; start += piece) {
      Vec<T> pulls = splat(T(0));
      Vec<T> stretches = pulls;
      for (Int j = start; j < std::min(start + piece, job.width); j += lanes<T>) {
        const Int rest = job.width - j;
        const Vec<T> standard =
            hn::Mul(hn::Sub(load_up_to(rest, x + j, statistics[0]), mean), scale);
        Vec<T> slope = load_up_to(rest, dy + j);
        if constexpr (ByColumn) {
          store_up_to(rest, hn::MulAdd(slope, standard, load_up_to(rest, dweight + j)),
                      dweight + j);
          store_up_to(rest, hn::Add(slope, load_up_to(rest, dbias + j)), dbias + j);
          slope = hn::Mul(slope, parameter<T, true>(job.weight, row, j, rest));
        }
        pulls = hn::Add(pulls, slope);
        stretches = hn::MulAdd(slope, standard, stretches);
      }
      pull += total_of<T>(pulls);
      stretch += total_of<T>(stretches);
    }
    if constexpr (!ByColumn) {
      dbias[row] = static_cast<T>(pull);
      dweight[row] = static_cast<T>(stretch);
    }
    const double share = (ByColumn ? 1.0 : static_cast<const T*>(job.weight)[row]) / job.width;
    const Vec<T> mean_pull = splat(job.is_centred ? static_cast<T>(pull * share) : T(0));
    const Vec<T> mean_stretch = splat(static_cast<T>(stretch * share));
    T* dx = static_cast<T*>(job.out) + row * job.width;
    for (Int j = 0, rest = job.width; rest > 0; j += lanes<T>, rest -= lanes<T>) {
      const Vec<T> standard = hn::Mul(hn::Sub(load_up_to(rest, x + j), mean), scale);
      const Vec<T> slope =
          hn::Mul(load_up_to(rest, dy + j), parameter<T, ByColumn>(job.weight, row, j, rest));
      store_up_to(rest,
                  hn::Mul(hn::Sub(slope, hn::MulAdd(standard, mean_stretch, mean_pull)), scale),
                  dx + j);
    }
  }
}

template <class T>
NormLoop with_element(bool by_column, bool gradient) {
  if (gradient) return by_column ? backward<T, true> : backward<T, false>;
  return by_column ? forward<T, true> : forward<T, false>;
}

NormLoop find_norm_loop(DType dtype, bool by_column, bool gradient) {
  return (dtype == float32 ? with_element<float> : with_element<double>)(by_column, gradient);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

NormLoop norm_loop(DType dtype, bool by_column, bool gradient) {
  return SIEVEGRAD_CHOSEN(find_norm_loop)(dtype, by_column, gradient);
}

}  // namespace sievegrad::detail::tuned
#endif
