#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>

namespace sievegrad::detail {
namespace {

using namespace compute;

/// The sizes of the compressed dimension and of the other one.
std::pair<Int, Int> storage_sizes(const Shape& shape, Layout layout) {
  return layout == sparse_csc ? std::pair(shape[1], shape[0]) : std::pair(shape[0], shape[1]);
}

Pattern assemble(Array offsets, Array indices, const Shape& shape, Layout layout, DType shown) {
  auto structure = std::make_shared<Structure>();
  std::tie(structure->rows, structure->columns) = storage_sizes(shape, layout);
  structure->offsets = std::move(offsets);
  structure->indices = std::move(indices);
  structure->shown_index_dtype = shown;
  return {std::move(structure), layout};
}

}  // namespace

Array segment_of_each(const Array& offsets, Int count) {
  const Array ends = offsets.sliced(0, 1, offsets.size(0) - 1);
  const Array last_positions = binary(BinaryOp::Sub, cast(ends, int64), 1);
  return lower_bound(last_positions, iota(count, offsets.device()));
}

Coordinates coordinates(const Pattern& pattern) {
  const Structure& structure = pattern.structure();
  Coordinates at{segment_of_each(structure.offsets, pattern.stored()),
                 cast(structure.indices, int64)};
  if (pattern.by_column()) std::swap(at.rows, at.columns);
  return at;
}

Array keys(const Pattern& pattern) {
  return keys_of(coordinates(pattern), pattern.shape(), pattern.layout());
}

Array keys_of(const Coordinates& at, const Shape& shape, Layout layout) {
  const bool by_column = layout == sparse_csc;
  Array out =
      binary(BinaryOp::Mul, by_column ? at.columns : at.rows, storage_sizes(shape, layout).second);
  binary_into(BinaryOp::Add, out, by_column ? at.rows : at.columns, out);
  return out;
}

Coordinates coordinates_of(const Array& keys, const Shape& shape, Layout layout) {
  const Int width = storage_sizes(shape, layout).second;
  Coordinates at{binary(BinaryOp::FloorDivide, keys, width),
                 binary(BinaryOp::Remainder, keys, width)};
  if (layout == sparse_csc) std::swap(at.rows, at.columns);
  return at;
}

Pattern pattern_from_keys(const Array& keys, const Shape& shape, Layout layout,
                          DType shown_index_dtype) {
  const auto [height, width] = storage_sizes(shape, layout);
  // Kept below the largest int64, so that such a height is refused as too much memory.
  const Array rows = iota(std::min(height, INT64_MAX - 1) + 1, keys.device());
  return pattern_from_compressed(lower_bound(keys, binary(BinaryOp::Mul, rows, width)),
                                 binary(BinaryOp::Remainder, keys, width), shape, layout,
                                 shown_index_dtype);
}

Pattern pattern_from_compressed(const Array& offsets, const Array& indices, const Shape& shape,
                                Layout layout, DType shown_index_dtype) {
  const bool fits = std::max({shape[0], shape[1], indices.size(0)}) < INT32_MAX;
  const DType held = fits ? int32 : int64;
  return assemble(cast(offsets, held), cast(indices, held), shape, layout,
                  fits ? shown_index_dtype : int64);
}

Pattern transfer(const Pattern& pattern, Device device) {
  if (!pattern.is_sparse() || pattern.device() == device) return pattern;
  const Structure& structure = pattern.structure();
  return assemble(compute::transfer(structure.offsets, device),
                  compute::transfer(structure.indices, device), pattern.shape(), pattern.layout(),
                  structure.shown_index_dtype);
}

Array run_starts(const Array& sorted_keys) {
  const Int count = sorted_keys.size(0);
  if (count == 0) return empty(0, boolean, sorted_keys.device());
  const Array differs = compare(CompareOp::NotEqual, sorted_keys.sliced(0, 0, count - 1),
                                sorted_keys.sliced(0, 1, count - 1));
  return concat({full(1, true, boolean, sorted_keys.device()), differs}, 0);
}

Array distinct(const Array& keys) {
  const Array sorted = sort(keys).keys;
  return gather(sorted, nonzero(run_starts(sorted)));
}

Array find_keys(const Array& sorted_keys, const Array& needles) {
  Array none = constant_like(needles, -1);
  if (sorted_keys.size(0) == 0) return clone(none);
  const Array nearest =
      binary(BinaryOp::Minimum, lower_bound(sorted_keys, needles), sorted_keys.size(0) - 1);
  return where(compare(CompareOp::Equal, gather(sorted_keys, nearest), needles), nearest, none);
}

}  // namespace sievegrad::detail
