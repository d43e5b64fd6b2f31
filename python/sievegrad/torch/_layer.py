"""A sparse layer for PyTorch models."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Self

import torch

import sievegrad as sg
from sievegrad.torch import _operators
from sievegrad.torch._indices import HoldsIndices, as_plain_tensors
from sievegrad.torch._listings import Listing, checked_listing, form_of, listing_of, note_pattern
from sievegrad.torch._replicas import retire_wrapper
from sievegrad.torch._resizing import resize_parameter
from sievegrad.torch._sharing import seeded_by_pytorch, share
from sievegrad.torch._weight import Skeleton, refuse

_INDEX_NAMES = {
    "sparse_csr": ("crow_indices", "col_indices"),
    "sparse_bsr": ("crow_indices", "col_indices"),
    "sparse_semi_structured": ("indices",),
}


def _layout_of(names: Container[str], values: torch.Tensor) -> str:
    """A layer's state alone tells its layout."""
    if "indices" in names:
        return "sparse_semi_structured"
    return "sparse_bsr" if values.ndim == 3 else "sparse_csr"


class SparseLinear(HoldsIndices):
    """A `torch.nn.Module` that computes `x @ W.T + bias` with a sparse weight W of [out, in].

    The constructor draws a random CSR pattern from PyTorch's generator. `from_weight` takes a given
    matrix instead, and `sparsify` swaps these layers into a whole model.

    The parameter `values` is a plain tensor of W's stored values or blocks, row by row, so
    optimizers, hooks, `autograd.grad` and gradient clipping work unchanged. The indices are
    buffers.

    Args:
        in_features: The size of each input row.
        out_features: The size of each output row.
        sparsity: The share of W's entries that are not stored.
        bias: Whether the layer has a bias.
        device: A PyTorch device. By default it is PyTorch's default one.
        dtype: A floating dtype of PyTorch's. By default it is PyTorch's default one.

    Note:
        - `load_state_dict` takes the saved layer's layout and pattern. An optimizer that has
          stepped then needs its saved state too.
        - The layer calls `torch.ops.sievegrad.linear`, which runs in the half type under autocast.
        - A replay of a CUDA graph keeps the captured pattern, so `load_state_dict` and the
          schedules refuse to change the pattern of a captured layer.
        - `DistributedDataParallel` sends rank 0's patterns to every rank once. After a later
          `sparsify`, or after loading another count of entries, the wrapper raises an error. Wrap
          the model again.

    Example:
        >>> import torch
        >>> from sievegrad.torch import SparseLinear
        >>> layer = SparseLinear(10, 20, sparsity=0.9)
        >>> layer(torch.randn(4, 10)).sum().backward()
        >>> layer.values.grad.shape
        torch.Size([20])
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
        with seeded_by_pytorch():
            layer = sg.nn.SparseLinear(in_features, out_features, sparsity=sparsity, bias=bias)
        self._adopt(layer.weight, None if layer.bias is None else layer.bias.to_torch())
        self.to(torch.empty(0, device=device, dtype=dtype))  # Which follows the defaults.

    @classmethod
    def from_weight(
        cls, weight: torch.Tensor | sg.Tensor, bias: torch.Tensor | None = None
    ) -> Self:
        """Makes a layer from copies of a sparse matrix and a bias.

        Args:
            weight: A sparse matrix of [out, in], PyTorch's or ours. Blocks are kept as BSR, and 2:4
                stays 2:4. The other layouts become CSR.
            bias: A vector of [out], or None for a layer without a bias.

        Returns:
            The new layer.

        Raises:
            LayoutError: The weight is strided.
            ShapeError: The weight is not a matrix, or the bias does not fit it.
        """
        matrix = weight.detach() if isinstance(weight, sg.Tensor) else share(weight)
        if not matrix.is_sparse:
            raise sg.LayoutError("SparseLinear: the weight is strided. Call to_sparse_csr() first.")
        if bias is not None and tuple(bias.shape) != matrix.shape[:1]:
            raise sg.ShapeError(f"SparseLinear: the bias has shape {tuple(bias.shape)}, not [out].")
        if matrix.ndim != 2:
            raise sg.ShapeError(f"SparseLinear: the weight has shape {matrix.shape}.")
        if matrix.blocksize:
            matrix = matrix.to_sparse_bsr(matrix.blocksize)
        elif matrix.layout.name not in _INDEX_NAMES:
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
        for name, array in zip(_INDEX_NAMES[weight.layout.name], indices, strict=True):
            self.register_buffer(name, array.to_torch().clone())
        self._enlist()

    def reset_parameters(self) -> None:
        """Draws new values on the same pattern, and a new bias, as a new layer does."""
        pattern = self._pattern()
        with seeded_by_pytorch():
            drawn = sg.nn.init.kaiming_uniform_(sg.empty_like(pattern), a=5**0.5)
        with torch.no_grad():
            self.values.copy_(drawn.flat_values().to_torch().view(self.values.shape))
            if self.bias is not None:
                bound = max(self.values.numel() / max(self.out_features, 1), 1) ** -0.5
                self.bias.uniform_(-bound, bound)

    @property
    def layout(self) -> sg.layout:
        """The layout of W: `sparse_csr`, `sparse_bsr` or `sparse_semi_structured`."""
        return sg.layout(_layout_of(self._buffers, self.values))

    def _index_names(self) -> Sequence[str]:
        return ("indices",) if "indices" in self._buffers else ("crow_indices", "col_indices")

    def _form(self, names: Container[str], values: torch.Tensor) -> tuple[Any, ...]:
        return form_of((self.out_features, self.in_features), _layout_of(names, values), values)

    def _listing(self) -> Listing:
        with as_plain_tensors():
            form = self._form(self._buffers, self.values)
            return _operators.check_layer_indices(listing_of("SparseLinear", self._indices(), form))

    def _pattern(self) -> sg.Tensor:
        return self._listing().pattern(sg.float32)

    def _refuse_if_captured(self, caller: str) -> None:
        if self.values.is_cuda and self._listing().is_in_cuda_graph:
            raise sg.ValueError(
                f"{caller}: the layer is part of a CUDA graph, whose replays would keep its old "
                'pattern. Use no graphs, and no mode="reduce-overhead", while patterns change.'
            )

    def _take_pattern(self, matrix: sg.Tensor) -> None:
        """Writes in place the indices of a matrix in the layer's layout, with as many entries."""
        with as_plain_tensors():
            for buffer, array in zip(self._indices(), sg.to_parts(matrix)[1], strict=False):
                buffer.copy_(array.to_torch())
            note_pattern(self._indices(), self._form(self._buffers, self.values), matrix)

    @property
    def weight(self) -> torch.Tensor:
        """W as a sparse PyTorch tensor on the memory of `values`, in BSR or else CSR.

        Gradients through it reach `values`. Writes to `weight.values()` change the layer, and other
        writes raise an error. Reading this property breaks the graph of `torch.compile`.
        """
        derived = self._listing().derived
        if "skeleton" not in derived:
            derived["skeleton"] = Skeleton(self._pattern())
        skeleton: Skeleton = derived["skeleton"]
        return skeleton.weight(self.values)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Computes `input @ W.T + bias`.

        Args:
            input: A tensor of [..., in].

        Returns:
            A tensor of [..., out].
        """
        values, size = self.values, (self.out_features, self.in_features)
        return _operators.linear(
            values, input, self.bias, self._indices(), size, _layout_of(self._buffers, values)
        )

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        stored = f"layout={self.layout.name}, nnz={self.values.numel()}"
        return f"{sizes}, {stored}, bias={self.bias is not None}"

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            refuse("assignment")
        super().__setattr__(name, value)

    def _prepare_to_load(self, state_dict: dict[str, Any], prefix: str) -> None:
        """A saved layer may have another layout, and store another count of entries."""
        super()._prepare_to_load(state_dict, prefix)
        saved = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        if "values" in saved:
            names = _INDEX_NAMES[_layout_of(saved, saved["values"])]
            if all(name in saved for name in names):
                self._make_room(names, saved)

    def _make_room(self, names: Sequence[str], saved: Mapping[str, torch.Tensor]) -> None:
        values, indices = saved["values"], [saved[name] for name in names]
        listing = checked_listing("SparseLinear", indices, self._form(saved, values))
        _operators.check_layer_indices(listing).pattern(sg.float32).with_values(share(values))
        if (names, values.shape) == (self._index_names(), self.values.shape):
            is_same = (x.to(y).equal(y) for x, y in zip(indices, self._indices(), strict=True))
            if self.values.is_cuda and not all(is_same):
                self._refuse_if_captured("load_state_dict")
            return
        self._refuse_if_captured("load_state_dict")
        for name in self._index_names():
            delattr(self, name)
        for name in names:
            self.register_buffer(name, torch.empty_like(saved[name], device=self.values.device))
        if values.shape != self.values.shape:
            resize_parameter(self.values, values.shape)
            retire_wrapper(self, "load_state_dict")
