#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/host_types.h>

#include "parallel.h"
#include "sparse_product.h"

namespace sievegrad::detail::tuned {
namespace {

/// A matrix of one column.
template <class T>
struct Column {
  explicit Column(const Matrix& matrix) : data(matrix.data), step(matrix.row_step) {}
  T& operator[](Int i) const { return *reinterpret_cast<T*>(data + i * step); }

  char* data;
  Int step;
};

template <class T, class Index>
class VectorProduct {
 public:
  explicit VectorProduct(const SparseProduct& product)
      : product_(product),
        pattern_(product.matrix.pattern),
        offsets_(static_cast<const Index*>(pattern_.offsets)),
        indices_(static_cast<const Index*>(pattern_.indices)),
        values_(static_cast<const T*>(product.matrix.values)) {}

  void run() const {
    if (product_.wants_dots()) outer_product();
    if (!product_.wants_sums()) return;
    if (product_.matrix.transposed) return push_rows();
    pull_rows();
  }

 private:
  template <class Body>
  void for_ranges_of_rows(const Body& body) const {
    parallel_ranges(pattern_.rows, 4 * (1 + pattern_.stored / pattern_.rows), body);
  }

  T bias(Int row) const {
    return product_.bias == nullptr ? 0 : static_cast<const T*>(product_.bias)[row];
  }

  /// Whether most rows are short and as long as the one before, as those of a stencil are. The
  /// processor then predicts where they end, and in float64 a plain loop beats the vector one.
  bool has_short_regular_rows() const {
    if (!std::is_same_v<T, double> || pattern_.stored > 10 * pattern_.rows) return false;
    return pattern_.plans->get<bool, VectorProduct>(0, [&] {
      Int changes = 0;
      for (Int row = 1; row < pattern_.rows; ++row) {
        const Int length = offsets_[row + 1] - offsets_[row];
        if (length > 32) return false;
        changes += length != offsets_[row] - offsets_[row - 1] ? 1 : 0;
      }
      return 8 * changes < pattern_.rows;
    });
  }

  static void dot_short_rows(const RowDots& job, Int begin, Int end) {
    const auto* offsets = static_cast<const Index*>(job.offsets);
    const auto* indices = static_cast<const Index*>(job.indices);
    const auto* values = static_cast<const T*>(job.values);
    const auto* x = static_cast<const T*>(job.x);
    const Int stride = job.x_stride;
    Int k = offsets[begin];
    for (Int row = begin; row < end; ++row) {
      T sum = 0;
      for (const Int last = offsets[row + 1]; k < last; ++k)
        sum += values[k] * x[indices[k] * stride];
      static_cast<T*>(job.y)[row] = sum;
    }
  }

  void pull_rows() const {
    const Column<T> x(product_.gathered);
    const Column<T> y(product_.sums);
    constexpr Int size = sizeof(T);
    const HostBuffer<T> unplaced(y.step == size ? 0 : pattern_.rows);
    T* sums = y.step == size ? &y[0] : unplaced.data();
    const RowDots job{offsets_, indices_, values_, x.data, x.step / size, sums};
    const RowDotLoop loop = has_short_regular_rows()
                                ? dot_short_rows
                                : row_dot_loop(product_.dtype, pattern_.index_dtype);
    for_ranges_of_rows([&](Int begin, Int end) {
      loop(job, begin, end);
      if (product_.bias == nullptr && y.step == size) return;
      for (Int row = begin; row < end; ++row) y[row] = bias(row) + sums[row];
    });
  }

  /// Serial, yet faster than putting the values in the order of a transposed plan. The totals are
  /// doubles, since a column may be of any length.
  void push_rows() const {
    const Column<T> x(product_.gathered);
    const Column<T> y(product_.sums);
    const HostBuffer<double> totals(pattern_.columns);
    for (Int j = 0; j < pattern_.columns; ++j) totals[j] = bias(j);
    for (Int row = 0; row < pattern_.rows; ++row) {
      const double factor = x[row];
      for (Int k = offsets_[row], last = offsets_[row + 1]; k < last; ++k) {
        totals[indices_[k]] += factor * values_[k];
      }
    }
    for (Int j = 0; j < pattern_.columns; ++j) y[j] = static_cast<T>(totals[j]);
  }

  void outer_product() const {
    const bool transposed = product_.matrix.transposed;
    const Column<T> by_row(transposed ? product_.gathered : product_.own);
    const Column<T> by_column(transposed ? product_.own : product_.gathered);
    auto* dots = static_cast<T*>(product_.dots);
    for_ranges_of_rows([&](Int begin, Int end) {
      for (Int row = begin; row < end; ++row) {
        const T factor = by_row[row];
        for (Int k = offsets_[row], last = offsets_[row + 1]; k < last; ++k)
          dots[k] = factor * by_column[indices_[k]];
      }
    });
  }

  const SparseProduct& product_;
  const CompressedRows& pattern_;
  const Index* offsets_;
  const Index* indices_;
  const T* values_;
};

}  // namespace

void multiply_vectors(const SparseProduct& product) {
  with_index_type(product.matrix.pattern.index_dtype, [&]<class Index>(Index) {
    if (product.dtype == float32) return VectorProduct<float, Index>(product).run();
    VectorProduct<double, Index>(product).run();
  });
}

}  // namespace sievegrad::detail::tuned
