"""Turning the recording of operations off and on, for the calling thread."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Generator
from threading import get_ident
from typing import Any, ParamSpec, TypeVar

from sievegrad import _core

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def decorated(function: Callable[..., Any], mode: Callable[[], Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def in_mode(*arguments: Any, **keywords: Any) -> Any:
        with mode():
            return function(*arguments, **keywords)

    @functools.wraps(function)
    def yielding_in_mode(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with contextlib.closing(function(*arguments, **keywords)) as generator:
            sent = None
            while True:
                try:
                    with mode():
                        item = generator.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

    return yielding_in_mode if inspect.isgeneratorfunction(function) else in_mode


class _GradMode:
    _mode: bool

    def __new__(cls, *arguments: Any) -> Any:
        made = super().__new__(cls)
        if arguments and callable(arguments[0]):  # A decorator written without parentheses.
            return made(arguments[0])
        return made

    def __init__(self) -> None:
        self._outer: dict[int, list[bool]] = {}  # A stack for each thread.

    def __enter__(self) -> None:
        self._outer.setdefault(get_ident(), []).append(_core.is_grad_enabled())
        _core._set_grad_enabled(self._mode)

    def __exit__(self, *exception: object) -> None:
        if stack := self._outer.get(get_ident()):
            _core._set_grad_enabled(stack.pop())

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        return decorated(function, enable_grad if self._mode else no_grad)


class no_grad(_GradMode):
    """A context or decorator in which nothing is recorded."""

    _mode = False


class enable_grad(_GradMode):
    """A context or decorator in which operations are recorded."""

    _mode = True


class inference_mode(_GradMode):
    """`no_grad`, or with mode=False `enable_grad`. Its results are ordinary tensors."""

    _mode = False  # For a decorator written without parentheses.

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._mode = not mode


class set_grad_enabled:
    """Sets the mode at once. As a context or decorator, it restores the earlier one at the end."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._outer = mode, _core.is_grad_enabled()
        _core._set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core._set_grad_enabled(self._outer)

    def __call__(self, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        self.__exit__()
        return decorated(function, enable_grad if self._mode else no_grad)
