#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

template <class T>
Int extreme_position(ReduceOp op, const View& in, Int outer, Int inner) {
  Int best = 0;
  for (Int k = 1; k < in.shape[1]; ++k) {
    if (math::beats(op, widen(element<T>(in, outer, k, inner)),
                    widen(element<T>(in, outer, best, inner)))) {
      best = k;
    }
  }
  return best;
}

template <class T>
Scalar reduced(ReduceOp op, const View& in, Int outer, Int inner) {
  if (op == ReduceOp::Max || op == ReduceOp::Min) {
    return widen(element<T>(in, outer, extreme_position<T>(op, in, outer, inner), inner));
  }
  Total<T> total = op == ReduceOp::Sum ? 0 : 1;
  for (Int k = 0; k < in.shape[1]; ++k) {
    total = math::combine(op, total, term(element<T>(in, outer, k, inner)));
  }
  return total;
}

}  // namespace

void ReferenceBackend::reduce(ReduceOp op, const View& in, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    for (Int i = 0; i < out.shape[0]; ++i) {
      for (Int j = 0; j < out.shape[1]; ++j) {
        set_element(out, i * out.shape[1] + j, reduced<T>(op, in, i, j));
      }
    }
  });
}

void ReferenceBackend::arg_reduce(ReduceOp op, const View& in, const View& out) {
  with_type(in.dtype, [&]<class T>(T) {
    for (Int i = 0; i < out.shape[0]; ++i) {
      for (Int j = 0; j < out.shape[1]; ++j) {
        element<Int>(out, i, j) = extreme_position<T>(op, in, i, j);
      }
    }
  });
}

}  // namespace sievegrad::detail
