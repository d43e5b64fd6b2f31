#include "head_loops.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/head_loops.cpp"
#include <hwy/foreach_target.h>

#include "exp_log-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Fetches the start of a later entry's row. The processor follows a long row by itself.
HWY_INLINE void prefetch_later_row(const HeadStrip& strip, Int k) {
  constexpr Int entries_ahead = 8;
  const char* row =
      strip.gathered.row(strip.columns[std::min(k + entries_ahead, strip.offsets.back() - 1)]);
  for (Int at = 0; at < std::min<Int>(strip.gathered.pitch, 512); at += 64)
    __builtin_prefetch(row + at);
}

/// `Count` vectors of one row's sums stay in registers, from the vector `first` on, which is number
/// `within` of `head`. Both move on past them.
template <class T, int Count>
HWY_INLINE void sum_vectors(const HeadStrip& strip, Int row, Int first, Int& head, Int& within) {
  Int heads[Count];
  SIEVEGRAD_UNROLL
  for (int v = 0; v < Count; ++v) {
    heads[v] = head;
    if (++within == strip.vectors) within = 0, ++head;
  }
  T* out = row_of<T>(strip.own, row) + first * lanes<T>;
  const Int begin = strip.offsets[row];
  const Int end = strip.offsets[row + 1];
  Int k = begin;
  do {
    const bool is_later_piece = k > begin;
    Vec<T> sums[Count];
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Count; ++v) sums[v] = splat(T(0));
    for (const Int stop = std::min(end, k + longest_plain_sum); k < stop; ++k) {
      if (first == 0) prefetch_later_row(strip, k);
      const T* values = static_cast<const T*>(strip.values) + k * strip.heads;
      const T* x = row_of<T>(strip.gathered, strip.columns[k]) + first * lanes<T>;
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Count; ++v) {
        sums[v] = hn::MulAdd(splat(values[heads[v]]), load(x + v * lanes<T>), sums[v]);
      }
    }
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Count; ++v) {
      T* to = out + v * lanes<T>;
      store(is_later_piece ? hn::Add(sums[v], load(to)) : sums[v], to);
    }
  } while (k < end);
}

template <class T>
void head_sums(const HeadStrip& shared_strip) {
  const HeadStrip strip = shared_strip;  // A copy, which the stores cannot change.
  const Int total = strip.heads * strip.vectors;
  for (Int row = 0; row + 1 < std::ssize(strip.offsets); ++row) {
    Int head = 0;
    Int within = 0;
    Int first = 0;
    for (; first + 8 <= total; first += 8) sum_vectors<T, 8>(strip, row, first, head, within);
    for (; first + 2 <= total; first += 2) sum_vectors<T, 2>(strip, row, first, head, within);
    if (first < total) sum_vectors<T, 1>(strip, row, first, head, within);
  }
}

/// Each dot is first a vector of partial products, and the lanes of many such are summed at once.
template <class T, bool IsOneVector>
void take_head_dots(const HeadStrip strip) {
  const Int width = IsOneVector ? lanes<T> : strip.vectors * lanes<T>;
  HWY_ALIGN T pending[lanes<T> * lanes<T>]{};
  Int waiting = 0;
  auto* out = static_cast<T*>(strip.values);
  for (Int row = 0; row + 1 < std::ssize(strip.offsets); ++row) {
    for (Int k = strip.offsets[row], end = strip.offsets[row + 1]; k < end; ++k) {
      prefetch_later_row(strip, k);
      const T* u = row_of<T>(strip.own, row);
      const T* v = row_of<T>(strip.gathered, strip.columns[k]);
      for (const T* last = u + strip.heads * width; u < last; u += width, v += width) {
        Vec<T> products = hn::Mul(load(u), load(v));
        for (Int f = lanes<T>; f < width; f += lanes<T>)
          products = hn::MulAdd(load(u + f), load(v + f), products);
        store(products, pending + waiting * lanes<T>);
        if (++waiting < lanes<T>) continue;
        store(sum_each(pending), out);
        out += lanes<T>;
        waiting = 0;
      }
    }
  }
  store(sum_each(pending), out);
}

template <class T>
void head_dots(const HeadStrip& strip) {
  strip.vectors == 1 ? take_head_dots<T, true>(strip) : take_head_dots<T, false>(strip);
}

