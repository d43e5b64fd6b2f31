#include "bindings.h"

namespace sievegrad::python {
namespace {

using MaybeTensor = const std::optional<Tensor>&;
using MaybeDevice = std::optional<Device>;

void bind_attention(Binder& b) {
  b.function(
      "scaled_dot_product_attention",
      [](X query, X key, X value, MaybeTensor mask, double dropout_p, bool is_causal,
         std::optional<double> scale, MaybeTensor bias) {
        const Unlocked unlocked;
        return scaled_dot_product_attention(
            query, key, value,
            {mask.value_or(Tensor()), dropout_p, is_causal, scale, bias.value_or(Tensor())});
      },
      "softmax(scale * query @ key.T + bias) @ value over the entries that the mask, in any "
      "layout, allows. A query that sees nothing gives zeros.",
      "query"_a, "key"_a, "value"_a, "attn_mask"_a = py::none(), "dropout_p"_a = 0.0,
      "is_causal"_a = false, py::kw_only(), "scale"_a = py::none(), "bias"_a = py::none());
  b.function(
      "causal_mask",
      [](Count queries, std::optional<Count> keys, MaybeDevice device) {
        const Unlocked unlocked;
        return attention::causal_mask(queries, keys, device.value_or(cpu));
      },
      "CSR in which query i sees the keys up to i.", "queries"_a, "keys"_a = py::none(),
      py::kw_only(), "device"_a = py::none());
  b.function(
      "sliding_window_mask",
      [](Count length, Int window, bool causal, MaybeDevice device) {
        const Unlocked unlocked;
        return attention::sliding_window_mask(length, window, {causal, device.value_or(cpu)});
      },
      "CSR in which query i sees the keys j with |i - j| < window; with causal, also j <= i.",
      "length"_a, "window"_a, py::kw_only(), "causal"_a = false, "device"_a = py::none());
  b.function(
      "global_token_mask",
      [](Count length, const std::vector<Int>& tokens, bool causal, MaybeDevice device) {
        const Unlocked unlocked;
        return attention::global_token_mask(length, tokens, {causal, device.value_or(cpu)});
      },
      "CSR in which the tokens see all others and are seen by them; with causal, only backwards.",
      "length"_a, "tokens"_a, py::kw_only(), "causal"_a = false, "device"_a = py::none());
  b.function("block_mask", unlocking(attention::block_mask),
             "BSR with a whole block for each true entry of blocks.", "blocks"_a, "blocksize"_a);
}

}  // namespace

void bind_masked(Binder& b) {
  bind_attention(b);
  b.function("as_masked_tensor", unlocking(masked::as_masked_tensor),
             "data, present where the bool mask is true. Differentiable. The result has the data's "
             "layout if that is sparse, else the mask's.",
             "data"_a, "mask"_a);
  b.function("masked_tensor", unlocking(masked::masked_tensor),
             "as_masked_tensor as a new leaf, with a copy of the data.", "data"_a, "mask"_a,
             "requires_grad"_a = false);
  b.method("get_data", unlocking(+[](X x) { return x.get_data(); }),
           "A plain tensor with zeros at the absent entries. Differentiable.");
  b.method("get_mask", unlocking(+[](X x) { return x.get_mask(); }),
           "A copy of the mask, in this layout. True means present.");
  b.method("_to_tensor", unlocking(+[](X x, Scalar value) { return x.to_tensor(value); }), "",
           "value"_a);
  b.operation("forward_fill", forward_fill,
              "Gives each absent entry the last present one before it along dim.", "dim"_a);
}

}  // namespace sievegrad::python
