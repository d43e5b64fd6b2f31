#include <vector>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

/// A row-major copy of a matrix, or of one that is in panels.
template <class T>
struct PlainMatrix {
  explicit PlainMatrix(const View& given)
      : operand(given),
        rows(given.shape[given.shape.size() - 2]),
        columns(given.numel() / rows),
        elements(given.numel()) {}

  bool is_in_panels() const { return operand.shape.size() == 3; }
  View view() { return {elements.data(), operand.dtype, {rows, columns}, {columns, 1}}; }
  T& original(Int k) const {
    const Int i = k / columns;
    const Int j = k % columns;
    if (!is_in_panels()) return element<T>(operand, i, j);
    return element<T>(operand, j / operand.shape[2], i, j % operand.shape[2]);
  }
  bool is_cut_by_relu(Int k) const { return is_in_panels() && widen(original(k)) <= 0; }

  View read(bool with_relu) {
    for (Int k = 0; k < rows * columns; ++k) {
      elements[k] = with_relu && is_cut_by_relu(k) ? narrow<T>(0.0) : original(k);
    }
    return view();
  }

  View operand;
  Int rows;
  Int columns;
  std::vector<T> elements;
};

}  // namespace

void ReferenceBackend::chained_spmm(const SparseMatrix& a, const View& x, const void* bias,
                                    const View& y, bool with_relu) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    PlainMatrix<T> result(y);
    ReferenceBackend::spmm(a, PlainMatrix<T>(x).read(with_relu), bias, result.view());
    for (Int k = 0; k < y.numel(); ++k) result.original(k) = result.elements[k];
  });
}

void ReferenceBackend::chained_spmm_backward(const SparseMatrix& a, const View& x, const View& dy,
                                             const View& dvalues, const View& dx) {
  with_floating_type(x.dtype, [&]<class T>(T) {
    PlainMatrix<T> input(x);
    PlainMatrix<T> seed(dy);
    seed.read(false);
    if (dvalues.data != nullptr) {
      ReferenceBackend::sddmm(a.pattern, seed.view(), input.read(true), dvalues);
    }
    if (dx.data == nullptr) return;
    PlainMatrix<T> result(dx);
    ReferenceBackend::spmm({a.pattern, a.values, true}, seed.view(), nullptr, result.view());
    for (Int k = 0; k < dx.numel(); ++k) {
      result.original(k) = input.is_cut_by_relu(k) ? narrow<T>(0.0) : result.elements[k];
    }
  });
}

}  // namespace sievegrad::detail
