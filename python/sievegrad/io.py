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
    r"""Reads an edge list, with lines of `source target [weight]`, as the matrix A[source, target].

    Nodes keep their numbers, edges are not mirrored, and the weights of repeated edges add up.
    Fields lie between spaces, tabs, commas or semicolons, and may be quoted as in CSV. Comments
    start with `#` or `%`. The weight may be NetworkX's dict. `read_matrix` has the rules for all
    text files.

    Args:
        path: The file, which may be gzipped.
        nodes: The side of the matrix. By default it is the largest node number, plus one.
        layout: The layout of the result.
        dtype: The dtype of the result, by default float64.
        weighted: False makes every edge 1, whatever weight its line holds.
        weight: The name of the weights' column, or their key in NetworkX's dict.
        source: The name of the sources' column.
        target: The name of the targets' column.
        columns: Names for all the columns of a file that has none, such as
            `["u", "v", "w", "time"]`.
        header: Whether the first line is a header. It is needed where the file does not show that:
            for numbers that could count the nodes and edges, for two names that do not come again,
            and for pandas' `0,1,2` above lines of another kind.
        return_names: Takes nodes as names in UTF-8, and numbers them in order of first appearance.
            `7` and `07` are then two nodes.

    Returns:
        The square matrix. With `return_names`, the pair of it and the list of the nodes' names.

    Raises:
        IoError: The file is wrong or ambiguous. The error names any option that settles the doubt.

    Note:
        A header names the columns. So does a comment above the first edge, as SNAP and
        `numpy.savetxt` write it. KONECT's first line stands for source, target, weight and time.
        Without the options above, the names decide:

        - The source is `source`, `src` or `from`, or a name made with such a word, as `src_id` and
          `FromNodeId` are. Likewise, the target is `target`, `dst`, `to` or `destination`.
        - Otherwise both are a pair such as `u`, `v` or `node1`, `node2`, or else the only two
          columns that are left, in order.
        - The weight is `weight`, `weights`, `edge_weight`, `w` or `value`.
        - Row numbers, `id`, `index`, `time`, `timestamp` and `date` are skipped. So is any other
          column, once the weights are known.

        It refuses a node above 3,037,000,498, an empty cell, a weight on only some lines, and an
        adjacency list. It also refuses a file that ends within a line, short of the count of edges
        that SNAP's or KONECT's comments give.

    Example:
        >>> with open("roads.csv", "w") as file:
        ...     print("from,to,km", "Bern,Basel,95", "Basel,Chur,205", sep="\n", file=file)
        >>> roads, towns = sg.io.read_edges("roads.csv", weight="km", return_names=True)
        >>> towns, roads[1, 2].item()
        (['Bern', 'Basel', 'Chur'], 205.0)
    """
    listed = columns.split(",") if isinstance(columns, str) else list(columns or [])
    wanted = _types.dtype.float64 if dtype is None else dtype
    options = nodes, layout, wanted, weighted, weight, source, target, listed, header
    return (_core._read_named_edges if return_names else _core._read_edges)(path, options)


class LibsvmData(NamedTuple):
    """What `read_libsvm` returns.

    Attributes:
        features: A CSR matrix with a row for each example.
        labels: A float64 vector. With `multilabel`, a CSR matrix with a 1 at each [example, class].
        query_ids: An int64 vector, or None if the file has no `qid`.
    """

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
    r"""Reads a LIBSVM file, with lines of `label [qid:number] index:value ... [# comment]`.

    A line's indices may come in any order. Pass `zero_based` and `columns` where two files must
    agree, as a training set and a test set must. `read_matrix` has the rules for all text files.

    Args:
        path: The file, which may be gzipped.
        zero_based: Whether index 0 is the first column. By default indices count from 1, unless the
            file uses index 0, has scikit-learn's comment that it is zero-based, or starts with the
            Extreme Classification Repository's line of counts.
        columns: The count of columns. By default it is as many as the largest index needs.
        dtype: The dtype of the features, by default float64.
        multilabel: Whether a line starts with any number of classes, as in `2,7`.

    Returns:
        A `LibsvmData` of the features, the labels and the query ids.

    Raises:
        IoError: The file is wrong, as with an index twice on a line, or a `qid` on only some lines.

    Example:
        >>> with open("train.svm", "w") as file:
        ...     print("1 1:0.5 3:2", "-1 2:4", sep="\n", file=file)
        >>> data = sg.io.read_libsvm("train.svm")
        >>> data.features.to_dense().tolist(), data.labels.tolist()
        ([[0.5, 0.0, 2.0], [0.0, 4.0, 0.0]], [1.0, -1.0])
    """
    wanted = _types.dtype.float64 if dtype is None else dtype
    return LibsvmData(*_core._read_libsvm(path, (zero_based, columns, wanted, multilabel)))


@dataclass(frozen=True)
class Limits:
    """The sizes beyond which every reader refuses a file. `set_limits` changes them.

    Attributes:
        max_bytes: The size of a file's content, once it is uncompressed.
        max_expansion: How many times its size a compressed file may expand to, beyond 1 GiB.
        max_line_bytes: The length of a line of text.
    """

    max_bytes: int
    max_expansion: int
    max_line_bytes: int


def get_limits() -> Limits:
    """Gives the present limits on files that are read.

    Returns:
        A `Limits`.

    Example:
        >>> sg.io.get_limits().max_expansion
        100
    """
    return Limits(*_core._get_limits())


def set_limits(
    *,
    max_bytes: int | None = None,
    max_expansion: int | None = None,
    max_line_bytes: int | None = None,
) -> None:
    """Changes the limits on files that are read, for all threads. A limit that is left out stays.

    The `sievegrad` command has the flags `--max-bytes`, `--max-expansion` and `--max-line-bytes`.

    Args:
        max_bytes: The size of a file's content, once it is uncompressed. At first it is 256 GiB.
        max_expansion: How many times its size a compressed file may expand to, once its content
            passes 1 GiB. At first it is 100. Deflate itself cannot pass 1,032.
        max_line_bytes: The length of a line of text. At first it is 256 MiB.

    Note:
        - A header that promises more than its file can hold is refused before anything is
          allocated, and so is an archive whose members pass a limit. A gzip stream is refused as it
          passes one.
        - Two limits are fixed: a tensor has at most 12 dimensions, and an `.npz` 1,000 members.

    Example:
        >>> before = sg.io.get_limits()
        >>> sg.io.set_limits(max_expansion=1000)
        >>> sg.io.get_limits().max_expansion
        1000
        >>> sg.io.set_limits(max_expansion=before.max_expansion)
    """
    given = max_bytes, max_expansion, max_line_bytes
    pairs = zip(given, _core._get_limits(), strict=True)
    _core._set_limits(tuple(old if new is None else new for new, old in pairs))


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.io), "FileNotFoundError"]
