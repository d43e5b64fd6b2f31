"""What `sparsify` did to a model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from sievegrad.torch._layer import SparseLinear

_TIMED_STEPS = 6


@dataclass(frozen=True)
class LayerReport:
    """What `sparsify` did to one layer.

    Attributes:
        name: The layer's dotted name in the model.
        shape: The weight's (out, in).
        stored: The count of stored values.
        dense_bytes: The size of the dense weight.
        sparse_bytes: The size of the sparse weight in the `state_dict`, with its indices.
        kept_norm: The share of the weight's norm that pruning left. The table calls it `norm`.
        speedup: How many times faster forward and backward are than in PyTorch's dense layer. It is
            None without `timed_batch`.
    """

    name: str
    shape: tuple[int, int]
    stored: int
    dense_bytes: int
    sparse_bytes: int
    kept_norm: float
    speedup: float | None


def _row(name: str, width: int, layers: Sequence[LayerReport]) -> str:
    share = sum(x.stored for x in layers) / max(sum(math.prod(x.shape) for x in layers), 1)
    dense, sparse = sum(x.dense_bytes for x in layers), sum(x.sparse_bytes for x in layers)
    return f"{name:<{width}} {share:>7.1%} {dense / 1e3:>9.1f} {sparse / 1e3:>9.1f}"


class SparsifyReport:
    """What `sparsify` did to a model. It prints as a table.

    The report keeps the replaced layers in memory for `undo`, until it is dropped.

    Attributes:
        layers: A `LayerReport` for each layer that was swapped.
        skipped: By name, the reason why each other linear layer or module with weight matrices
            stayed. Embeddings and convolutions are not listed.
    """

    def __init__(
        self,
        layers: list[LayerReport],
        skipped: dict[str, str],
        undo: Callable[[], None],
    ) -> None:
        self.layers, self.skipped, self._undo = layers, skipped, undo

    def undo(self) -> None:
        """Puts back the replaced layers, with the weights and biases that they had then.

        The optimizer that `sparsify` was given gets the old parameters back too.
        """
        self._undo()

    def __repr__(self) -> str:
        width = max(len("layer"), *(len(layer.name) for layer in self.layers))
        is_timed = self.layers[0].speedup is not None
        lines = [f"{'layer':<{width}}  stored  dense kB sparse kB    norm" + " speed-up" * is_timed]
        for layer in self.layers:
            speed = f" {layer.speedup:>7.2f}x" if is_timed else ""
            lines.append(f"{_row(layer.name, width, [layer])} {layer.kept_norm:>7.1%}{speed}")
        lines.append(_row("total", width, self.layers))
        lines += [f"{name or 'the model'} stays: {reason}" for name, reason in self.skipped.items()]
        return "\n".join(lines)


def measure_speedup(dense: torch.nn.Module, sparse: SparseLinear, batch: int) -> float:
    """Of forward and backward. No `grad`, and no random state, changes."""
    x = sparse.values.new_ones(batch, sparse.in_features).requires_grad_()
    seed = sparse.values.new_ones(batch, sparse.out_features)

    def seconds(layer: torch.nn.Module) -> float:
        leaves = [x, *(p for p in layer.parameters() if p.requires_grad)]
        begun = time.perf_counter()
        with torch.enable_grad():  # type: ignore[no-untyped-call,unused-ignore]
            torch.autograd.grad(layer(x), leaves, seed)
        if x.is_cuda:
            torch.cuda.synchronize(x.device)
        return time.perf_counter() - begun

    slow, fast = (min(seconds(layer) for _ in range(_TIMED_STEPS)) for layer in (dense, sparse))
    return slow / fast
