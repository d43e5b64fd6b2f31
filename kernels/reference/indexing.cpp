#include <algorithm>
#include <numeric>
#include <vector>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(outer, middle, inner)` for each element of a three-dimensional view.
template <class Visit>
void for_each_position(const View& view, const Visit& visit) {
  for (Int outer = 0; outer < view.shape[0]; ++outer) {
    for (Int middle = 0; middle < view.shape[1]; ++middle) {
      for (Int inner = 0; inner < view.shape[2]; ++inner) visit(outer, middle, inner);
    }
  }
}

}  // namespace

void ReferenceBackend::gather(const View& in, const View& index, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    for_each_position(out, [&](Int outer, Int i, Int inner) {
      const Int source = index_at(index.data, index.dtype, i);
      element<T>(out, outer, i, inner) =
          source < 0 ? narrow<T>(0) : element<T>(in, outer, source, inner);
    });
  });
}

void ReferenceBackend::scatter(const View& in, const View& index, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    for_each_position(in, [&](Int outer, Int i, Int inner) {
      const Int target = index_at(index.data, index.dtype, i);
      if (target >= 0) element<T>(out, outer, target, inner) = element<T>(in, outer, i, inner);
    });
  });
}

void ReferenceBackend::segment_reduce(ReduceOp op, const View& in, const View& offsets,
                                      const View& order, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    for_each_position(out, [&](Int outer, Int segment, Int inner) {
      const auto fold_from = [&]<class Result>(Result result) {
        for (Int k = offsets.as<Int>()[segment]; k < offsets.as<Int>()[segment + 1]; ++k) {
          const T next = element<T>(in, outer, order.as<Int>()[k], inner);
          result = math::combine(op, result, static_cast<Result>(+widen(next)));
        }
        return narrow<T>(result);
      };
      element<T>(out, outer, segment, inner) =
          op == ReduceOp::Sum ? fold_from(Total<T>{0}) : fold_from(math::weakest<Computed<T>>(op));
    });
  });
}

void ReferenceBackend::iota(const View& out) {
  std::iota(out.as<Int>(), out.as<Int>() + out.numel(), Int{0});
}

void ReferenceBackend::sort(const View& keys, const View& sorted, const View& order) {
  const Int* key = keys.as<Int>();
  Int* first = order.as<Int>();
  iota(order);
  std::stable_sort(first, first + order.numel(), [key](Int a, Int b) { return key[a] < key[b]; });
  std::transform(first, first + order.numel(), sorted.as<Int>(), [key](Int i) { return key[i]; });
}

void ReferenceBackend::cumsum(const View& in, const View& out) {
  std::partial_sum(in.as<Int>(), in.as<Int>() + in.numel(), out.as<Int>());
}

void ReferenceBackend::lower_bound(const View& sorted, const View& needles, const View& out) {
  const Int* first = sorted.as<Int>();
  const Int* last = first + sorted.numel();
  std::transform(needles.as<Int>(), needles.as<Int>() + needles.numel(), out.as<Int>(),
                 [&](Int needle) { return std::lower_bound(first, last, needle) - first; });
}

void ReferenceBackend::nonzero(const View& mask, const View& out) {
  Int* next = out.as<Int>();
  for (Int i = 0; i < mask.shape[0]; ++i) {
    if (mask.as<bool>()[i]) *next++ = i;
  }
}

}  // namespace sievegrad::detail
