#include <numeric>

#include "factors.h"

namespace sievegrad::detail {
namespace {

/// The entries of a pattern, by their positions among its values.
struct MirrorPlan {
  struct Pair {
    int entry;
    int mirror;  ///< At the transposed place, or -1.
    MatrixPlace place;
  };
  std::vector<int> diagonal;  ///< -1 where it is not stored.
  std::vector<Pair> pairs;    ///< Each entry off the diagonal is in one.
};

MirrorPlan find_mirrors(const SquareMatrix& matrix) {
  const std::vector<MatrixPlace> places = matrix.places();
  MirrorPlan plan{.diagonal = std::vector<int>(matrix.side(), -1), .pairs = {}};
  // Entries above the diagonal, by row, and those below it, by column. In either layout each such
  // list ascends, so the two are merged.
  std::array<std::vector<int>, 2> lists;
  std::array<std::vector<int>, 2> ends;
  ends.fill(std::vector<int>(matrix.side() + 1));
  for (const auto [row, column] : places) {
    if (row != column) ++ends[row > column ? 1 : 0][std::min(row, column) + 1];
  }
  for (int half = 0; half < 2; ++half) {
    std::partial_sum(ends[half].begin(), ends[half].end(), ends[half].begin());
    lists[half].resize(ends[half].back());
  }
  for (int entry = 0; entry < std::ssize(places); ++entry) {
    const auto [row, column] = places[entry];
    const int half = row > column ? 1 : 0;
    (row == column ? plan.diagonal[row] : lists[half][ends[half][std::min(row, column)]++]) = entry;
  }
  plan.pairs.reserve(std::max(lists[0].size(), lists[1].size()));
  for (int line = 0, above = 0, below = 0; line < matrix.side(); ++line) {
    while (above < ends[0][line] || below < ends[1][line]) {
      const int column = above < ends[0][line] ? places[lists[0][above]].column : INT32_MAX;
      const int row = below < ends[1][line] ? places[lists[1][below]].row : INT32_MAX;
      const int entry = column <= row ? lists[0][above++] : lists[1][below++];
      plan.pairs.push_back({entry, column == row ? lists[1][below++] : -1, places[entry]});
    }
  }
  return plan;
}

class CholeskyFactors final : public Factors {
 public:
  CholeskyFactors(const SquareMatrix& matrix, const AssemblyTree& tree)
      : pattern_(matrix.pattern()),
        tree_(tree),
        frontal_(tree, FrontalKind::Cholesky, matrix.values()) {}

  void substitute(Eigen::Ref<HostColumns> x, bool /*transposed*/) const override {
    frontal_.solve(block_of(x));
  }

  LogDeterminant log_determinant() const override {
    HostVector roots(tree_.order.size());
    frontal_.diagonal(roots.data());
    return {1, 2 * roots.array().log().sum()};
  }

  PivotSteps pivot_steps() const override {
    const std::vector<int> steps = inverse_permutation(tree_.order);
    return {steps, steps};
  }

  const FrontalFactors* cholesky() const override { return &frontal_; }

 private:
  Pattern pattern_;  ///< It owns the tree.
  const AssemblyTree& tree_;
  FrontalFactors frontal_;
};

}  // namespace

Symmetry::Symmetry(const SquareMatrix& matrix) : diagonal(matrix.side()) {
  const MirrorPlan& plan = matrix.plan([&] { return find_mirrors(matrix); });
  const auto value = [values = matrix.values()](int entry) {
    return entry < 0 ? 0 : values[entry];
  };
  std::ranges::transform(plan.diagonal, diagonal.begin(), value);
  scales = reciprocal_powers(diagonal.cwiseAbs().cwiseSqrt());
  for (const auto& [entry, mirror, place] : plan.pairs) {
    const double difference = std::abs(value(entry) - value(mirror));
    if (difference == 0) continue;
    const double size = difference * scales[place.row] * scales[place.column];
    if (size <= asymmetry) continue;
    asymmetry = size;
    row = std::min(place.row, place.column);
  }
}

SharedFactors cholesky_factors(const SquareMatrix& matrix, const Symmetry& symmetry) {
  if (!(symmetry.diagonal.array() > 0).all()) return nullptr;
  const AssemblyTree& tree = matrix.plan([&] {
    const std::vector<MatrixPlace> places = matrix.places();
    return assembly_tree(fill_reducing_tree({matrix.side(), places}), places,
                         FrontalKind::Cholesky);
  });
  check_factor_fits(tree, FrontalKind::Cholesky);
  const auto factors = std::make_shared<CholeskyFactors>(matrix, tree);
  if (factors->cholesky()->broke_down()) return nullptr;
  factors->scales.fill(symmetry.scales);
  factors->is_approximate = !symmetry.is_within_rounding();
  factors->is_exactly_symmetric = symmetry.asymmetry == 0;
  return factors;
}

}  // namespace sievegrad::detail
