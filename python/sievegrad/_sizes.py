"""The sizes that an exported function sees where they may differ between replays."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sievegrad import _core


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | SymInt)


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, SymInt) else value


def _codes(left: object, right: object) -> tuple[int, int] | None:
    """Both as the running export knows them, if they are whole and one is a symbol of it."""
    codes = [x._code() if isinstance(x, SymInt) else x for x in (left, right)]
    first, second = codes
    if isinstance(first, int) and isinstance(second, int):
        return (first, second) if _core._is_stand_in(first) or _core._is_stand_in(second) else None
    return None


def _operation(plain: Callable[[Any, Any], Any], symbol: str = "", *, swaps: bool = False) -> Any:
    """Stays symbolic where `symbol` and the operands allow, and else reads the numbers."""
    symbolic = _core._combine_sizes if symbol in ("+", "-", "*", "/", "%") else _core._compare_sizes

    def method(self: "SymInt", other: object) -> Any:
        if not _is_number(other):
            return NotImplemented
        left, right = (other, self) if swaps else (self, other)
        if symbol and (codes := _codes(left, right)):
            return symbolic(codes[0], symbol, codes[1])
        return plain(_plain(left), _plain(right))

    return method


class SymInt:
    """A dynamic size or a stored count, inside a function that is being exported.

    `shape`, `numel()` and `nnz` give one where they are symbolic. You do not make one yourself. It
    stays a symbol through `+ - * // %`, and in shapes, slices and operands. It is a
    `numbers.Integral`, but not an `int`.

    Note:
        Any other use adds a `require` line to the program, which each replay checks.

        - `if a.nnz > 4:` requires `s0 > 4` or `s0 <= 4`, whichever held.
        - `range(a.nnz)` and `1 / a.nnz` require that the count is the traced one.
        - For a size from `dynamic_shapes`, such a use as a plain number, or `len(x)`, raises
          `ExportError`, since that size would not be dynamic.

    Example:
        >>> def mean(x):
        ...     print(isinstance(x.shape[0], sg.export.SymInt))
        ...     return x.sum() / x.shape[0]
        >>> program = sg.export.export(mean, (sg.ones(3),), dynamic_shapes={"x": ["n"]})
        True
    """

    __slots__ = ("_example", "_stand_in")

    def __init__(self, stand_in: int, example: int) -> None:
        self._stand_in, self._example = stand_in, example

    def _code(self) -> int:
        return self._stand_in if _core._is_stand_in(self._stand_in) else self._example

    def __index__(self) -> int:
        is_live = _core._is_stand_in(self._stand_in)
        return _core._read_size(self._stand_in) if is_live else self._example

    def __float__(self) -> float:
        return float(int(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(int(self))

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __invert__(self) -> Any:
        return -self - 1

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None else round(int(self), digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(int(self), dtype)

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    def __str__(self) -> str:
        return str(int(self))

    def __repr__(self) -> str:
        return f"SymInt(traced as {self._example})"

    __add__, __radd__ = _operation(operator.add, "+"), _operation(operator.add, "+", swaps=True)
    __sub__, __rsub__ = _operation(operator.sub, "-"), _operation(operator.sub, "-", swaps=True)
    __mul__, __rmul__ = _operation(operator.mul, "*"), _operation(operator.mul, "*", swaps=True)
    __mod__, __rmod__ = _operation(operator.mod, "%"), _operation(operator.mod, "%", swaps=True)
    __floordiv__ = _operation(operator.floordiv, "/")
    __rfloordiv__ = _operation(operator.floordiv, "/", swaps=True)
    __truediv__ = _operation(operator.truediv)
    __rtruediv__ = _operation(operator.truediv, swaps=True)
    __pow__, __rpow__ = _operation(operator.pow), _operation(operator.pow, swaps=True)
    __eq__ = _operation(operator.eq, "==")
    __ne__ = _operation(operator.ne, "!=")
    __lt__, __le__ = _operation(operator.lt, "<"), _operation(operator.le, "<=")
    __gt__, __ge__ = _operation(operator.gt, ">"), _operation(operator.ge, ">=")
    __and__ = __rand__ = _operation(operator.and_)
    __or__ = __ror__ = _operation(operator.or_)
    __xor__ = __rxor__ = _operation(operator.xor)
    __lshift__, __rlshift__ = _operation(operator.lshift), _operation(operator.lshift, swaps=True)
    __rshift__, __rrshift__ = _operation(operator.rshift), _operation(operator.rshift, swaps=True)


numbers.Integral.register(SymInt)
