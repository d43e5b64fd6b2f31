// The assignment problem with costs -ln |a_ij|, by shortest augmenting paths. Each row and column
// has a potential, and a cost less its two potentials is never negative, and zero on the matching.

#include "matching.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/linalg/solve.h>

#include <cmath>
#include <queue>

namespace sievegrad::detail {
namespace {

class Assignment {
 public:
  explicit Assignment(const CsrView& a)
      : a_(a),
        costs_(a.offsets[a.rows]),
        row_potentials_(a.rows, INFINITY),
        column_potentials_(a.rows, 0),
        row_of_(a.rows, -1),
        column_of_(a.rows, -1),
        distances_(a.rows, INFINITY),
        reached_from_(a.rows),
        is_settled_(a.rows) {
    for (int i = 0; i < a.rows; ++i) {
      int best = -1;
      for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
        costs_[k] = -std::log(std::abs(a.values[k]));
        if (costs_[k] < row_potentials_[i] ||
            (costs_[k] == row_potentials_[i] && a.columns[k] == i))
          best = a.columns[k];
        row_potentials_[i] = std::min(row_potentials_[i], costs_[k]);
      }
      if (std::isinf(row_potentials_[i])) refuse(i);
      if (row_of_[best] >= 0) continue;
      row_of_[best] = i;
      column_of_[i] = best;
    }
    for (int i = 0; i < a.rows; ++i) {
      if (column_of_[i] < 0) augment(i);
    }
  }

  Matching result() const {
    Matching matching{row_of_, row_potentials_, column_potentials_};
    for (auto* scales : {&matching.row_scales, &matching.column_scales}) {
      for (double& scale : *scales) scale = std::exp(scale);
    }
    return matching;
  }

 private:
  using Reached = std::pair<double, int>;

  [[noreturn]] static void refuse(int row) {
    fail<linalg::LinAlgError>(
        "the matrix is singular: its nonzero entries leave no pivot for row {}. Remove dependent "
        "rows, or add to its diagonal.",
        row);
  }

  /// Dijkstra's search from an unmatched row to the nearest unmatched column.
  void augment(int start) {
    check_interrupt();
    std::priority_queue<Reached, std::vector<Reached>, std::greater<>> queue;
    std::vector<int> seen;
    int end = -1;
    double length = INFINITY;
    const auto leave = [&](int row, double distance) {
      for (int k = a_.offsets[row]; k < a_.offsets[row + 1]; ++k) {
        const int j = a_.columns[k];
        const double further =
            distance + std::max(0.0, costs_[k] - row_potentials_[row] - column_potentials_[j]);
        if (is_settled_[j] || !(further < std::min(distances_[j], length))) continue;
        if (std::isinf(distances_[j])) seen.push_back(j);
        distances_[j] = further;
        reached_from_[j] = row;
        if (row_of_[j] < 0) {
          end = j;
          length = further;
        } else {
          queue.emplace(further, j);
        }
      }
    };
    leave(start, 0);
    while (!queue.empty() && queue.top().first < length) {
      const auto [distance, j] = queue.top();
      queue.pop();
      if (is_settled_[j]) continue;
      is_settled_[j] = true;
      leave(row_of_[j], distance);
    }
    if (end < 0) refuse(start);

    row_potentials_[start] += length;
    for (const int j : seen) {
      if (is_settled_[j]) {
        row_potentials_[row_of_[j]] += length - distances_[j];
        column_potentials_[j] -= length - distances_[j];
      }
      distances_[j] = INFINITY;
      is_settled_[j] = false;
    }
    for (int j = end; j >= 0;) {
      row_of_[j] = reached_from_[j];
      j = std::exchange(column_of_[row_of_[j]], j);
    }
  }

  CsrView a_;
  std::vector<double> costs_;
  std::vector<double> row_potentials_;
  std::vector<double> column_potentials_;
  std::vector<int> row_of_;
  std::vector<int> column_of_;
  // The search's state for each column.
  std::vector<double> distances_;
  std::vector<int> reached_from_;
  std::vector<bool> is_settled_;
};

}  // namespace

Matching weighted_matching(const CsrView& matrix) { return Assignment(matrix).result(); }

}  // namespace sievegrad::detail
