"""A sparse layer for PyTorch models."""

import contextlib
import os
import threading
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import torch

import sievegrad as sg
from sievegrad.torch._indices import Watch, as_indices, check_same_indices, is_shared_with_processes
from sievegrad.torch._products import linear, pattern_of, share
from sievegrad.torch._weight import Skeleton, refuse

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


@contextlib.contextmanager
def _seeded_by_pytorch() -> Iterator[None]:
    """Draws follow PyTorch's seed, and leave our own random numbers as they were."""
    outer = sg.get_rng_state()
    sg.manual_seed(int(torch.randint(2**62, ())))
    try:
        yield
    finally:
        sg.set_rng_state(outer)


@dataclass
class _Cache:
    """What is derived from the index buffers, for values of one shape."""

    pattern: sg.Tensor
    values_shape: torch.Size
    watches: dict[str, Watch]
    skeleton: Skeleton | None = None

    def is_current(self, buffers: Mapping[str, torch.Tensor | None], values: torch.Tensor) -> bool:
        return values.shape == self.values_shape and all(
            watch.vouches_for(buffers.get(name)) for name, watch in self.watches.items()
        )

    def fits(self, buffers: Mapping[str, torch.Tensor], values: torch.Tensor) -> bool:
        """DistributedDataParallel writes the same indices again at each step, which keeps plans."""
        if values.shape != self.values_shape or buffers.keys() != self.watches.keys():
            return False
        pairs = zip(sg.to_parts(self.pattern)[1], map(share, buffers.values()), strict=False)
        return all((x.device, x.dtype) == (y.device, y.dtype) and x.equal(y) for x, y in pairs)


def _new_lock() -> None:
    """PyTorch does not guard the state that a `Watch` sets. A fork may find the lock held."""
    global _refreshing
    _refreshing = threading.Lock()


_refreshing = threading.Lock()
os.register_at_fork(after_in_child=_new_lock)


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
        with _seeded_by_pytorch():
            layer = sg.nn.SparseLinear(in_features, out_features, sparsity=sparsity, bias=bias)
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
            self.register_buffer(name, array.to_torch().clone())
        self._cache: _Cache | None = None

    def reset_parameters(self) -> None:
        """Draws new values on the same pattern, and a new bias, as a new layer does."""
        pattern = self._pattern()
        with _seeded_by_pytorch():
            drawn = sg.nn.init.kaiming_uniform_(sg.empty_like(pattern), a=5**0.5)
        with torch.no_grad():
            self.values.copy_(drawn.flat_values().to_torch().view(self.values.shape))
            if self.bias is not None:
                bound = max(self.values.numel() / max(self.out_features, 1), 1) ** -0.5
                self.bias.uniform_(-bound, bound)

    @property
    def layout(self) -> sg.layout:
        """How W is stored."""
        return _layout_of(self._buffers, self.values)

    def _checked_pattern(
        self, layout: sg.layout, indices: list[torch.Tensor], values: torch.Tensor
    ) -> sg.Tensor:
        given = [*map(share, indices)]
        unread = sg.zeros((), device=given[0].device).expand(values.shape)
        description = {"layout": layout.name, "shape": (self.out_features, self.in_features)}
        built = sg.from_parts(description, [*given, unread])
        if not sg.to_parts(built)[1][-2].equal(given[-1]):
            raise sg.ValueError(
                "SparseLinear: each row's col_indices must ascend, without repeats."
            )
        return pattern_of(built)

    def _current_cache(self) -> _Cache:
        """The pattern is checked and planned once, and again when the buffers hold another."""
        cache, values = self._cache, self.values
        if cache is not None and cache.is_current(self._buffers, values):
            return cache
        layout = self.layout
        buffers = {name: self.get_buffer(name) for name in _INDEX_NAMES[layout]}
        with _refreshing:
            if cache is not None and cache.fits(buffers, values):
                pattern, skeleton = cache.pattern, cache.skeleton
            else:
                pattern, skeleton = self._checked_pattern(layout, [*buffers.values()], values), None
            watches = {name: Watch(buffer) for name, buffer in buffers.items()}
            self._cache = cache = _Cache(pattern, values.shape, watches, skeleton)
        return cache

    def _pattern(self) -> sg.Tensor:
        return self._current_cache().pattern

    @property
    def weight(self) -> torch.Tensor:
        """W, in BSR or else CSR, on the memory of `values`, which its gradients reach.

        Writes to `weight.values()` change the layer, and other writes raise.
        """
        cache = self._current_cache()
        if cache.skeleton is None:
            cache.skeleton = Skeleton(cache.pattern)
        return cache.skeleton.weight(self.values)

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

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            refuse("assignment")
        super().__setattr__(name, value)

    def register_buffer(
        self, name: str, tensor: torch.Tensor | None, persistent: bool = True
    ) -> None:
        if tensor is not None and any(name in names for names in _INDEX_NAMES.values()):
            tensor = as_indices(tensor)
        super().register_buffer(name, tensor, persistent)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The indices follow a move, but not a cast, which `type()` applies to integers too."""
        before = {name: self.get_buffer(name) for name in _INDEX_NAMES[self.layout]}
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call,unused-ignore]
        for name, old in before.items():
            new = self.get_buffer(name)
            if new is not old:
                self._cache = None
                self._buffers[name] = as_indices(
                    new if new.dtype == old.dtype else old.to(new.device)
                )
        return self

    def _own_indices(self) -> None:
        """Loaded tensors lie in memory that a `Watch` cannot vouch for, so they are copied."""
        for name in _INDEX_NAMES[self.layout]:
            loaded = self.get_buffer(name)
            stays = loaded.untyped_storage().resizable() or is_shared_with_processes(loaded)
            self._buffers[name] = as_indices(loaded if stays else loaded.clone())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """A saved layer may have another layout, and store another count of entries."""
        saved = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        for name in _INDEX_NAMES[self.layout]:
            if name in saved and saved[name].is_floating_point():  # An average of states.
                check_same_indices(self.get_buffer(name), saved[name])
                saved[name] = state_dict[prefix + name] = self.get_buffer(name).clone()
        if "values" in saved:
            layout = _layout_of(saved, saved["values"])
            if all(name in saved for name in _INDEX_NAMES[layout]):
                self._make_room(layout, saved)
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._own_indices()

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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call,unused-ignore]
        self._own_indices()
