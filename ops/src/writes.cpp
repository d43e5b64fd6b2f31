#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/kernels/detail/compute_checks.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/diagonals.h>
#include <sievegrad/pattern/detail/relations.h>
#include <sievegrad/pattern/detail/searching.h>

#include "positions.h"
#include "promotion.h"

namespace sievegrad {
namespace {

using namespace detail;

/// What to write over `old`, whose absent entries keep what lies under them. Each mask may be
/// undefined, and a source may be absent only where the target is.
Array merged(const Array& old, const Array& mask, const Array& source, const Array& source_mask) {
  if (source_mask.defined()) {
    const Array lost = both(mask, compute::compare(CompareOp::Equal, source_mask, false));
    if (first_true(lost) >= 0) {
      fail<LayoutError>(
          "a write never changes a mask, and this one is absent where the target is present. Fill "
          "it with to_tensor(fill), or make a new tensor.");
    }
  }
  return mask.defined() ? prim::where(mask, source, old) : source;
}

/// Stores `source`, which has the target's shape, refusing entries that its pattern lacks.
void overwrite(const Tensor& target, const Tensor& source) {
  const Pattern& pattern = pattern_of(target);
  const auto adds_entries = [&] {
    return pattern_union(pattern, pattern_of(source)).count().value_or(0) > pattern.stored();
  };
  if (target.is_sparse() && !target.is_masked() && (!source.is_sparse() || adds_entries())) {
    fail<LayoutError>(
        "a write never changes a pattern, and this one has entries that the {} target does not "
        "store. Keep the stored ones with sparse_mask(), or make a new tensor.",
        target.layout());
  }
  const Array& old = raw_values(target);
  const Array values =
      operand_values(zero_filled(source), pattern, target.dtype(), target.device());
  prim::assign(old, merged(old, mask_of(target), values, mask_on(pattern, source)));
}

/// A write to a region skips its absent entries. One that names a single entry would do nothing.
void check_present(const Array& entry_mask) {
  if (first_true(compute::compare(CompareOp::Equal, entry_mask, false)) < 0) return;
  fail<LayoutError>(
      "a write never changes a mask, and this entry is absent. Fill absent entries with "
      "to_tensor(fill), or make a new tensor.");
}

void assign_region(const Tensor& target, const std::vector<Index>& indices, const Operand& value) {
  const Array values = strided_values(unmasked(target));
  const Region region(target.shape(), indices);
  check_fits(value.number(), target.dtype());
  const auto fitted = [&](const Array& source) {
    Shape shape = source.shape();
    while (shape.size() > region.shape.size() && shape[0] == 1) shape.erase(0);
    return prim::reshape(prim::expand(prim::reshape(source, shape), region.shape),
                         region.window_shape);
  };
  const Operand plain = is_masked(value) ? zero_filled(value.tensor()) : value;
  const Array source = fitted(operand_values(plain, {}, target.dtype(), target.device()));
  const Array source_mask = is_masked(value) ? fitted(mask_on({}, value.tensor())) : Array();
  const Array& mask = mask_of(target);
  const bool sets_one_entry =
      mask.defined() && !source_mask.defined() && region.shape.empty() && target.dim() > 0;
  if (region.windows.empty()) {
    if (sets_one_entry) check_present(mask);
    prim::assign(values, merged(values, mask, source, source_mask));
    return;
  }
  Part part(values.shape());
  for (const Window& window : region.windows) part = part.sliced(window);
  if (sets_one_entry) check_present(read_part(mask, part));
  prim::assign(values, part,
               mask.defined()
                   ? merged(prim::pick(values, part), read_part(mask, part), source, source_mask)
                   : merged({}, {}, source, source_mask));
}

/// The update as one kernel, where nothing is recorded, converted or read after being written.
bool update_directly(BinaryOp op, const Tensor& target, const Operand& other) {
  if (target.is_masked() || is_masked(other)) return false;
  const Array& values = values_of(target);
  if (values.dtype() != float32 && values.dtype() != float64) return false;
  if (other.is_number() ? target.is_sparse()
                        : other.tensor().dtype() != values.dtype() ||
                              pattern_of(other.tensor()) != pattern_of(target) ||
                              (target.is_sparse() && op == BinaryOp::Div) ||
                              may_overlap(values_of(other.tensor()).view(), values.view())) {
    return false;
  }
  ElementwiseOperand operand(other, pattern_of(target), values.dtype());
  if (check_write(values, !other.is_number() && is_differentiated(operand.array))) return false;
  if (!other.is_number()) operand.array = operand.array.broadcast(values.shape());
  compute::binary_into(op, values, operand, values);
  ++values.storage().version;
  return true;
}

/// Adds or subtracts a sparse tensor at the cost of its entries, where nothing is recorded.
bool update_entries(BinaryOp op, const Tensor& target, const Operand& other) {
  if ((op != BinaryOp::Add && op != BinaryOp::Sub) || other.is_number()) return false;
  const Tensor& source = other.tensor();
  if (!source.is_sparse() || source.is_masked() || !target.is_contiguous() || target.is_masked() ||
      source.shape() != target.shape() || source.dtype() != target.dtype() ||
      !is_floating_point(target.dtype()) ||
      check_write(values_of(target), is_differentiated(values_of(source)))) {
    return false;
  }
  const Array flat = compute::reshape(values_of(target), target.numel());
  const Array& positions = elements_in(target.shape(), pattern_of(source)).sources();
  const Array terms = compute::reshape(values_of(source), value_count(source));
  compute::scatter_into(compute::binary(op, compute::gather(flat, positions), terms), positions,
                        flat);
  ++flat.storage().version;
  return true;
}

Tensor update(BinaryOp op, const Tensor& target, const Operand& other) {
  if (update_directly(op, target, other) || update_entries(op, target, other)) return target;
  // The gradient of a product reads its operands, so it gets copies of those about to change.
  const auto preserved = [&](const Operand& x) -> Operand {
    const bool is_read = is_grad_enabled() && (op == BinaryOp::Mul || op == BinaryOp::Div);
    const bool changes =
        !x.is_number() && &raw_values(x.tensor()).storage() == &raw_values(target).storage();
    return is_read && changes ? x.tensor().clone() : x;
  };
  const Tensor result = arithmetic(op, preserved(target), preserved(other));
  if (result.shape() != target.shape()) {
    fail<ShapeError>("shape {} does not broadcast to {}.", other.tensor().shape(), target.shape());
  }
  if (!can_cast(result.dtype(), target.dtype())) {
    fail<DTypeError>("the result is {}, which a {} target cannot hold. Make a new tensor.",
                     result.dtype(), target.dtype());
  }
  overwrite(target, result);
  return target;
}

void fill_stored_diagonal(const Tensor& x, Scalar value) {
  const Tensor ones_along =
      sparse::diags({ones({}, {boolean, x.device()})}, {0}, {x.shape(), sparse_coo});
  const Tensor is_diagonal = ones_along.sparse_mask(unmasked(x));
  if (!x.is_masked() && value.to_double() != 0 &&
      compute::count(values_of(is_diagonal)).value_or(INT64_MAX) < std::min(x.size(0), x.size(1))) {
    fail<LayoutError>(
        "a write never changes a pattern, and the {} target does not store its whole diagonal. "
        "Add sparse.eye to it first.",
        x.layout());
  }
  const Array& old = raw_values(x);
  prim::assign(old, prim::where(both(mask_of(x), values_of(is_diagonal)),
                                compute::rounded_to(value, x.dtype()), old));
}

}  // namespace

const Operation index_put_in_place_op(as_function<&Tensor::index_put_>,
                                      "index_put_(input, indices, value)",
                                      "input[indices] = value, for positions and slices.",
                                      shapes::on_pattern, tags::Writes, in::Nowhere);
Tensor Tensor::index_put_(const std::vector<Index>& indices, const Operand& value) const {
  return index_put_in_place_op.call(*this, indices, value, [&] {
    assign_region(*this, indices, value);
    return *this;
  });
}

const Operation copy_in_place_op(
    as_function<&Tensor::copy_>, "copy_(input, src)",
    "Writes src, broadcast, over this tensor. A pattern never changes.", shapes::on_pattern,
    tags::Writes, in::Method);
Tensor Tensor::copy_(const Tensor& source) const {
  return copy_in_place_op.call(*this, source, [&] {
    if (!is_sparse()) return index_put_({}, source);
    check_same_shape(*this, source);
    overwrite(*this, source);
    return *this;
  });
}

const Operation fill_in_place_op(as_function<&Tensor::fill_>, "fill_(input, value)",
                                 "Sets every stored entry.", shapes::on_pattern, tags::Writes,
                                 in::Private);
Tensor Tensor::fill_(Scalar value) const {
  return fill_in_place_op.call(*this, value, [&] {
    check_fits(value, dtype());
    const Array& old = raw_values(*this);
    // Clearing a gradient need not wait for the checks that it followed from.
    std::optional<compute::HarmlessWrites> to_a_gradient;
    if (old.storage().unchecked_round) to_a_gradient.emplace();
    prim::assign(old, merged(old, mask_of(*this), compute::constant_like(old, value), {}));
    if (to_a_gradient && !old.history().base) old.storage().unchecked_round = nullptr;
    return *this;
  });
}

const Operation fill_diagonal_in_place_op(
    fill_diagonal_, "fill_diagonal_(input, fill_value, wrap=False)",
    "Sets the main diagonal, which with wrap starts again in a tall matrix.", shapes::on_pattern,
    tags::Writes, in::Method);
Tensor fill_diagonal_(const Tensor& x, Scalar value, bool wrap) {
  return fill_diagonal_in_place_op.call(x, value, wrap, [&] {
    const Shape shape = x.shape();
    if (x.dim() < 2 || (x.dim() > 2 && std::ranges::count(shape, shape[0]) < x.dim())) {
      fail<ShapeError>("takes a matrix, or more dimensions of one size, not shape {}.", shape);
    }
    check_fits(value, x.dtype());
    const Int blocks = wrap ? (shape[0] + shape[1]) / (shape[1] + 1) : 1;
    if (x.dim() > 2 || blocks > 1) require_strided_layout(x);
    if (x.is_sparse()) fill_stored_diagonal(x, value);
    for (Int block = 0; block < blocks && !x.is_sparse(); ++block) {
      Tensor line = diagonal(x, -block * (shape[1] + 1));
      while (line.dim() > 1) line = diagonal(line);
      line.fill_(value);
    }
    return x;
  });
}

const Operation add_in_place_op(as_function<(&Tensor::operator+=)>, "add_(input, other)",
                                "add, in place.", shapes::on_pattern, tags::Writes, in::Nowhere);
Tensor Tensor::operator+=(const Operand& other) const {
  return add_in_place_op.call(*this, other, [&] { return update(BinaryOp::Add, *this, other); });
}

const Operation sub_in_place_op(as_function<(&Tensor::operator-=)>, "sub_(input, other)",
                                "sub, in place.", shapes::on_pattern, tags::Writes, in::Nowhere);
Tensor Tensor::operator-=(const Operand& other) const {
  return sub_in_place_op.call(*this, other, [&] { return update(BinaryOp::Sub, *this, other); });
}

const Operation mul_in_place_op(as_function<(&Tensor::operator*=)>, "mul_(input, other)",
                                "mul, in place.", shapes::on_pattern, tags::Writes, in::Method);
Tensor Tensor::operator*=(const Operand& other) const {
  return mul_in_place_op.call(*this, other, [&] { return update(BinaryOp::Mul, *this, other); });
}

const Operation div_in_place_op(as_function<(&Tensor::operator/=)>, "div_(input, other)",
                                "div, in place.", shapes::on_pattern, tags::Writes, in::Method);
Tensor Tensor::operator/=(const Operand& other) const {
  return div_in_place_op.call(*this, other, [&] { return update(BinaryOp::Div, *this, other); });
}

}  // namespace sievegrad
