"""An operator under vmap. It loops over the batch, unless it can take the batch whole."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

import sievegrad as sg

_C: Any = torch._C


def _looped(overload: Any, count: int, flat: list[Any], dims: list[Any], tree: Any) -> Any:
    def item(x: Any, dim: int | None, index: int) -> Any:
        # An empty batch takes the results' shapes from one item of zeros.
        return x if dim is None else x.select(dim, index) if count else x.sum(dim)

    results = [
        overload(*tree_unflatten([item(*pair, i) for pair in zip(flat, dims, strict=True)], tree))
        for i in range(max(count, 1))
    ]
    return tree_map(lambda *items: torch.stack(items)[:count], *results)


def register_batching(library: Any, overload: Any, batch_dim: Callable[[int], int] | None) -> None:
    """`batch_dim` gives the dimension along which the second argument takes a batch, from its rank
    without one."""

    def rule(info: Any, in_dims: Any, *arguments: Any) -> Any:
        (flat, tree), (dims, _) = tree_flatten(arguments), tree_flatten(in_dims)
        batched = [i for i, dim in enumerate(dims) if dim is not None]
        if batch_dim is not None and batched == [1]:
            dim = batch_dim(flat[1].ndim - 1)
            return overload(flat[0], flat[1].movedim(dims[1], dim), *arguments[2:]), dim
        results = _looped(overload, info.batch_size, flat, dims, tree)
        return results, tree_map(lambda _: 0, results)

    def vectorized(*arguments: Any) -> Any:
        """torch.autograd has an older vmap of its own, which shows its depth only by deepening."""
        level = _C._vmapmode_increment_nesting() - 1
        _C._vmapmode_decrement_nesting()
        flat, tree = tree_flatten(arguments)
        is_batched = _C._functorch.is_legacy_batchedtensor
        dims = [0 if isinstance(x, torch.Tensor) and is_batched(x) else None for x in flat]
        flat = [
            x if dim is None else torch._remove_batch_dim(x, level, 1, 0)
            for x, dim in zip(flat, dims, strict=True)
        ]
        if any(isinstance(x, torch.Tensor) and is_batched(x) for x in flat):
            raise sg.AutogradError("vectorize=True does not nest here. Use torch.func instead.")
        count = len(flat[dims.index(0)])
        results = _looped(overload, count, flat, dims, tree)
        return tree_map(lambda x: torch._add_batch_dim(x, 0, level), results)

    torch.library.register_vmap(overload, rule, lib=library)
    library.impl(overload, vectorized, "Batched")
