#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/core/detail/strays.h>
#include <sievegrad/core/detail/tensor_impl.h>
#include <sievegrad/core/detail/tracing.h>
#include <sievegrad/core/detail/unknown_sizes.h>

namespace sievegrad {

Tensor detail::TensorAccess::make(Array values, Pattern pattern, Array mask, DimSet unknown_dims) {
  refuse_in_trace({}, Escape::Unrecorded);  // A program would take it for a constant.
  auto impl = std::make_shared<TensorImpl>(
      TensorImpl{std::move(values), std::move(pattern), std::move(mask), unknown_dims});
  report_new_tensor(*impl);
  return handle(std::move(impl));
}

Tensor detail::TensorAccess::handle(std::shared_ptr<TensorImpl> impl) {
  Tensor tensor;
  tensor.impl_ = std::move(impl);
  return tensor;
}

const std::shared_ptr<detail::TensorImpl>& detail::TensorAccess::impl(const Tensor& tensor) {
  if (!tensor.impl_) {
    fail<ValueError>(
        "the tensor is undefined: it was default-constructed, or is a gradient that no backward "
        "has reached. Check defined() first.");
  }
  return tensor.impl_;
}

const detail::Array& detail::values_of(const Tensor& x) {
  const TensorImpl& impl = *TensorAccess::impl(x);
  if (impl.mask.defined()) {
    fail<LayoutError>(
        "takes a plain tensor here, but received a masked one of shape {}. Choose a value for its "
        "absent entries with to_tensor(fill).",
        shape_text(placeholder_shape(x), impl.unknown_dims));
  }
  return impl.values;
}

Shape Tensor::shape() const {
  if (detail::unknown_dims(*this).any()) detail::require_known_sizes(*this);
  if (detail::Tracer* tracer = detail::active_tracer()) {
    for (const std::int64_t code : tracer->shape_codes(*this)) tracer->read(code);
  }
  return detail::placeholder_shape(*this);
}

std::int64_t Tensor::dim() const { return detail::placeholder_shape(*this).size(); }

std::int64_t Tensor::size(std::int64_t dim) const {
  const detail::ErrorScope scope("size");
  const std::int64_t along = detail::wrap_dim(dim, this->dim());
  if (detail::unknown_dims(*this)[along]) detail::require_known_sizes(*this);
  detail::Tracer* tracer = detail::active_tracer();
  if (tracer != nullptr) return tracer->read(tracer->shape_codes(*this)[along]);
  return detail::placeholder_shape(*this)[along];
}

bool Tensor::is_size_known(std::int64_t dim) const {
  const detail::ErrorScope scope("is_size_known");
  return !detail::unknown_dims(*this)[detail::wrap_dim(dim, this->dim())];
}

std::int64_t Tensor::numel() const { return detail::product(shape(), 0, dim()); }
std::int64_t Tensor::nnz() const {
  if (!is_nnz_known()) {
    const detail::ErrorScope scope("nnz");
    detail::fail<DeviceError>(
        "the count of this meta tensor's entries depends on values. Ask is_nnz_known() first.");
  }
  detail::Tracer* tracer = detail::active_tracer();
  return tracer != nullptr ? tracer->read(tracer->nnz_code(*this)) : detail::value_count(*this);
}

bool Tensor::is_nnz_known() const {
  const detail::TensorImpl& impl = *detail::TensorAccess::impl(*this);
  if (impl.unknown_dims.any() && !detail::uses_placeholders()) return false;
  return !impl.pattern.is_sparse() || impl.pattern.count().has_value();
}

DType Tensor::dtype() const { return detail::held_values(*this).dtype(); }
Device Tensor::device() const { return detail::held_values(*this).device(); }
Layout Tensor::layout() const { return detail::pattern_of(*this).layout(); }
bool Tensor::is_sparse() const { return detail::pattern_of(*this).is_sparse(); }

bool Tensor::is_masked() const { return detail::mask_of(*this).defined(); }

bool Tensor::is_contiguous() const {
  detail::refuse_in_trace("is_contiguous", detail::Escape::Value);
  return !is_sparse() && detail::raw_values(*this).is_contiguous();
}

Shape Tensor::strides() const {
  detail::refuse_in_trace("strides", detail::Escape::Value);
  if (is_sparse()) {
    detail::fail<LayoutError>("strides: a {} tensor has none. Ask its values().", layout());
  }
  detail::require_known_sizes(*this);
  return detail::raw_values(*this).strides();
}

std::int64_t Tensor::nbytes() const {
  detail::refuse_in_trace("nbytes", detail::Escape::Value);
  const std::int64_t value_bytes = nnz() * (element_size(dtype()) + (is_masked() ? 1 : 0));
  if (!is_sparse()) return value_bytes;
  const detail::Structure& structure = detail::pattern_of(*this).structure();
  const std::int64_t offsets = structure.offsets.defined() ? structure.offsets.numel() : 0;
  return value_bytes +
         (offsets + structure.indices.numel()) * element_size(structure.indices.dtype());
}

std::int64_t Tensor::batch_dim() const {
  return is_sparse() ? detail::pattern_of(*this).form().batch_dim() : 0;
}

std::int64_t Tensor::sparse_dim() const { return dim() - batch_dim() - dense_dim(); }

std::int64_t Tensor::dense_dim() const {
  return is_sparse() ? detail::pattern_of(*this).form().dense_dim : dim();
}

std::optional<Shape> Tensor::blocksize() const {
  if (!is_sparse() || !detail::pattern_of(*this).form().has_blocks()) return {};
  return detail::pattern_of(*this).form().blocksize;
}

}  // namespace sievegrad
