#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeDims = const std::optional<Dims>&;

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

Tensor p_norm(X x, const std::variant<double, std::string>& p, MaybeDims dim, bool keepdim,
              MaybeDType dtype) {
  const auto* name = std::get_if<std::string>(&p);
  if (name != nullptr && *name != "fro") throw ValueError("norm: p must be a number or 'fro'.");
  return vector_norm(dtype ? x.to(*dtype) : x, name != nullptr ? 2 : std::get<double>(p),
                     dim.value_or(Dims()), keepdim);
}

}  // namespace

void bind_reduction(Binder& b) {
  spread<var>(b, "var",
              "sum((x - mean)^2) / (count - correction); the correction is 1 by default.");
  spread<stddev>(b, "std", "The root of var.");
  b.operation("norm", p_norm, "sum(|x|^p)^(1/p), for p from 0 to infinity.", "p"_a = 2,
              "dim"_a = py::none(), "keepdim"_a = false, py::kw_only(), "dtype"_a = py::none());
}

}  // namespace sievegrad::python
