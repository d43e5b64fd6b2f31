#include <cmath>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(k, position in y, position in x, term)` for each term.
template <class T, class Visit>
void for_each_extreme_term(const SparseMatrix& a, const View& x, const Visit& visit) {
  const Int width = x.shape[1];
  for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
    if (a.transposed) std::swap(row, column);
    for (Int f = 0; f < width; ++f) {
      const Int in_x = column * width + f;
      visit(k, row * width + f, in_x, static_cast<const T*>(a.values)[k] * x.as<T>()[in_x]);
    }
  });
}

template <class T>
bool is_winner(T term, T result) {
  return term == result || std::isnan(term);
}

template <class T>
void find_extremes(ReduceOp op, const SparseMatrix& a, const View& x, const View& y,
                   std::int32_t* ties) {
  T* results = y.as<T>();
  std::vector<bool> has_term(y.numel());
  std::fill_n(results, y.numel(), 0);
  for_each_extreme_term<T>(a, x, [&](Int, Int at, Int, T term) {
    const bool beats = op == ReduceOp::Max ? term > results[at] : term < results[at];
    if (!has_term[at] || beats || std::isnan(term)) results[at] = term;
    has_term[at] = true;
  });
  if (ties == nullptr) return;
  std::fill_n(ties, y.numel(), 0);
  for_each_extreme_term<T>(
      a, x, [&](Int, Int at, Int, T term) { ties[at] += is_winner(term, results[at]) ? 1 : 0; });
}

template <class T>
void reward_winners(const SparseMatrix& a, const View& x, const View& y, const View& shares,
                    void* dvalues, void* dx) {
  std::vector<double> to_values(a.pattern.stored);
  std::vector<double> to_x(x.numel());
  for_each_extreme_term<T>(a, x, [&](Int k, Int at, Int in_x, T term) {
    if (!is_winner(term, y.as<T>()[at])) return;
    const double share = shares.as<T>()[at];
    to_values[k] += share * x.as<T>()[in_x];
    to_x[in_x] += share * static_cast<const T*>(a.values)[k];
  });
  if (dvalues != nullptr) store_doubles(to_values, dvalues, x.dtype);
  if (dx != nullptr) store_doubles(to_x, dx, x.dtype);
}

}  // namespace

void ReferenceBackend::extreme_products(ReduceOp op, const SparseMatrix& a, const View& x,
                                        const View& y, std::int32_t* ties) {
  (x.dtype == float32 ? find_extremes<float> : find_extremes<double>)(op, a, x, y, ties);
}

void ReferenceBackend::extreme_products_backward(const SparseMatrix& a, const View& x,
                                                 const View& y, const View& shares, void* dvalues,
                                                 void* dx) {
  (x.dtype == float32 ? reward_winners<float> : reward_winners<double>)(a, x, y, shares, dvalues,
                                                                        dx);
}

}  // namespace sievegrad::detail
