#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/mutex.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/sparse/detail/reductions.h>

namespace sievegrad::detail {
namespace {

/// Rows have one more dimension than their tensor, and operations on them may add some.
constexpr Int highest_rank_with_rows = Shape::max_rank - 4;

bool lists(const Dims& dims, Int dim) { return std::ranges::find(dims, dim) != dims.end(); }

bool may_have_rows(const Tensor& x) {
  return x.is_masked() && !x.is_sparse() && has_values(mask_of(x)) &&
         x.dim() <= highest_rank_with_rows;
}

bool repeats_along(const Array& mask, const Dims& dims) {
  return std::ranges::all_of(dims,
                             [&](Int d) { return mask.size(d) == 1 || mask.strides()[d] == 0; });
}

/// The true positions of a view of a mask. Its memory keeps the latest list, so a GPU is waited for
/// once for each mask, and not once for each layer.
IndexMap present_positions(const Array& flags, const IndexMap& given) {
  struct Listing {
    View view;
    IndexMap positions;
  };
  static constinit Mutex mutex;
  std::shared_ptr<const void>& kept = flags.storage().plan;
  std::unique_lock lock(mutex);
  const auto latest = std::static_pointer_cast<const Listing>(kept);
  lock.unlock();
  if (latest && is_same_view(latest->view, flags.view())) return latest->positions;
  const auto listing = std::make_shared<const Listing>(
      Listing{flags.view(), given.defined() ? given
                                            : IndexMap(compute::nonzero(flags), flags.numel(),
                                                       IndexMap::Sources::Distinct)});
  lock.lock();
  kept = listing;
  return listing->positions;
}

}  // namespace

Rows::Rows(const Array& mask, const IndexMap& positions) : mask_(without_repeats(mask)) {
  for (Int d = 0; d < mask_.rank(); ++d) {
    if (!is_feature(d)) dims_.push_back(d);
  }
  const Shape& strides = mask_.strides();
  std::sort(dims_.begin(), dims_.end(),
            [&](Int a, Int b) { return std::pair(strides[a], b) > std::pair(strides[b], a); });
  positions_ = present_positions(
      mask_.restrided(permuted(mask_.shape(), dims_), permuted(strides, dims_)), positions);
}

std::optional<Rows> Rows::of(const Tensor& x, const Dims& features) {
  if (!may_have_rows(x) || !repeats_along(mask_of(x), features)) return {};
  if (const Rows* own = rows_made_with(x)) return *own;
  const Array& mask = mask_of(x);
  const Int rows = without_repeats(mask).numel();
  if (rows == 1 || rows == mask.numel() || compute::properties(x.device()).is_asynchronous)
    return {};
  // A mask of columns, for one, would have the tensor transposed.
  const Int outermost =
      std::ranges::find_if(mask.shape(), [](Int size) { return size > 1; }) - mask.shape().begin();
  return mask.strides()[outermost] == 0 ? std::nullopt : std::optional(Rows(mask));
}

std::optional<Rows> Rows::found_in(const Tensor& x, const Dims& features) {
  if (!may_have_rows(x)) return {};
  const Array& mask = mask_of(x);
  const Rows* own = rows_made_with(x);
  if (own != nullptr && repeats_along(mask, features)) return *own;
  Array first = mask;
  for (const Int d : features) first = first.sliced(d, 0, 1);
  if (without_repeats(first).numel() == 1) return {};
  if (!repeats_along(mask, features) &&
      (compute::properties(x.device()).is_asynchronous ||
       first_true(prim::compare(CompareOp::NotEqual, without_repeats(mask),
                                without_repeats(first))) >= 0)) {
    return {};
  }
  // The last dimensions of a mask of whole samples, say, stay features.
  Dims dims = dims_below(x.dim());
  while (repeats_along(first, dims.back())) dims.erase(dims.size() - 1);
  for (Int d = dims.size() - 1; d >= 0; --d) {
    if (lists(features, d)) dims.erase(d);
  }
  return along(first, dims);
}

Rows Rows::along(const Array& mask, const Dims& dims) {
  Shape grid = padded({}, mask.rank());
  for (const Int d : dims) grid[d] = mask.size(d);
  Dims others;
  for (Int d = 0; d < mask.rank(); ++d) {
    if (!lists(dims, d)) others.push_back(d);
  }
  const Array flags = any_along(mask, others);
  return Rows(flags.shape() == grid ? flags : compute::clone(flags.broadcast(grid)));
}

Rows Rows::at(const std::vector<Int>& positions, const Shape& shape, Device device) {
  const Int count = std::ssize(positions);
  const IndexMap map(compute::from_host(positions.data(), count, int64, device),
                     checked_numel(shape), IndexMap::Sources::Distinct);
  const Array flags = compute::scatter(compute::full(count, true, boolean, device), map.sources(),
                                       map.source_count());
  return Rows(compute::reshape(flags, shape), map);
}

bool Rows::is_mask(const Array& mask) const {
  return is_same_view(without_repeats(mask).view(), mask_.view());
}

Dims Rows::rows_first() const {
  Dims order = dims_;
  for (Int d = 0; d < mask_.rank(); ++d) {
    if (is_feature(d)) order.push_back(d);
  }
  return order;
}

Shape Rows::padded_shape(const Shape& rows) const {
  Shape shape = part_of(rows, 1, rows.size());
  for (const Int d : dims_) shape[d] = mask_.size(d);
  return shape;
}

Shape Rows::rows_shape(const Shape& padded) const {
  Shape shape = joined(count(), padded);
  for (const Int d : dims_) shape[d + 1] = 1;
  return shape;
}

Array Rows::offsets_by(const Shape& strides) const {
  const Array& positions = positions_.sources();
  Array offsets = compute::zeros(count(), int64, positions.device());
  Int step = 1;
  for (Int i = dims_.size() - 1; i >= 0 && count() > 0; step *= mask_.size(dims_[i--])) {
    if (strides[dims_[i]] == 0) continue;
    const Array outer = compute::binary(BinaryOp::FloorDivide, positions, step);
    offsets = offsets +
              compute::binary(BinaryOp::Remainder, outer, mask_.size(dims_[i])) * strides[dims_[i]];
  }
  return offsets;
}

IndexMap Rows::positions_in(const Shape& shape) const {
  if (permuted(shape, dims_) == permuted(mask_.shape(), dims_)) return positions_;
  Shape strides = shape;
  Int total = 1;
  for (Int i = dims_.size() - 1; i >= 0; total *= shape[dims_[i--]]) {
    strides[dims_[i]] = shape[dims_[i]] == 1 ? 0 : total;
  }
  return {offsets_by(strides), total, IndexMap::Sources::MayRepeat};
}

std::vector<Int> Rows::Sorted::positions_on_host() const {
  std::vector<Int> found(positions.size(0));
  if (!found.empty()) compute::to_host(positions, found.data());
  return found;
}

Rows::Sorted Rows::sorted(const Dims& dims) const {
  Dims wanted;
  Shape strides = mask_.shape();
  const Shape steps = contiguous_strides(permuted(mask_.shape(), dims));
  for (Int i = 0; i < dims.size(); ++i) {
    if (!is_feature(dims[i])) wanted.push_back(dims[i]);
    strides[dims[i]] = steps[i];
  }
  if (wanted == dims_) return {positions_.sources(), {}};
  const auto [positions, order] = compute::sort(offsets_by(strides));
  return {positions, {order, count(), IndexMap::Sources::Distinct}};
}

Array Rows::gathered(const Array& x) const {
  const Shape shape = padded(x.shape(), mask_.rank());
  if (!dims_.empty() && std::ranges::all_of(dims_, [&](Int d) { return shape[d] == 1; })) {
    return prim::reshape(x, joined(1, shape));
  }
  const IndexMap map = positions_in(shape);
  const Shape result = rows_shape(shape);
  return prim::reshape(
      prim::gather_reshaped(prim::permute(prim::reshape(x, shape), rows_first()),
                            {map.source_count(), product(result, 1, result.size())}, map),
      result);
}

Array Rows::gathered(const Tensor& x) const {
  return holds_rows(x) && is_mask(mask_of(x)) ? held_values(x) : gathered(raw_values(x));
}

Array Rows::read(const Tensor& x) const {
  if (!x.is_masked() || is_mask(mask_of(x))) return gathered(x);
  return selected(gathered(without_repeats(mask_of(x))), gathered(x));
}

bool Rows::are_present_in(const Tensor& x) const {
  if (x.is_sparse()) return false;
  if (!x.is_masked() || is_mask(mask_of(x))) return true;
  const Array present = gathered(without_repeats(mask_of(x)));
  return first_true(compute::compare(CompareOp::Equal, present, false)) < 0;
}

Array Rows::scattered(const Array& rows, const Shape& shape, ReduceOp op) const {
  const Array table = prim::reshape(rows, {count(), product(rows.shape(), 1, rows.rank())});
  const bool sums_all =
      !dims_.empty() && std::ranges::all_of(dims_, [&](Int d) { return shape[d] == 1; });
  const Array sums = op != ReduceOp::Sum ? prim::segment_extreme(op, table, positions_in(shape))
                     : sums_all          ? prim::sum(table, 0)
                                         : prim::segment_sum(table, positions_in(shape));
  const Dims order = rows_first();
  return prim::permute(prim::reshape(sums, permuted(shape, order)), inverse_permutation(order));
}

Tensor map_values(const Tensor& x, Scalar fill,
                  const std::function<Array(const Array&)>& function) {
  if (const std::optional rows = Rows::of(x)) return rows->packed(function(rows->gathered(x)), x);
  return wrap_like(function(filled(x, fill)), x);
}

}  // namespace sievegrad::detail
