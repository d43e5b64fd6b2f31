#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/sparse/detail/conversions.h>
#include <sievegrad/sparse/detail/entries.h>

namespace sievegrad {

using namespace detail;

Tensor Tensor::to(DType target) const {
  return enter("to", {*this}, [&] {
    return target == dtype() ? *this
                             : wrap(prim::cast(values_of(*this), target), pattern_of(*this));
  });
}

Tensor Tensor::to(Device target) const {
  return enter("to", {*this}, [&] {
    if (target == device()) return *this;
    return wrap(prim::transfer(values_of(*this), target), transfer(pattern_of(*this), target));
  });
}

Tensor Tensor::contiguous() const {
  return enter("contiguous", {*this},
               [&] { return values_of(*this).is_contiguous() ? *this : clone(); });
}

Tensor Tensor::clone() const {
  return enter("clone", {*this},
               [&] { return wrap(prim::clone(values_of(*this)), pattern_of(*this)); });
}

Tensor Tensor::to_dense() const {
  return enter("to_dense", {*this},
               [&] { return is_sparse() ? wrap(values_on({}, *this)) : *this; });
}

Tensor Tensor::to_sparse(Layout target, const ToSparseOptions& options) const {
  return enter("to_sparse", {*this}, [&] {
    const Form own = form_of(*this);
    const Form kind{target};
    const Int most_dense = std::max<Int>(dim() - (kind.is_compressed() ? 2 : 0), 0);
    Form form = requested_form(
        target, shape(), options.blocksize || !kind.has_blocks() ? options.blocksize : blocksize(),
        options.dense_dim.value_or(std::min(own.dense_dim, most_dense)));
    form.index_dtype = own.index_dtype;
    return form == own ? *this : converted(*this, form);
  });
}

Tensor Tensor::sparse_mask(const Tensor& mask) const {
  return enter("sparse_mask", {*this, mask}, [&] {
    const Pattern& pattern = sparse_pattern(mask);
    check_same_shape(*this, mask);
    const Array picked = values_on(pattern, *this);
    return wrap(pattern_of(*this) == pattern ? prim::clone(picked) : picked, pattern);
  });
}

}  // namespace sievegrad
