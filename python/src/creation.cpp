#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeDType = std::optional<DType>;
using MaybeDevice = std::optional<Device>;

/// Binds `make(arguments..., options)`, with the options as keywords.
template <class... Arguments, class Make, class... Extra>
void factory(Binder& b, const char* name, Make make, const char* doc, const Extra&... extra) {
  b.function(
      name,
      [make](Arguments... arguments, MaybeDType dtype, MaybeDevice device, bool requires_grad) {
        const Unlocked unlocked;
        return make(arguments..., {dtype, device, requires_grad});
      },
      doc, extra..., py::kw_only(), "dtype"_a = py::none(), "device"_a = py::none(),
      "requires_grad"_a = false);
}

void sized_factory(Binder& b, const char* name, Tensor (*make)(const Shape&, const TensorOptions&),
                   const char* doc) {
  b.function(
      name,
      [make](const Sizes& size, MaybeDType dtype, MaybeDevice device, bool requires_grad) {
        const Shape shape = shape_from(size);
        const Unlocked unlocked;
        return make(shape, {dtype, device, requires_grad});
      },
      doc, "dtype"_a = py::none(), "device"_a = py::none(), "requires_grad"_a = false);
}

Tensor counted(Scalar start, std::optional<Scalar> end, Scalar step, const TensorOptions& options) {
  return end ? arange(start, *end, step, options) : arange(0, start, step, options);
}

}  // namespace

void bind_creation(Binder& b) {
  sized_factory(b, "empty", empty, "An uninitialised tensor.");
  sized_factory(b, "zeros", zeros, "A tensor of zeros.");
  sized_factory(b, "ones", ones, "A tensor of ones.");
  sized_factory(b, "rand", rand, "Uniform numbers on [0, 1).");
  sized_factory(b, "randn", randn, "Standard normal numbers.");
  factory<const Shape&, Scalar>(b, "full", full, "A tensor of one value.", "size"_a,
                                "fill_value"_a);
  factory<Int>(b, "eye", eye, "The identity matrix.", "n"_a);
  factory<Int>(b, "randperm", randperm, "The numbers below n in random order.", "n"_a);
  factory<Int, Int, const Shape&>(b, "_randint", randint, "", "low"_a, "high"_a, "size"_a);
  factory<Scalar, std::optional<Scalar>, Scalar>(
      b, "arange", counted, "start, start + step, ... short of end. One argument is the end.",
      "start"_a, "end"_a = py::none(), "step"_a = 1);

  factory<X>(b, "empty_like", empty_like, "Uninitialised values on the pattern of input.",
             "input"_a);
  factory<X>(b, "zeros_like", zeros_like, "Zeros on the pattern of input.", "input"_a);
  factory<X>(b, "ones_like", ones_like, "Ones on the pattern of input.", "input"_a);
  factory<X>(b, "rand_like", rand_like, "Uniform numbers on the pattern of input.", "input"_a);
  factory<X>(b, "randn_like", randn_like, "Normal numbers on the pattern of input.", "input"_a);
  factory<X, Scalar>(b, "full_like", full_like, "One value on the pattern of input.", "input"_a,
                     "fill_value"_a);

  factory<X, X, X, const Shape&>(b, "_sparse_csr_tensor", sparse_csr_tensor, "", "offsets"_a,
                                 "indices"_a, "values"_a, "size"_a);
  factory<X, X, X, const Shape&>(b, "_sparse_csc_tensor", sparse_csc_tensor, "", "offsets"_a,
                                 "indices"_a, "values"_a, "size"_a);
}

}  // namespace sievegrad::python
