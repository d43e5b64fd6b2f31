#include <sievegrad/kernels/detail/host_types.h>

#include "loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/fold_loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sievegrad::detail::tuned::HWY_NAMESPACE {
namespace {

template <ReduceOp Op, class T>
HWY_INLINE void fold_into(T* HWY_RESTRICT totals, const T* HWY_RESTRICT terms, Int width) {
  for (Int j = 0; j < width; ++j) totals[j] = math::combine(Op, totals[j], terms[j]);
}

template <ReduceOp Op, class T>
HWY_FLATTEN void fold_columns(const void* in, Int count, Int stride, Int width, void* out) {
  const T* terms = static_cast<const T*>(in);
  std::copy_n(terms, width, static_cast<T*>(out));
  for (Int k = 1; k < count; ++k) fold_into<Op>(static_cast<T*>(out), terms + k * stride, width);
}

template <ReduceOp Op, class T>
HWY_INLINE T fold_serially(const T* terms, Int count) {
  T total = terms[0];
  for (Int k = 1; k < count; ++k) total = math::combine(Op, total, terms[k]);
  return total;
}

template <ReduceOp Op, class T>
HWY_FLATTEN void fold_rows(const void* in, Int count, Int stride, Int width, void* out) {
  constexpr Int chains = 32;
  for (Int j = 0; j < width; ++j) {
    const T* terms = static_cast<const T*>(in) + j * stride;
    if (count < chains) {
      static_cast<T*>(out)[j] = fold_serially<Op>(terms, count);
      continue;
    }
    T totals[chains];
    std::copy_n(terms, chains, totals);
    Int k = chains;
    for (; k + chains <= count; k += chains) fold_into<Op>(totals, terms + k, chains);
    fold_into<Op>(totals, totals + chains / 2, chains / 2);
    fold_into<Op>(totals, totals + chains / 4, chains / 4);
    const T total = fold_serially<Op>(totals, chains / 4);
    static_cast<T*>(out)[j] =
        k == count ? total : math::combine(Op, total, fold_serially<Op>(terms + k, count - k));
  }
}

template <ReduceOp Op, class T>
FoldLoop directed(bool along_rows) {
  return along_rows ? fold_rows<Op, T> : fold_columns<Op, T>;
}

FoldLoop find_fold(ReduceOp op, DType dtype, bool along_rows) {
  FoldLoop loop = nullptr;
  with_type(dtype, [&]<class T>(T) {
    using C = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, Computed<T>>;
    if (op == ReduceOp::Max) loop = directed<ReduceOp::Max, C>(along_rows);
    if (op == ReduceOp::Min) loop = directed<ReduceOp::Min, C>(along_rows);
    if constexpr (std::is_floating_point_v<C> || std::is_same_v<C, Int>) {
      if (op == ReduceOp::Sum) loop = directed<ReduceOp::Sum, C>(along_rows);
      if (op == ReduceOp::Prod) loop = directed<ReduceOp::Prod, C>(along_rows);
    }
  });
  return loop;
}

}  // namespace
}  // namespace sievegrad::detail::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sievegrad::detail::tuned {

FoldLoop fold_loop(ReduceOp op, DType dtype, bool along_rows) {
  return SIEVEGRAD_CHOSEN(find_fold)(op, dtype, along_rows);
}

}  // namespace sievegrad::detail::tuned
#endif
