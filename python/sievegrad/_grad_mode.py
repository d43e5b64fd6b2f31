"""Turning the recording of operations off and on, for the calling thread."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from sievegrad import _core

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _GradMode:
    _mode: bool

    def __new__(cls, *arguments: Any) -> Any:
        made = super().__new__(cls)
        if arguments and callable(arguments[0]):  # A decorator written without parentheses.
            return made(arguments[0])
        return made

    def __init__(self) -> None:
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(_core.is_grad_enabled())
        _core._set_grad_enabled(self._mode)

    def __exit__(self, *exception: object) -> None:
        _core._set_grad_enabled(self._outer.pop())

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        mode = enable_grad if self._mode else no_grad

        @functools.wraps(function)
        def in_mode(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
            with mode():
                return function(*arguments, **keywords)

        return in_mode


class no_grad(_GradMode):
    """A context or decorator in which nothing is recorded."""

    _mode = False


class enable_grad(_GradMode):
    """A context or decorator in which operations are recorded."""

    _mode = True


class set_grad_enabled:
    """Sets the mode at once. As a context, it restores the earlier one at the end."""

    def __init__(self, mode: bool) -> None:
        self._outer = _core.is_grad_enabled()
        _core._set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core._set_grad_enabled(self._outer)
