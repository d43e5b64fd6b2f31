"""Backward that computes again what forward did not keep."""

from collections.abc import Callable
from typing import Any

from sievegrad import _core, _trees
from sievegrad._core import Tensor

__all__ = ["checkpoint"]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps nothing for backward but its arguments.

    Backward calls the function again, with the same random numbers and autocast, and raises if it
    computes something else. Gradients also reach the parameters that it captures. One method serves
    every value of `use_reentrant` and `preserve_rng_state`.
    """
    del use_reentrant, preserve_rng_state
    inputs, outline = _trees.split((args, kwargs))
    shapes = []

    def flat(tensors: list[Tensor]) -> list[Tensor]:
        given, named = _trees.filled(outline, tensors)
        outputs, shape = _trees.split(function(*given, **named))
        shapes.append(shape)
        return outputs

    outputs = _core._checkpoint(flat, inputs)
    return _trees.filled(shapes.pop(), outputs)
