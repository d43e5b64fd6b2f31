#pragma once

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/form.h>
#include <sievegrad/core/detail/plan_cache.h>

namespace sievegrad::detail {

/// The stored cells in canonical order: in range, ascending and distinct.
///
/// A compressed layout holds rows of cells, with the items of a batch stacked, so that their counts
/// may differ. `offsets` and `indices` are contiguous, and both int32 if every count fits, else
/// both int64. COO has nothing per row: `indices` holds each cell's int64 position in the grid.
/// 2:4 has no offsets, and its `indices` are the uint8 [rows, ceil(columns / 8)] of `TwoOfFour`.
struct Structure {
  /// Read by rows and, if it is compressed, by columns.
  std::array<Form, 2> forms;
  Int rows = 0;
  Int columns = 0;
  Array offsets;
  Array indices;
  /// False on the meta device where values would decide the count. `indices` is then empty.
  bool is_count_known = true;
  PlanCache plans;
};

/// Which entries of a sparse tensor are stored: a shared, immutable Structure and a way to read it.
/// CSC and BSC read the structure's rows as columns, so transposing shares indices, values and
/// plans. A default Pattern stands for the strided layout.
class Pattern {
 public:
  Pattern() = default;
  Pattern(std::shared_ptr<const Structure> structure, bool by_column)
      : structure_(std::move(structure)), by_column_(by_column) {}

  bool is_sparse() const { return structure_ != nullptr; }
  Layout layout() const { return is_sparse() ? form().layout : strided; }
  const Structure& structure() const { return *structure_; }
  const Form& form() const { return structure_->forms[by_column_ ? 1 : 0]; }
  bool by_column() const { return by_column_; }
  const Shape& shape() const { return form().shape; }
  // Of a matrix.
  Int rows() const { return shape()[0]; }
  Int columns() const { return shape()[1]; }
  /// The count of cells that the arrays hold, which is 0 where `count` is unknown.
  Int stored() const {
    return form().is_semi_structured() ? structure_->rows * (structure_->columns / 2)
                                       : structure_->indices.size(0);
  }
  /// The count of stored cells. Unset where the meta device cannot know it.
  std::optional<Int> count() const {
    return structure_->is_count_known ? std::optional(stored()) : std::nullopt;
  }
  /// The count of stored scalars.
  Int entries() const { return stored() * form().cell_size(); }
  Shape values_shape() const {
    Shape shape = form().cell();
    shape.insert(0, stored());
    return shape;
  }
  Device device() const { return structure_->indices.device(); }
  /// Of a compressed layout.
  Pattern transposed() const { return {structure_, !by_column_}; }

  /// The result of the lambda `build`, kept for this reading of the structure. Each lambda in the
  /// source has plans of its own, one for each `variant`. A plan must not hold this pattern, which
  /// would then never be freed.
  template <class Build>
  const auto& plan(Int variant, const Build& build) const {
    return structure_->plans.get<decltype(build()), Build>(2 * variant + (by_column_ ? 1 : 0),
                                                           build);
  }

  /// Identity, not equality of indices.
  bool operator==(const Pattern&) const = default;

 private:
  std::shared_ptr<const Structure> structure_;
  bool by_column_ = false;
};

}  // namespace sievegrad::detail
