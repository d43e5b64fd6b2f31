// Incomplete LU with a threshold (Saad's ILUT), of a matrix that is first scaled to a diagonal of
// magnitude 1. It does not pivot: a weighted matching has put large entries on the diagonal.

#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/interrupt.h>
#include <sievegrad/kernels/detail/compute_sparse_algebra.h>
#include <sievegrad/linalg/solve.h>

#include <cmath>
#include <numeric>
#include <queue>

#include "elimination.h"
#include "matching.h"
#include "preconditioners.h"

namespace sievegrad::detail {
namespace {

struct DropRule {
  double threshold;
  /// A row of each factor keeps this many times the entries of the matrix's row, or of a mean one.
  Int fill;
  /// Moves each diagonal entry away from zero, by this share of itself.
  double shift = 0;
  /// Gives up when a pivot loses the sign of its diagonal entry.
  bool keeps_signs = false;
};

struct TriangularFactors {
  CsrBuilder lower;  ///< With its diagonal of ones.
  CsrBuilder upper;
};

using RowEntry = std::pair<int, double>;

/// Appends the `most` largest entries, in the order of their columns.
void add_largest(std::vector<RowEntry>& entries, Int most, CsrBuilder& factor) {
  if (std::ssize(entries) > most) {
    std::ranges::nth_element(entries, entries.begin() + most, std::greater(), [](RowEntry entry) {
      return std::pair(std::abs(entry.second), entry.first);
    });
    entries.resize(most);
  }
  std::ranges::sort(entries);
  for (const auto& [column, value] : entries) factor.add(column, value);
  entries.clear();
}

std::optional<TriangularFactors> eliminate(const CsrView& a, const DropRule& rule) {
  TriangularFactors factors;
  const CsrBuilder& upper = factors.upper;
  std::vector<double> row(a.rows);
  std::vector<int> last_row_with(a.rows, -1);
  std::priority_queue<int, std::vector<int>, std::greater<>> left;
  std::vector<int> right;
  std::vector<RowEntry> kept;
  const int mean_length = a.offsets[a.rows] / a.rows + 1;

  for (int i = 0; i < a.rows; ++i) {
    check_interrupt();
    const auto entry = [&](int j) -> double& {
      if (std::exchange(last_row_with[j], i) != i) {
        row[j] = 0;
        if (j < i) left.push(j);
        if (j > i) right.push_back(j);
      }
      return row[j];
    };
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) entry(a.columns[k]) = a.values[k];
    const double diagonal = entry(i);
    row[i] *= 1 + rule.shift;
    const Int most = rule.fill * std::max(a.offsets[i + 1] - a.offsets[i], mean_length);

    while (!left.empty()) {
      const int j = left.top();
      left.pop();
      // The test is the one that dropped entries of U's row j, so a symmetric matrix stays so.
      const double pivot = upper.values[upper.offsets[j]];
      if (std::abs(row[j]) <= rule.threshold * std::sqrt(std::abs(pivot))) continue;
      const double multiplier = row[j] / pivot;
      if (!std::isfinite(multiplier)) return std::nullopt;
      kept.emplace_back(j, multiplier);
      for (Int k = upper.offsets[j] + 1; k < upper.offsets[j + 1]; ++k)
        entry(upper.columns[k]) -= multiplier * upper.values[k];
    }
    add_largest(kept, most, factors.lower);
    factors.lower.add(i, 1);
    factors.lower.end_row();

    double pivot = row[i];
    if (!std::isfinite(pivot)) return std::nullopt;
    if (rule.keeps_signs) {
      if (diagonal != 0 && pivot * diagonal < 1e-8) return std::nullopt;
      // A constraint that comes before its unknowns has no pivot yet. A negative one keeps theirs
      // positive.
      if (diagonal == 0 && std::abs(pivot) < rule.threshold) pivot = -1;
    } else if (std::abs(pivot) < 1e-3 * rule.threshold) {
      pivot = std::copysign(rule.threshold, pivot);
    }
    for (const int j : right) {
      if (std::abs(row[j]) > rule.threshold * std::sqrt(std::abs(pivot)))
        kept.emplace_back(j, row[j]);
    }
    right.clear();
    factors.upper.add(i, pivot);
    add_largest(kept, most, factors.upper);
    factors.upper.end_row();
  }
  return factors;
}

CsrMatrix reordered_and_scaled(const CsrView& a, const Matching& matching) {
  CsrBuilder scaled;
  scaled.reserve(a.offsets[a.rows]);
  for (const int i : matching.row_of_column) {
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      const int j = a.columns[k];
      scaled.add(j, a.values[k] * matching.row_scales[i] * matching.column_scales[j]);
    }
    scaled.end_row();
  }
  return scaled.finish(a.rows, cpu);
}

