#include <vector>

#include "entries.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// Calls `visit(value, row, column)` for each element of each stored block.
template <class T, class Visit>
void for_each_block_entry(const BlockMatrix& a, const Visit& visit) {
  for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
    if (a.transposed) std::swap(row, column);
    for (Int i = 0; i < a.height(); ++i) {
      for (Int j = 0; j < a.width(); ++j) {
        visit(element<T>(a.blocks, k, i, j), row * a.height() + i, column * a.width() + j);
      }
    }
  });
}

}  // namespace

void ReferenceBackend::gemm(const View& a, const View& b, const View& out) {
  with_type(a.dtype, [&]<class T>(T) {
    for (Int item = 0; item < out.shape[0]; ++item) {
      for (Int i = 0; i < out.shape[1]; ++i) {
        for (Int j = 0; j < out.shape[2]; ++j) {
          Total<T> total = 0;
          for (Int k = 0; k < a.shape[2]; ++k) {
            total += term(element<T>(a, item, i, k)) * term(element<T>(b, item, k, j));
          }
          element<T>(out, item, i, j) = narrow<T>(total);
        }
      }
    }
  });
}

void ReferenceBackend::spmm(const SparseMatrix& a, const View& x, const void* bias, const View& y) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    const Int width = y.shape[1];
    std::vector<double> totals(y.numel());
    for_each_entry(a.pattern, [&](Int k, Int row, Int column) {
      if (a.transposed) std::swap(row, column);
      const double value = term(static_cast<const T*>(a.values)[k]);
      for (Int j = 0; j < width; ++j) {
        totals[row * width + j] += value * term(element<T>(x, column, j));
      }
    });
    for (Int row = 0; row < y.shape[0]; ++row) {
      const double shift = bias == nullptr ? 0 : term(static_cast<const T*>(bias)[row]);
      for (Int j = 0; j < width; ++j) {
        element<T>(y, row, j) = narrow<T>(totals[row * width + j] + shift);
      }
    }
  });
}

void ReferenceBackend::sddmm(const CompressedRows& pattern, const View& u, const View& v,
                             const View& out) {
  with_floating_type(u.dtype, [&]<class T>(T) {
    for_each_entry(pattern, [&](Int k, Int row, Int column) {
      out.as<T>()[k] = narrow<T>(dot_of_rows<T>(u, row, v, column));
    });
  });
}

void ReferenceBackend::spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                                     const View& dvalues, const View& dx) {
  sddmm(a.pattern, a.transposed ? x : dy, a.transposed ? dy : x, dvalues);
  spmm({a.pattern, a.values, !a.transposed}, dy, nullptr, dx);
}

void ReferenceBackend::block_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,
                                  const View& y, Tuning) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    const Int width = y.shape[1];
    std::vector<double> totals(y.numel());
    for_each_block_entry<T>(a, [&](const T& value, Int row, Int column) {
      for (Int j = 0; j < width; ++j) {
        totals[row * width + j] += term(value) * term(element<T>(x, column, j));
      }
    });
    for (Int i = 0; i < y.numel(); ++i) {
      const bool adds = epilogue.addend.data != nullptr;
      const double shift = adds ? epilogue.beta * term(element<T>(epilogue.addend, i)) : 0;
      element<T>(y, i) = narrow<T>(epilogue.alpha * totals[i] + shift);
    }
  });
}

void ReferenceBackend::block_sddmm(const View& u, const View& v, const BlockMatrix& out, Tuning) {
  with_floating_type(u.dtype, [&]<class T>(T) {
    for_each_block_entry<T>(out, [&](T& value, Int row, Int column) {
      value = narrow<T>(dot_of_rows<T>(u, row, v, column));
    });
  });
}

void ReferenceBackend::expanded_spmm(const BlockMatrix& a, const View& x, const Epilogue& epilogue,
                                     const View& y) {
  ReferenceBackend::block_spmm(a, x, epilogue, y, {});
}

void ReferenceBackend::expanded_sddmm(const View& u, const View& v, const BlockMatrix& out) {
  ReferenceBackend::block_sddmm(u, v, out, {});
}

}  // namespace sievegrad::detail
