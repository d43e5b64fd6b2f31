"""Builders of sparse tensors, and operations that work on their stored entries."""

from collections.abc import Callable, Sequence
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
    """
    return _core._sparse_mm(mat1, mat2, {"max": "amax", "min": "amin"}.get(reduce, reduce))


def scatter_mm(blocks: Tensor, others: Tensor, indices: Any, size: int) -> Tensor:
    """Zeros of [size, m, n], with out[r] += blocks[p] @ others[q] for each (r, p, q) in `indices`.

    `blocks` is [P, m, k] and `others` is [Q, k, n]. Triples may repeat, and come in any order.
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
    """Sorts and checks [dimensions, count] coordinates once. Calling it with `count` values, in
    that same order, sums them onto the one pattern, differentiably."""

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
    """A matrix with each vector along the diagonal of its offset, as in SciPy. Differentiable.

    A single element fills its diagonal. Without `shape`, it is the square that the first one fits.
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
    """`sievegrad.empty`, in CSR unless `layout` says otherwise."""
    return _core.empty(size, **{"layout": _types.layout.sparse_csr, **options})


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """`sievegrad.eye`, in CSR unless `layout` says otherwise."""
    return _core.eye(n, m, **{"layout": _types.layout.sparse_csr, **options})


class check_sparse_tensor_invariants:
    """A context or decorator that turns the constructors' checks of indices on or off.

    They are on at the start. Without them, a wrong index is undefined behaviour.
    """

    def __init__(self, enable: bool = True) -> None:
        self._wanted = enable
        self._outer: list[bool] = []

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
        self._outer.append(self.is_enabled())
        _core._set_invariant_checks(self._wanted)

    def __exit__(self, *exception: object) -> None:
        _core._set_invariant_checks(self._outer.pop())

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return decorated(function, lambda: check_sparse_tensor_invariants(self._wanted))


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = [*_calls.public_names(__name__, _core.sparse), "as_sparse_gradcheck"]
