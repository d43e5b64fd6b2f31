"""A sparse layer for PyTorch models."""

from typing import Any, Self

import torch

import sievegrad as sg
from sievegrad.torch._products import linear, pattern_of


class SparseLinear(torch.nn.Module):
    """y = x @ W.T + bias, where W is sparse, of [out, in].

    The parameter `values` is the vector of W's stored values, row by row, so every optimizer,
    `state_dict` and gradient clipping work unchanged. `crow_indices` and `col_indices` are buffers.
    """

    values: torch.nn.Parameter
    bias: torch.nn.Parameter | None
    crow_indices: torch.Tensor
    col_indices: torch.Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        sparsity: float,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        # Drawn under PyTorch's seed, leaving our own random numbers as they were.
        outer = sg.get_rng_state()
        sg.manual_seed(int(torch.randint(2**62, ())))
        try:
            layer = sg.nn.SparseLinear(in_features, out_features, sparsity=sparsity, bias=bias)
        finally:
            sg.set_rng_state(outer)
        self._adopt(layer.weight, None if layer.bias is None else layer.bias.to_torch())
        self.to(device=device, dtype=dtype or torch.get_default_dtype())

    @classmethod
    def from_weight(cls, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Self:
        """A layer with copies of a sparse PyTorch matrix, in any layout, and of a bias."""
        if weight.layout == torch.strided:
            raise sg.LayoutError("SparseLinear: the weight is strided. Call to_sparse_csr() first.")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise sg.ShapeError(f"SparseLinear: the bias has shape {tuple(bias.shape)}, not [out].")
        if weight.ndim != 2:
            raise sg.ShapeError(f"SparseLinear: the weight has shape {tuple(weight.shape)}.")
        layer = cls.__new__(cls)
        layer._adopt(sg.from_torch(weight).to_sparse_csr(), bias)
        return layer

    def _adopt(self, weight: sg.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        self.values = torch.nn.Parameter(weight.values().to_torch().clone())
        copied = None if bias is None else torch.nn.Parameter(bias.detach().clone())
        self.register_parameter("bias", copied)
        self.register_buffer("crow_indices", weight.crow_indices().to_torch())
        self.register_buffer("col_indices", weight.col_indices().to_torch())
        self._cache: tuple[list[torch.Tensor], list[int], sg.Tensor] | None = None

    def _checked_pattern(self, offsets: torch.Tensor, columns: torch.Tensor) -> sg.Tensor:
        given = sg.from_torch(columns)
        shape = self.out_features, self.in_features
        built = sg.sparse_csr_tensor(sg.from_torch(offsets), given, given, shape)
        if not built.col_indices().equal(given):
            raise sg.ValueError(
                "SparseLinear: each row's col_indices must ascend, without repeats."
            )
        return pattern_of(built)

    def _pattern(self) -> sg.Tensor:
        """Checked and planned once, and again when a buffer is replaced, moved or written to."""
        buffers = [self.crow_indices, self.col_indices]
        versions = [0 if buffer.is_inference() else buffer._version for buffer in buffers]
        if self._cache is None or [*map(id, self._cache[0]), *self._cache[1]] != [
            *map(id, buffers),
            *versions,
        ]:
            self._cache = buffers, versions, self._checked_pattern(*buffers)
        return self._cache[2]

    @property
    def weight(self) -> torch.Tensor:
        """A copy of W as a sparse CSR tensor. To change the layer, write to `values`."""
        matrix: torch.Tensor = (
            self._pattern().with_values(sg.from_torch(self.values.clone())).to_torch()
        )
        return matrix

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """input @ W.T + bias, for an input of [..., in]."""
        operands = [self.values, input, self.bias]
        if torch.is_autocast_enabled(input.device.type) and input.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(input.device.type)
            operands = [None if x is None else x.to(dtype) for x in operands]
        return linear(self._pattern(), *operands)  # type: ignore[arg-type]

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, nnz={len(self.values)}, bias={self.bias is not None}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A saved layer may store another count of entries."""
        offsets, columns, values = (
            state_dict.get(prefix + name) for name in ("crow_indices", "col_indices", "values")
        )
        if offsets is not None and columns is not None and values is not None:
            self._checked_pattern(offsets, columns).with_values(sg.from_torch(values))
            if values.shape != self.values.shape:
                self.values.data, self.values.grad = self.values.new_empty(values.shape), None
                self.col_indices = self.col_indices.new_empty(columns.shape)
        self._cache = None
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}
