#include "groups.h"

#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/searching.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad::detail {

Array keys_within_groups(const Pattern& pattern, const Array& dropped,
                         const std::function<Array(const Array&)>& scores_at) {
  using namespace compute;
  if (dropped.size(0) == 0) return dropped;
  const Array owners = binary(BinaryOp::FloorDivide, dropped, 2);
  const Array is_first = run_starts(owners);
  const Array groups = gather(owners, nonzero(is_first));
  const Int count = groups.size(0);
  const Array firsts = reshape(binary(BinaryOp::Mul, groups, 4), {count, 1}).broadcast({count, 4});
  const Array members = reshape(
      binary(BinaryOp::Add, firsts, iota(4, pattern.device()).broadcast({count, 4})), 4 * count);
  const Array unstored =
      gather(members, nonzero(compare(CompareOp::Less, find_keys(keys(pattern), members), 0)));

  const Array scores = scores_at(unstored);
  const Array second_wins =
      compare(CompareOp::Less, scores.sliced(0, 0, count, 2), scores.sliced(0, 1, count, 2));
  const Array pairs = binary(BinaryOp::Sub, cumsum(is_first), 1);
  // A group's first drop takes the winner, and its second the other.
  const Array takes_second = compare(CompareOp::Equal, gather(second_wins, pairs), is_first);
  return gather(unstored,
                binary(BinaryOp::Add, binary(BinaryOp::Mul, pairs, 2), cast(takes_second, int64)));
}

Pattern grouped_pattern(const Array& keys, const Form& form) {
  using namespace compute;
  const Shape shape = (form.by_column() ? form.transposed() : form).shape;
  const Int groups = checked_numel(shape) / 4;
  const Array ends = lower_bound(keys, binary(BinaryOp::Mul, iota(groups + 1, keys.device()), 4));
  const Array counts = binary(BinaryOp::Sub, ends.sliced(0, 1, groups), ends.sliced(0, 0, groups));
  if (const Int bad = first_true(compare(CompareOp::NotEqual, counts, 2)); bad >= 0) {
    const Shape at = index_at(4 * bad, shape);
    fail<ValueError>(
        "{} {} would store {} of its entries {} to {}, but 2:4 stores two. Grow what "
        "random_replacements or top_replacements gives.",
        form.by_column() ? "column" : "row", at[0], item(counts.sliced(0, bad, 1)).to<Int>(), at[1],
        at[1] + 3);
  }
  const Array flags = scatter(full(keys.shape(), 1, int8, keys.device()), keys, 4 * groups);
  const Pattern upright = largest_in_groups(reshape(flags, shape));
  return form.by_column() ? upright.transposed() : upright;
}

}  // namespace sievegrad::detail
