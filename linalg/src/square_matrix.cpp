#include "square_matrix.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute.h>

namespace sievegrad::detail {

SquareMatrix::SquareMatrix(const Pattern& pattern, const Array& values, Int side, Int item)
    : pattern_(pattern),
      values_(values),
      side_(side),
      first_line_(item * side),
      by_column_(pattern.by_column()),
      data_(values.view().as<double>()) {
  if (!values.device().is_cpu()) {
    fail<DeviceError>(
        "LU and Cholesky run on the CPU. Move the operands there, or solve by iterations.");
  }
  if (!pattern.is_sparse()) return;
  const Structure& structure = pattern.structure();
  if (structure.indices.dtype() != int32) {
    fail<ValueError>(
        "LU and Cholesky take fewer than 2^31 rows and entries. Solve by iterations instead.");
  }
  offsets_ = structure.offsets.view().as<int>() + first_line_;
  indices_ = structure.indices.view().as<int>();
}

HostBlock SquareMatrix::block() const {
  const HostBlock lines{const_cast<double*>(values().data()), side_, side_, side_};
  return by_column_ ? lines.transposed() : lines;
}

SquareMatrix SquareMatrix::transposed() const {
  SquareMatrix flipped = *this;
  flipped.by_column_ = !by_column_;
  if (!is_dense()) flipped.pattern_ = pattern_.transposed();
  return flipped;
}

SquareMatrix SquareMatrix::filtered(bool (*keeps)(double)) const {
  SquareMatrix copy = *this;
  // The values of earlier items are never read, so they are left unwritten.
  copy.values_ = compute::empty({start(side_)}, float64, cpu);
  auto* data = copy.values_.view().as<double>();
  std::ranges::transform(values(), data + start(0), [&](double x) { return keeps(x) ? x : 0; });
  copy.data_ = data;
  return copy;
}

std::vector<MatrixPlace> SquareMatrix::places() const {
  std::vector<MatrixPlace> list;
  list.reserve(values().size());
  for_each_entry([&](Int row, Int column, double) {
    list.push_back({static_cast<int>(row), static_cast<int>(column)});
  });
  return list;
}

HostVector SquareMatrix::magnitude_product(const HostVector& x) const {
  HostVector sums = HostVector::Zero(side_);
  for (Int line = 0; line < side_; ++line) {
    const Int begin = start(line);
    const Int end = start(line + 1);
    if (is_dense()) {
      const Eigen::Map<const HostVector> own(data_ + begin, side_);
      if (by_column_) sums += (own * x[line]).cwiseAbs();
      if (!by_column_) sums[line] = own.cwiseProduct(x).cwiseAbs().sum();
    } else if (by_column_) {
      const double factor = x[line];
      for (Int k = begin; k < end; ++k)
        sums[indices_[k] - first_line_] += std::abs(data_[k] * factor);
    } else {
      double sum = 0;
      for (Int k = begin; k < end; ++k) sum += std::abs(data_[k] * x[indices_[k] - first_line_]);
      sums[line] = sum;
    }
  }
  return sums;
}

/// For `Width` columns, which are interleaved so that they share each read of the matrix.
template <int Width>
void SquareMatrix::subtract_sparse_product(const double* x, double* sums, double* terms) const {
  using Row = Eigen::Array<double, Width, 1>;
  const auto row = [](auto* rows, Int i) {
    constexpr bool is_const = std::is_const_v<std::remove_pointer_t<decltype(rows)>>;
    return Eigen::Map<std::conditional_t<is_const, const Row, Row>>(rows + i * Width);
  };
  for (Int line = 0; line < side_; ++line) {
    const Int end = offsets_[line + 1];
    if (by_column_) {
      const Row factor = row(x, line);
      for (Int k = offsets_[line]; k < end; ++k) {
        const Row term = data_[k] * factor;
        row(sums, indices_[k] - first_line_) -= term;
        row(terms, indices_[k] - first_line_) += term.abs();
      }
      continue;
    }
    Row sum = row(sums, line);
    Row size = row(terms, line);
    for (Int k = offsets_[line]; k < end; ++k) {
      const Row term = data_[k] * row(x, indices_[k] - first_line_);
      sum -= term;
      size += term.abs();
    }
    row(sums, line) = sum;
    row(terms, line) = size;
  }
}

void SquareMatrix::subtract_product(const ColumnsIn& x, Eigen::Ref<HostColumns> sums,
                                    Eigen::Ref<HostColumns> terms, bool wide) const {
  Int done = 0;
  if (wide) {
    for (; done < x.cols(); ++done) {
      check_interrupt();
      Eigen::VectorX<long double> exact = sums.col(done).cast<long double>();
      for_each_entry(
          [&](Int row, Int column, long double value) { exact[row] -= value * x(column, done); });
      sums.col(done) = exact.cast<double>();
      terms.col(done) += magnitude_product(x.col(done));
    }
  } else if (is_dense() && x.cols() == 1) {
    detail::subtract_product(block(), {const_cast<double*>(x.data()), side_, 1, 1},
                             {sums.data(), side_, 1, 1});
    terms += magnitude_product(x);
  } else if (is_dense()) {
    // The transposes of the columns are row-major.
    detail::subtract_product(block_of(x).transposed(), block().transposed(),
                             block_of(sums).transposed());
    const ScratchCopy<> sizes(x.cwiseAbs());
    const HostBuffer<double> negated(side_ * side_);
    std::ranges::transform(values(), negated.data(), [](double a) { return -std::abs(a); });
    HostBlock magnitudes = block().transposed();
    magnitudes.data = negated.data();
    detail::subtract_product(block_of(sizes.values).transposed(), magnitudes,
                             block_of(terms).transposed());
  } else {
    constexpr int width = 4;
    using Interleaved = Eigen::Matrix<double, Eigen::Dynamic, width, Eigen::RowMajor>;
    for (; done + width <= x.cols(); done += width) {
      const ScratchCopy<Interleaved> own_x(x.middleCols<width>(done));
      const ScratchCopy<Interleaved> own_sums(sums.middleCols<width>(done));
      const ScratchCopy<Interleaved> own_terms(terms.middleCols<width>(done));
      subtract_sparse_product<width>(own_x.space.data(), own_sums.space.data(),
                                     own_terms.space.data());
      sums.middleCols<width>(done) = own_sums.values;
      terms.middleCols<width>(done) = own_terms.values;
    }
    for (; done < x.cols(); ++done)
      subtract_sparse_product<1>(x.col(done).data(), sums.col(done).data(), terms.col(done).data());
  }
}

}  // namespace sievegrad::detail
