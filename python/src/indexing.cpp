#include <sievegrad/core/detail/fail.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using detail::fail;

/// What stands between the brackets, sorted into the steps that carry it out, in this order.
struct Subscript {
  std::vector<Index> indices;
  Dims new_dims;   ///< Where None stands in the result.
  Tensors arrays;  ///< For `sievegrad::index`, once the new dimensions are in. Empty without any.
};

Slice slice_of(py::handle item) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  py::object coded;
  if (detail::active_tracer() != nullptr) {
    item = coded = py::slice(with_stand_in(item.attr("start")), with_stand_in(item.attr("stop")),
                             py::object(item.attr("step")));
  }
  if (PySlice_Unpack(item.ptr(), &start, &stop, &step) < 0) throw py::error_already_set();
  return {start, stop, step};
}

/// An array on the device, for what is not None, an ellipsis, a slice or a plain integer.
Tensor array_of(py::handle item, Device device) {
  Scalar number;
  if (item.is_none() || item.is(py::ellipsis()) || PySlice_Check(item.ptr()) ||
      (load(item, number) && number.dtype() == int64)) {
    return {};
  }
  Tensor array;
  if (!load(item, array) && (PyList_Check(item.ptr()) || PyTuple_Check(item.ptr()) ||
                             PyRange_Check(item.ptr()) || py::hasattr(item, "__array__"))) {
    array = package_object("_creation", "tensor")(item).cast<Tensor>();
    if (array.numel() == 0 && array.dtype() != boolean) array = array.to(int64);
  }
  const bool is_mask = array.defined() && array.dtype() == boolean && array.dim() > 0;
  if (!array.defined() || (array.dtype() != int64 && array.dtype() != int32 && !is_mask)) {
    fail<IndexError>(
        "takes integers, slices, None, ..., and arrays of int32, int64 or bool, but received {}.",
        array.defined() ? to_string(array.dtype()) : Py_TYPE(item.ptr())->tp_name);
  }
  return array.to(device);
}

Int spanned_by(const Tensor& array) {
  return array.defined() && array.dtype() == boolean ? array.dim() : 1;
}

Subscript parse(X x, const py::object& key) {
  const py::tuple items =
      PyTuple_Check(key.ptr()) ? py::tuple(key) : py::tuple(py::make_tuple(key));
  Int spare = x.dim();
  Tensors arrays;
  for (const py::handle item : items) {
    arrays.push_back(array_of(item, x.device()));
    spare -= item.is_none() || item.is(py::ellipsis()) ? 0 : spanned_by(arrays.back());
  }
  Subscript subscript;
  Int result_dim = 0;
  bool has_ellipsis = false;
  const auto keep = [&](const Slice& range, Int count, X array = {}) {
    for (Int d = 0; d < count; ++d) {
      subscript.indices.emplace_back(range);
      if (d == 0 || !array.defined()) subscript.arrays.push_back(array);
      ++result_dim;
    }
  };
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    const py::handle item = items[i];
    if (arrays[i].defined() && arrays[i].dim() > 0) {
      keep({}, spanned_by(arrays[i]), arrays[i]);
    } else if (item.is_none()) {
      subscript.new_dims.push_back(result_dim++);
      subscript.arrays.emplace_back();
    } else if (item.is(py::ellipsis())) {
      if (std::exchange(has_ellipsis, true)) fail<IndexError>("... may stand only once.");
      keep({}, spare);
    } else if (PySlice_Check(item.ptr())) {
      keep(slice_of(item), 1);
    } else {
      subscript.indices.emplace_back(arrays[i].defined() ? arrays[i].item<Int>()
                                                         : item.cast<Scalar>().to<Int>());
    }
  }
  if (std::ranges::none_of(subscript.arrays, &Tensor::defined)) subscript.arrays.clear();
  return subscript;
}

Tensor with_new_dims(Tensor x, const Subscript& subscript) {
  for (const Int dim : subscript.new_dims) x = unsqueeze(x, dim);
  return x;
}

bool is_everything(const Index& index) {
  const Slice& range = index.slice();
  return !index.position() && range.start == 0 && range.stop == INT64_MAX && range.step == 1;
}

Tensor get_item(X x, const py::object& key) {
  const Subscript subscript = parse(x, key);
  const detail::ErrorScope scope("index");
  if (subscript.arrays.empty()) return with_new_dims(x.index(subscript.indices), subscript);
  // Taking all of a sparse tensor would copy it.
  const bool takes_all = x.is_sparse() && std::ssize(subscript.indices) <= x.dim() &&
                         std::ranges::all_of(subscript.indices, is_everything);
  const Tensor picked = with_new_dims(takes_all ? x : x.index(subscript.indices), subscript);
  const Unlocked unlocked(is_long(x));
  return index(picked, subscript.arrays);
}

void set_item(const Self& self, const py::object& key, const Operand& value) {
  const Subscript subscript = parse(self.tensor, key);
  write_to(self, value, [&](X x) {
    if (subscript.arrays.empty() && subscript.new_dims.empty()) {
      x.index_put_(subscript.indices, value);
      return;
    }
    const detail::ErrorScope scope("index_put_");
    const Tensor shown = with_new_dims(x.index(subscript.indices), subscript);
    if (subscript.arrays.empty()) {
      shown.index_put_({}, value);
    } else {
      index_put_(shown, subscript.arrays, value);
    }
  });
}

}  // namespace

void bind_indexing(Binder& b) {
  b.method("__getitem__", get_item, "", "key"_a);
  b.method("__setitem__", set_item, "", "key"_a, "value"_a);
}

}  // namespace sievegrad::python
