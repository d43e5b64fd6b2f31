#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/kernels/detail/compute.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/keys.h>
#include <sievegrad/pattern/detail/sampling.h>
#include <sievegrad/sparse/detail/conversions.h>

#include <cmath>

namespace sievegrad {

using namespace detail;

namespace {

Tensor compressed_tensor(std::string_view name, Layout layout, const Tensor& offsets,
                         const Tensor& indices, const Tensor& values, const Shape& size,
                         const TensorOptions& options) {
  return enter(name, {offsets, indices, values}, [&] {
    const Tensor built = make_compressed(strided_values(offsets), strided_values(indices),
                                         strided_values(values), size, layout)
                             .to(options.dtype.value_or(values.dtype()))
                             .to(options.device.value_or(values.device()));
    return options.requires_grad ? built.detach().requires_grad_() : built;
  });
}

Tensor index_array(std::string_view name, const Tensor& x, Layout layout, Array Structure::*array) {
  return enter(name, {x}, [&] {
    if (x.layout() != layout) {
      fail<LayoutError>("belongs to {}, but the tensor is {}. Convert it with to_sparse().", layout,
                        x.layout());
    }
    const Structure& structure = pattern_of(x).structure();
    const Array& held = structure.*array;
    const Array copy = compute::empty(held.shape(), structure.shown_index_dtype, x.device());
    compute::copy_into(held, copy);
    return wrap(copy);
  });
}

}  // namespace

Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return compressed_tensor("sparse_csr_tensor", sparse_csr, crow_indices, col_indices, values, size,
                           options);
}

Tensor sparse_csc_tensor(const Tensor& ccol_indices, const Tensor& row_indices,
                         const Tensor& values, const Shape& size, const TensorOptions& options) {
  return compressed_tensor("sparse_csc_tensor", sparse_csc, ccol_indices, row_indices, values, size,
                           options);
}

Tensor sparse::random(const Shape& size, double density, const RandomOptions& options) {
  return enter("sparse.random", {}, [&] {
    check_sparse_type(size, options.layout);
    if (!(density >= 0 && density <= 1)) {
      fail<ValueError>("the density is {}, but must be from 0 to 1.", density);
    }
    const Int positions = size[0] * size[1];
    const auto count = static_cast<Int>(std::round(density * static_cast<long double>(positions)));
    const Tensor values = randn(count, {options.dtype, options.device, options.requires_grad});
    const Array keys = sample_free_keys(compute::empty(0, int64, options.device), positions, count);
    return wrap(values_of(values), pattern_from_keys(keys, size, options.layout));
  });
}

Tensor Tensor::values() const {
  return enter("values", {*this}, [&] {
    sparse_pattern(*this);
    return wrap(values_of(*this));
  });
}

Tensor Tensor::flat_values() const {
  return enter("flat_values", {*this},
               [&] { return wrap(prim::reshape(values_of(*this), nnz())); });
}

Tensor Tensor::with_values(const Tensor& values) const {
  return enter("with_values", {*this, values}, [&] {
    const Shape& shape = values_of(*this).shape();
    if (values.shape() != shape && values.shape() != Shape(nnz())) {
      fail<ShapeError>("the tensor stores {} values, but the new ones have shape {}.", nnz(),
                       values.shape());
    }
    return wrap(prim::reshape(strided_values(values), shape), pattern_of(*this));
  });
}

Tensor Tensor::crow_indices() const {
  return index_array("crow_indices", *this, sparse_csr, &Structure::offsets);
}

Tensor Tensor::col_indices() const {
  return index_array("col_indices", *this, sparse_csr, &Structure::indices);
}

Tensor Tensor::ccol_indices() const {
  return index_array("ccol_indices", *this, sparse_csc, &Structure::offsets);
}

Tensor Tensor::row_indices() const {
  return index_array("row_indices", *this, sparse_csc, &Structure::indices);
}

}  // namespace sievegrad
