#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

Int at(const Array& vector, Int position) { return item(vector.sliced(0, position, 1)).to<Int>(); }

/// The position of the first true element, or -1.
Int first_true(const Array& mask) {
  if (mask.numel() == 0 || !item(reduce(ReduceOp::Max, mask, 0)).to<bool>()) return -1;
  return item(arg_reduce(ReduceOp::Max, mask, 0)).to<Int>();
}

/// The first i at which `op` holds between element i + 1 and element i, or -1.
Int first_step(CompareOp op, const Array& vector) {
  const Int pairs = vector.size(0) - 1;
  if (pairs < 1) return -1;
  return first_true(compare(op, vector.sliced(0, 1, pairs), vector.sliced(0, 0, pairs)));
}

void check_offsets(const Array& offsets, Int segments, Int stored, std::string_view what) {
  if (offsets.size(0) - 1 != segments) {
    fail<ShapeError>("{} has {} elements, but must have one more than the size {}.", what,
                     offsets.size(0), segments);
  }
  if (at(offsets, 0) != 0) {
    fail<ValueError>("{}[0] is {}, but must be 0: indices count from 0.", what, at(offsets, 0));
  }
  if (const Int i = first_step(CompareOp::Less, offsets); i >= 0) {
    fail<ValueError>("{}[{}] is {}, below the {} before it. Offsets must never fall.", what, i + 1,
                     at(offsets, i + 1), at(offsets, i));
  }
  if (at(offsets, segments) != stored) {
    fail<ValueError>("{} ends with {}, but must end with the count of entries, {}.", what,
                     at(offsets, segments), stored);
  }
}

}  // namespace

Array copy_indices(const Array& indices, std::string_view what) {
  if (indices.dtype() != int32 && indices.dtype() != int64) {
    fail<DTypeError>("{} must be int32 or int64, not {}. Convert it with to(int64).", what,
                     indices.dtype());
  }
  Array copy = empty(indices.shape(), int64, indices.device());
  copy_into(indices, copy);
  return copy;
}

void check_index_range(const Array& indices, Int size, std::string_view what) {
  const Int bad = first_true(binary(BinaryOp::Maximum, compare(CompareOp::Less, indices, 0),
                                    compare(CompareOp::LessEqual, size, indices)));
  if (bad >= 0) {
    fail<IndexError>("{}[{}] is {}, but must be at least 0 and below {}.", what, bad,
                     at(indices, bad), size);
  }
}

void check_sparse_type(const Shape& shape, Layout layout) {
  if (layout != sparse_csr && layout != sparse_csc) {
    fail<LayoutError>("the layout must be sparse_csr or sparse_csc, not {}.", layout);
  }
  if (shape.size() != 2) {
    fail<ShapeError>("a {} tensor is a matrix, but the shape is {}. Reshape it first.", layout,
                     shape);
  }
  checked_numel(shape);
}

CanonicalPattern checked_pattern(const Array& given_offsets, const Array& given_indices,
                                 const Shape& shape, Layout layout) {
  check_sparse_type(shape, layout);
  const bool by_column = layout == sparse_csc;
  const std::string_view offsets_name = by_column ? "ccol_indices" : "crow_indices";
  const std::string_view indices_name = by_column ? "row_indices" : "col_indices";
  if (given_offsets.rank() != 1 || given_indices.rank() != 1) {
    fail<ShapeError>("{} and {} must be vectors, but have shapes {} and {}.", offsets_name,
                     indices_name, given_offsets.shape(), given_indices.shape());
  }
  const Array offsets = copy_indices(given_offsets, offsets_name);
  const Array indices = copy_indices(given_indices, indices_name);
  const DType shown = promote_types(given_offsets.dtype(), given_indices.dtype());
  const Int count = indices.size(0);
  check_offsets(offsets, shape[by_column ? 1 : 0], count, offsets_name);
  check_index_range(indices, shape[by_column ? 0 : 1], indices_name);

  Coordinates entries{segment_of_each(offsets, count), indices};
  if (by_column) std::swap(entries.rows, entries.columns);
  const Array given_keys = keys_of(entries, shape, layout);
  if (first_step(CompareOp::LessEqual, given_keys) < 0) {
    return {pattern_from_compressed(offsets, indices, shape, layout, shown), {}};
  }
  const Sorted sorted = sort(given_keys);
  const Array starts = run_starts(sorted.keys);
  const Array stored_keys = gather(sorted.keys, nonzero(starts));
  const Int stored = stored_keys.size(0);
  const Array destinations = scatter(binary(BinaryOp::Sub, cumsum(starts), 1), sorted.order, count);
  return {pattern_from_keys(stored_keys, shape, layout, shown),
          {destinations, stored,
           stored == count ? IndexMap::Sources::Distinct : IndexMap::Sources::MayRepeat}};
}

}  // namespace sievegrad::detail
