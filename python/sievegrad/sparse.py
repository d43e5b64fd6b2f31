"""Builders of sparse tensors, and operations that work on their stored entries."""

from collections.abc import Callable, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any

from sievegrad import _calls, _core, _types
from sievegrad._core import Tensor
from sievegrad._core.sparse import *
from sievegrad._creation import as_indices, as_tensor
from sievegrad._grad_mode import decorated
from sievegrad.autograd._check import as_sparse_gradcheck as as_sparse_gradcheck


def mm(mat1: Tensor, mat2: Tensor, reduce: str = "sum") -> Tensor:
    """The "sum", "mean", "amax" or "amin" of mat1[i, k] * mat2[k, j] over the stored k of each row.

    An empty row gives 0. All but "sum" take a sparse `mat1` and a strided `mat2`.

    Note:
        "amax" and "amin" share a gradient equally among ties. They keep one count for each result.
        Only derivatives of a higher order hold every term, which is stored entries x features.
    """
    return _core._sparse_mm(mat1, mat2, {"max": "amax", "min": "amin"}.get(reduce, reduce))


def scatter_mm(blocks: Tensor, others: Tensor, indices: Any, size: int) -> Tensor:
    """Sums matrix products that a list of indices picks.

    It starts from `size` zero matrices, and computes `out[r] += blocks[p] @ others[q]` for each
    triple `(r, p, q)`. So one block can serve in many places, as a shared weight does.

    Args:
        blocks: A strided, floating tensor of [P, m, k].
        others: A strided tensor of [Q, k, n], with the same dtype.
        indices: The triples, as a list or as integers of [count, 3]. They may repeat, and come in
            any order.
        size: The count of matrices in the result.

    Returns:
        A strided tensor of [size, m, n], which is differentiable in both factors.

    Raises:
        IndexError: An index is out of range.

    Note:
        Each call sorts the triples, and copies one block for each. If the list never changes and
        no block is shared, a BSR matrix saves both steps.

    Example:
        >>> blocks, others = sg.tensor([[[2.0]], [[3.0]]]), sg.tensor([[[10.0]]])
        >>> sg.sparse.scatter_mm(blocks, others, [(0, 0, 0), (0, 1, 0), (2, 1, 0)], 3).tolist()
        [[[50.0]], [[0.0]], [[30.0]]]
    """
    triples = as_indices(indices, None if isinstance(indices, Tensor) else blocks.device)
    return _core._sparse_scatter_mm(
        blocks, others, triples if triples.numel() else triples.reshape(0, 3), size
    )


