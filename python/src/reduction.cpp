#include <sievegrad/core/detail/fail.h>
#include <sievegrad/core/detail/geometry.h>
#include <sievegrad/sparse/detail/reductions.h>

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeDims = const std::optional<Dims>&;

void reduction(Binder& b, const char* name, Tensor (*function)(X, const Dims&, bool),
               const char* formula) {
  const auto call = [function](X x, MaybeDims dim, bool keepdim) {
    const Unlocked unlocked(is_long(x));
    return function(x, dim.value_or(Dims()), keepdim);
  };
  b.function(name, call, formula, "input"_a, "dim"_a = py::none(), "keepdim"_a = false);
  b.method(name, call, formula, "dim"_a = py::none(), "keepdim"_a = false);
}

template <Tensor (*function)(X, const Dims&, const VarianceOptions&)>
void spread(Binder& b, const char* name, const char* formula) {
  b.operation(
      name,
      +[](X x, MaybeDims dim, bool unbiased, bool keepdim, std::optional<double> correction) {
        if (!unbiased && correction.value_or(0) != 0) {
          throw ValueError("unbiased=False means a correction of 0. Give only one of the two.");
        }
        return function(x, dim.value_or(Dims()), {correction.value_or(unbiased ? 1 : 0), keepdim});
      },
      formula, "dim"_a = py::none(), "unbiased"_a = true, "keepdim"_a = false, py::kw_only(),
      "correction"_a = py::none());
}

Tensor p_norm(X x, const std::variant<double, std::string>& p, MaybeDims dim, bool keepdim) {
  const auto* name = std::get_if<std::string>(&p);
  if (name != nullptr && *name != "fro") throw ValueError("norm: p must be a number or 'fro'.");
  return vector_norm(x, name != nullptr ? 2 : std::get<double>(p), dim.value_or(Dims()), keepdim);
}

template <SortResult (*function)(X, Int, bool)>
Tensors extremes_along(X x, Int dim, bool keepdim) {
  const SortResult result = function(x, dim, keepdim);
  return {result.values, result.indices};
}

}  // namespace

void bind_reduction(Binder& b) {
  reduction(b, "sum", sum, "The sum over dim, or over everything.");
  reduction(b, "mean", mean, "sum / count.");
  reduction(b, "count", count,
            "How many entries are present. In a plain tensor, unstored ones are.");
  reduction(b, "prod", prod, "The product over dim, or over everything.");
  reduction(b, "amax", amax, "The largest element. Ties share the gradient.");
  reduction(b, "amin", amin, "The smallest element. Ties share the gradient.");
  reduction(b, "logsumexp", logsumexp, "ln(sum(e^x)), without overflow.");
  reduction(b, "any", any, "Whether some element is nonzero.");
  reduction(b, "all", all, "Whether every element is nonzero.");
  spread<var>(b, "var",
              "sum((x - mean)^2) / (count - correction); the correction is 1 by default.");
  spread<stddev>(b, "std", "The root of var.");
  b.operation("norm", p_norm, "sum(|x|^p)^(1/p), for p from 0 to infinity.", "p"_a = 2,
              "dim"_a = py::none(), "keepdim"_a = false);
  b.function("vector_norm", unlocking(+[](X x, double ord, MaybeDims dim, bool keepdim) {
               return vector_norm(x, ord, dim.value_or(Dims()), keepdim);
             }),
             "sum(|x|^ord)^(1/ord), for ord from 0 to infinity.", "x"_a, "ord"_a = 2,
             "dim"_a = py::none(), "keepdim"_a = false);
  b.operation("argmax", argmax, "The first position of the largest element, stored or not.",
              "dim"_a = py::none(), "keepdim"_a = false);
  b.operation("argmin", argmin, "The first position of the smallest element, stored or not.",
              "dim"_a = py::none(), "keepdim"_a = false);
  b.function("_max_along", unlocking(extremes_along<max>), "");
  b.function("_min_along", unlocking(extremes_along<min>), "");
  b.function("_median", unlocking(median), "");
  b.function("_argmedian", unlocking(argmedian), "");
  b.function("_einsum", unlocking(einsum), "");
  b.operation("cumsum", cumsum, "Running sums along dim. Absent entries stay absent.", "dim"_a);
  b.operation("softmax", softmax, "e^x / sum(e^x) along dim.", "dim"_a);
  b.operation("log_softmax", log_softmax, "x - logsumexp(x) along dim.", "dim"_a);
}

}  // namespace sievegrad::python
