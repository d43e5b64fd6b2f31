#pragma once

#include <numeric>

#include "lanczos.h"

namespace sievegrad::detail {

/// Eigenpairs with V^T M V = I, and the projections that remove them.
class LockedPairs {
 public:
  Eigen::Index size() const { return std::ssize(values_); }
  const std::vector<double>& values() const { return values_; }
  const HostColumns& vectors() const { return vectors_; }

  void add(const Pencil& pencil, const HostVector& x, double value) {
    const auto append = [](HostColumns& matrix, const HostVector& column) {
      matrix.conservativeResize(column.size(), matrix.cols() + 1);
      matrix.rightCols(1) = column;
    };
    append(vectors_, x);
    if (pencil.has_mass()) append(images_, pencil.m_times(x));
    values_.push_back(value);
  }

  /// Also sorts them.
  void keep_smallest(Eigen::Index count) {
    if (count == size() && std::ranges::is_sorted(values_)) return;
    std::vector<Eigen::Index> order(size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Eigen::Index i) { return std::pair(values_[i], i); });
    order.resize(count);
    vectors_ = vectors_(Eigen::all, order).eval();
    if (images_.size() > 0) images_ = images_(Eigen::all, order).eval();
    std::ranges::sort(values_);
    values_.resize(count);
  }

  /// How many of the sorted pairs lie so far below the shift that a solve removes them by itself.
  /// Projecting them out of its solution would add their errors, which their huge rows magnify.
  Eigen::Index count_damped(const Pencil& pencil, double shift) const {
    const double edge = shift - 8 * (std::abs(shift) + pencil.small_entry);
    return std::ranges::lower_bound(values_, edge) - values_.begin();
  }

  /// x - V V^T M x, without the first `skipped` vectors.
  void remove_from(HostVector& x, Eigen::Index skipped = 0) const {
    const Eigen::Index count = size() - skipped;
    if (count > 0)
      subtract_combination(vectors_.rightCols(count), dots(duals().rightCols(count), x), x);
  }
  /// b - M V V^T b.
  void remove_from_right_side(HostVector& b) const {
    if (size() > 0) subtract_combination(duals(), dots(vectors_, b), b);
  }

 private:
  const HostColumns& duals() const { return images_.size() > 0 ? images_ : vectors_; }

  std::vector<double> values_;
  HostColumns vectors_;
  HostColumns images_;  ///< M V, where there is an M.
};

}  // namespace sievegrad::detail
