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

    Note:
        - The half type is for matrix products, `linear`, an `einsum` that contracts two operands,
          convolutions and attention. Recurrent cells use it for their products, and a float32 state
          stays float32.
        - Inverses, determinants and other operations of several steps, such as `var` and
          `rms_norm`, run in float32.
        - All other operations, float64 and int8 operands, and `addmm` with `out` are as outside it.
        - It holds for the calling thread. `enabled=False` turns an outer one off.
        - Weights are converted at each call. A backward pass uses the dtypes of its forward pass,
          and an exported program uses those that it was exported with.
        - On the CPU, bfloat16 saves time only where the processor has AVX512-BF16, whose products
          treat subnormal numbers as zero.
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
