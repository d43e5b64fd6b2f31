#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/softmax_loops.cpp"
#include <hwy/foreach_target.h>

#include "exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Writes exp(in - top) and returns its sum.
template <class T>
T exponentiate(const T* in, Int count, Vec<T> top, T* out) {
  if (count > 64 * lanes<T>) {
    const Int half = count / 2 / lanes<T> * lanes<T>;
    return exponentiate(in, half, top, out) +
           exponentiate(in + half, count - half, top, out + half);
  }
  Vec<T> total = splat(T(0));
  for (Int j = 0; j < count; j += lanes<T>) {
    const Vec<T> weight = exp_of<T>(hn::Sub(load_up_to(count - j, in + j, -infinity<T>), top));
    store_up_to(count - j, weight, out + j);
    total = hn::Add(total, weight);
  }
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), total));
}

template <class T>
void softmax(bool log, const void* scores, Int rows, Int width, void* results) {
  for (Int i = 0; i < rows; ++i) {
    const T* in = static_cast<const T*>(scores) + i * width;
    T* out = static_cast<T*>(results) + i * width;
    // The maximum may miss a NaN, which then reaches every result through the sum.
    Vec<T> top = splat(-infinity<T>);
    for (Int j = 0; j < width; j += lanes<T>) {
      top = hn::Max(top, load_up_to(width - j, in + j, -infinity<T>));
    }
    top = hn::MaxOfLanes(Tag<T>(), top);
    const T total = exponentiate(in, width, top, out);
    const Vec<T> scale = splat(log ? std::log(total) : total);
    for (Int j = 0; j < width; j += lanes<T>) {
      const Vec<T> x = load_up_to(width - j, (log ? in : out) + j);
      store_up_to(width - j, log ? hn::Sub(hn::Sub(x, top), scale) : hn::Div(x, scale), out + j);
    }
  }
}

/// The sum of a[j], or of a[j] b[j], by halves until few terms are left.
template <class T>
Vec<T> lane_sums(const T* a, const T* b, Int count) {
  if (count > 64 * lanes<T>) {
    const Int half = count / 2 / lanes<T> * lanes<T>;
    return hn::Add(lane_sums(a, b, half),
                   lane_sums(a + half, b == nullptr ? b : b + half, count - half));
  }
  Vec<T> total = splat(T(0));
  for (Int j = 0; j < count; j += lanes<T>) {
    const Vec<T> factor = b == nullptr ? splat(T(1)) : load_up_to(count - j, b + j);
    total = hn::MulAdd(load_up_to(count - j, a + j), factor, total);
  }
  return total;
}

/// `total` is the row's sum of dy, or without `log` of y dy.
template <class T>
HWY_INLINE Vec<T> slope(bool log, Vec<T> y, Vec<T> dy, Vec<T> total) {
  return log ? hn::NegMulAdd(exp_of<T>(y), total, dy) : hn::Mul(y, hn::Sub(dy, total));
}

template <class T>
void softmax_gradient(bool log, const T* y, const T* dy, Int count, T* dx) {
  const Vec<T> total = hn::SumOfLanes(Tag<T>(), lane_sums(dy, log ? nullptr : y, count));
  for (Int j = 0; j < count; j += lanes<T>) {
    const Int rest = count - j;
    store_up_to(rest, slope<T>(log, load_up_to(rest, y + j), load_up_to(rest, dy + j), total),
                dx + j);
  }
}

/// Consecutive short rows, worked on as one array: alone, each would leave most lanes idle.
template <class T>
class ShortRows {
 public:
  static constexpr Int longest = 128;

  /// Takes the next row, unless it is long or there is no room.
  bool add(Int length) {
    if (length > longest || count_ + length > capacity) return false;
    lengths_[rows_] = static_cast<std::uint8_t>(length);
    rows_ += length > 0 ? 1 : 0;
    count_ += length;
    return true;
  }
  void clear() { rows_ = count_ = 0; }

