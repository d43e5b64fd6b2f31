// A pattern with few gaps is multiplied by the dense kernel, which uses each loaded number many
// times. The filled matrix lives for one product, and is smaller than a plan would be.

#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_types.h>

#include <cmath>

#include "cpu_backend.h"
#include "parallel.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

View as_batch(const Matrix& x, DType dtype) {
  return {x.data, dtype, {1, x.rows, x.columns}, {0, x.row_step / x.size, x.column_step / x.size}};
}

template <class T, class Index>
class FilledProduct {
 public:
  explicit FilledProduct(const SparseProduct& product)
      : product_(product),
        pattern_(product.matrix.pattern),
        elements_(pattern_.rows * pattern_.columns) {}

  bool run() const {
    if (product_.wants_sums() && !write_sums()) return false;
    if (product_.wants_dots()) write_dots();
    return true;
  }

 private:
  Matrix filled() const {
    constexpr Int size = sizeof(T);
    char* data = reinterpret_cast<char*>(elements_.data());
    return {data, pattern_.rows, pattern_.columns, pattern_.columns * size, size, size};
  }

  /// Calls `body(the filled row, first entry, last entry, indices)`.
  template <class Body>
  void for_each_row(const Body& body) const {
    const auto* offsets = static_cast<const Index*>(pattern_.offsets);
    parallel_ranges(pattern_.rows, 2 * pattern_.columns, [&](Int begin, Int end) {
      for (Int row = begin; row < end; ++row) {
        body(elements_.data() + row * pattern_.columns, Int{offsets[row]}, Int{offsets[row + 1]},
             static_cast<const Index*>(pattern_.indices));
      }
    });
  }

  void multiply(const Matrix& a, const Matrix& b, const Matrix& out) const {
    if (!out.has_contiguous_rows())
      return multiply(b.transposed(), a.transposed(), out.transposed());
    const DType dtype = product_.dtype;
    cpu_backend().gemm(as_batch(a, dtype), as_batch(b, dtype), as_batch(out, dtype));
  }

  bool write_sums() const {
    const auto* values = static_cast<const T*>(product_.matrix.values);
    for_each_row([&](T* row, Int first, Int last, const Index* indices) {
      std::fill_n(row, pattern_.columns, T(0));
#pragma GCC unroll 8
      for (Int k = first; k < last; ++k) row[indices[k]] = values[k];
    });
    const Matrix& sums = product_.sums;
    multiply(product_.matrix.transposed ? filled().transposed() : filled(), product_.gathered,
             sums);
    // A gap's zero has spoilt a sum only if it met infinity or NaN.
    const DType dtype = product_.dtype;
    const Int count = sums.rows * sums.columns;
    T total = 0;
    cpu_backend().reduce(ReduceOp::Sum, {sums.data, dtype, {1, count, 1}, {count, 1, 1}},
                         {&total, dtype, {1, 1}, {1, 1}});
    if (product_.bias != nullptr) {
      const View all = as_batch(sums, dtype);
      const View bias{const_cast<void*>(product_.bias), dtype, all.shape, {0, 1, 0}};
      cpu_backend().binary(BinaryOp::Add, all, bias, all);
    }
    return std::isfinite(total);
  }

  void write_dots() const {
    multiply(product_.own, product_.gathered.transposed(),
             product_.matrix.transposed ? filled().transposed() : filled());
    auto* dots = static_cast<T*>(product_.dots);
    for_each_row([&](const T* row, Int first, Int last, const Index* indices) {
#pragma GCC unroll 8
      for (Int k = first; k < last; ++k) dots[k] = row[indices[k]];
    });
  }

  const SparseProduct& product_;
  const CompressedRows& pattern_;
  HostBuffer<T> elements_;
};

}  // namespace

bool multiply_nearly_full(const SparseProduct& product) {
  // Measured on Zen 3, where the two kernels are then level for 32 to 256 dense columns.
  constexpr double least_density = 0.7;
  constexpr Int least_side = 32;
  const CompressedRows& pattern = product.matrix.pattern;
  if (std::min({pattern.rows, pattern.columns, product.gathered.columns}) < least_side ||
      std::max(pattern.rows, pattern.columns) > longest_plain_sum ||
      !product.stores_at_least(least_density)) {
    return false;
  }
  bool is_done = false;
  with_index_type(pattern.index_dtype, [&]<class Index>(Index) {
    is_done = product.dtype == float32 ? FilledProduct<float, Index>(product).run()
                                       : FilledProduct<double, Index>(product).run();
  });
  return is_done;
}

}  // namespace sievegrad::detail::tuned