def softmax(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """e^x / sum(e^x) over the stored entries along `dim`, on the same pattern."""
    return _core._sparse_softmax(input.to(dtype) if dtype else input, dim)


def log_softmax(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """The logarithm of `sparse.softmax`, at the stored entries."""
    return _core._sparse_log_softmax(input.to(dtype) if dtype else input, dim)


def sum(
    input: Tensor, dim: int | Sequence[int] | None = None, dtype: _types.dtype | None = None
) -> Tensor:
    """`input.sum(dim)`, under PyTorch's other name."""
    return _core.sum(input.to(dtype) if dtype else input, dim)


class Assembler:
    """Builds sparse tensors on one pattern, from values in an order of your own.

    It sorts and checks the coordinates once. Each call then only places the values, and sums those
    whose coordinates repeat. This suits learnable edge weights and finite elements.

    Args:
        indices: The coordinates, as integers of [dimensions, count].
        size: The shape of the results. Dimensions that `indices` leaves out are dense.
        layout: The sparse layout of the results.
        blocksize: A block's height and width, for BSR and BSC.

    Raises:
        IndexError: A coordinate is out of range.

    Example:
        >>> build = sg.sparse.Assembler([[1, 0, 1], [0, 1, 0]], (2, 2))
        >>> build([1, 2, 4]).to_dense().tolist()
        [[0, 2], [5, 0]]
    """

    def __init__(
        self,
        indices: Any,
        size: Sequence[int],
        *,
        layout: _types.layout = _types.layout.sparse_csr,
        blocksize: Sequence[int] | None = None,
    ) -> None:
        self._settings = as_indices(indices).clone(), tuple(size), layout, blocksize
        self._build: Callable[[Tensor], Tensor] = _core._assembler(*self._settings)

    def __call__(self, values: Any) -> Tensor:
        """Places values on the pattern.

        Args:
            values: A tensor, array or list of [count, dense...], in the order of the coordinates.

        Returns:
            A sparse tensor, which is differentiable in `values`.
        """
        # An array is copied, since the caller may fill it again for the next matrix.
        return self._build(values if isinstance(values, Tensor) else as_tensor(values).clone())

    def __getstate__(self) -> tuple[Any, ...]:
        return self._settings

    def __setstate__(self, settings: tuple[Any, ...]) -> None:
        indices, size, layout, blocksize = settings
        Assembler.__init__(self, indices, size, layout=layout, blocksize=blocksize)


def diags(
    diagonals: Any,
    offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None,
    *,
    layout: _types.layout = _types.layout.sparse_csr,
    blocksize: Sequence[int] | None = None,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """Makes a sparse matrix from its diagonals, as SciPy's `diags` does.

    Args:
        diagonals: A vector for each offset, or one vector if `offsets` is a number. A single
            element is repeated to fill its diagonal.
        offsets: Which diagonals to set. 0 is the main one, and positive ones lie above it.
        shape: The matrix's shape, or None for the square that the first diagonal fits.
        layout: The result's sparse layout.
        blocksize: A block's height and width, for BSR and BSC.
        dtype: The result's dtype, or None to follow the diagonals.

    Returns:
        A sparse matrix, which is differentiable in the diagonals.

    Raises:
        ShapeError: A diagonal has the wrong length.

    Example:
        >>> sg.sparse.diags([-1, 2, -1], [-1, 0, 1], (3, 3)).to_dense().tolist()
        [[2, -1, 0], [-1, 2, -1], [0, -1, 2]]
    """
    steps = as_indices(offsets)
    given = [diagonals] if steps.ndim == 0 else list(diagonals)
    if dtype is None and any(as_tensor(x).dtype is _types.dtype.float64 for x in given):
        dtype = _types.dtype.float64  # So that Python's floats are not rounded on the way.
    parts = [as_tensor(x, dtype) for x in given]
    return _core._sparse_diags(parts, steps.reshape(-1).tolist(), shape, layout, blocksize)


def spdiags(
    diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: _types.layout | None = None
) -> Tensor:
    """As in PyTorch: out[j - offsets[d], j] = diagonals[d, j]. COO by default."""
    steps = offsets.reshape(-1).tolist()
    return _core._sparse_spdiags(diagonals, steps, shape, layout or _types.layout.sparse_coo)


def empty(size: Sequence[int], **options: Any) -> Tensor:
    """Makes a sparse tensor that stores as few entries as its layout allows.

    That is none, except in 2:4, whose values are then uninitialised.

    Args:
        size: The shape.
        **options: The keywords of `sievegrad.empty`. Here `layout` defaults to `sparse_csr`.

    Returns:
        A new tensor.

    Example:
        >>> a = sg.sparse.empty((2, 3))
        >>> a.layout, a.nnz
        (sievegrad.sparse_csr, 0)
    """
    return _core.empty(size, **{"layout": _types.layout.sparse_csr, **options})


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """Makes a sparse identity matrix.

    Args:
        n: The count of rows.
        m: The count of columns, or None for `n`.
        **options: The keywords of `sievegrad.eye`. Here `layout` defaults to `sparse_csr`.

    Returns:
        A matrix that stores ones on its main diagonal.

    Example:
        >>> sg.sparse.eye(2, 3).to_dense().tolist()
        [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
    """
    return _core.eye(n, m, **{"layout": _types.layout.sparse_csr, **options})


class check_sparse_tensor_invariants:
    """A context or decorator that turns the constructors' checks of indices on or off.

    Note:
        - Unlike in PyTorch, the checks are on at the start, and a block sets them for its own
          thread alone.
        - Without them, a wrong index is undefined behaviour. Entries are still sorted and summed,
          and pickles and other libraries' tensors are still checked.
    """

    def __init__(self, enable: bool = True) -> None:
        self._wanted = enable
        self._outer: dict[int, list[bool | None]] = {}  # A stack for each thread.

    @staticmethod
    def is_enabled() -> bool:
        """Whether the checks are on."""
        return _core._invariant_checks_enabled()

    @staticmethod
    def enable() -> None:
        """Turns the checks on, for every thread."""
        _core._set_invariant_checks(True)

    @staticmethod
    def disable() -> None:
        """Turns the checks off, for every thread."""
        _core._set_invariant_checks(False)

    def __enter__(self) -> None:
        outer = _core._swap_thread_invariant_checks(self._wanted)
        self._outer.setdefault(get_ident(), []).append(outer)

    def __exit__(self, *exception: object) -> None:
        if stack := self._outer.get(get_ident()):
            _core._swap_thread_invariant_checks(stack.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return decorated(function, lambda: check_sparse_tensor_invariants(self._wanted))


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.sparse), "as_sparse_gradcheck"]
