#include <sievegrad/autograd/detail/history.h>
#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/masked/detail/packed.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/semi_structured.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad {

using namespace detail;

namespace {

Prediction masked_shape(ShapeQuery& query) {
  query.counted_as = &query.operand(1);
  return known(query.shape());
}

}  // namespace

const Operation to_dtype_op(
    +[](const Tensor& x, DType dtype) { return x.to(dtype); }, "to/dtype(input, dtype)",
    "The values in another dtype.", shapes::on_pattern, tags::Converts, in::Nowhere);
Tensor Tensor::to(DType target) const {
  return to_dtype_op.call(*this, target, [&] {
    if (target == dtype()) return *this;
    return map_values(*this, 0, [&](const Array& values) { return prim::cast(values, target); });
  });
}

const Operation to_device_op(
    +[](const Tensor& x, Device device) { return x.to(device); }, "to/device(input, device)",
    "The tensor on another device.", shapes::on_pattern, tags::Converts, in::Nowhere);
Tensor Tensor::to(Device target) const {
  return to_device_op.call(*this, target, [&] {
    if (target == device()) return *this;
    if (target.is_meta()) {
      const bool is_tracked = is_recorded(raw_values(*this));
      const Tensor leaf = empty_like(*this, {.device = target, .requires_grad = is_tracked});
      return is_tracked && !is_leaf() ? leaf.clone() : leaf;
    }
    const Array& mask = mask_of(*this);
    return wrap(prim::transfer(raw_values(*this), target), transfer(pattern_of(*this), target),
                is_masked()
                    ? compute::transfer(without_repeats(mask), target).broadcast(mask.shape())
                    : mask);
  });
}

const Operation contiguous_op(as_function<&Tensor::contiguous>, "contiguous(input)",
                              "This tensor if its values lie in row-major order, else such a copy.",
                              shapes::on_pattern, in::Method);
Tensor Tensor::contiguous() const {
  return contiguous_op.call(*this, [&] {
    const bool is_in_order =
        holds_rows(*this) ? will_be_contiguous(*this) : raw_values(*this).is_contiguous();
    return is_in_order ? *this : clone();
  });
}

const Operation clone_op(as_function<&Tensor::clone>, "clone(input)",
                         "A differentiable copy of the values, on the same pattern.",
                         shapes::on_pattern);
Tensor Tensor::clone() const {
  return clone_op.call(*this, [&] {
    // Rows are never written to, so a copy can share them.
    if (holds_rows(*this)) return rows_made_with(*this)->packed(prim::view(held_values(*this)));
    return wrap_like(prim::clone(raw_values(*this)), *this);
  });
}

const Operation to_dense_op(as_function<&Tensor::to_dense>, "to_dense(input)",
                            "The strided form, with zeros at unstored entries. A mask is kept.",
                            shapes::of_input, tags::Converts, in::Method, Domain::All);
Tensor Tensor::to_dense() const {
  return to_dense_op.call(*this, [&] {
    return is_sparse() ? wrap(values_on({}, unmasked(*this)), {}, mask_on({}, *this)) : *this;
  });
}

const Operation to_sparse_op(
    as_function<&Tensor::to_sparse>,
    "to_sparse(input, layout=sparse_coo, *, blocksize=None, dense_dim=None)",
    "The nonzeros, or stored entries, in a sparse layout. Blocks and dense dimensions are filled "
    "up with stored zeros.",
    shapes::of_input, tags::Converts, in::Method);
Tensor Tensor::to_sparse(Layout target, const ToSparseOptions& options) const {
  return to_sparse_op.call(*this, target, options, [&] {
    if (target == sparse_semi_structured) {
      if (options.blocksize || options.dense_dim.value_or(0) != 0) {
        fail<ValueError>("{} has no blocks or dense dimensions. Leave them out.", target);
      }
      return layout() == target ? *this : sparse::to_sparse_semi_structured(*this);
    }
    const Form own = form_of(*this);
    const Form kind{target};
    const Int most_dense = std::max<Int>(dim() - (kind.is_compressed() ? 2 : 0), 0);
    Form form = requested_form(
        target, shape(), options.blocksize || !kind.has_blocks() ? options.blocksize : blocksize(),
        options.dense_dim.value_or(std::min(own.dense_dim, most_dense)));
    form.index_dtype = own.index_dtype;
    if (form == own) return *this;
    if (!is_masked()) return converted(*this, form);
    if (is_sparse()) return rearranged(*this, [&](const Tensor& x) { return converted(x, form); });
    const Tensor flags = converted(flags_of(*this), form);
    return wrap(values_on(pattern_of(flags), unmasked(*this)), pattern_of(flags), values_of(flags));
  });
}

const Operation sparse_mask_op(
    as_function<&Tensor::sparse_mask>, "sparse_mask(input, mask)",
    "This tensor's entries where the sparse mask stores one, on mask's pattern.", masked_shape,
    in::Method);
Tensor Tensor::sparse_mask(const Tensor& mask) const {
  return sparse_mask_op.call(*this, mask, [&] {
    const Pattern& pattern = sparse_pattern(mask);
    check_same_shape(*this, mask);
    const Array picked = values_on(pattern, unmasked(*this));
    return wrap(pattern_of(*this) == pattern ? prim::clone(picked) : picked, pattern,
                mask_on(pattern, *this));
  });
}

}  // namespace sievegrad
