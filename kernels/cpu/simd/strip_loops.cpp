#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/strip_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Entries ahead: enough to cover the latency of memory.
constexpr Int prefetch_distance = 16;

/// Takes one vector of partial products per entry, and sums the lanes of many such at once.
template <class T>
class DotWriter {
 public:
  static constexpr Int batch = 2 * lanes<T>;

  /// `pending` has room for `batch` vectors.
  DotWriter(T* pending, T* out, bool add)
      : pending_(pending), next_(pending), out_(out), add_(add) {}

  HWY_INLINE void push(Vec<T> products) {
    store(products, next_);
    next_ += lanes<T>;
    if (HWY_UNLIKELY(next_ == pending_ + batch * lanes<T>)) flush(batch);
  }
  HWY_INLINE void finish() { flush((next_ - pending_) / lanes<T>); }

 private:
  HWY_INLINE void flush(Int count) {
#pragma GCC unroll 1
    for (Int i = 0; i < count; i += lanes<T>) {
      const Vec<T> dots = sum_each(pending_ + i * lanes<T>);
      store_up_to(count - i, add_ ? hn::Add(load_up_to(count - i, out_ + i), dots) : dots,
                  out_ + i);
    }
    out_ += count;
    next_ = pending_;
  }

  T* pending_;
  T* next_;
  T* out_;
  bool add_;
};

template <class T, class Index, StripResult Result, int Vectors>
void run_strip(const Strip& shared_strip) {
  constexpr bool sums_wanted = Result != StripResult::Dots;
  constexpr bool dots_wanted = Result != StripResult::Sums;
  const Strip strip = shared_strip;  // A copy, which the stores cannot change.
  const auto* offsets = static_cast<const Index*>(strip.runs.offsets);
  const auto* rows = static_cast<const Index*>(strip.runs.rows);
  const auto* indices = static_cast<const Index*>(strip.runs.indices);
  const auto* values = static_cast<const T*>(strip.values);
  const auto* bias = static_cast<const T*>(strip.bias);
  const Int prefetch_end = strip.prefetch_below - prefetch_distance;

  Int k = offsets[0];
  HWY_ALIGN T pending[dots_wanted ? DotWriter<T>::batch * lanes<T> : 1]{};
  DotWriter<T> dots(pending, dots_wanted ? static_cast<T*>(strip.dots) + k : nullptr,
                    strip.add_to_dots);
  for (Int run = 0; run < strip.runs.count; ++run) {
    const Int row = rows == nullptr ? run : rows[run];
    const Int end = offsets[run + 1];
    [[maybe_unused]] T* out = sums_wanted ? row_of<T>(strip.sums, row) : nullptr;
    [[maybe_unused]] Vec<T> own[Vectors];
    [[maybe_unused]] Vec<T> sums[Vectors];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (dots_wanted) own[v] = load(row_of<T>(strip.own, row) + v * lanes<T>);
      if constexpr (sums_wanted) {
        sums[v] = run >= strip.runs.fresh ? load(out + v * lanes<T>)
                                          : splat(bias == nullptr ? T(0) : bias[row]);
      }
    }
    for (bool first_piece = true;; first_piece = false) {
      for (const Int stop = sums_wanted ? std::min(end, k + longest_plain_sum) : end; k < stop;
           ++k) {
        if (HWY_UNLIKELY(k < prefetch_end)) {
          const char* ahead = strip.gathered.row(indices[k + prefetch_distance]);
          SIEVEGRAD_UNROLL
          for (std::size_t at = 0; at < Vectors * sizeof(Vec<T>); at += 64)
            __builtin_prefetch(ahead + at);
        }
        const T* gathered = row_of<T>(strip.gathered, indices[k]);
        asm("" : "+r"(gathered));  // One address register: Intel splits indexed multiply-adds.
        [[maybe_unused]] const Vec<T> value = splat(sums_wanted ? values[k] : T(0));
        [[maybe_unused]] Vec<T> products = splat(T(0));
        SIEVEGRAD_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          Vec<T> term = load(gathered + v * lanes<T>);
          if constexpr (Result == StripResult::Both) keep_in_register(term);
          if constexpr (sums_wanted) sums[v] = hn::MulAdd(value, term, sums[v]);
          if constexpr (dots_wanted) {
            products = v == 0 ? hn::Mul(own[v], term) : hn::MulAdd(own[v], term, products);
          }
        }
        if constexpr (dots_wanted) dots.push(products);
      }
      if constexpr (sums_wanted) {
        SIEVEGRAD_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          if (HWY_UNLIKELY(!first_piece)) sums[v] = hn::Add(sums[v], load(out + v * lanes<T>));
          store(sums[v], out + v * lanes<T>);
          sums[v] = splat(T(0));
        }
      }
      if (HWY_LIKELY(k == end)) break;
    }
  }
  if constexpr (dots_wanted) dots.finish();
}

template <class T, class Index, StripResult Result,
          int Vectors = Result == StripResult::Sums ? sum_vectors : dot_vectors>
StripLoop with_vectors(Int vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return with_vectors<T, Index, Result, Vectors - 1>(vectors);
  }
  return run_strip<T, Index, Result, Vectors>;
}

template <class T, class Index>
StripLoop with_result(StripResult result, Int vectors) {
  if (result == StripResult::Sums) return with_vectors<T, Index, StripResult::Sums>(vectors);
  if (result == StripResult::Dots) return with_vectors<T, Index, StripResult::Dots>(vectors);
  return with_vectors<T, Index, StripResult::Both>(vectors);
}

template <class T>
StripLoop with_index(StripResult result, DType index_dtype, Int vectors) {
  return index_dtype == int32 ? with_result<T, std::int32_t>(result, vectors)
                              : with_result<T, Int>(result, vectors);
}

StripLoop find_strip(StripResult result, DType dtype, DType index_dtype, Int vectors) {
  return dtype == float32 ? with_index<float>(result, index_dtype, vectors)
                          : with_index<double>(result, index_dtype, vectors);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

StripLoop strip_loop(StripResult result, DType dtype, DType index_dtype, Int vectors) {
  return SIEVEGRAD_CHOSEN(find_strip)(result, dtype, index_dtype, vectors);
}

}  // namespace sievegrad::detail::tuned
#endif
