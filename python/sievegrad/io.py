"""Other programs' files, the limits on reading them, and pictures of patterns."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from sievegrad import _core, _types
from sievegrad._core import (
    Tensor,
    pattern_svg,
    pattern_text,
    read_edges,
    read_idx,
    read_integers,
    read_matrix,
    write_matrix,
)
from sievegrad._errors import FileNotFoundError

__all__ = [
    "FileNotFoundError",
    "LibsvmData",
    "Limits",
    "get_limits",
    "pattern_svg",
    "pattern_text",
    "read_edges",
    "read_idx",
    "read_integers",
    "read_libsvm",
    "read_matrix",
    "set_limits",
    "write_matrix",
]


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
) -> LibsvmData:
    """Lines of `label [qid:number] index:value ...`, by default as float64.

    Without `zero_based`, indices count from 1 unless the file uses index 0.
    """
    wanted = _types.dtype.float64 if dtype is None else dtype
    return LibsvmData(*_core._read_libsvm(os.fspath(path), zero_based, columns, wanted))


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
    _core._set_limits(*(old if new is None else new for new, old in pairs))
