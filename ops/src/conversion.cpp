#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/autograd/grad_mode.h>
#include <sievegrad/masked/detail/masks.h>
#include <sievegrad/ops/creation.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/semi_structured.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

#include "traced_options.h"

namespace sievegrad {

using namespace detail;

Tensor Tensor::to(DType target) const {
  const auto convert = [](const Tensor& x, DType given) { return x.to(given); };
  if (active_tracer() != nullptr) return traced("to", "x, dtype", convert, *this, target);
  return enter("to", {*this}, [&] {
    return target == dtype() ? *this : wrap_like(prim::cast(filled(*this), target), *this);
  });
}

Tensor Tensor::to(Device target) const {
  const auto convert = [](const Tensor& x, Device given) { return x.to(given); };
  if (active_tracer() != nullptr) return traced("to", "x, device", convert, *this, target);
  return enter("to", {*this}, [&] {
    if (target == device()) return *this;
    if (target.is_meta()) {
      const bool is_tracked = requires_grad() && is_grad_enabled();
      const Tensor leaf = empty_like(*this, {.device = target, .requires_grad = is_tracked});
      return is_tracked && !is_leaf() ? leaf.clone() : leaf;
    }
    if (is_masked()) return rearranged(*this, [&](const Tensor& x) { return x.to(target); });
    return wrap(prim::transfer(values_of(*this), target), transfer(pattern_of(*this), target));
  });
}

Tensor Tensor::contiguous() const {
  SIEVEGRAD_TRACE("contiguous", &Tensor::contiguous, *this);
  return enter("contiguous", {*this},
               [&] { return raw_values(*this).is_contiguous() ? *this : clone(); });
}

Tensor Tensor::clone() const {
  SIEVEGRAD_TRACE("clone", &Tensor::clone, *this);
  return enter("clone", {*this}, [&] { return wrap_like(prim::clone(raw_values(*this)), *this); });
}

Tensor Tensor::to_dense() const {
  SIEVEGRAD_TRACE("to_dense", &Tensor::to_dense, *this);
  return enter("to_dense", {*this}, [&] {
    return is_sparse() ? wrap(values_on({}, unmasked(*this)), {}, mask_on({}, *this)) : *this;
  });
}

Tensor Tensor::to_sparse(Layout target, const ToSparseOptions& options) const {
  if (active_tracer() != nullptr)
    return traced("to_sparse", "x, layout, options", &Tensor::to_sparse, *this, target, options);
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
  SIEVEGRAD_TRACE("sparse_mask", &Tensor::sparse_mask, *this, mask);
  return enter("sparse_mask", {*this, mask}, [&] {
    const Pattern& pattern = sparse_pattern(mask);
    check_same_shape(*this, mask);
    const Array picked = values_on(pattern, unmasked(*this));
    return wrap(pattern_of(*this) == pattern ? prim::clone(picked) : picked, pattern,
                mask_on(pattern, *this));
  });
}

}  // namespace sievegrad