Array substitute(const CsrMatrix& factor, bool upper, bool transposed, const Array& b) {
  return compute::solve_triangular(transposed ? factor.pattern.transposed() : factor.pattern,
                                   factor.values, upper != transposed, b);
}

[[noreturn]] void refuse_unstable_factors() {
  fail<linalg::LinAlgError>(
      "incomplete LU found no stable factors of this matrix. Use lu, or another preconditioner.");
}

/// Keeps the order, and scales rows and columns alike.
Matching symmetric_scaling(const CsrView& a) {
  const std::vector<double> scales = a.diagonal_scales();
  Matching scaling{std::vector<int>(a.rows), scales, {}};
  std::iota(scaling.row_of_column.begin(), scaling.row_of_column.end(), 0);
  for (int i = 0; i < a.rows; ++i) {
    if (scales[i] != 0) continue;
    double size = 0;
    for (int k = a.offsets[i]; k < a.offsets[i + 1]; ++k) {
      const double magnitude = std::abs(a.values[k]);
      const double other = scales[a.columns[k]];
      size = std::max(size, other == 0 ? std::sqrt(magnitude) : magnitude * other);
    }
    scaling.row_scales[i] = size == 0 ? 1 : 1 / size;
  }
  scaling.column_scales = scaling.row_scales;
  return scaling;
}

/// U^T |D|^-1 U, where D is the diagonal of U. The shift grows until no pivot changes its sign
/// (Manteuffel, 1980).
ApproximateInverse incomplete_cholesky(const CsrView& a, Device device) {
  const Matching scaling = symmetric_scaling(a);
  const CsrMatrix scaled = reordered_and_scaled(a, scaling);
  for (int attempt = 0; attempt < 16; ++attempt) {
    const double shift = attempt == 0 ? 0 : 1e-3 * std::pow(4, attempt - 1);
    const auto factors = eliminate(CsrView(scaled), {3e-3, 2, shift, true});
    if (!factors) continue;
    std::vector<double> pivots(a.rows);
    for (int i = 0; i < a.rows; ++i)
      pivots[i] = std::abs(factors->upper.values[factors->upper.offsets[i]]);
    return [upper = factors->upper.finish(a.rows, device), middle = column_on(device, pivots),
            scales = column_on(device, scaling.row_scales)](const Array& r, bool /*transposed*/) {
      const Array half_way = substitute(upper, true, true, r * scales) * middle;
      return substitute(upper, true, false, half_way) * scales;
    };
  }
  refuse_unstable_factors();
}

/// Substitution with incomplete factors can amplify without bound. This tries it on one vector.
bool is_stable(const CsrMatrix& a, const CsrMatrix& lower, const CsrMatrix& upper) {
  const Array x = compute::random(Distribution::Normal, {}, {a.rows(), 1}, float64, cpu);
  const Array found = substitute(upper, true, false, substitute(lower, false, false, a.times(x)));
  return compute::count(compute::compare(CompareOp::Less, absolute(found - x), 30)) == a.rows();
}

}  // namespace

ApproximateInverse incomplete_lu(const CsrMatrix& matrix, bool symmetric) {
  const Device device = matrix.values.device();
  const CsrMatrix on_host = matrix.to(cpu);
  const CsrView a(on_host);
  if (symmetric) return incomplete_cholesky(a, device);

  const Matching matching = weighted_matching(a);
  const CsrMatrix scaled = reordered_and_scaled(a, matching);
  // Unstable factors first get more fill, and then a shift, which costs more iterations.
  for (const DropRule& rule :
       {DropRule{3e-3, 2}, DropRule{1e-4, 6}, DropRule{1e-7, 18}, DropRule{1e-4, 6, 0.1},
        DropRule{3e-3, 2, 1}, DropRule{3e-3, 2, 10}}) {
    const auto factors = eliminate(CsrView(scaled), rule);
    if (!factors) continue;
    const CsrMatrix lower = factors->lower.finish(a.rows, cpu);
    const CsrMatrix upper = factors->upper.finish(a.rows, cpu);
    if (!is_stable(scaled, lower, upper)) continue;
    return [lower = lower.to(device), upper = upper.to(device),
            order = compute::from_host(matching.row_of_column.data(), a.rows, int32, device),
            rows = column_on(device, matching.row_scales),
            columns = column_on(device, matching.column_scales)](const Array& r, bool transposed) {
      if (transposed) {
        const Array half_way = substitute(upper, true, true, r * columns);
        return compute::scatter(substitute(lower, false, true, half_way), order, r.size(0)) * rows;
      }
      const Array half_way = substitute(lower, false, false, compute::gather(r * rows, order));
      return substitute(upper, true, false, half_way) * columns;
    };
  }
  refuse_unstable_factors();
}

}  // namespace sievegrad::detail
