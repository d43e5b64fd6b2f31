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
    """Writes tensors and plain values to a safetensors file.

    Tensors keep their layout, their mask and `requires_grad`. The file is on the disk when this
    returns. After an error or a crash, the previous file is whole.

    Args:
        obj: A tensor, None, a bool, an integer, a float or a string, or dicts, lists and tuples of
            those. Keys are strings or integers.
        f: The file's path.

    Raises:
        ValueError: `obj` holds something else, such as a module. Save its `state_dict()`.
        IoError: The file cannot be written.

    Note:
        - Other programs find a strided tensor in the file under its keys, joined by dots.
        - A pattern that tensors share is stored once, and is shared again after `load`. So are tied
          tensors, which other programs find under the first name only.
        - Gradients, subclasses such as `nn.Parameter`, and memory that overlapping views share are
          not kept.
        - Values may nest 64 deep, and integers may have 100 digits. The plain values must fit
          safetensors' header of 100 MB.

    Example:
        >>> sg.save({"a": sg.eye(3).to_sparse_csr(), "epoch": 3}, "state.safetensors")
        >>> sg.load("state.safetensors")["epoch"]
        3
    """
    _core._save(_plain(obj, "obj", 0), _path("save", f))


def load(
    f: str | os.PathLike[str],
    map_location: _types.device | str | None = None,
    *,
    weights_only: bool | None = None,
) -> Any:
    """Reads a file that `save` wrote, or any other safetensors file.

    Loading runs no code. It checks every checksum, and every index whatever
    `check_sparse_tensor_invariants` says.

    Args:
        f: The file's path.
        map_location: The device for the tensors, by default the CPU.
        weights_only: Has no effect. It is accepted as in PyTorch.

    Returns:
        The saved value, whose tensors are leaves. Another program's file, such as a model hub's,
        gives a dict of strided tensors.

    Raises:
        IoError: The file is missing or damaged, has a newer version of the format, or holds 8-bit
            floats or complex numbers.

    Example:
        >>> sg.save(sg.eye(3).to_sparse_csr(), "a.safetensors")
        >>> sg.load("a.safetensors").layout
        sievegrad.sparse_csr
    """
    return _core._load(_path("load", f), map_location or "cpu")
