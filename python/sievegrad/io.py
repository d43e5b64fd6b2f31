"""Other programs' files, the limits on reading them, and pictures of patterns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, overload

from sievegrad import _calls, _core, _types
from sievegrad._core import Tensor
from sievegrad._core.io import *
from sievegrad._errors import FileNotFoundError as FileNotFoundError


@overload
def read_edges(
    path: str | bytes | os.PathLike[str],
    *,
    nodes: int | None = ...,
    layout: _types.layout = ...,
    dtype: _types.dtype | None = ...,
    weighted: bool = ...,
    weight: str | None = ...,
    source: str | None = ...,
    target: str | None = ...,
    columns: Sequence[str] | None = ...,
    header: bool | None = ...,
    return_names: Literal[False] = ...,
) -> Tensor: ...
@overload
def read_edges(
    path: str | bytes | os.PathLike[str],
    *,
    nodes: int | None = ...,
    layout: _types.layout = ...,
    dtype: _types.dtype | None = ...,
    weighted: bool = ...,
    weight: str | None = ...,
    source: str | None = ...,
    target: str | None = ...,
    columns: Sequence[str] | None = ...,
    header: bool | None = ...,
    return_names: Literal[True],
) -> tuple[Tensor, list[str]]: ...
def read_edges(
    path: str | bytes | os.PathLike[str],
    *,
    nodes: int | None = None,
    layout: _types.layout = _types.layout.sparse_coo,
    dtype: _types.dtype | None = None,
    weighted: bool = True,
    weight: str | None = None,
    source: str | None = None,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    header: bool | None = None,
    return_names: bool = False,
) -> Tensor | tuple[Tensor, list[str]]:
    """Lines of `source target [weight]` as the square matrix A[source, target], float64 by default.

    Edges are not mirrored, and the weights of repeated ones add up. With `weighted=False` each is
    1. `weight`, `source` and `target` pick columns by name, where the names do not speak for
    themselves. `columns` names all the columns of a file that has no header, and `header` says
    whether the first line is one, where the file does not show it.

    With `return_names`, the result is `(matrix, names)`. Nodes may then have any names, and are
    numbered in order of first appearance. Raises `IoError` for a file that is wrong or ambiguous.
    """
    listed = columns.split(",") if isinstance(columns, str) else list(columns or [])
    wanted = _types.dtype.float64 if dtype is None else dtype
    options = nodes, layout, wanted, weighted, weight, source, target, listed, header
    return (_core._read_named_edges if return_names else _core._read_edges)(path, options)


class LibsvmData(NamedTuple):
    """CSR `features`, float64 `labels`, and int64 `query_ids` or None."""

    features: Tensor
    labels: Tensor
    query_ids: Tensor | None


def read_libsvm(
    path: str | os.PathLike[str],
    *,
    zero_based: bool | None = None,
    columns: int | None = None,
    dtype: _types.dtype | None = None,
    multilabel: bool = False,
) -> LibsvmData:
    """Lines of `label [qid:number] index:value ...`, by default as float64.

    Without `zero_based`, indices count from 1 unless the file uses index 0 or says that it counts
    from 0. With `multilabel`, a line starts with any number of classes, as in `2,7`, and `labels`
    is a CSR matrix with a 1 at each [example, class].
    """
    wanted = _types.dtype.float64 if dtype is None else dtype
    return LibsvmData(*_core._read_libsvm(path, (zero_based, columns, wanted, multilabel)))


@dataclass(frozen=True)
class Limits:
    """What every reader refuses: `max_bytes`, `max_expansion` and `max_line_bytes`."""

    max_bytes: int
    max_expansion: int
    max_line_bytes: int


def get_limits() -> Limits:
    """The limits on files that are read."""
    return Limits(*_core._get_limits())


def set_limits(
    *,
    max_bytes: int | None = None,
    max_expansion: int | None = None,
    max_line_bytes: int | None = None,
) -> None:
    """Changes the given limits, for all threads."""
    given = max_bytes, max_expansion, max_line_bytes
    pairs = zip(given, _core._get_limits(), strict=True)
    _core._set_limits(tuple(old if new is None else new for new, old in pairs))


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.io), "FileNotFoundError"]
