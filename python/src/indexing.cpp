#include <sievegrad/core/detail/fail.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using detail::fail;

/// What stands between the brackets, sorted into the steps that carry it out, in this order.
struct Subscript {
  std::vector<Index> indices;
  Dims new_dims;      ///< Where None stands in the result.
  Tensor array;       ///< At most one array of positions.
  Int array_dim = 0;  ///< Its dimension, once the new ones are in.
};

Slice slice_of(py::handle item) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(item.ptr(), &start, &stop, &step) < 0) throw py::error_already_set();
  return {start, stop, step};
}

/// An integer tensor, for anything but a plain integer.
Tensor positions_of(py::handle item) {
  Tensor positions;
  if (!load(item, positions) && (PyList_Check(item.ptr()) || py::hasattr(item, "__array__"))) {
    positions = package_object("_creation", "tensor")(item).cast<Tensor>();
    if (positions.numel() == 0) positions = positions.to(int64);
  }
  if (!positions.defined() || (positions.dtype() != int64 && positions.dtype() != int32)) {
    fail<IndexError>(
        "takes integers, slices, None, ... and one int32 or int64 array, but received {}. To pick "
        "by a condition, use where.",
        positions.defined() ? to_string(positions.dtype()) : Py_TYPE(item.ptr())->tp_name);
  }
  return positions;
}

Subscript parse(X x, const py::object& key) {
  const py::tuple items =
      PyTuple_Check(key.ptr()) ? py::tuple(key) : py::tuple(py::make_tuple(key));
  Int spare = x.dim();
  for (const py::handle item : items) spare -= item.is_none() || item.is(py::ellipsis()) ? 0 : 1;
  Subscript subscript;
  Int result_dim = 0;
  bool has_ellipsis = false;
  const auto keep = [&](const Slice& range) {
    subscript.indices.emplace_back(range);
    ++result_dim;
  };
  for (const py::handle item : items) {
    if (item.is_none()) {
      subscript.new_dims.push_back(result_dim++);
    } else if (item.is(py::ellipsis())) {
      if (std::exchange(has_ellipsis, true)) fail<IndexError>("... may stand only once.");
      for (Int d = 0; d < spare; ++d) keep({});
    } else if (PySlice_Check(item.ptr())) {
      keep(slice_of(item));
    } else if (Scalar number; load(item, number) && number.dtype() == int64) {
      subscript.indices.emplace_back(number.to<Int>());
    } else if (const Tensor positions = positions_of(item); positions.dim() == 0) {
      subscript.indices.emplace_back(positions.item<Int>());
    } else {
      if (subscript.array.defined()) {
        fail<IndexError>(
            "takes one array of positions. Flatten the tensor, and index it with one.");
      }
      subscript.array = positions;
      subscript.array_dim = result_dim;
      keep({});
    }
  }
  return subscript;
}

Tensor pick(X x, Int dim, X given) {
  const Tensor positions = flatten(given).to(x.device());
  const Int size = x.size(dim);
  const Tensor from_end = logical_and(positions < 0, positions >= -size);
  Shape shape = x.shape();
  shape.erase(dim);
  for (Int d = 0; d < given.dim(); ++d) shape.insert(dim + d, given.size(d));
  return reshape(index_select(x, dim, where(from_end, positions + size, positions)), shape);
}

Tensor get_item(X x, const py::object& key) {
  const Subscript subscript = parse(x, key);
  const detail::ErrorScope scope("index");
  Tensor picked = x.index(subscript.indices);
  for (const Int dim : subscript.new_dims) picked = unsqueeze(picked, dim);
  if (!subscript.array.defined()) return picked;
  const Unlocked unlocked(is_long(x));
  return pick(picked, subscript.array_dim, subscript.array);
}

void set_item(const Self& self, const py::object& key, const Operand& value) {
  const Subscript subscript = parse(self.tensor, key);
  if (subscript.array.defined() || !subscript.new_dims.empty()) {
    fail<IndexError>("assignment takes integers, slices and ... only. Use where for the rest.");
  }
  write_to(self, value, [&](X x) { x.index_put_(subscript.indices, value); });
}

}  // namespace

void bind_indexing(Binder& b) {
  b.method("__getitem__", get_item, "", "key"_a);
  b.method("__setitem__", set_item, "", "key"_a, "value"_a);
}

}  // namespace sievegrad::python
