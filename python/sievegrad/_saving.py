"""Nested values in safetensors files."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sievegrad import _core, _errors, _types
from sievegrad._core import Tensor

_MOST_NESTING = 64


def _plain(value: Any, where: str, depth: int) -> Any:
    """`value` in the types that the library takes, which has text as bytes."""
    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if value is None or isinstance(value, bool | float | Tensor):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if depth == _MOST_NESTING:
        raise _errors.ValueError(f"save: the value is nested over {depth} deep, or holds itself.")
    if isinstance(value, Mapping):
        for key in value:
            if isinstance(key, bool) or not isinstance(key, str | int | np.integer):
                raise _errors.ValueError(
                    f"save: {where} has the key {key!r}. Use text or integers."
                )
        return {
            _plain(key, where, depth): _plain(item, f"{where}[{key!r}]", depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        items = [_plain(item, f"{where}[{i}]", depth + 1) for i, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    way_out = (
        "Save its state_dict()."
        if hasattr(value, "state_dict")
        else "Convert it with from_numpy, from_scipy or from_torch."
        if hasattr(value, "shape")
        else "Use tensors, None, bools, numbers, text, lists, tuples and dicts."
    )
    raise _errors.ValueError(f"save: {where} is a {type(value).__name__}. {way_out}")


def _path(name: str, f: str | os.PathLike[str]) -> str:
    if not isinstance(f, str | bytes | os.PathLike):
        raise _errors.ValueError(f"{name}: takes a file's path, not a {type(f).__name__}.")
    return os.fspath(f)


def save(obj: Any, f: str | os.PathLike[str]) -> None:
    """Writes tensors of any layout, plain values, and dicts and lists of them, as safetensors.

    A shared pattern is stored once. After an error or a crash, the previous file is whole.
    """
    _core._save(_plain(obj, "obj", 0), _path("save", f))


def load(
    f: str | os.PathLike[str],
    map_location: _types.device | str | None = None,
    *,
    weights_only: bool | None = None,
) -> Any:
    """What `save` wrote, or any other safetensors file as a dict of tensors.

    Tensors go to `map_location`, or the CPU. It checks every index and checksum, and whatever
    `weights_only` is, it runs no code.
    """
    return _core._load(_path("load", f), map_location or "cpu")
