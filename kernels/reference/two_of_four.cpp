#include <vector>

#include "elements.h"
#include "reference_backend.h"

namespace sievegrad::detail {
namespace {

template <class T, class Out>
void multiply_two_of_four(const TwoOfFourProduct& product) {
  const auto& [pattern, values, transposed, x, y, alpha, bias] = product;
  const Int width = y.shape[1];
  std::vector<Total<T>> totals(y.numel());
  for (Int k = 0; k < pattern.rows * pattern.entries_per_row(); ++k) {
    Int row = k / pattern.entries_per_row();
    Int column = pattern.column_of(row, k % pattern.entries_per_row());
    if (transposed) std::swap(row, column);
    for (Int j = 0; j < width; ++j) {
      totals[row * width + j] +=
          term(static_cast<const T*>(values)[k]) * term(element<T>(x, column, j));
    }
  }
  using Sum = std::conditional_t<std::is_integral_v<T>, std::int32_t, double>;
  for (Int row = 0; row < y.shape[0]; ++row) {
    const Total<Out> scale = alpha == nullptr ? 1 : term(static_cast<const Out*>(alpha)[row]);
    const Total<Out> shift = bias == nullptr ? 0 : term(static_cast<const Out*>(bias)[row]);
    for (Int j = 0; j < width; ++j) {
      const auto sum = static_cast<Sum>(totals[row * width + j]);
      element<Out>(y, row, j) = narrow<Out>(scale * static_cast<Total<Out>>(sum) + shift);
    }
  }
}

}  // namespace

void ReferenceBackend::two_of_four_spmm(const TwoOfFourProduct& product) {
  if (product.x.dtype != int8) {
    with_floating_type(product.x.dtype, [&]<class T>(T) { multiply_two_of_four<T, T>(product); });
  } else if (product.y.dtype == int32) {
    multiply_two_of_four<std::int8_t, std::int32_t>(product);
  } else {
    multiply_two_of_four<std::int8_t, float>(product);
  }
}

void ReferenceBackend::two_of_four_sddmm(const TwoOfFour& pattern, const View& u, const View& v,
                                         const View& out) {
  with_floating_type(u.dtype, [&]<class T>(T) {
    for (Int k = 0; k < out.numel(); ++k) {
      const Int row = k / pattern.entries_per_row();
      const Int column = pattern.column_of(row, k % pattern.entries_per_row());
      out.as<T>()[k] = narrow<T>(dot_of_rows<T>(u, row, v, column));
    }
  });
}

}  // namespace sievegrad::detail
