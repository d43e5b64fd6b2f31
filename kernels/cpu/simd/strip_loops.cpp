#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/strip_loops.cpp"
#include <hwy/foreach_target.h>

#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

/// Entries ahead: enough to cover the latency of memory.
constexpr Int prefetch_distance = 32;

/// Into the second-level cache, which keeps more misses in flight than the first: a quarter faster
/// on large graphs on Zen 4. NumPy's arrays start within a cache line, so that a row reaches into
/// one more line than its size says.
template <std::size_t Bytes>
HWY_INLINE void prefetch_row(const char* row, bool straddles) {
  SIEVEGRAD_UNROLL
  for (std::size_t at = 0; at < Bytes; at += 64) __builtin_prefetch(row + at, 0, 2);
  if (straddles) __builtin_prefetch(row + Bytes - 1, 0, 2);
}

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
    if (HWY_LIKELY(next_ != pending_ + batch * lanes<T>)) return;
    flush(pending_, batch, add_, out_);
    out_ += batch;
    next_ = pending_;
  }
  HWY_INLINE void finish() { flush_rest(pending_, (next_ - pending_) / lanes<T>, add_, out_); }

 private:
  HWY_INLINE static void flush(const T* pending, Int count, bool add, T* out) {
#pragma GCC unroll 1
    for (Int i = 0; i < count; i += lanes<T>) {
      const Vec<T> dots = sum_each(pending + i * lanes<T>);
      store_up_to(count - i, add ? hn::Add(load_up_to(count - i, out + i), dots) : dots, out + i);
    }
  }
  HWY_NOINLINE static void flush_rest(const T* pending, Int count, bool add, T* out) {
    flush(pending, count, add, out);
  }

  T* pending_;
  T* next_;
  T* out_;
  bool add_;
};

/// One row of the strip, in registers. AVX2 spills some of `own`, which beats narrower panels.
template <class Words, StripResult Result, int Vectors>
struct RowRegisters {
  using T = typename Words::Lane;
  static constexpr bool has_sums = Result != StripResult::Dots;
  static constexpr bool has_dots = Result != StripResult::Sums;

  HWY_INLINE static void read(const T* from, Vec<T> (&into)[Vectors]) {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) into[v] = load(from + v * lanes<T>);
  }

  HWY_INLINE void start_sums(T start) {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[v] = splat(start);
  }

  HWY_INLINE void write_sums(T* out, bool add) const {
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store(add ? hn::Add(sums[v], load(out + v * lanes<T>)) : sums[v], out + v * lanes<T>);
    }
  }

  /// Takes one entry, and returns the partial products of its dot.
  HWY_INLINE Vec<T> take(T value, const T* gathered) {
    asm("" : "+r"(gathered));  // One address register: Intel splits indexed multiply-adds.
    [[maybe_unused]] const Vec<T> factor = splat(value);
    constexpr int chains = Vectors > 4 ? 2 : 1;  // A longer one would hold up the next entries.
    Vec<T> products[2] = {splat(T(0)), splat(T(0))};
    SIEVEGRAD_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Vec<T> term = load(gathered + v * lanes<T>);
      if constexpr (has_sums && has_dots) keep_in_register(term);
      if constexpr (has_sums) sums[v] = hn::MulAdd(factor, term, sums[v]);
      if constexpr (has_dots) {
        Vec<T>& chain = products[v % chains];
        chain =
            v < chains ? Words::multiply(own[v], term) : Words::multiply_add(own[v], term, chain);
      }
    }
    return chains == 1 ? products[0] : hn::Add(products[0], products[1]);
  }

  Vec<T> own[Vectors];
  Vec<T> sums[Vectors];
};

/// Loops that wait for memory can spare a branch for the index dtype, which shortens the build.
struct Indices {
  HWY_INLINE Int operator[](Int i) const {
    return wide ? static_cast<const Int*>(data)[i] : static_cast<const std::int32_t*>(data)[i];
  }

  const void* data;
  bool wide;
};

