// Chosen elements of Z = A^-1. Cholesky's factors give those on the pattern at once. Otherwise the
// matrix is factorised again with the pivots that it is known to need, on fronts that hold the
// chosen places too.
//
// A change W of the matrix changes Z by -Z W Z, and that is a block of another inverse:
//
//     [A W]^-1   [Z  -Z W Z]
//     [0 A]    = [0   Z    ]
//
// With the rows and columns of its halves interleaved, that matrix has A's pivots and A's fill, in
// blocks of 2 x 2. So the gradient is again a selected inverse, and so on to any order.

#include "selected_inverse.h"

#include <sievegrad/autograd/detail/apply.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/kernels/detail/compute.h>

#include <numeric>

#include "factors.h"

namespace sievegrad::detail {
namespace {

/// A matrix whose pivots lie on its diagonal, and the places (i, j) at which Z_ji is wanted.
struct InverseSelection {
  Int side = 0;
  std::vector<MatrixPlace> entries{};
  std::vector<MatrixPlace> wanted{};
};

InverseSelection selection_of(const FactorisedBatch& batch, const Array& values, bool transposed) {
  InverseSelection selection{batch.matrix.rows()};
  for (int item = 0; item < std::ssize(batch.items); ++item) {
    const SharedFactors& factors = batch.items[item];
    const PivotSteps steps = factors ? factors->pivot_steps() : PivotSteps{};
    const int first = item * static_cast<int>(batch.side);
    // The results for a singular item are not used, so it is put where it makes no fill.
    const auto moved = [&](Int row, Int column) {
      return factors ? MatrixPlace{first + steps.rows[row], first + steps.columns[column]}
                     : MatrixPlace{first, first};
    };
    SquareMatrix(batch.matrix, values, batch.side, item).for_each_entry([&](Int i, Int j, double) {
      selection.entries.push_back(moved(i, j));
      selection.wanted.push_back(transposed ? moved(i, j) : moved(j, i));
    });
  }
  return selection;
}

/// Its entries are those of A, those of A again, and those of W at the wanted places. It wants the
/// block -Z W Z at the transposes of A's entries.
InverseSelection doubled(const InverseSelection& single) {
  if (single.side > INT32_MAX / 2)
    fail<ValueError>("a derivative of this order needs a matrix of more than 2^31 rows.");
  InverseSelection both{2 * single.side};
  const auto add = [](auto& list, const auto& places, int row_half, int column_half) {
    for (const auto [row, column] : places)
      list.push_back({2 * row + row_half, 2 * column + column_half});
  };
  add(both.entries, single.entries, 0, 0);
  add(both.entries, single.entries, 1, 1);
  add(both.entries, single.wanted, 0, 1);
  add(both.wanted, single.entries, 1, 0);
  return both;
}

/// Each row of A times its column of Z must give 1. Unlike a solve, Z cannot be refined, so growth
/// in the factors would otherwise spoil it unseen.
void check_inverse(const InverseSelection& selection, const double* values, const double* inverse) {
  std::vector<double> sums(selection.side, -1);
  std::vector<double> sizes(selection.side, 0);
  for (std::size_t k = 0; k < selection.entries.size(); ++k) {
    sums[selection.entries[k].row] += values[k] * inverse[k];
    sizes[selection.entries[k].row] += std::abs(values[k] * inverse[k]);
  }
  for (Int row = 0; row < selection.side; ++row) {
    if (std::abs(sums[row]) <= 1e-4 * sizes[row] && std::isfinite(sizes[row])) continue;
    fail<linalg::LinAlgError>(
        "the LU factors are too inexact to give the inverse's entries. Solve for the columns that "
        "you need instead, which refines them.");
  }
}

Array invert_selection(const InverseSelection& selection, const Array& values, bool checks) {
  std::vector<MatrixPlace> places = selection.entries;
  places.insert(places.end(), selection.wanted.begin(), selection.wanted.end());
  std::vector<int> order(selection.side);
  std::iota(order.begin(), order.end(), 0);
  const AssemblyTree tree =
      assembly_tree({{selection.side, places}, order}, places, FrontalKind::StaticLu);
  const std::span<const double> given(values.view().as<double>(), values.numel());
  const HostBuffer<double> inverse(std::ssize(places));
  FrontalFactors(tree, FrontalKind::StaticLu, given).selected_inverse(inverse.data());
  if (checks) check_inverse(selection, given.data(), inverse.data());
  return compute::from_host(inverse.data() + given.size(), {std::ssize(selection.wanted)}, float64,
                            cpu);
}

struct SelectedInverse {
  std::shared_ptr<const FactorisedBatch> batch;
  bool transposed = false;
  int doublings = 0;

  static std::string_view name() { return "selected_inverse"; }
  static constexpr PrimitiveKind kind() { return PrimitiveKind::General; }
  Array run(const Array& given) const {
    const Int count = count_after(doublings - 1);
    if (!has_values(given)) return compute::empty({count}, float64, given.device());
    const auto is_cholesky = [](const SharedFactors& item) { return item && item->cholesky(); };
    if (doublings == 0 && std::ranges::all_of(batch->items, is_cholesky)) return from_cholesky();
    const Array values = compute::contiguous(given);
    InverseSelection selection = selection_of(*batch, values, transposed);
    for (int k = 0; k < doublings; ++k) selection = doubled(selection);
    // The gradient of a log-determinant is never refused, as the determinant itself is not.
    return invert_selection(selection, values, doublings == 0 && !transposed);
  }
  static Saved<1> save(const Array& values, const Array& /*y*/) { return {values}; }
  Array vjp(const Array& dy, const Array& values) const {
    return apply(SelectedInverse{batch, transposed, doublings + 1},
                 prim::concat({values, values, dy}, 0));
  }

  Reads reads() const {
    return {
        {{0,
          {route::SegmentSum{items_after(doublings)}, route::Gather{items_after(doublings - 1)}}}}};
  }

  /// The item of each entry after some doublings.
  IndexMap items_after(int steps) const {
    if (steps <= 0) return items_of_entries(*batch);
    const IndexMap half = items_after(steps - 1);
    return {compute::concat({half.sources(), half.sources(), items_after(steps - 2).sources()}, 0),
            half.source_count(), IndexMap::Sources::MayRepeat};
  }

  /// The count of entries after some doublings, which is the count of wanted places after one more.
  Int count_after(int steps) const {
    return steps <= 0 ? batch->matrix.stored()
                      : 2 * count_after(steps - 1) + count_after(steps - 2);
  }

  Array from_cholesky() const {
    Array inverse = compute::empty({batch->matrix.stored()}, float64, cpu);
    const int* offsets = batch->matrix.structure().offsets.view().as<int>();
    for (Int item = 0; item < std::ssize(batch->items); ++item) {
      batch->items[item]->cholesky()->selected_inverse(inverse.view().as<double>() +
                                                       offsets[item * batch->side]);
    }
    return inverse;
  }
};

}  // namespace

IndexMap items_of_entries(const FactorisedBatch& batch) {
  const Int side = std::max<Int>(batch.side, 1);
  return batch.matrix.plan(side, [&] {
    return IndexMap(compute::binary(BinaryOp::FloorDivide, batch.matrix.structure().indices, side),
                    batch.matrix.rows() / side, IndexMap::Sources::MayRepeat);
  });
}

Array selected_inverse_values(const std::shared_ptr<const FactorisedBatch>& batch,
                              const Array& values, bool transposed) {
  return apply(SelectedInverse{batch, transposed}, values);
}

}  // namespace sievegrad::detail
