"""Multi-head attention and the encoder."""

import copy
from collections.abc import Callable
from typing import Any

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor
from sievegrad._creation import Device
from sievegrad.nn._containers import ModuleList
from sievegrad.nn._layers import Dropout, LayerNorm, Linear, SparseLinear
from sievegrad.nn._module import Module

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": _core.relu, "gelu": _core.gelu}


def _projection(
    shape: tuple[int, int],
    bias: bool,
    sparsity: float | None,
    device: Device,
    dtype: _types.dtype | None,
) -> Linear | SparseLinear:
    if sparsity is None:
        return Linear(*shape, bias, device, dtype)
    return SparseLinear(*shape, sparsity=sparsity, bias=bias, device=device, dtype=dtype)


class MultiheadAttention(Module):
    """Attention by several heads, between two projections. With `sparsity`, those are CSR.

    Note:
        Keys and values may have other widths than the queries, `kdim` and `vdim`. A masked input
        takes the place of `key_padding_mask`, and also spares the other layers the padding.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        sparsity: float | None = None,
        device: Device = None,
        dtype: _types.dtype | None = None,
    ) -> None:
        super().__init__()
        self.kdim, self.vdim = (embed_dim if each is None else each for each in (kdim, vdim))
        settings = (
            embed_dim,
            num_heads,
            self.kdim,
            self.vdim,
            dropout,
            (bias, sparsity, dtype, device),
        )
        self._register_parameters(_core._attention_parameters(*settings))
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = dropout, batch_first
        self.out_proj = _projection((embed_dim, embed_dim), bias, sparsity, device, dtype)
        _core._reset_attention(MultiheadAttention.prunable_weights(self), self.out_proj.bias)

    def prunable_weights(self) -> list[Tensor]:
        joint = self.in_proj_weight
        return (
            [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
            if joint is None
            else [joint]
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        *,
        attend: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """(output, weights). A key must pass every mask that is given.

        `attn_mask` and `key_padding_mask` are strided, and True excludes a key, as in PyTorch.
        `attend` is bool in any layout, and True where a key is seen, as in `nn.attention`.

        The weights are those before dropout, and COO if `attend` is sparse. They take a pass of
        their own, which need_weights=False saves.
        """
        weights = self.in_proj_weight, self.in_proj_bias, self.out_proj.weight, self.out_proj.bias
        call = self.num_heads, self.dropout if self.training else 0.0, bool(self.batch_first)
        wanted = bool(need_weights), bool(average_attn_weights)
        masks = attn_mask, key_padding_mask, bool(is_causal), attend
        separate = MultiheadAttention.prunable_weights(self) if weights[0] is None else []
        operands: tuple[Any, ...] = *weights, *call, *wanted, *masks, *separate
        return _core.multi_head_attention(query, key, value, *operands)


class TransformerEncoderLayer(Module):
    """Self-attention and then two linear layers, each as a residual branch with layer norm.

    With `sparsity`, all four projections are CSR.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Device = None,
        dtype: _types.dtype | None = None,
        *,
        sparsity: float | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in _ACTIVATIONS:
            raise _errors.ValueError(f"the activation is {activation!r}, not 'relu' or 'gelu'.")
        self.self_attn = MultiheadAttention(
            d_model,
            nhead,
            dropout,
            bias,
            batch_first=batch_first,
            sparsity=sparsity,
            device=device,
            dtype=dtype,
        )
        self.linear1 = _projection((d_model, dim_feedforward), bias, sparsity, device, dtype)
        self.linear2 = _projection((dim_feedforward, d_model), bias, sparsity, device, dtype)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.activation, self.norm_first = activation, norm_first

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
        *,
        attend: Tensor | None = None,
    ) -> Tensor:
        """True excludes a key in the two strided masks. In `attend`, of any layout, it is seen."""

        def self_attention(x: Tensor) -> Any:
            masks = src_key_padding_mask, False, src_mask
            return self.self_attn(x, x, x, *masks, is_causal=is_causal, attend=attend)[0]

        given = self.activation
        activation = _ACTIVATIONS[given] if isinstance(given, str) else given
        steps = self_attention, self.linear1, activation, self.linear2, self.norm1, self.norm2
        result: Tensor = _core._encoder_layer(src, *steps, self.dropout, self.norm_first)
        return result


class TransformerEncoder(Module):
    """Copies of an encoder layer one after another, and then `norm`.

    As in PyTorch, the copies start with the same values. `enable_nested_tensor` and `mask_check`
    steer PyTorch's way to skip padding; here a masked input does that, whatever they say.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        if num_layers < 0:
            raise _errors.ValueError(f"num_layers is {num_layers}, but must be at least 0.")
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
        *,
        attend: Tensor | None = None,
    ) -> Tensor:
        """Gives each layer the masks of TransformerEncoderLayer."""
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        # A layer that was written for PyTorch does not take `attend`.
        masks |= {} if attend is None else {"attend": attend}
        for layer in self.layers:
            src = layer(src, **masks, is_causal=bool(is_causal))
        return src if self.norm is None else self.norm(src)
