"""The tensors in nested tuples, lists and dicts."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from sievegrad._core import Tensor


class _Slot:
    def __repr__(self) -> str:
        return "a tensor"


SLOT = _Slot()


def mapped(tree: Any, path: str, change: Callable[[Any, str], Any]) -> Any:
    """The tree with `change(leaf, its path)` in place of each leaf."""
    if type(tree) in (dict, OrderedDict):
        return type(tree)((key, mapped(x, f"{path}.{key}", change)) for key, x in tree.items())
    if type(tree) in (tuple, list) or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        items = [mapped(item, f"{path}.{i}", change) for i, item in enumerate(tree)]
        return getattr(tree, "_make", type(tree))(items)
    return change(tree, path)


def split(tree: Any) -> tuple[list[Tensor], Any]:
    """The tensors of a tree, and its outline, which has a slot for each."""
    tensors: list[Tensor] = []

    def take(leaf: Any, _path: str) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        tensors.append(leaf)
        return SLOT

    return tensors, mapped(tree, "", take)


def filled(outline: Any, tensors: list[Tensor]) -> Any:
    """The reverse of `split`. It takes the tensors off the front of the list."""
    return mapped(outline, "", lambda leaf, _: tensors.pop(0) if leaf is SLOT else leaf)


def in_order_of(outline: Any, tree: Any) -> list[Tensor] | None:
    """The tensors of `tree` at the outline's slots, or None if it is built otherwise."""
    if outline is SLOT:
        return [tree] if isinstance(tree, Tensor) else None
    if isinstance(outline, dict) and isinstance(tree, dict) and outline.keys() == tree.keys():
        pairs = [(outline[key], tree[key]) for key in outline]
    elif (
        isinstance(outline, tuple | list)
        and isinstance(tree, tuple | list)
        and len(outline) == len(tree)
    ):
        pairs = list(zip(outline, tree, strict=True))
    else:
        return None
    parts = [in_order_of(*pair) for pair in pairs]
    if any(part is None for part in parts):
        return None
    return [tensor for part in parts for tensor in part or ()]
