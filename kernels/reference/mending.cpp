#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {

void ReferenceBackend::mend_spmm(const SparseMatrix& a, const View& x, const View& mask,
                                 const View& y) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    const Int width = y.shape[1];
    std::vector<double> totals(y.numel());
    for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
      if (a.transposed) std::swap(row, column);
      for (Int j = 0; j < width; ++j) {
        if (!element<bool>(mask, column, j)) continue;
        totals[row * width + j] +=
            term(static_cast<const T*>(a.values)[k]) * term(element<T>(x, column, j));
      }
    });
    for (Int i = 0; i < y.numel(); ++i) {
      if (std::isnan(term(element<T>(y, i)))) element<T>(y, i) = narrow<T>(totals[i]);
    }
  });
}

void ReferenceBackend::mend_dots(const SparseMatrix* sampled, const View& u, const View& v,
                                 const View& mask, const View& out) {
  with_floating_type(u.dtype, [&]<class T>(T) {
    const auto mend = [&](Int k, Int row, Int column) {
      if (!std::isnan(term(element<T>(out, k)))) return;
      if (sampled != nullptr && sampled->transposed) std::swap(row, column);
      double total = 0;
      for (Int j = 0; j < u.shape[1]; ++j) {
        if (!element<bool>(mask, column, j)) continue;
        total += term(element<T>(u, row, j)) * term(element<T>(v, column, j));
      }
      element<T>(out, k) = narrow<T>(total);
    };
    if (sampled != nullptr) return for_each_entry(sampled->pattern, mend);
    for (Int k = 0; k < out.numel(); ++k) mend(k, k / out.shape[1], k % out.shape[1]);
  });
}

}  // namespace sievegrad::detail