/// Knowing that a strip is compact sheds a third of the loop's scalar instructions.
template <class Words, bool Compact, StripResult Result, int Vectors>
void run_strip(const Strip& shared_strip) {
  using T = typename Words::Lane;
  using Row = RowRegisters<Words, Result, Vectors>;
  Strip strip = shared_strip;  // A copy, which the stores cannot change.
  if (Compact) strip.gathered.pitch = strip.sums.pitch = strip.own.pitch = sizeof(Row::sums);
  const bool wide = !Compact && strip.runs.index_dtype == int64;
  const Indices offsets{strip.runs.offsets, wide};
  const Indices rows{strip.runs.rows, wide};
  const Indices indices{strip.runs.indices, wide};
  const auto* values = static_cast<const T*>(strip.values);
  const auto* bias = static_cast<const T*>(strip.bias);

  const bool straddles =
      (reinterpret_cast<std::uintptr_t>(strip.gathered.data) | strip.gathered.pitch) % 64 != 0;

  Int k = offsets[0];
  HWY_ALIGN T pending[Row::has_dots ? DotWriter<T>::batch * lanes<T> : 1]{};
  DotWriter<T> dots(pending, Row::has_dots ? static_cast<T*>(strip.dots) + k : nullptr,
                    strip.add_to_dots);
  for (Int run = 0; run < strip.runs.count; ++run) {
    const Int i = rows.data == nullptr ? run : rows[run];
    const Int end = offsets[run + 1];
    Row row{};  // On Arm, GCC compiles an implicit constructor for another target.
    if constexpr (Row::has_dots) Row::read(row_of<T>(strip.own, i), row.own);
    if constexpr (Row::has_sums) {
      if (run >= strip.runs.fresh) {
        Row::read(row_of<T>(strip.sums, i), row.sums);
      } else {
        row.start_sums(bias == nullptr ? T(0) : bias[i]);
      }
    }
    for (bool later_piece = false;; later_piece = true) {
      const Int stop = Compact ? end : std::min(end, k + longest_plain_sum);
      for (; k < stop; ++k) {
        if (!Compact && k + prefetch_distance < strip.prefetch_below) {
          prefetch_row<sizeof(Row::sums)>(strip.gathered.row(indices[k + prefetch_distance]),
                                          straddles);
        }
        [[maybe_unused]] const Vec<T> products =
            row.take(Row::has_sums ? values[k] : T(0), row_of<T>(strip.gathered, indices[k]));
        if constexpr (Row::has_dots) dots.push(products);
      }
      if constexpr (Row::has_sums) row.write_sums(row_of<T>(strip.sums, i), later_piece);
      if (Compact || HWY_LIKELY(k == end)) break;
      row.start_sums(0);
    }
  }
  if constexpr (Row::has_dots) dots.finish();
}

template <class Words, bool Compact, StripResult Result, int Vectors = strip_vectors>
StripLoop with_vectors(Int vectors) {
  if constexpr (Vectors > 1) {
    if (vectors < Vectors) return with_vectors<Words, Compact, Result, Vectors - 1>(vectors);
  }
  return run_strip<Words, Compact, Result, Vectors>;
}

template <class Words, bool Compact>
StripLoop with_result(const StripKind& kind) {
  using enum StripResult;
  if (kind.result == Sums) return with_vectors<Words, Compact, Sums>(kind.vectors);
  if (kind.result == Dots) return with_vectors<Words, Compact, Dots>(kind.vectors);
  return with_vectors<Words, Compact, Both>(kind.vectors);
}

template <bool Compact>
StripLoop with_word(const StripKind& kind) {
  if (kind.word == PackedWord::Pair) {
    return with_vectors<PairWords, Compact, StripResult::Dots>(kind.vectors);
  }
  return kind.word == PackedWord::Float32 ? with_result<PlainWords<float>, Compact>(kind)
                                          : with_result<PlainWords<double>, Compact>(kind);
}

StripLoop find_strip(const StripKind& kind) {
  // The portable target is not worth a second variant.
  if constexpr (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128) {
    if (kind.compact) return with_word<true>(kind);
  }
  return with_word<false>(kind);
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

StripLoop strip_loop(const StripKind& kind) { return SIEVEGRAD_CHOSEN(find_strip)(kind); }

}  // namespace sievegrad::detail::tuned
#endif
