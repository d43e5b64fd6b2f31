"""What `dynamic_shapes` says."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sievegrad import _errors
from sievegrad._core import Tensor


@dataclasses.dataclass(frozen=True)
class Dim:
    """A size that may differ between the replays of an exported program.

    Make one as `Dim("n")`, or with bounds as `Dim("n", min=2, max=9)`.
    Adding, subtracting or multiplying by an integer gives another `Dim`, as in `2 * n + 1`.

    Attributes:
        name: The symbol. Equal names are equal sizes.
        min: The smallest value of the symbol.
        max: Its largest value, or None for no bound.
        scale: The factor in the size, which is `scale * name + offset`.
        offset: The constant in that formula.

    Example:
        >>> n = sg.export.Dim("n", max=9)
        >>> program = sg.export.export(lambda x: x.sum(), (sg.ones(4),), {"x": [2 * n]})
        >>> program.module()(sg.ones(6)).item()
        6.0
    """

    name: str
    _: dataclasses.KW_ONLY
    min: int = 0
    max: int | None = None
    scale: int = 1
    offset: int = 0

    def __add__(self, number: int) -> "Dim":
        return dataclasses.replace(self, offset=self.offset + number)

    def __sub__(self, number: int) -> "Dim":
        return self + -number

    def __mul__(self, number: int) -> "Dim":
        return dataclasses.replace(self, scale=self.scale * number, offset=self.offset * number)

    __radd__ = __add__
    __rmul__ = __mul__


def _entries(spec: Any, path: str) -> list[tuple[Any, Any]]:
    if isinstance(spec, Mapping):
        return list(spec.items())
    if isinstance(spec, tuple | list):
        return list(enumerate(spec))
    raise _errors.ValueError(f"export: dynamic_shapes has {spec!r} for {path}, not a dict or list.")


def _declared(spec: Any, tree: Any, path: str) -> Iterator[tuple[str, int | None, Dim]]:
    for key, item in () if spec is None else _entries(spec, path):
        if item is None:
            continue
        if isinstance(tree, Tensor):
            dim = Dim(item) if isinstance(item, str) else item
            if not (isinstance(key, int) or key == "stored") or not _is_valid(dim):
                raise _errors.ValueError(
                    f"export: dynamic_shapes maps {key!r} to {item!r} for {path}. Map a dimension, "
                    "or 'stored', to a name or to a Dim of whole numbers."
                )
            yield path, None if key == "stored" else key, dim
        elif isinstance(tree, dict | tuple | list) and key in dict(_entries(tree, path)):
            yield from _declared(item, tree[key], f"{path}.{key}")
        else:
            raise _errors.ValueError(f"export: dynamic_shapes names {key!r}, which {path} lacks.")


def _is_valid(dim: object) -> bool:
    return isinstance(dim, Dim) and all(
        isinstance(number, int) for number in (dim.scale, dim.offset, dim.min, dim.max or 0)
    )


def dynamic_dims(
    spec: Any, arguments: Mapping[str, Any], paths: Sequence[str]
) -> Iterator[tuple[Any, ...]]:
    """The fields of each DynamicDim. `paths` are those of the tensors among the arguments."""
    names = list(arguments)
    for key, item in () if spec is None else _entries(spec, "the arguments"):
        name = names[key] if key in range(len(names)) else key
        if name not in arguments:
            raise _errors.ValueError(
                f"export: dynamic_shapes names {key!r}, but the arguments are {', '.join(names)}."
            )
        for path, along, dim in _declared(item, arguments[name], name):
            yield paths.index(path), along, dim.name, dim.scale, dim.offset, dim.min, dim.max