/// The sum of `count` vectors that lie `step` apart, or of their products with those of `factors`,
/// by halves until few are left.
template <class T>
Vec<T> strided_sum(const T* terms, const T* factors, Int count, Int step) {
  if (count > 256) {
    const Int skip = count / 2 * step;
    return hn::Add(strided_sum(terms, factors, count / 2, step),
                   strided_sum(terms + skip, factors == nullptr ? factors : factors + skip,
                               count - count / 2, step));
  }
  Vec<T> total = splat(T(0));
  for (Int at = 0; at < count * step; at += step) {
    const Vec<T> factor = factors == nullptr ? splat(T(1)) : load(factors + at);
    total = hn::MulAdd(load(terms + at), factor, total);
  }
  return total;
}

/// Calls `body(first, count)` for each row and vector of heads, whose vectors lie `heads` apart.
template <class T, class Body>
HWY_INLINE void for_each_head_line(const HeadStrip& strip, const Body& body) {
  for (Int row = 0; row + 1 < std::ssize(strip.offsets); ++row) {
    for (Int head = 0; head < strip.heads; head += lanes<T>) {
      body(strip.offsets[row] * strip.heads + head, strip.offsets[row + 1] - strip.offsets[row]);
    }
  }
}

/// The exponentials have a pass of their own, which the ends of short rows do not hold up.
template <class T>
void head_softmax(const HeadStrip& strip) {
  auto* values = static_cast<T*>(strip.values);
  const Int step = strip.heads;
  for_each_head_line<T>(strip, [=](Int first, Int count) HWY_ATTR {
    T* x = values + first;
    // The maximum may miss a NaN, which then reaches every result through the sum.
    Vec<T> top = splat(-infinity<T>);
    for (Int k = 0; k < count; ++k) top = hn::Max(top, load(x + k * step));
    for (Int k = 0; k < count; ++k) store(hn::Sub(load(x + k * step), top), x + k * step);
  });
  for (Int at = 0, end = strip.offsets.back() * step; at < end; at += lanes<T>) {
    store(exp_of<T>(load(values + at)), values + at);
  }
  for_each_head_line<T>(strip, [=](Int first, Int count) HWY_ATTR {
    T* x = values + first;
    const Vec<T> total = strided_sum<T>(x, nullptr, count, step);
    for (Int k = 0; k < count; ++k) store(hn::Div(load(x + k * step), total), x + k * step);
  });
}

template <class T>
void head_softmax_gradient(const HeadStrip& strip) {
  auto* values = static_cast<T*>(strip.values);
  const auto* seeds = static_cast<const T*>(strip.seeds);
  const Int step = strip.heads;
  for_each_head_line<T>(strip, [=](Int first, Int count) HWY_ATTR {
    T* y = values + first;
    const T* dy = seeds + first;
    const Vec<T> total = strided_sum(y, dy, count, step);
    // Only a softmax of NaN could give anything but zero for seeds of zero.
    auto is_unused = hn::IsNaN(total);
    for (Int k = 0; k < count && !hn::AllFalse(Tag<T>(), is_unused); ++k) {
      is_unused = hn::And(is_unused, hn::Eq(load(dy + k * step), splat(T(0))));
    }
    for (Int at = 0; at < count * step; at += step) {
      const Vec<T> slope = hn::Mul(load(y + at), hn::Sub(load(dy + at), total));
      store(hn::IfThenZeroElse(is_unused, slope), y + at);
    }
  });
}

template <class T>
HeadLoop with_head_pass(HeadPass pass) {
  if (pass == HeadPass::Sums) return head_sums<T>;
  if (pass == HeadPass::Dots) return head_dots<T>;
  return pass == HeadPass::Softmax ? head_softmax<T> : head_softmax_gradient<T>;
}

HeadLoop find_head_loop(HeadPass pass, DType dtype) {
  return dtype == float32 ? with_head_pass<float>(pass) : with_head_pass<double>(pass);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

HeadLoop head_loop(HeadPass pass, DType dtype) {
  return SIEVEGRAD_CHOSEN(find_head_loop)(pass, dtype);
}

}  // namespace sievegrad::detail::tuned
#endif
