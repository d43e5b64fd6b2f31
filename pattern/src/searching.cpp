#include <sievegrad/core/detail/host_buffer.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/searching.h>

namespace sievegrad::detail {

using namespace compute;

namespace {

/// `op` between each key but the first and the one before it.
Array steps(CompareOp op, const Array& keys) {
  const Int pairs = keys.size(0) - 1;
  return compare(op, keys.sliced(0, 1, pairs), keys.sliced(0, 0, pairs));
}

}  // namespace

std::optional<bool> any_true(const Array& mask) {
  if (mask.numel() == 0) return false;
  const Array flat = mask.rank() == 1 ? mask : reshape(mask, mask.numel());
  const std::optional<Scalar> largest = item_if_known(reduce(ReduceOp::Max, flat, 0));
  return largest ? std::optional(largest->to<bool>()) : std::nullopt;
}

Int first_true(const Array& mask) {
  const Array flat = reshape(mask, mask.numel());
  return any_true(flat).value_or(false) ? item(arg_reduce(ReduceOp::Max, flat, 0)).to<Int>() : -1;
}

Scalar element_at(const Array& x, Int position) {
  return item(reshape(x, x.numel()).sliced(0, position, 1));
}

bool ascends(const Array& keys) {
  return keys.size(0) < 2 || !any_true(steps(CompareOp::LessEqual, keys)).value_or(false);
}

Array run_starts(const Array& sorted_keys) {
  const Device device = sorted_keys.device();
  if (sorted_keys.size(0) == 0) return empty(0, boolean, device);
  return concat({full(1, true, boolean, device), steps(CompareOp::NotEqual, sorted_keys)}, 0);
}

Array distinct(const Array& keys) {
  const Array sorted = sort(keys).keys;
  return gather(sorted, nonzero(run_starts(sorted)));
}

Array find_keys(const Array& sorted_keys, const Array& needles) {
  if (sorted_keys.size(0) == 0) return full(needles.shape(), -1, needles.dtype(), needles.device());
  const Array nearest =
      binary(BinaryOp::Minimum, lower_bound(sorted_keys, needles), sorted_keys.size(0) - 1);
  return where(compare(CompareOp::Equal, gather(sorted_keys, nearest), needles), nearest, -1);
}

Array order_keys(const Array& x, std::optional<Int> nan) {
  const Array flat = reshape(x, x.numel());
  if (!is_floating_point(x.dtype())) return cast(flat, int64);
  const bool is_narrow = x.dtype() != float64;
  const Array numbers = contiguous(cast(flat, is_narrow ? float32 : float64));
  View view = numbers.view();
  view.dtype = is_narrow ? int32 : int64;
  const Array bits = cast(Array(numbers.impl()->storage, view), int64);
  // A float's bits ascend as it does, once negative ones are mirrored.
  const Int lowest = is_narrow ? INT32_MIN : INT64_MIN;
  const Array keys =
      where(compare(CompareOp::Less, bits, 0), binary(BinaryOp::Sub, lowest, bits), bits);
  return where(compare(CompareOp::Equal, numbers, numbers), keys, nan.value_or(-(lowest + 1)));
}

Array order_by(const Array& major, const Array& minor) {
  const Array first = sort(minor).order;
  return gather(first, sort(gather(major, first)).order);
}

Array appended(const Array& vector, Int last) {
  return concat({vector, full(1, last, vector.dtype(), vector.device())}, 0);
}

Array segment_of_each(const Array& offsets, Int count) {
  const Array ends = offsets.sliced(0, 1, offsets.size(0) - 1);
  const Array last_positions = binary(BinaryOp::Sub, cast(ends, int64), 1);
  return lower_bound(last_positions, iota(count, offsets.device()));
}

Ranges ranges(const Array& starts, const Array& ends) {
  // What callers go on to hold for each member: its coordinates, its value, and their sorting.
  constexpr Int bytes_per_member = 96;
  const Device device = starts.device();
  const Int count = starts.size(0);
  const Array offsets =
      concat({zeros(1, int64, device), cumsum(binary(BinaryOp::Sub, ends, starts))}, 0);
  const Int total = item_if_known(offsets.sliced(0, count, 1)).value_or(0).to<Int>();
  check_result_fits(total, bytes_per_member);
  const Array owners = segment_of_each(offsets, total);
  const Array members = gather(binary(BinaryOp::Sub, starts, offsets.sliced(0, 0, count)), owners);
  binary_into(BinaryOp::Add, members, iota(total, device), members);
  return {offsets, owners, members};
}

Pairs join(const Array& left_keys, const Array& right_keys) {
  const Sorted right = sort(right_keys);
  const Ranges equal = ranges(lower_bound(right.keys, left_keys),
                              lower_bound(right.keys, binary(BinaryOp::Add, left_keys, 1)));
  return {equal.owners, gather(right.order, equal.members)};
}

}  // namespace sievegrad::detail
