"""What a model stores and computes, layer by layer."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn import Module

# A summary changes its model's mode and `forward`, and overlapping ones would not restore them.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class LayerSummary:
    """One row of a `Summary`: a layer's own figures, without those of its submodules.

    A figure is None where it needs a count or a size that the meta device does not know.

    Attributes:
        name: The layer's dotted name. It is empty for the model itself.
        parameters: The count of stored scalars. A tied parameter counts once.
        dense_parameters: That count without sparsity.
        bytes: The size of the parameters and buffers, with their indices and masks. It leaves out
            gradients, optimizer state, activations and kernel plans.
        dense_bytes: That size without sparsity.
        flops: Two for each multiply-add in the products, convolutions and attention of one forward
            pass.
        dense_flops: That count without sparsity.
        output_shapes: The shapes of the tensors that the layer returned last.
    """

    name: str
    parameters: int | None
    dense_parameters: int
    bytes: int | None
    dense_bytes: int
    flops: float | None
    dense_flops: float | None
    output_shapes: list[tuple[int, ...]]


@dataclass(frozen=True, repr=False)
class Summary:
    """What `summary` returns. It prints as a table, with `?` for an unknown figure.

    Attributes:
        layers: A `LayerSummary` for each layer that holds a tensor or runs a product.
        total: The `LayerSummary` of the whole model.
    """

    layers: list[LayerSummary]
    total: LayerSummary
    _table: str = field(compare=False)

    def __repr__(self) -> str:
        return self._table


def _shapes_in(result: Any) -> list[tuple[int, ...]]:
    if isinstance(result, Mapping):
        result = list(result.values())
    if isinstance(result, tuple | list):
        return [shape for item in result for shape in _shapes_in(item)]
    return [result.shape] if isinstance(result, Tensor) else []


class _Calls:
    """Which layer is running, and what each gave last."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.stack = [""]
        self.shapes: dict[str, list[tuple[int, ...]]] = {}

    @contextlib.contextmanager
    def watching(self, name: str, module: Module) -> Iterator[None]:
        inner, own = module.forward, vars(module).get("forward")

        def forward(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != self.thread:
                return inner(*args, **kwargs)
            self.stack.append(name)
            try:
                result = inner(*args, **kwargs)
            finally:
                self.stack.pop()
            self.shapes[name] = _shapes_in(result)
            return result

        vars(module)["forward"] = forward
        try:
            yield
        finally:
            vars(module)["forward"] = own
            if own is None:
                del vars(module)["forward"]


def summary(model: Module, inputs: Any) -> Summary:
    """Counts each layer's stored parameters, bytes and FLOPs, beside the dense figures.

    It runs the model once, in eval mode and without gradients. The model may be on any device, and
    on the meta device the run takes no memory.

    Args:
        model: An `nn.Module`.
        inputs: What the model is called with: a tensor, a tuple of arguments, or a dict of
            keywords.

    Returns:
        A `Summary`.

    Note:
        A product's FLOPs are the dense ones times the density of each sparse factor, or of the
        sparse attention mask. That is exact for one sparse factor. For two it is the expectation on
        uniform patterns. Masked tensors save nothing in this count. Only the calling thread's
        products are counted.

    Example:
        >>> layer = sg.nn.SparseLinear(1000, 1000, sparsity=0.9, bias=False, device="meta")
        >>> total = sg.summary(layer, sg.empty(8, 1000, device="meta")).total
        >>> total.parameters, total.flops
        (100000, 1600000.0)
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: takes an nn.Module, not {type(model).__name__}.")
    keywords = inputs if isinstance(inputs, Mapping) else {}
    arguments = inputs if isinstance(inputs, tuple | list) else () if keywords else (inputs,)
    layers, calls = dict(model.named_modules()), _Calls()

    def forward() -> dict[str, str]:
        model(*arguments, **keywords)
        return {
            name: " ".join(str(list(shape)).replace("None", "?") for shape in shapes)
            for name, shapes in calls.shapes.items()
        }

    state = list(model.named_parameters()), list(model.named_buffers())
    with _one_at_a_time, contextlib.ExitStack() as stack:
        # Backwards, so that each module's mode comes back after its parent's.
        for name, module in reversed(layers.items()):
            stack.callback(module.train, module.training)
            stack.enter_context(calls.watching(name, module))
        model.eval()
        rows, total, table = _core._summarise(
            list(layers), *state, forward, lambda: calls.stack[-1]
        )

    def completed(row: tuple[Any, ...]) -> LayerSummary:
        fields: tuple[Any, ...] = *row, calls.shapes.get(row[0], [])
        return LayerSummary(*fields)

    return Summary([completed(row) for row in rows], completed(total), table)
