// Operations that take or give positions.

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeTensor = const std::optional<Tensor>&;
using Text = const std::string&;
using Arrays = const std::vector<std::optional<Tensor>>&;

Tensors unwrapped(Arrays arrays) {
  Tensors tensors(arrays.size());
  std::ranges::transform(arrays, tensors.begin(),
                         [](MaybeTensor x) { return x.value_or(Tensor()); });
  return tensors;
}

ScatterReduce scatter_reduction(Text name) {
  return choice<ScatterReduce>("reduce", name, {"sum", "prod", "mean", "amax", "amin"});
}

void bind_scattering_in_place(Binder& b) {
  b.function(
      "_scatter_",
      [](const Self& self, Int dim, X index, const Operand& source) {
        return write_to(self, source, [&](X x) { scatter_(x, dim, index, source); });
      },
      "");
  b.method(
      "scatter_add_",
      [](const Self& self, Int dim, X index, X source) {
        return write_to(self, source, [&](X x) { scatter_add_(x, dim, index, source); });
      },
      "scatter_add, in place.", "dim"_a, "index"_a, "src"_a);
  b.method(
      "scatter_reduce_",
      [](const Self& self, Int dim, X index, X source, Text reduce, bool include_self) {
        return write_to(self, source, [&](X x) {
          scatter_reduce_(x, dim, index, source, scatter_reduction(reduce), include_self);
        });
      },
      "scatter_reduce, in place.", "dim"_a, "index"_a, "src"_a, "reduce"_a, py::kw_only(),
      "include_self"_a = true);
  b.method(
      "index_add_",
      [](const Self& self, Int dim, X index, X source, Scalar alpha) {
        return write_to(self, source, [&](X x) { index_add_(x, dim, index, source, alpha); });
      },
      "index_add, in place.", "dim"_a, "index"_a, "source"_a, py::kw_only(), "alpha"_a = 1);
}

void bind_scattering(Binder& b) {
  b.operation("gather", gather, "out[i, j] = input[index[i, j], j] for dim 0, and likewise.",
              "dim"_a, "index"_a);
  b.function("_scatter", unlocking(scatter), "");
  b.operation("scatter_add", scatter_add, "A copy with out[index[i, j], j] += src[i, j] for dim 0.",
              "dim"_a, "index"_a, "src"_a);
  b.operation(
      "scatter_reduce",
      +[](X x, Int dim, X index, X source, Text reduce, bool include_self) {
        return scatter_reduce(x, dim, index, source, scatter_reduction(reduce), include_self);
      },
      "scatter with the 'sum', 'prod', 'mean', 'amax' or 'amin' of what arrives at each position.",
      "dim"_a, "index"_a, "src"_a, "reduce"_a, py::kw_only(), "include_self"_a = true);
  b.operation("index_add", index_add, "A copy with out[index[i]] += alpha * source[i] along dim.",
              "dim"_a, "index"_a, "source"_a, py::kw_only(), "alpha"_a = 1);
  b.operation(
      "index_put",
      +[](X x, Arrays indices, const Operand& values, bool accumulate) {
        return index_put(x, unwrapped(indices), values, accumulate);
      },
      "A copy with out[indices] = values, or with accumulate +=.", "indices"_a, "values"_a,
      "accumulate"_a = false);
  b.method(
      "index_put_",
      [](const Self& self, Arrays indices, const Operand& values, bool accumulate) {
        return write_to(self, values,
                        [&](X x) { index_put_(x, unwrapped(indices), values, accumulate); });
      },
      "index_put, in place.", "indices"_a, "values"_a, "accumulate"_a = false);
  b.operation(
      "bincount",
      +[](X x, MaybeTensor weights, Int minlength) {
        return bincount(x, weights.value_or(Tensor()), minlength);
      },
      "How often each number from 0 on occurs, or the sum of its weights.",
      "weights"_a = py::none(), "minlength"_a = 0);
  b.function("one_hot", unlocking(+[](X x, Count classes) {
               return one_hot(x, classes == -1 ? std::nullopt : std::optional(classes.code));
             }),
             "int64 rows with a 1 at each class.", "tensor"_a, "num_classes"_a = -1);
}

void bind_sorting(Binder& b) {
  b.function("_sort", unlocking(+[](X x, Int dim, bool descending) {
               const SortResult result = sort(x, dim, descending);
               return std::pair(result.values, result.indices);
             }),
             "");
  b.function("_topk", unlocking(+[](X x, Int k, Int dim, bool largest) {
               const SortResult result = topk(x, k, dim, largest);
               return std::pair(result.values, result.indices);
             }),
             "");
  b.function("_argsort", unlocking(argsort), "");
  b.function("_nonzero", unlocking(nonzero), "");
  b.function("_unique", unlocking(+[](X x, std::optional<Int> dim) {
               const UniqueResult result = unique(x, dim);
               return Tensors{result.values, result.inverse, result.counts};
             }),
             "");
  b.function("_searchsorted", unlocking(searchsorted), "");
}

void bind_pieces(Binder& b) {
  b.function("_split", unlocking(split), "");
  b.function("_split_with_sizes", unlocking(+[](X x, const std::vector<Count>& sizes, Int dim) {
               return split_with_sizes(x, {sizes.begin(), sizes.end()}, dim);
             }),
             "");
  b.function("_chunk", unlocking(chunk), "");
  b.function("_unbind", unlocking(unbind), "");
  b.function("_flip", unlocking(flip), "");
  b.function("_repeat", unlocking(repeat), "");
  b.operation("roll", roll, "A copy with position i along dims moved to (i + shift) mod size.",
              "shifts"_a, "dims"_a = Dims());
  b.function("_repeat_interleave", unlocking(repeat_interleave), "");
  b.function(
      "pad", unlocking(+[](X x, const Shape& amounts, Text mode, std::optional<Scalar> value) {
        return pad(
            x, amounts,
            {choice<PadMode>("the mode", mode, {"constant", "reflect", "replicate", "circular"}),
             value.value_or(0)});
      }),
      "Adds pad[0] before and pad[1] after the last dimension, and so on towards the first.",
      "input"_a, "pad"_a, "mode"_a = "constant", "value"_a = py::none());
}

}  // namespace

void bind_positions(Binder& b) {
  bind_scattering(b);
  bind_scattering_in_place(b);
  bind_sorting(b);
  bind_pieces(b);
}

}  // namespace sievegrad::python
