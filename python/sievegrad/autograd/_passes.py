"""Backward passes from several tensors."""

from collections.abc import Iterable
from typing import Any

from sievegrad import _core
from sievegrad._core import Tensor


def _listed(tensors: Tensor | Iterable[Any] | None) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors or ())


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """`Tensor.backward` for several tensors at once."""
    _core._backward(_listed(tensors), _listed(grad_tensors), retain_graph, create_graph)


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
