"""The operators of `torch.ops.sievegrad`.

PyTorch's saved programs and compiler caches hold their names and arguments, those of the backward
operators too. So arguments are only ever added at the end, with defaults.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

import sievegrad as sg
from sievegrad import _core
from sievegrad.torch._listings import Listing
from sievegrad.torch._operator import Operator
from sievegrad.torch._recording import record_backward

Size = Sequence[int]


def _checked(name: str, listing: Listing, values: sg.Tensor, may_repeat: bool = True) -> sg.Tensor:
    if not may_repeat and listing.stored < listing.count:
        raise sg.ValueError(
            f"{name}: {listing.count - listing.stored} of the entries repeat an earlier one, and "
            "only sums and solves add such entries up. Remove them, as indices.unique(dim=1) does."
        )
    if len(values) != listing.count:
        raise sg.ShapeError(f"{name}: there are {listing.count} entries, but {len(values)} values.")
    return values


def _linear_shape(
    values: torch.Tensor, x: torch.Tensor, bias: torch.Tensor | None, size: Size
) -> Size:
    if x.ndim == 0 or x.shape[-1] != size[1]:
        raise sg.ShapeError(
            f"linear: a weight of {list(size)} takes an input of [..., {size[1]}], "
            f"not {list(x.shape)}."
        )
    return *x.shape[:-1], size[0]


def check_layer_indices(listing: Listing) -> Listing:
    if not listing.is_canonical:
        raise sg.ValueError("SparseLinear: each row's col_indices must ascend, without repeats.")
    return listing


def _linear(listing: Listing, values: sg.Tensor, x: sg.Tensor, bias: sg.Tensor | None) -> sg.Tensor:
    weight = check_layer_indices(listing).assemble(_checked("linear", listing, values))
    return _core.linear(x, weight, bias)


linear = Operator(
    "linear",
    ["Tensor values", "Tensor input", "Tensor? bias"],
    [],
    _linear_shape,
    _linear,
    is_product=True,
    batch_dim=lambda rank: 0,
    on_backward=record_backward,
)


def _spmm_shape(
    values: torch.Tensor | None, x: torch.Tensor, size: Size, reduce: str, is_canonical: bool
) -> Size:
    if reduce not in ("sum", "mean", "amax", "amin"):
        raise sg.ValueError(f"spmm: reduce is {reduce!r}, not 'sum', 'mean', 'amax' or 'amin'.")
    if is_canonical and (reduce != "sum" or values is None or values.ndim != 1):
        raise sg.ValueError("spmm: values in canonical order are a vector, and are only summed.")
    if x.ndim == 0 or x.shape[0] != size[1]:
        raise sg.ShapeError(
            f"spmm: a matrix of {list(size)} takes an x with {size[1]} rows, not {list(x.shape)}."
        )
    if values is not None and values.ndim == 2 and (x.ndim < 3 or x.shape[1] != values.shape[1]):
        raise sg.ShapeError(
            f"spmm: values of {list(values.shape)} are for {values.shape[1]} heads, and need an x "
            f"of [columns, heads, features], not {list(x.shape)}."
        )
    return size[0], *x.shape[1:]


def _spmm(
    listing: Listing, values: sg.Tensor | None, x: sg.Tensor, reduce: str, is_canonical: bool
) -> sg.Tensor:
    if values is None:
        values = sg.ones(listing.count, dtype=x.dtype, device=x.device)
    if not is_canonical:
        _checked(f"spmm by {reduce}", listing, values, may_repeat=reduce == "sum")
    if reduce == "mean":
        if values.dtype is x.dtype and x.element_size() == 2:  # A half cannot hold 1 / count.
            return _spmm(listing, values.float(), x.float(), reduce, is_canonical).to(x.dtype)
        values, reduce = listing.averaging(values), "sum"
    if values.ndim == 2 and reduce == "sum":
        y = listing.spmm_by_heads(values, x.reshape(*x.shape[:2], math.prod(x.shape[2:])))
    elif values.ndim == 2:
        pairs = zip(values.unbind(1), x.unbind(1), strict=True)
        y = sg.stack([_spmm(listing, *pair, reduce, False) for pair in pairs], 1)
    else:
        own = listing.pattern(values.dtype).with_values if is_canonical else listing.assemble
        how: Any = reduce
        y = sg.sparse.mm(own(values), x.reshape(len(x), math.prod(x.shape[1:])), how)
    return y.reshape(len(y), *x.shape[1:])


spmm = Operator(
    "spmm",
    ["Tensor? values", "Tensor x"],
    ["str reduce", "bool is_canonical"],
    _spmm_shape,
    _spmm,
    is_product=True,
    batch_dim=lambda rank: rank,
)


def _sddmm_shape(u: torch.Tensor, v: torch.Tensor, size: Size, count: int) -> Size:
    if u.ndim not in (2, 3) or u.shape[1:] != v.shape[1:] or (u.shape[0], v.shape[0]) != (*size,):
        raise sg.ShapeError(
            f"sddmm: a matrix of {list(size)} takes u and v of [{size[0]}, ...] and "
            f"[{size[1]}, ...], which end in the same [features] or [heads, features], "
            f"not {list(u.shape)} and {list(v.shape)}."
        )
    return count, *u.shape[1:-1]


def _sddmm(listing: Listing, u: sg.Tensor, v: sg.Tensor, count: int) -> sg.Tensor:
    if u.ndim == 3:
        return listing.sddmm_by_heads(u, v)
    return listing.listed(sg.sparse.sampled_addmm(listing.pattern(u.dtype), u, v.t(), beta=0))


sddmm = Operator(
    "sddmm", ["Tensor u", "Tensor v"], ["SymInt count"], _sddmm_shape, _sddmm, is_product=True
)


def _softmax(listing: Listing, values: sg.Tensor, result: sg.Tensor | None) -> sg.Tensor:
    _checked("softmax", listing, values, may_repeat=False)
    if values.ndim == 2:
        return listing.softmax_by_heads(values, result)
    return listing.listed(sg.sparse.softmax(listing.assemble(values), 1))


softmax = Operator(
    "softmax", ["Tensor values"], [], lambda values, size: values.shape, _softmax, takes_result=True
)


def _solve_shape(
    values: torch.Tensor, b: torch.Tensor, guess: Any, size: Size, left: bool, *settings: Any
) -> Size:
    if size[0] != size[1] or b.ndim == 0 or b.shape[-2 if left and b.ndim > 1 else -1] != size[0]:
        raise sg.ShapeError(
            f"solve: the matrix must be square, and b must have as many "
            f"{'rows' if left else 'columns'}, but they are {list(size)} and {list(b.shape)}."
        )
    return b.shape


def _solve(
    listing: Listing,
    values: sg.Tensor,
    b: sg.Tensor,
    guess: Any,
    result: Any,
    left: bool,
    *settings: Any,
) -> sg.Tensor:
    # The latest factors stay with the pattern, for backward and for further right-hand sides.
    known, solver = listing.derived.get("solver", (None, None))
    if known != settings:
        solver = _core._reused_solver(*settings)
        listing.derived["solver"] = settings, solver

    def flipped(x: Any) -> Any:
        return x if left or x is None or x.ndim < 2 else x.mT

    matrix = listing.assemble(_checked("solve", listing, values))
    start = guess if result is None else result
    found: sg.Tensor = flipped(solver(flipped(matrix), flipped(b), flipped(start)))
    return found


solve = Operator(
    "solve",
    ["Tensor values", "Tensor b", "Tensor? initial_guess"],
    ["bool left", "str method", "float tolerance", "int? max_iterations", "str? preconditioner"],
    _solve_shape,
    _solve,
    takes_result=True,
    keeps_arrays=True,
)


def _logdet_shape(values: torch.Tensor, size: Size) -> Size:
    if size[0] != size[1]:
        raise sg.ShapeError(f"logdet: the matrix must be square, but it is {list(size)}.")
    return ()


def _logdet(listing: Listing, values: sg.Tensor) -> sg.Tensor:
    # The latest factors stay with the pattern, for backward.
    if "logdet" not in listing.derived:
        listing.derived["logdet"] = _core._reused_logdet()
    matrix = listing.assemble(_checked("logdet", listing, values))
    found: sg.Tensor = listing.derived["logdet"](matrix)
    return found


logdet = Operator("logdet", ["Tensor values"], [], _logdet_shape, _logdet, keeps_arrays=True)
