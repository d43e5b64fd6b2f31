"""The outlines of a program's arguments and results, and how a file holds them."""

from collections import namedtuple
from typing import Any

from sievegrad import _errors, _types
from sievegrad._core import Size, Tensor
from sievegrad._sizes import SymInt
from sievegrad._trees import SLOT, mapped
from sievegrad._trees import filled as filled

_PLAIN = (type(None), bool, int, float, str, _types.dtype, _types.layout, _types.device)
_NAMED = {"dtype": _types.dtype, "layout": _types.layout, "device": _types.device}
_MOST_NESTING = 64


def split(tree: Any, path: str) -> tuple[Any, list[tuple[str, Tensor]]]:
    """The tree with a slot for each tensor; and those tensors with their paths, in order."""
    tensors = []

    def take(leaf: Any, where: str) -> Any:
        if isinstance(leaf, Tensor):
            tensors.append((where, leaf))
            return SLOT
        if isinstance(leaf, Size):
            return mapped(tuple(leaf), where, take)
        if not isinstance(leaf, (*_PLAIN, SymInt)):
            raise _errors.ExportError(
                f"export: {where} is a {type(leaf).__name__}, which a program cannot look into. "
                "Use tensors and plain values, in tuples, lists and dicts."
            )
        return int(leaf) if isinstance(leaf, SymInt) else leaf

    return mapped(tree, path, take), tensors


def slot_count(outline: Any) -> int:
    """How many tensors `filled` takes."""
    leaves: list[Any] = []
    mapped(outline, "", lambda leaf, _: leaves.append(leaf))
    return leaves.count(SLOT)


def flat_outline(names: list[str], output_count: int) -> tuple[dict[str, Any], Any]:
    """The outlines of a function of tensors that returns one tensor, or a tuple of them."""
    return dict.fromkeys(names, SLOT), SLOT if output_count == 1 else (SLOT,) * output_count


def encoded(outline: Any, depth: int = 0) -> Any:
    """An outline in the types of JSON, as docs/formats.md specifies."""
    if depth > _MOST_NESTING:
        raise _errors.ExportError(f"save: arguments or results nest over {_MOST_NESTING} deep.")
    if outline is SLOT:
        return {"tensor": None}
    if isinstance(outline, dict):
        return {"dict": [[encoded(x, depth + 1) for x in entry] for entry in outline.items()]}
    if isinstance(outline, tuple | list):
        items = [encoded(item, depth + 1) for item in outline]
        if hasattr(outline, "_fields"):
            return {"tuple": items, "name": type(outline).__name__, "fields": outline._fields}
        return items if isinstance(outline, list) else {"tuple": items}
    for tag, kind in _NAMED.items():
        if isinstance(outline, kind):
            return {tag: str(outline).removeprefix("sievegrad.")}
    if not isinstance(outline, _PLAIN):
        raise _errors.ExportError(f"save: a dict has the key {outline!r}. Use plain values.")
    return outline


def decoded(node: Any, depth: int = 0) -> Any:
    """The reverse of `encoded`."""
    if depth > _MOST_NESTING:
        raise ValueError("it nests too deeply")
    if isinstance(node, list):
        return [decoded(item, depth + 1) for item in node]
    if not isinstance(node, dict):
        return node
    if "tensor" in node:
        return SLOT
    if "dict" in node:
        return dict(decoded(entry, depth) for entry in node["dict"])
    if "tuple" in node:
        items = decoded(node["tuple"], depth)
        if "name" not in node:
            return tuple(items)
        # A file cannot bring the author's class, so this one has just its name and its fields.
        return namedtuple(node["name"], node["fields"], rename=True)(*items)
    ((tag, name),) = node.items()
    return _NAMED[tag](name)
