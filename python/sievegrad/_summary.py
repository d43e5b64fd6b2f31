"""What a model stores and computes, layer by layer."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sievegrad import _core
from sievegrad._core import Tensor
from sievegrad.nn import Module


@dataclass(frozen=True)
class LayerSummary:
    """A layer's own stored and dense figures. None needs a count that the meta device lacks."""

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
    """What `summary` gives: `layers` and their `total`. It prints as a table."""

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
        self.stack = [""]
        self.shapes: dict[str, list[tuple[int, ...]]] = {}

    @contextlib.contextmanager
    def watching(self, name: str, module: Module) -> Iterator[None]:
        inner, own = module.forward, vars(module).get("forward")

        def forward(*args: Any, **kwargs: Any) -> Any:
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
    """Each layer's stored parameters, bytes and FLOPs, beside the dense figures.

    Runs the model once, in eval mode and without gradients, on a tensor, a tuple of arguments or a
    dict of keywords. On the meta device that takes no memory.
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
    with contextlib.ExitStack() as stack:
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
