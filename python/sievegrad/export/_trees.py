"""Tensors and plain values in nested tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

from sievegrad import _errors, _types
from sievegrad._core import Tensor
from sievegrad._sizes import SymInt

_PLAIN = (type(None), bool, int, float, str, _types.dtype, _types.layout, _types.device)


class _Slot:
    def __repr__(self) -> str:
        return "a tensor"


_SLOT = _Slot()


def _mapped(tree: Any, path: str, change: Callable[[Any, str], Any]) -> Any:
    if type(tree) is dict:
        return {key: _mapped(item, f"{path}.{key}", change) for key, item in tree.items()}
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        items = [_mapped(item, f"{path}.{i}", change) for i, item in enumerate(tree)]
        return getattr(tree, "_make", type(tree))(items)
    return change(tree, path)


def split(tree: Any, path: str) -> tuple[Any, list[tuple[str, Tensor]]]:
    """The tree with a slot for each tensor; and those tensors with their paths, in order."""
    tensors = []

    def take(leaf: Any, where: str) -> Any:
        if isinstance(leaf, Tensor):
            tensors.append((where, leaf))
            return _SLOT
        if not isinstance(leaf, (*_PLAIN, SymInt)):
            raise _errors.ExportError(
                f"export: {where} is a {type(leaf).__name__}, which a program cannot look into. "
                "Use tensors and plain values, in tuples, lists and dicts."
            )
        return int(leaf) if isinstance(leaf, SymInt) else leaf

    return _mapped(tree, path, take), tensors


def filled(outline: Any, tensors: list[Tensor]) -> Any:
    """The reverse of `split`. It takes the tensors off the front of the list."""
    return _mapped(outline, "", lambda leaf, _: tensors.pop(0) if leaf is _SLOT else leaf)
