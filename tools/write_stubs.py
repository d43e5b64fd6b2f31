"""Writes the stubs of the compiled module into a folder, from its signatures and docstrings."""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent
from typing import Any

from sievegrad import _core

HEADER = '''"""The compiled module. Written by tools/write_stubs.py: run `make python-reference`."""

# ruff: noqa
# fmt: off
# mypy: disable-error-code="override, assignment, misc"

import builtins
import collections.abc
import os
import pathlib
import typing

import numpy
import numpy.typing

from sievegrad import _creation, _dlpack, _exchange, _methods, _numpy, _parts, _positions
from sievegrad import _random, _shapes, _statistics, _typed, _types

__version__: str
'''

SIZE = '''class Size(tuple[int, ...]):
    """A shape: a tuple of sizes, whose slices and sums are shapes too."""
    @typing.overload
    def __getitem__(self, key: typing.SupportsIndex, /) -> int: ...
    @typing.overload
    def __getitem__(self, key: builtins.slice, /) -> Size: ...
    def __add__(self, other: tuple[int, ...], /) -> Size: ...
    def numel(self) -> int:
        """The product of the sizes; None where one is."""
'''

# From pybind11's spelling to the shortest one that type checkers accept.
SPELLINGS = [
    (r"typing\.SupportsInt( \| typing\.SupportsIndex)?", "int"),
    (r"typing\.SupportsFloat( \| typing\.SupportsIndex)?", "float"),
    (r"collections\.abc\.Callable(?!\[)", "collections.abc.Callable[..., typing.Any]"),
    (r"collections\.abc\.Iterable(?!\[)", "collections.abc.Iterable[typing.Any]"),
    (r"numpy\.ndarray(?!\[)", "numpy.typing.NDArray[typing.Any]"),
    (r"numpy\.dtype(?!\[)", "numpy.dtype[typing.Any]"),
    (r"os\.PathLike(?!\[)", "os.PathLike[str]"),
    (r": tuple(?!\[)", ": tuple[typing.Any, ...]"),
    (r"(: |-> |Sequence\[)dict(?!\[)", r"\1dict[str, typing.Any]"),
    (r"typing\.Annotated\[(list\[.*?\]\]), \"FixedSize\(\d+\)\"\]", r"\1"),
    (r"-> object", "-> typing.Any"),
    (r"Sequence\[str\]", "Sequence[str | bytes]"),
    (r"\((self|arg0): Tensor( \| float)?", r"(\1: Tensor"),
]


def definition(name: str, signature: str, doc: str, *, in_class: bool) -> str:
    for pattern, spelling in SPELLINGS:
        signature = re.sub(pattern, spelling, signature)
    if in_class:
        signature = re.sub(r"^\((self|arg0): Tensor", "(self", signature)
        # Tensor's own methods hide these names.
        signature = re.sub(r"\b(float|int|bool)\b", r"builtins.\1", signature)
    quoted = f'"""{doc}\n"""' if "\n" in doc else f'"""{doc}"""'
    return f"def {name}{signature}:" + ("\n" + indent(quoted, "    ") if doc else " ...")


def compiled(name: str, function: Any, *, in_class: bool) -> str:
    first, _, doc = function.__doc__.partition("\n")
    return definition(name, first[first.index("(") :], doc.strip(), in_class=in_class)


def tensor_members() -> Iterator[str]:
    doc = "A new leaf on the memory of a tensor; or float32, from numbers or from sizes."
    signature = "(self, *data: typing.Any, device: _types.device | str | None = None) -> None"
    yield definition("__init__", signature, doc, in_class=True)
    for name, wrapped in sorted(vars(_core.Tensor).items()):
        member = inspect.unwrap(wrapped) if inspect.isfunction(wrapped) else wrapped
        if isinstance(member, property):
            kind = str(member.fget.__doc__).partition("-> ")[2].strip()
            doc = str(member.__doc__)
            yield "@property\n" + definition(name, f"(self) -> {kind}", doc, in_class=True)
            if member.fset is not None:
                setter = definition(name, f"(self, value: {kind}) -> None", "", in_class=True)
                yield f"@{name}.setter\n{setter}"
        elif inspect.isfunction(member) and "<locals>" in member.__code__.co_qualname:
            yield definition(name, "(self) -> Tensor", member.__doc__ or "", in_class=True)
        elif inspect.isfunction(member):
            yield f"{name} = {member.__module__.removeprefix('sievegrad.')}.{member.__name__}"
        elif type(member).__name__ == "method":
            yield compiled(name, getattr(_core.Tensor, name), in_class=True)


def stub() -> str:
    members = "\n".join([f'"""{_core.Tensor.__doc__}"""', *tensor_members()])
    body = indent(members, "    ") + "\n"
    functions = [
        compiled(name, function, in_class=False)
        for name, function in sorted(vars(_core).items())
        if inspect.isbuiltin(function)
    ]
    listed = f"__all__ = {sorted(_core.__all__)}\n"
    return "\n".join([HEADER, listed, SIZE, f"class Tensor:\n{body}", *functions, ""])


def namespace_stub(namespace: Any) -> str:
    """Most of a namespace's functions are defined in the compiled module itself."""
    names = sorted(namespace.__all__)
    members = {name: getattr(namespace, name) for name in names}
    own = [name for name in names if members[name] is not getattr(_core, name, None)]
    lines = ["from sievegrad import _random, _types"] if own else []
    lines += [f"from sievegrad._core import {name}" for name in names if name not in own]
    lines += [compiled(name, members[name], in_class=False) for name in own]
    return "\n".join([HEADER.partition("# mypy")[0], *lines, "", f"__all__ = {names}", ""])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "__init__.pyi").write_text(stub())
    for name, namespace in inspect.getmembers(_core, inspect.ismodule):
        (folder / f"{name}.pyi").write_text(namespace_stub(namespace))
