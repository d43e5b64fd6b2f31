#include <sievegrad/autograd/detail/primitives.h>
#include <sievegrad/ops/detail/operation.h>
#include <sievegrad/ops/masked.h>
#include <sievegrad/ops/parts.h>
#include <sievegrad/ops/shaping.h>
#include <sievegrad/ops/sparse.h>
#include <sievegrad/pattern/detail/checked.h>
#include <sievegrad/pattern/detail/semi_structured.h>

namespace sievegrad {

using namespace detail;

namespace {

Tensor from_positions(const Tensor& positions, const Tensor& values, const Shape& shape) {
  const Pattern pattern = pattern_from_positions(strided_values(positions), shape);
  if (values.shape() != pattern.values_shape()) {
    fail<ShapeError>("the size {} needs values of shape {}, not {}.", shape, pattern.values_shape(),
                     values.shape());
  }
  return wrap(prim::view(strided_values(values)), pattern);
}

Prediction parts_shape(ShapeQuery& query) {
  const program::Type& x = query.operand(0);
  if (!x.is_sparse()) return known(x.shape);
  query.follows_values = x.has_count();
  const std::size_t index_arrays = x.form.is_compressed() && x.has_count() ? 2 : 1;
  if (query.result >= index_arrays) return Prediction{x.cells()} + known(x.cell());
  if (!x.has_count()) return {};
  if (!x.form.is_compressed()) return {x.form.grid_rank(), x.stored};
  return query.result == 0 ? shapes::offsets(query) : Prediction{x.stored};
}

}  // namespace

const Operation to_parts_op(
    +[](const Tensor& x) { return to_parts(x).tensors; }, "to_parts(input)",
    "Any tensor as strided tensors.", parts_shape, in::Private);
Parts to_parts(const Tensor& x) {
  Tracer* tracer = active_tracer();
  const Description description{x.layout(), tracer == nullptr ? x.shape() : tracer->shape_codes(x),
                                x.is_masked()};
  return {description, to_parts_op.call(x, [&] {
            std::vector<Tensor> parts;
            if (x.is_sparse()) {
              for (const IndexArray& array : index_arrays(pattern_of(x))) {
                parts.push_back(wrap(shown_copy(array.values, pattern_of(x))));
              }
            }
            if (x.is_masked()) parts.push_back(wrap(values_of(x.get_mask())));
            const Tensor data = x.get_data();
            parts.push_back(x.is_sparse() ? wrap(prim::view(values_of(data))) : data);
            return parts;
          })};
}

const Operation from_parts_op(from_parts, "from_parts(layout, size, masked, parts)",
                              "The reverse of to_parts. Indices are checked.", shapes::given,
                              in::Private);
Tensor from_parts(const Description& description, const std::vector<Tensor>& tensors) {
  return from_parts_op.call(description, tensors, [&] {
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
  });
}

}  // namespace sievegrad
