#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/gemm_loops.cpp"
#include <hwy/foreach_target.h>

#include "gemm_tile-inl.h"
#include "words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <class T>
T dot(const T* a, const T* x, Int depth) {
  constexpr Int chains = 4;
  constexpr Int step = chains * lanes<T>;
  if (depth > 256 * step) {
    const Int half = depth / 2 / step * step;
    return dot(a, x, half) + dot(a + half, x + half, depth - half);
  }
  Vec<T> sums[chains]{splat(T(0)), splat(T(0)), splat(T(0)), splat(T(0))};
  Int k = 0;
  for (; k + step <= depth; k += step) {
    SIEVEGRAD_UNROLL
    for (Int c = 0; c < chains; ++c) {
      sums[c] = hn::MulAdd(load(a + k + c * lanes<T>), load(x + k + c * lanes<T>), sums[c]);
    }
  }
  Vec<T> total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; k < depth; k += lanes<T>) {
    total = hn::MulAdd(load_up_to(depth - k, a + k), load_up_to(depth - k, x + k), total);
  }
  return hn::GetLane(hn::SumOfLanes(Tag<T>(), total));
}

template <class T>
void dot_rows(Panel a, Int rows, const void* x, Int depth, void* out) {
  for (Int i = 0; i < rows; ++i) {
    static_cast<T*>(out)[i] = dot(row_of<T>(a, i), static_cast<const T*>(x), depth);
  }
}

GemmLoop find_gemm(PackedWord word) {
  if (word == PackedWord::Pair) return multiply_any_tile<PairWords>;
  return word == PackedWord::Float32 ? multiply_any_tile<PlainWords<float>>
                                     : multiply_any_tile<PlainWords<double>>;
}

GemmLoop find_transposed_gemm(DType dtype) {
  return dtype == float32 ? multiply_any_tile<PlainWords<float>, true>
                          : multiply_any_tile<PlainWords<double>, true>;
}

DotLoop find_dot(DType dtype) { return dtype == float32 ? dot_rows<float> : dot_rows<double>; }

RegisterBudget budget_for(DType dtype) {
  return {dtype == float32 ? lanes<float> : lanes<double>, gemm_vectors, strip_vectors};
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

GemmLoop gemm_loop(PackedWord word) { return SIEVEGRAD_CHOSEN(find_gemm)(word); }

GemmLoop transposed_gemm_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_transposed_gemm)(dtype); }

DotLoop dot_loop(DType dtype) { return SIEVEGRAD_CHOSEN(find_dot)(dtype); }

RegisterBudget register_budget(DType dtype) { return SIEVEGRAD_CHOSEN(budget_for)(dtype); }

}  // namespace sievegrad::detail::tuned
#endif
