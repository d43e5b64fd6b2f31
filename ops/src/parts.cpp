#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/enter.h>
#include <sievegrad/ops/detail/meter.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/semi_structured.h>

#include "index_arrays.h"
#include "traced_options.h"

namespace sievegrad {

using namespace detail;

namespace {

Tensor from_positions(const Tensor& positions, const Tensor& values, const Shape& shape) {
  return enter("from_parts", {positions, values}, [&] {
    const Pattern pattern = pattern_from_positions(strided_values(positions), shape);
    if (values.shape() != pattern.values_shape()) {
      fail<ShapeError>("the size {} needs values of shape {}, not {}.", shape,
                       pattern.values_shape(), values.shape());
    }
    return wrap(prim::view(strided_values(values)), pattern);
  });
}

}  // namespace

Parts to_parts(const Tensor& x) {
  if (Tracer* tracer = active_tracer()) {
    const auto split = [](const Tensor& whole) { return to_parts(whole).tensors; };
    return {{x.layout(), tracer->shape_codes(x), x.is_masked()}, traced("to_parts", "x", split, x)};
  }
  const ErrorScope scope("to_parts");
  Meter::note_count_shown(x);
  Parts parts{{x.layout(), x.shape(), x.is_masked()}, {}};
  if (x.is_sparse()) {
    for (const IndexArray& array : index_arrays(pattern_of(x))) {
      parts.tensors.push_back(wrap(shown_copy(array.values, pattern_of(x))));
    }
  }
  if (x.is_masked()) parts.tensors.push_back(wrap(values_of(x.get_mask())));
  const Tensor data = x.get_data();
  parts.tensors.push_back(x.is_sparse() ? wrap(prim::view(values_of(data))) : data);
  return parts;
}

Tensor from_parts(const Description& description, const std::vector<Tensor>& tensors) {
  SIEVEGRAD_TRACE("from_parts", from_parts, description, tensors);
  const ErrorScope scope("from_parts");
  const auto& [layout, shape, is_masked] = description;
  const std::size_t expected = (layout == strided                                          ? 1
                                : layout == sparse_coo || layout == sparse_semi_structured ? 2
                                                                                           : 3) +
                               (is_masked ? 1 : 0);
  if (tensors.size() != expected) {
    fail<ValueError>("a {}{} tensor has {} parts, not {}.", is_masked ? "masked " : "", layout,
                     expected, tensors.size());
  }
  if (is_masked) {
    std::vector<Tensor> plain(tensors.begin(), tensors.end() - 1);
    const Tensor mask = from_parts({layout, shape}, plain);
    plain.back() = tensors.back();
    const Tensor data = from_parts({layout, shape}, plain);
    // Both come from the same indices, so one pattern serves.
    return masked::as_masked_tensor(data, data.with_values(mask.flat_values()));
  }
  if (layout == strided) return reshape(tensors[0], shape);
  if (layout == sparse_semi_structured) return from_positions(tensors[0], tensors[1], shape);
  const InsistOnChecks insist;
  if (layout == sparse_coo) return sparse_coo_tensor(tensors[0], tensors[1], shape);
  return sparse_compressed_tensor(tensors[0], tensors[1], tensors[2], shape, layout);
}

}  // namespace sievegrad