  void softmax(bool log, const T* in, T* out) {
    std::memcpy(terms_, in, count_ * sizeof(T));
    spread<true>();
    for (Int j = 0; j < count_; j += lanes<T>) {
      const Vec<T> shifted = hn::Sub(load(terms_ + j), load(folds_ + j));
      store(exp_of<T>(shifted), terms_ + j);
      if (log) store_up_to(count_ - j, shifted, out + j);
    }
    spread<false>();
    for (Int j = 0; j < count_; j += lanes<T>) {
      const Vec<T> total = load(folds_ + j);
      store_up_to(count_ - j,
                  log ? hn::Sub(load_up_to(count_ - j, out + j), log_of<T>(total))
                      : hn::Div(load(terms_ + j), total),
                  out + j);
    }
  }

  void gradient(bool log, const T* y, const T* dy, T* dx) {
    for (Int j = 0; j < count_; j += lanes<T>) {
      const Vec<T> seed = load_up_to(count_ - j, dy + j);
      store(log ? seed : hn::Mul(seed, load_up_to(count_ - j, y + j)), terms_ + j);
    }
    spread<false>();
    for (Int j = 0; j < count_; j += lanes<T>) {
      const Int rest = count_ - j;
      store_up_to(
          rest, slope<T>(log, load_up_to(rest, y + j), load_up_to(rest, dy + j), load(folds_ + j)),
          dx + j);
    }
  }

 private:
  static constexpr Int capacity = 1024;

  /// Gives each term the maximum or the sum of its row. Whole vectors are stored, and the next row
  /// overwrites the excess.
  template <bool Maximum>
  void spread() {
    const Tag<T> d;
    const Vec<T> neutral = splat(Maximum ? -infinity<T> : T(0));
    for (Int row = 0, first = 0; row < rows_; ++row) {
      const Int length = lengths_[row];
      const auto part = [&](Int j) HWY_ATTR {
        return hn::IfThenElse(hn::FirstN(d, length - j), load(terms_ + first + j), neutral);
      };
      Vec<T> fold = part(0);
      for (Int j = lanes<T>; j < length; j += lanes<T>) {
        fold = Maximum ? hn::Max(fold, part(j)) : hn::Add(fold, part(j));
      }
      fold = Maximum ? hn::MaxOfLanes(d, fold) : hn::SumOfLanes(d, fold);
      store(fold, folds_ + first);
      for (Int j = lanes<T>; j < length; j += lanes<T>) store(fold, folds_ + first + j);
      first += length;
    }
  }

  HWY_ALIGN T terms_[capacity + lanes<T>]{};
  HWY_ALIGN T folds_[capacity + lanes<T>]{};
  std::uint8_t lengths_[capacity + 1];
  Int rows_ = 0;
  Int count_ = 0;
};

template <class T, bool Gradient>
void ragged_softmax(const RaggedSoftmax& job) {
  const auto offset = [&](Int row) -> Int {
    return job.index_dtype == int64 ? static_cast<const Int*>(job.offsets)[row]
                                    : static_cast<const std::int32_t*>(job.offsets)[row];
  };
  ShortRows<T> block;
  for (Int row = 0; row < job.rows;) {
    const Int first_row = row;
    const Int first = offset(row) - offset(0);
    const T* in = static_cast<const T*>(job.in) + first;
    const T* dy = Gradient ? static_cast<const T*>(job.dy) + first : nullptr;
    T* out = static_cast<T*>(job.out) + first;
    block.clear();
    while (row < job.rows && block.add(offset(row + 1) - offset(row))) ++row;
    if (row > first_row) {
      Gradient ? block.gradient(job.log, in, dy, out) : block.softmax(job.log, in, out);
    } else if (const Int count = offset(++row) - offset(first_row); Gradient) {
      softmax_gradient(job.log, in, dy, count, out);
    } else {
      softmax<T>(job.log, in, 1, count, out);
    }
  }
}

SoftmaxLoop find_softmax(DType dtype) {
  return dtype == float32 ? softmax<float> : softmax<double>;
}

RaggedSoftmaxLoop find_ragged_softmax(DType dtype, bool gradient) {
  if (gradient)
    return dtype == float32 ? ragged_softmax<float, true> : ragged_softmax<double, true>;
  return dtype == float32 ? ragged_softmax<float, false> : ragged_softmax<double, false>;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

SoftmaxLoop softmax_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_softmax)(dtype); }

RaggedSoftmaxLoop ragged_softmax_loop(DType dtype, bool gradient) {
  return SIEVEGRAD_CHOSEN(find_ragged_softmax)(dtype, gradient);
}

}  // namespace sievegrad::detail::tuned
#endif
