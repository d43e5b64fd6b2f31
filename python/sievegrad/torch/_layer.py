"""A sparse layer for PyTorch models."""

from collections.abc import Container, Mapping
from typing import Any, Self

import torch

import sievegrad as sg
from sievegrad.torch._products import linear, pattern_of, share

_INDEX_NAMES = {
    sg.sparse_csr: ("crow_indices", "col_indices"),
    sg.sparse_bsr: ("crow_indices", "col_indices"),
    sg.sparse_semi_structured: ("indices",),
}


def _layout_of(names: Container[str], values: torch.Tensor) -> sg.layout:
    """A layer's state alone tells its layout."""
    if "indices" in names:
        return sg.sparse_semi_structured
    return sg.sparse_bsr if values.ndim == 3 else sg.sparse_csr


class SparseLinear(torch.nn.Module):
    """y = x @ W.T + bias, where W is sparse, of [out, in].

    The parameter `values` is a plain tensor of W's stored values or blocks, row by row, so every
    optimizer, `state_dict` and gradient clipping work unchanged. The indices are buffers.
    """

    values: torch.nn.Parameter
    bias: torch.nn.Parameter | None
    crow_indices: torch.Tensor
    col_indices: torch.Tensor
    # The layer that `sparsify` replaced, without its parameters.
    _dense_shell: torch.nn.Module | None = None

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
    def from_weight(
        cls, weight: torch.Tensor | sg.Tensor, bias: torch.Tensor | None = None
    ) -> Self:
        """A layer with copies of a sparse matrix, PyTorch's or ours, and of a bias.

        Blocks are kept as BSR, and 2:4 as it is. The other layouts become CSR.
        """
        matrix = weight.detach() if isinstance(weight, sg.Tensor) else share(weight)
        if not matrix.is_sparse:
            raise sg.LayoutError("SparseLinear: the weight is strided. Call to_sparse_csr() first.")
        if bias is not None and bias.shape != matrix.shape[:1]:
            raise sg.ShapeError(f"SparseLinear: the bias has shape {tuple(bias.shape)}, not [out].")
        if matrix.ndim != 2:
            raise sg.ShapeError(f"SparseLinear: the weight has shape {matrix.shape}.")
        if matrix.blocksize:
            matrix = matrix.to_sparse_bsr(matrix.blocksize)
        elif matrix.layout not in _INDEX_NAMES:
            matrix = matrix.to_sparse_csr()
        layer = cls.__new__(cls)
        layer._adopt(matrix, bias)
        return layer

    def _adopt(self, weight: sg.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        self.out_features, self.in_features = weight.shape
        _, (*indices, values) = sg.to_parts(weight)
        own = values.to_torch().clone(memory_format=torch.contiguous_format)
        self.values = torch.nn.Parameter(own)
        copied = None if bias is None else torch.nn.Parameter(bias.detach().clone())
        self.register_parameter("bias", copied)
        for name, array in zip(_INDEX_NAMES[weight.layout], indices, strict=True):
            self.register_buffer(name, array.to_torch())
        self._cache: tuple[list[torch.Tensor], list[int], sg.Tensor] | None = None

    @property
    def layout(self) -> sg.layout:
        """How W is stored."""
        return _layout_of(self._buffers, self.values)

    def _checked_pattern(
        self, layout: sg.layout, indices: list[torch.Tensor], values: torch.Tensor
    ) -> sg.Tensor:
        given = [*map(sg.from_torch, indices)]
        unread = sg.zeros((), device=given[0].device).expand(values.shape)
        description = {"layout": layout.name, "shape": (self.out_features, self.in_features)}
        built = sg.from_parts(description, [*given, unread])
        if not sg.to_parts(built)[1][-2].equal(given[-1]):
            raise sg.ValueError(
                "SparseLinear: each row's col_indices must ascend, without repeats."
            )
        return pattern_of(built)

    def _pattern(self) -> sg.Tensor:
        """Checked and planned once, and again when a buffer is replaced, moved or written to."""
        layout = self.layout
        buffers = [getattr(self, name) for name in _INDEX_NAMES[layout]]
        versions = [0 if buffer.is_inference() else buffer._version for buffer in buffers]
        if self._cache is None or [*map(id, self._cache[0]), *self._cache[1]] != [
            *map(id, buffers),
            *versions,
        ]:
            pattern = self._unchanged_pattern(buffers)
            if pattern is None:
                pattern = self._checked_pattern(layout, buffers, self.values)
            self._cache = buffers, versions, pattern
        return self._cache[2]

    def _unchanged_pattern(self, buffers: list[torch.Tensor]) -> sg.Tensor | None:
        """DistributedDataParallel writes the same indices again at each step, which keeps plans."""
        if self._cache is None or [*map(id, self._cache[0])] != [*map(id, buffers)]:
            return None
        *held, values = sg.to_parts(self._cache[2])[1]
        same = values.numel() == self.values.numel() and all(
            x.device == y.device and x.equal(y)
            for x, y in zip(held, map(sg.from_torch, buffers), strict=True)
        )
        return self._cache[2] if same else None

    @property
    def weight(self) -> torch.Tensor:
        """A copy of W, in BSR or else CSR. To change the layer, write to `values`."""
        ours = self._pattern().with_values(sg.from_torch(self.values.clone()))
        matrix: torch.Tensor = ours.to_torch()
        return matrix

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """input @ W.T + bias, for an input of [..., in]."""
        operands = [self.values, input, self.bias]
        if torch.is_autocast_enabled(input.device.type) and input.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(input.device.type)
            operands = [None if x is None else x.to(dtype) for x in operands]
        # Contiguous, since models call view() on what a linear layer gives.
        return linear(self._pattern(), *operands).contiguous()  # type: ignore[arg-type]

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        stored = f"layout={self.layout.name}, nnz={self.values.numel()}"
        return f"{sizes}, {stored}, bias={self.bias is not None}"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A saved layer may have another layout, and store another count of entries."""
        saved = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        if "values" in saved:
            layout = _layout_of(saved, saved["values"])
            if all(name in saved for name in _INDEX_NAMES[layout]):
                self._make_room(layout, saved)
        self._cache = None
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _make_room(self, layout: sg.layout, saved: Mapping[str, torch.Tensor]) -> None:
        names, values = _INDEX_NAMES[layout], saved["values"]
        self._checked_pattern(layout, [saved[name] for name in names], values)
        if (layout, values.shape) == (self.layout, self.values.shape):
            return
        for name in _INDEX_NAMES[self.layout]:
            delattr(self, name)
        for name in names:
            self.register_buffer(name, torch.empty_like(saved[name], device=self.values.device))
        self.values.data, self.values.grad = self.values.new_empty(values.shape), None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}
