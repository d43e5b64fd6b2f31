#include "two_of_four_loops.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/two_of_four_int8_loops.cpp"
#include <hwy/foreach_target.h>

#include "lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

using Word = std::uint32_t;

/// AVX512-VNNI, or AVX-VNNI for the narrower vectors.
bool has_byte_dots() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, HWY_TARGET == HWY_AVX3 ? 0 : 1, &eax, &ebx, &ecx, &edx) == 0)
    return false;
  return (HWY_TARGET == HWY_AVX3 ? ecx >> 11 & 1 : eax >> 4 & 1) != 0;
}

/// Adds to each word the dot product of four unsigned bytes with four signed ones. Its intrinsic
/// would need these loops built for two more targets.
HWY_INLINE void add_byte_dots(Vec<Word> without_sign, Vec<Word> with_sign, Vec<Word>& sums) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(without_sign.raw), "v"(with_sign.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(without_sign.raw), "x"(with_sign.raw));
#endif
}

void expand_groups(const TwoOfFour& rows, const std::int8_t* values, Word* words,
                   std::int32_t* totals) {
  const Int groups = rows.columns / 4;
  const Tag<Word> d;
  const hn::Rebind<std::uint16_t, Tag<Word>> pairs;
  const Vec<Word> lane = hn::Iota(d, 0);
  const Vec<Word> shifts = hn::ShiftLeft<2>(hn::And(lane, splat(Word{7})));
  for (Int i = 0; i < rows.rows; ++i, values += 2 * groups, words += groups) {
    const std::uint8_t* positions = rows.positions + i * rows.pitch();
    Vec<Word> sums = hn::Zero(d);
    Int g = 0;
    for (; g + lanes<Word> <= groups; g += lanes<Word>) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, positions + (g >> 1), lanes<Word> / 2);
      const Vec<Word> codes =
          hn::Shr(hn::IfThenElse(hn::FirstN(d, 8), splat(static_cast<Word>(bits)),
                                 splat(static_cast<Word>(bits >> 32))),
                  shifts);
      const Vec<Word> both = hn::PromoteTo(
          d, hn::BitCast(pairs, hn::LoadU(hn::Repartition<std::int8_t, decltype(pairs)>(),
                                          values + 2 * g)));
      const Vec<Word> spread = hn::Or(
          hn::Shl(hn::And(both, splat(Word{0xff})),
                  hn::And(hn::ShiftLeft<3>(codes), splat(Word{24}))),
          hn::Shl(hn::ShiftRight<8>(both), hn::And(hn::ShiftLeft<1>(codes), splat(Word{24}))));
      store(spread, words + g);
      add_byte_dots(splat(Word{0x01010101}), spread, sums);
    }
    Word total = hn::GetLane(hn::SumOfLanes(d, sums));
    for (; g < groups; ++g) {
      words[g] = 0;
      for (const Int k : {2 * g, 2 * g + 1}) {
        words[g] |= Word{static_cast<std::uint8_t>(values[k])} << rows.column_of(i, k) % 4 * 8;
        total += values[k];
      }
    }
    totals[i] = static_cast<std::int32_t>(total);
  }
}

template <int Vectors>
void multiply_words(const Word* words, const std::int32_t* totals, Int rows, Int groups,
                    const Word* panel, Int width, std::int32_t* out) {
  if constexpr (Vectors > 1) {
    if (width < Vectors * lanes<Word>)
      return multiply_words<Vectors - 1>(words, totals, rows, groups, panel, width, out);
  }
  constexpr int tile_rows = gemm_tile_rows;
  for (Int first = 0; first < rows; first += tile_rows) {
    Int row[tile_rows];  // A tile with fewer rows repeats its last.
    Vec<Word> sums[tile_rows][Vectors];
    SIEVEGRAD_UNROLL
    for (int i = 0; i < tile_rows; ++i) {
      row[i] = std::min(first + i, rows - 1);
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[i][v] = splat(static_cast<Word>(totals[row[i]]) * static_cast<Word>(-128));
    }
    for (Int g = 0; g < groups; ++g) {
      Vec<Word> terms[Vectors];
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v) terms[v] = load(panel + (g * Vectors + v) * lanes<Word>);
      SIEVEGRAD_UNROLL
      for (int i = 0; i < tile_rows; ++i) {
        const Vec<Word> factor = splat(words[row[i] * groups + g]);
        SIEVEGRAD_UNROLL
        for (int v = 0; v < Vectors; ++v) add_byte_dots(terms[v], factor, sums[i][v]);
      }
    }
    SIEVEGRAD_UNROLL
    for (int i = 0; i < tile_rows; ++i) {
      SIEVEGRAD_UNROLL
      for (int v = 0; v < Vectors; ++v)
        store(sums[i][v], reinterpret_cast<Word*>(out) + (row[i] * Vectors + v) * lanes<Word>);
    }
  }
}

ByteLoops find_byte_loops() {
  // One for each thread needs no guard, which a fork could leave locked.
  thread_local const bool is_usable = has_byte_dots();
  if (!is_usable) return {};
  return {expand_groups, multiply_words<gemm_vectors>, gemm_vectors * lanes<Word>};
}

#else

ByteLoops find_byte_loops() { return {}; }

#endif

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

ByteLoops byte_loops() { return SIEVEGRAD_CHOSEN(find_byte_loops)(); }

}  // namespace sievegrad::detail::tuned
#endif
