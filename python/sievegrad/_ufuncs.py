"""What NumPy's elementwise functions, and so its operators, do with a tensor."""

from typing import Any

import numpy as np

from sievegrad import _errors
from sievegrad._core import Tensor

# NumPy carries out `array * tensor` as `np.multiply(array, tensor)`, which is to give a tensor.
_REFLECTED: dict[np.ufunc, str] = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.true_divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def _readable(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Tensor) else value


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Without this, NumPy would turn `array += tensor` into `array = array + tensor`."""
    targets = [*options.get("out", ()), *(inputs[:1] if method == "at" else ())]
    if any(isinstance(target, Tensor) for target in targets):
        raise _errors.TypeError(
            f"{ufunc.__name__}: NumPy cannot write to a tensor. Use copy_(), or write to numpy()."
        )
    is_operator = ufunc in _REFLECTED and method == "__call__" and not options
    if is_operator and isinstance(inputs[0], np.ndarray | np.generic):
        # To compare one of its scalars, NumPy wraps it in an array.
        left: Any = inputs[0]
        is_number = type(left) is np.ndarray and left.ndim == 0
        result = getattr(self, _REFLECTED[ufunc])(left[()] if is_number else left)
        if result is not NotImplemented:
            return result
    arrays = map(_readable, inputs)
    return getattr(ufunc, method)(*arrays, **{key: _readable(x) for key, x in options.items()})


class ArrayUfunc:
    """`__array_ufunc__`, which NumPy looks up on the class.

    The operators of `numpy.ma` look on the tensor, and leave the work to it only if they find None.
    """

    def __get__(self, instance: Tensor | None, owner: type | None = None) -> Any:
        return array_ufunc if instance is None else None
