"""Sparse masks for `scaled_dot_product_attention`. Combine them with `|` and `&`."""

from sievegrad._core import block_mask, causal_mask, global_token_mask, sliding_window_mask

__all__ = ["block_mask", "causal_mask", "global_token_mask", "sliding_window_mask"]
