#include "bindings.h"
#include "generators.h"

namespace sievegrad::python {
namespace {

using Text = const std::string&;

Reduction reduction_named(Text name) {
  return choice<Reduction>("the reduction", name, {"none", "mean", "sum"});
}

template <Tensor (*function)(X, X, X, const ConvOptions&)>
void convolution(Binder& b, const char* name) {
  b.function(
      name,
      unlocking(+[](X input, X weight, MaybeTensor bias, const Shape& stride,
                    const std::variant<std::string, Shape>& padding, const Shape& dilation,
                    Int groups) {
        const auto* word = std::get_if<std::string>(&padding);
        const bool is_same =
            word != nullptr && choice<bool>("the padding", *word, {"valid", "same"});
        return function(input, weight, bias,
                        {stride, word != nullptr ? Shape{0} : std::get<Shape>(padding), dilation,
                         groups, is_same});
      }),
      "Cross-correlation with a weight of [out, in / groups, taps...] in any layout, plus bias.",
      "input"_a, "weight"_a, "bias"_a = py::none(), "stride"_a = 1, "padding"_a = 0,
      "dilation"_a = 1, "groups"_a = 1);
}

/// Binds `fill(tensor, settings...)`, returning the tensor's own Python object.
template <class... Settings, class... Extra>
void initialiser(Binder& b, const char* name, Tensor (*fill)(X, Settings...), const char* formula,
                 const Extra&... extra) {
  b.function(
      name,
      [fill](const Self& target, Settings... settings) {
        unlocking(fill)(target.tensor, settings...);
        return target;
      },
      formula, "tensor"_a, extra...);
}

/// The same for one that draws random numbers, which takes a generator last.
template <class... Settings, class... Extra>
void random_initialiser(Binder& b, const char* name, Tensor (*fill)(X, Settings...),
                        const char* formula, const Extra&... extra) {
  b.function(
      name,
      [fill](const Self& target, Settings... settings, const GivenGenerator& generator) {
        const auto drawing = generator.guard();
        unlocking(fill)(target.tensor, settings...);
        return target;
      },
      formula, "tensor"_a, extra..., "generator"_a = py::none());
}

template <Tensor (*fill)(X, const nn::init::KaimingOptions&)>
void kaiming(Binder& b, const char* name, const char* formula) {
  random_initialiser(
      b, name,
      +[](X x, double a, Text mode, Text nonlinearity) {
        return fill(x, {a, mode, nonlinearity});
      },
      formula, "a"_a = 0, "mode"_a = "fan_in", "nonlinearity"_a = "leaky_relu");
}

void bind_init(Binder b) {
  using namespace nn::init;
  initialiser(b, "constant_", constant_, "Sets every stored entry to val.", "val"_a);
  initialiser(b, "zeros_", zeros_, "Sets every stored entry to 0.");
  initialiser(b, "ones_", ones_, "Sets every stored entry to 1.");
  random_initialiser(b, "uniform_", uniform_, "Draws the stored entries from [a, b).", "a"_a = 0.0,
                     "b"_a = 1.0);
  random_initialiser(b, "normal_", normal_, "Draws the stored entries from N(mean, std^2).",
                     "mean"_a = 0.0, "std"_a = 1.0);
  random_initialiser(b, "xavier_uniform_", xavier_uniform_,
                     "Uniform, with deviation gain * sqrt(2 / (fan_in + fan_out)).",
                     "gain"_a = 1.0);
  random_initialiser(b, "xavier_normal_", xavier_normal_,
                     "Normal, with deviation gain * sqrt(2 / (fan_in + fan_out)).", "gain"_a = 1.0);
  random_initialiser(b, "trunc_normal_", trunc_normal_,
                     "Draws the stored entries from the part of N(mean, std^2) between a and b.",
                     "mean"_a = 0.0, "std"_a = 1.0, "a"_a = -2.0, "b"_a = 2.0);
  random_initialiser(b, "orthogonal_", orthogonal_,
                     "Random orthonormal rows, or columns if those are fewer, times gain.",
                     "gain"_a = 1.0);
  kaiming<kaiming_uniform_>(b, "kaiming_uniform_", "Uniform, with deviation gain / sqrt(fan).");
  kaiming<kaiming_normal_>(b, "kaiming_normal_", "Normal, with deviation gain / sqrt(fan).");
  b.function(
      "calculate_gain",
      [](Text nonlinearity, std::optional<double> slope) {
        return calculate_gain(nonlinearity, slope.value_or(0.01));
      },
      "The factor that keeps variance through a nonlinearity.", "nonlinearity"_a,
      "param"_a = py::none());
}

constexpr const char* cross_entropy_doc =
    R"doc(-log_softmax(input)[target], where target holds class numbers or probabilities.

Note:
    - Probabilities must lie from 0 to 1, or be off by at most 0.01 from rounding.
    - A term whose target is 0 is 0, even where the input is -infinity.
    - In every loss, a sparse target is zero where it stores nothing. It is not made dense
      for a plain input.
    - A row in which every score is -infinity has a `logsumexp` of -infinity, with a
      gradient of zero. Its softmax is NaN in every layout, which reaches the gradient only
      if the loss uses the row.)doc";

/// The operations whose arguments PyTorch orders or spells otherwise than C++ does.
void bind_functional(Binder b) {
  convolution<conv1d>(b, "conv1d");
  convolution<conv2d>(b, "conv2d");
  b.function("one_hot", unlocking(+[](X x, Count classes) {
               return one_hot(x, classes == -1 ? std::nullopt : std::optional(classes.code));
             }),
             "int64 rows with a 1 at each class.", "tensor"_a, "num_classes"_a = -1);
  b.function(
      "embedding", unlocking(+[](X input, X weight, MaybeInt padding_idx, bool sparse) {
        return embedding(input, weight, {sparse, padding_idx});
      }),
      "weight[input]. With sparse, a leaf's gradient is COO with just the rows that were looked "
      "up. Row padding_idx gets none.",
      "input"_a, "weight"_a, "padding_idx"_a = py::none(), py::kw_only(), "sparse"_a = false);
  b.function("cross_entropy",
             unlocking(+[](X input, X target, MaybeTensor weight, Int ignored, Text reduction,
                           double smoothing) {
               return cross_entropy(input, target,
                                    {reduction_named(reduction), weight, ignored, smoothing});
             }),
             cross_entropy_doc, "input"_a, "target"_a, "weight"_a = py::none(), py::kw_only(),
             "ignore_index"_a = -100, "reduction"_a = "mean", "label_smoothing"_a = 0.0);
  b.function(
      "binary_cross_entropy", unlocking(+[](X input, X target, MaybeTensor weight, Text reduction) {
        return binary_cross_entropy(input, target, {reduction_named(reduction), weight});
      }),
      "-weight (t ln(p) + (1 - t) ln(1 - p)), where each logarithm is at least -100. Targets "
      "must lie from 0 to 1.",
      "input"_a, "target"_a, "weight"_a = py::none(), py::kw_only(), "reduction"_a = "mean");
  b.function(
      "binary_cross_entropy_with_logits",
      unlocking(+[](X input, X target, MaybeTensor weight, Text reduction, MaybeTensor positive) {
        return binary_cross_entropy_with_logits(input, target,
                                                {reduction_named(reduction), weight, positive});
      }),
      "binary_cross_entropy of sigmoid(input), without its overflow. pos_weight scales the part "
      "of the label 1. Targets must lie from 0 to 1, or be off by at most 0.01 from rounding.",
      "input"_a, "target"_a, "weight"_a = py::none(), py::kw_only(), "reduction"_a = "mean",
      "pos_weight"_a = py::none());
  b.function("nll_loss",
             unlocking(+[](X input, X target, MaybeTensor weight, Int ignored, Text reduction) {
               return nll_loss(input, target, {reduction_named(reduction), weight, ignored});
             }),
             "-input[target], for logarithms of probabilities.", "input"_a, "target"_a,
             "weight"_a = py::none(), py::kw_only(), "ignore_index"_a = -100,
             "reduction"_a = "mean");
}

}  // namespace

void bind_network(Binder& b) {
  bind_init(b.in("init"));
  bind_functional(b.in("functional"));
  bind_generators(b);
  b.internal("_parameters_to_vector", unlocking(nn::utils::parameters_to_vector));
  b.internal("_vector_to_parameters", unlocking(nn::utils::vector_to_parameters));
  b.internal("_clip_norm", unlocking(nn::utils::clip_grad_norm_));
  b.internal("_clip_value", unlocking(nn::utils::clip_grad_value_));
}

}  // namespace sievegrad::python
