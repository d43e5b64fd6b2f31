#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/semi_structured.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad {

using namespace detail;

Tensor Tensor::to(DType target) const {
  return enter("to", {*this}, [&] {
    return target == dtype() ? *this : wrap_like(prim::cast(filled(*this), target), *this);
  });
}

Tensor Tensor::to(Device target) const {
  return enter("to", {*this}, [&] {
    if (target == device()) return *this;
    if (is_masked()) return rearranged(*this, [&](const Tensor& x) { return x.to(target); });
    return wrap(prim::transfer(values_of(*this), target), transfer(pattern_of(*this), target));
  });
}

Tensor Tensor::contiguous() const {
  return enter("contiguous", {*this},
               [&] { return raw_values(*this).is_contiguous() ? *this : clone(); });
}

Tensor Tensor::clone() const {
  return enter("clone", {*this}, [&] { return wrap_like(prim::clone(raw_values(*this)), *this); });
}

Tensor Tensor::to_dense() const {
  return enter("to_dense", {*this}, [&] {
    return is_sparse() ? wrap(values_on({}, unmasked(*this)), {}, mask_on({}, *this)) : *this;
  });
}

Tensor Tensor::to_sparse(Layout target, const ToSparseOptions& options) const {
  return enter("to_sparse", {*this}, [&] {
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

Tensor Tensor::sparse_mask(const Tensor& mask) const {
  return enter("sparse_mask", {*this, mask}, [&] {
    const Pattern& pattern = sparse_pattern(mask);
    check_same_shape(*this, mask);
    const Array picked = values_on(pattern, unmasked(*this));
    return wrap(pattern_of(*this) == pattern ? prim::clone(picked) : picked, pattern,
                mask_on(pattern, *this));
  });
}

}  // namespace sievegrad
