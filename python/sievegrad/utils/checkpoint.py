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

    Backward calls the function again, with the same random numbers and autocast. Gradients also
    reach the parameters that it captures.

    Note:
        - The second call leaves batch norm's running statistics alone, but repeats any other side
          effect.
        - Backward raises if the second call computes something else, as it does when a parameter or
          a layer's mode has changed.
        - Under forward mode and in export, this is a plain call.
        - `use_reentrant` and `preserve_rng_state` are accepted, and change nothing.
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
