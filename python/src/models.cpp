// What convolutional, recurrent and Transformer models are made of.

#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeTensor = const std::optional<Tensor>&;
using MaybeShape = const std::optional<Shape>&;
using Text = const std::string&;

Tensor given(MaybeTensor x) { return x.value_or(Tensor()); }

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
        return function(input, weight, given(bias),
                        {stride, word != nullptr ? Shape{0} : std::get<Shape>(padding), dilation,
                         groups, is_same});
      }),
      "Cross-correlation with a weight of [out, in / groups, taps...] in any layout, plus bias.",
      "input"_a, "weight"_a, "bias"_a = py::none(), "stride"_a = 1, "padding"_a = 0,
      "dilation"_a = 1, "groups"_a = 1);
}

template <Tensor (*function)(X, const Shape&, const MaxPoolOptions&)>
void max_pooling(Binder& b, const char* name) {
  b.function(
      name,
      unlocking(+[](X input, const Shape& kernel, MaybeShape stride, const Shape& padding,
                    const Shape& dilation, bool ceil_mode) {
        return function(input, kernel, {stride.value_or(Shape()), padding, dilation, ceil_mode});
      }),
      "The largest element of each window. The first such gets the gradient.", "input"_a,
      "kernel_size"_a, "stride"_a = py::none(), "padding"_a = 0, "dilation"_a = 1,
      "ceil_mode"_a = false);
}

template <Tensor (*function)(X, const Shape&, const AvgPoolOptions&)>
void average_pooling(Binder& b, const char* name) {
  b.function(name,
             unlocking(+[](X input, const Shape& kernel, MaybeShape stride, const Shape& padding,
                           bool ceil_mode, bool counts_padding) {
               return function(input, kernel,
                               {stride.value_or(Shape()), padding, ceil_mode, counts_padding});
             }),
             "The mean of each window.", "input"_a, "kernel_size"_a, "stride"_a = py::none(),
             "padding"_a = 0, "ceil_mode"_a = false, "count_include_pad"_a = true);
}

void bind_images(Binder& b) {
  convolution<conv1d>(b, "conv1d");
  convolution<conv2d>(b, "conv2d");
  max_pooling<max_pool1d>(b, "max_pool1d");
  max_pooling<max_pool2d>(b, "max_pool2d");
  average_pooling<avg_pool1d>(b, "avg_pool1d");
  average_pooling<avg_pool2d>(b, "avg_pool2d");
  const auto adaptive = [&](const char* name, Tensor (*function)(X, const Shape&),
                            const char* doc) {
    b.function(name, unlocking(function), doc, "input"_a, "output_size"_a);
  };
  const char* means = "The means of output_size windows that cover the input.";
  const char* maxima = "The maxima of output_size windows that cover the input.";
  adaptive("adaptive_avg_pool1d", adaptive_avg_pool1d, means);
  adaptive("adaptive_avg_pool2d", adaptive_avg_pool2d, means);
  adaptive("adaptive_max_pool1d", adaptive_max_pool1d, maxima);
  adaptive("adaptive_max_pool2d", adaptive_max_pool2d, maxima);
  b.function("batch_norm",
             unlocking(+[](X input, MaybeTensor mean, MaybeTensor variance, MaybeTensor weight,
                           MaybeTensor bias, bool training, double momentum, double eps) {
               return batch_norm(input, {given(mean), given(variance), given(weight), given(bias),
                                         training, momentum, eps});
             }),
             "(x - mean) / sqrt(variance + eps) * weight + bias, for each channel.", "input"_a,
             "running_mean"_a, "running_var"_a, "weight"_a = py::none(), "bias"_a = py::none(),
             "training"_a = false, "momentum"_a = 0.1, "eps"_a = 1e-5);
}

void bind_sequences(Binder& b) {
  b.function("gru_cell",
             unlocking(+[](X input, MaybeTensor hidden, X weight_ih, X weight_hh,
                           MaybeTensor bias_ih, MaybeTensor bias_hh) {
               return nn::gru_cell(input, given(hidden),
                                   {weight_ih, weight_hh, given(bias_ih), given(bias_hh)});
             }),
             "The next hidden state of a GRUCell with these parameters. None stands for zeros.",
             "input"_a, "hidden"_a, "weight_ih"_a, "weight_hh"_a, "bias_ih"_a = py::none(),
             "bias_hh"_a = py::none());
  b.function("lstm_cell",
             unlocking(+[](X input, MaybeTensor hidden, MaybeTensor cell, X weight_ih, X weight_hh,
                           MaybeTensor bias_ih, MaybeTensor bias_hh) {
               const nn::LSTMState next =
                   nn::lstm_cell(input, {given(hidden), given(cell)},
                                 {weight_ih, weight_hh, given(bias_ih), given(bias_hh)});
               return std::pair(next.hidden, next.cell);
             }),
             "The next (hidden, cell) of an LSTMCell with these parameters. None stands for zeros.",
             "input"_a, "hidden"_a, "cell"_a, "weight_ih"_a, "weight_hh"_a,
             "bias_ih"_a = py::none(), "bias_hh"_a = py::none());
  b.function("multi_head_attention",
             unlocking(+[](X query, X key, X value, X in_weight, MaybeTensor in_bias, X out_weight,
                           MaybeTensor out_bias, Int heads, double dropout, bool batch_first,
                           bool need_weights, bool averages, MaybeTensor mask, MaybeTensor padding,
                           bool is_causal, MaybeTensor attend) {
               const nn::MultiheadResult result = nn::multi_head_attention(
                   query, key, value, {in_weight, given(in_bias), out_weight, given(out_bias)},
                   {heads, dropout, batch_first, need_weights, averages},
                   {given(mask), given(padding), is_causal, given(attend)});
               return std::pair(result.output, std::optional(result.weights));
             }),
             "The (output, weights) of a MultiheadAttention with these parameters.", "query"_a,
             "key"_a, "value"_a, "in_proj_weight"_a, "in_proj_bias"_a, "out_proj_weight"_a,
             "out_proj_bias"_a, "num_heads"_a = 1, "dropout_p"_a = 0.0, "batch_first"_a = false,
             "need_weights"_a = false, "average_attn_weights"_a = true, "attn_mask"_a = py::none(),
             "key_padding_mask"_a = py::none(), "is_causal"_a = false, "attend"_a = py::none());
}

}  // namespace

void bind_models(Binder& b) {
  bind_images(b);
  bind_sequences(b);
}

}  // namespace sievegrad::python
