#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/elementwise.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/semi_structured.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/elementwise.h>

namespace sievegrad::detail {
namespace {

bool is_masked_sparse(const Operand& x) { return is_masked(x) && is_sparse(x); }

Shape result_shape(const Operands& operands) {
  Shape shape;
  for (const Operand& x : operands) {
    if (!x.is_number()) shape = broadcast_shapes(shape, x.tensor().shape());
  }
  return shape;
}

/// A strided result is refused unless the strided operands would make it as large.
void check_may_be_strided(const Operands& operands, const Shape& shape) {
  Operands others = operands;
  if (std::erase_if(others, is_sparse) > 0 && result_shape(others) != shape) {
    const Tensor& x = std::ranges::find_if(operands, is_sparse)->tensor();
    fail<LayoutError>(
        "the result would be present at unstored entries of a {} tensor of shape {}, and so fill "
        "it. Give the {} first, or call to_dense().",
        x.layout(), x.shape(),
        x.is_masked() ? "other operands its mask" : "masked operand a value with to_tensor(fill)");
  }
}

/// A pattern outside which some operand is absent.
Pattern common_pattern(const Operands& operands, const Shape& shape) {
  Pattern pattern;
  for (const Operand& x : operands) {
    if (!is_masked_sparse(x)) continue;
    const Pattern& own = pattern_of(x.tensor());
    // One that needs no broadcasting goes first, since broadcasting stores copies.
    if (!pattern.is_sparse() || (pattern.shape() != shape && own.shape() == shape)) {
      pattern = pattern.is_sparse() ? mergeable(own) : own;
    } else {
      pattern = mergeable(pattern);
      if (same_cells(pattern.form(), own.form())) pattern = pattern_intersection(pattern, own);
    }
  }
  if (pattern.is_sparse()) return expanded(pattern, shape);
  check_may_be_strided(operands, shape);
  return {};
}

Pattern picking_pattern(const Tensor& condition, const Operand& a, const Operand& b) {
  const Shape shape = result_shape({condition, a, b});
  const auto stored = [&](const Operand& x) { return expanded(pattern_of(x.tensor()), shape); };
  if (is_masked_sparse(condition)) return stored(condition);
  if (condition.is_sparse() && is_masked_sparse(b)) {
    return pattern_union(mergeable(stored(b)), stored(condition));
  }
  if (is_masked_sparse(a) && is_masked_sparse(b))
    return pattern_union(mergeable(stored(a)), stored(b));
  check_may_be_strided({condition, a, b}, shape);
  return {};
}

/// `plain` of the operands' rows. Undefined unless `leader` has rows in which all are present.
Tensor map_rows(const Tensor& leader, const Operands& operands, const Shape& shape,
                const std::function<Tensor(const Operands&)>& plain) {
  const std::optional rows = leader.dim() == shape.size() ? Rows::of(leader) : std::nullopt;
  if (!rows || !std::ranges::all_of(operands, [&](const Operand& x) {
        return x.is_number() || rows->are_present_in(x.tensor());
      })) {
    return {};
  }
  Operands gathered = operands;
  for (Operand& x : gathered) {
    if (!x.is_number()) x = wrap(rows->gathered(x.tensor()));
  }
  return rows->packed(values_of(plain(gathered)), leader);
}

/// The masked operands, from the one with the most rows down. Among equals, packed ones come first.
std::vector<Tensor> possible_leaders(const Operands& operands) {
  std::vector<Tensor> leaders;
  for (const Operand& x : operands) {
    if (is_masked(x) && !is_sparse(x)) leaders.push_back(x.tensor());
  }
  std::ranges::stable_sort(leaders, std::greater(), [](const Tensor& x) {
    return std::pair(without_repeats(mask_of(x)).numel(), rows_made_with(x) != nullptr);
  });
  return leaders;
}

}  // namespace

Tensor map_present(const Operands& operands, const std::function<Tensor(const Operands&)>& plain) {
  const Shape shape = result_shape(operands);
  for (const Tensor& leader : possible_leaders(operands)) {
    if (Tensor result = map_rows(leader, operands, shape, plain); result.defined()) return result;
  }
  const Pattern pattern = common_pattern(operands, shape);
  Array mask;
  for (const Operand& x : operands) {
    if (is_masked(x)) mask = both(mask, mask_on(pattern, x.tensor()));
  }
  if (!pattern.is_sparse() && mask.shape() != shape) mask = mask.broadcast(shape);
  Operands safe = operands;
  for (Operand& x : safe) {
    if (!x.is_number()) x = wrap(selected(mask, values_on(pattern, unmasked(x.tensor())), 1));
  }
  return wrap(values_of(plain(safe)), pattern, mask);
}

Tensor pick_present(const Tensor& condition, const Operand& a, const Operand& b, DType dtype) {
  Tensor on_rows = map_rows(
      condition, {condition, a, b}, result_shape({condition, a, b}), [&](const Operands& x) {
        const auto side = [&](std::size_t i) {
          return x[i].is_number() ? Array() : values_of(x[i].tensor());
        };
        return wrap(prim::where(side(0), {side(1), a.number()}, {side(2), b.number()}, dtype));
      });
  if (on_rows.defined()) return on_rows;
  const Pattern pattern = picking_pattern(condition, a, b);
  const Array picks_a = values_on(pattern, unmasked(condition));
  const auto present = [&](const Operand& x) {
    return is_masked(x) ? mask_on(pattern, x.tensor()) : Array();
  };
  const auto values = [&](const Operand& x) {
    if (x.is_number()) return Array();
    return prim::cast(values_on(pattern, zero_filled(x.tensor())), dtype);
  };
  const Array picked =
      prim::where(picks_a, {values(a), a.number()}, {values(b), b.number()}, dtype);
  const Array mask = both(mask_on(pattern, condition),
                          prim::where(picks_a, {present(a), true}, {present(b), true}, boolean));
  return wrap(picked, pattern, mask.broadcast(picked.shape()));
}

}  // namespace sievegrad::detail
