"""Backward passes from several tensors."""

from collections.abc import Iterable
from typing import Any

from sievegrad import _core, _errors
from sievegrad._core import Tensor


def _listed(tensors: Tensor | Iterable[Any] | None) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors or ())


def chosen_inputs(inputs: Tensor | Iterable[Tensor] | None) -> list[Tensor]:
    """To the engine, an empty list stands for every leaf."""
    chosen = _listed(inputs)
    if inputs is not None and not chosen:
        raise _errors.AutogradError("backward: inputs is empty. Pass None for every leaf.")
    return chosen


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """`Tensor.backward` for several tensors at once."""
    seeds = _listed(grad_tensors)
    _core._backward(_listed(tensors), seeds, retain_graph, create_graph, chosen_inputs(inputs))


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Tensor, ...]:
    """d(sum of outputs)/d(input) for each input, on its pattern. No leaf's `grad` changes.

    With `allow_unused`, an input that the outputs do not depend on gets None.
    """
    seeds = _listed(grad_outputs)
    return tuple(
        _core._grad(
            _listed(outputs), _listed(inputs), seeds, retain_graph, create_graph, allow_unused
        )
    )
