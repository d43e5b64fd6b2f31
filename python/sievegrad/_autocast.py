"""Mixed precision for the calling thread."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from sievegrad import _core, _types
from sievegrad._grad_mode import decorated

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class autocast:
    """A context or decorator in which products on that kind of device are computed in a half type.

    So are convolutions and attention, in every layout. Losses and solves are computed in float32.
    Parameters and their gradients keep their dtype, and float64 is left alone.
    """

    def __init__(
        self, device_type: str, dtype: _types.dtype | None = None, enabled: bool = True
    ) -> None:
        self._settings = device_type, dtype or _types.dtype.bfloat16, enabled

    def __enter__(self) -> None:
        _core._begin_autocast(*self._settings)

    def __exit__(self, *exception: object) -> None:
        _core._end_autocast()

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        return decorated(function, lambda: self)
