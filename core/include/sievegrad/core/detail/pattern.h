#pragma once

#include <sievegrad/core/detail/array.h>
#include <sievegrad/core/detail/plan_cache.h>
#include <sievegrad/core/layout.h>

namespace sievegrad::detail {

/// Compressed rows in canonical form: each row's indices are in range, ascending and distinct.
/// `offsets` and `indices` are contiguous, and both int32 if every count fits, else both int64.
struct Structure {
  Int rows = 0;
  Int columns = 0;
  Array offsets;
  Array indices;
  DType shown_index_dtype = int64;  ///< What the accessors hand to users.
  PlanCache plans;
};

/// Which entries of a sparse tensor are stored: a shared, immutable Structure and a way to read it.
/// CSC reads the structure's rows as columns, so transposing shares indices, values and plans.
/// A default Pattern stands for the strided layout.
class Pattern {
 public:
  Pattern() = default;
  Pattern(std::shared_ptr<const Structure> structure, Layout layout)
      : structure_(std::move(structure)), layout_(layout) {}

  bool is_sparse() const { return layout_ != strided; }
  Layout layout() const { return layout_; }
  const Structure& structure() const { return *structure_; }
  bool by_column() const { return layout_ == sparse_csc; }
  Int rows() const { return by_column() ? structure_->columns : structure_->rows; }
  Int columns() const { return by_column() ? structure_->rows : structure_->columns; }
  Shape shape() const { return {rows(), columns()}; }
  Int stored() const { return structure_->indices.size(0); }
  Device device() const { return structure_->indices.device(); }
  Pattern transposed() const { return {structure_, by_column() ? sparse_csr : sparse_csc}; }

  /// Identity, not equality of indices.
  bool operator==(const Pattern&) const = default;

 private:
  std::shared_ptr<const Structure> structure_;
  Layout layout_ = strided;
};

}  // namespace sievegrad::detail
