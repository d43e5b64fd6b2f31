#include <algorithm>
#include <numeric>
#include <vector>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

template <class T>
void select_best(const T* scores, Int count, bool largest, Int k, Int* out) {
  std::vector<Int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Int a, Int b) {
    return math::beats(ReduceOp::Max, scores[largest ? a : b], scores[largest ? b : a]);
  });
  std::sort(out, std::copy_n(order.begin(), k, out));
}

}  // namespace

void ReferenceBackend::top_k(const View& scores, bool largest, const View& out) {
  const Int count = scores.shape[1];
  const Int k = out.shape[1];
  const auto select = [&](const auto* typed) {
    for (Int i = 0; i < out.shape[0]; ++i) {
      select_best(typed + i * count, count, largest, k, out.as<Int>() + i * k);
    }
  };
  if (scores.dtype == float32) return select(scores.as<float>());
  if (scores.dtype == float64) return select(scores.as<double>());
  select(scores.as<Int>());
}

void ReferenceBackend::product_top_k(const View& x, const View& w, const void* bias,
                                     const View& out) {
  const Int k = out.shape[1];
  with_floating_type(x.dtype, [&]<class T>(T) {
    const auto* shifts = static_cast<const Computed<T>*>(bias);
    std::vector<double> scores(w.shape[0]);
    for (Int i = 0; i < x.shape[0]; ++i) {
      for (Int j = 0; j < w.shape[0]; ++j) {
        scores[j] = dot_of_rows<T>(x, i, w, j) + (shifts == nullptr ? 0 : shifts[j]);
      }
      select_best(scores.data(), w.shape[0], true, k, out.as<Int>() + i * k);
    }
  });
}

}  // namespace sievegrad::detail
