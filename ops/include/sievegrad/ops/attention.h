#pragma once

// Scaled dot-product attention under a mask in any layout, and builders of common sparse masks.

#include <sievegrad/core/tensor.h>

#include <optional>
#include <vector>

#pragma GCC visibility push(default)
namespace sievegrad {

/// The options of `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Which keys each query sees: bool, in any layout, broadcast to [batch..., queries, keys]. What
  /// is false, unstored or absent is excluded. A strided floating mask is added to the scores.
  Tensor attn_mask{};
  double dropout_p = 0;
  /// In place of a mask: query i sees the keys up to i.
  bool is_causal = false;
  /// Unset: 1 / sqrt(width).
  std::optional<double> scale{};
  /// Added to the scores, and differentiable. Any layout; unstored entries add zero.
  Tensor bias{};
  /// Lets keys and values have fewer heads, in dimension -3. Consecutive heads of the queries then
  /// share one.
  bool enable_gqa = false;
};

/// softmax(scale x query key^T + bias) value, for [batch..., queries, width], [batch..., keys,
/// width] and [batch..., keys, value width], whose batches broadcast. With a mask, time and memory
/// follow its entries, and a query that sees nothing gives zeros. Absent keys and values are
/// excluded, and an absent query gives an absent row.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

/// Sparse masks, built in time and memory that follow their entries. Combine them with
/// `logical_or` and `logical_and`.
namespace attention {

/// The options of the mask builders.
struct MaskOptions {
  /// Leave out the keys after each query.
  bool causal = false;
  Device device{};
};

/// A CSR mask in which query i sees the keys up to i.
Tensor causal_mask(std::int64_t queries, std::optional<std::int64_t> keys = {}, Device device = {});

/// A CSR mask in which query i sees the keys j with |i - j| < window.
Tensor sliding_window_mask(std::int64_t length, std::int64_t window,
                           const MaskOptions& options = {});

/// A CSR mask in which the `tokens` see all others, and all others see them.
Tensor global_token_mask(std::int64_t length, const std::vector<std::int64_t>& tokens,
                         const MaskOptions& options = {});

/// BSR with a whole block for each true entry of the bool `blocks`, which may have any layout.
Tensor block_mask(const Tensor& blocks, const Shape& blocksize);

}  // namespace attention
}  // namespace sievegrad
#pragma GCC visibility pop
