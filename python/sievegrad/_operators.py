"""Operators on bools, and the augmented assignments that have no kernel of their own.

Python carries out a missing `x |= y` as `x = x | y`, which other views of `x` would not see.
`x @= y` is left to do so, as in PyTorch, where a product may change the shape.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from sievegrad import _calls, _core, _errors, _types
from sievegrad._core import Tensor


def _bools(x: Tensor) -> Tensor:
    if not isinstance(x, Tensor):
        raise _calls.wrong_type("&, | and ^", "the other operand", "Tensor", x)
    if x.dtype is not _types.dtype.bool:
        raise _errors.DTypeError(f"&, |, ^ and ~ take bool, not {x.dtype.name}. Compare it first.")
    return x


def both(self: Tensor, other: Tensor) -> Tensor:
    return _bools(self).logical_and(_bools(other))


def either(self: Tensor, other: Tensor) -> Tensor:
    return _bools(self).logical_or(_bools(other))


def just_one(self: Tensor, other: Tensor) -> Tensor:
    return _bools(self).ne(_bools(other))


def opposite(self: Tensor) -> Tensor:
    return _bools(self).logical_not()


def _in_place(
    symbol: str, operation: Callable[[Tensor, Any], Tensor]
) -> Callable[[Tensor, Any], Tensor]:
    def update(self: Tensor, other: Any) -> Tensor:
        # A gradient reads the operands, so it gets copies of those that the write may change.
        is_read = _core.is_grad_enabled() and self.is_floating_point()
        operands = [x.clone() if is_read and isinstance(x, Tensor) else x for x in (self, other)]
        result = operation(*operands)
        if result.shape != self.shape:
            raise _errors.ShapeError(
                f"{symbol}=: the result has shape {result.shape}, and the target {self.shape}. "
                f"Write x = x {symbol} y."
            )
        is_wider = result.is_floating_point() and not self.is_floating_point()
        if is_wider or (self.dtype is _types.dtype.bool and result.dtype is not self.dtype):
            raise _errors.DTypeError(
                f"{symbol}=: the result is {result.dtype.name}, which a {self.dtype.name} target "
                f"cannot hold. Write x = x {symbol} y."
            )
        return self.copy_(result)

    return update


def refuse_shift(self: Tensor, other: object) -> NoReturn:
    raise _errors.TypeError("a tensor has no << or >>. Multiply or divide by a power of 2.")


METHODS: dict[str, Callable[..., Any]] = {
    "__and__": both,
    "__or__": either,
    "__xor__": just_one,
    "__invert__": opposite,
    "__iand__": _in_place("&", both),
    "__ior__": _in_place("|", either),
    "__ixor__": _in_place("^", just_one),
    "__ipow__": _in_place("**", _core.pow),
    "__imod__": _in_place("%", _core.remainder),
    "__ifloordiv__": _in_place("//", _core.floor_divide),
    "__ilshift__": refuse_shift,
    "__irshift__": refuse_shift,
}
