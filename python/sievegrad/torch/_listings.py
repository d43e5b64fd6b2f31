"""From index tensors to a checked pattern with its plans, once for as long as they hold it.

Operators take nothing but tensors, so what they have derived is kept on the indices' storage, and
is freed with it.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

import sievegrad as sg
from sievegrad import _core
from sievegrad.torch._indices import is_shared_with_processes
from sievegrad.torch._sharing import share

_is_copy_on_write = torch._C._is_cow_tensor  # type: ignore[attr-defined,unused-ignore]


@dataclass
class Listing:
    """A pattern, and the order in which the caller lists its entries. See listing.cpp."""

    assemble: Callable[[sg.Tensor], sg.Tensor]
    listed: Callable[[sg.Tensor], sg.Tensor]
    pattern: Callable[[sg.dtype], sg.Tensor]
    averaging: Callable[[sg.Tensor], sg.Tensor]
    spmm_by_heads: Callable[[sg.Tensor, sg.Tensor], sg.Tensor]
    sddmm_by_heads: Callable[[sg.Tensor, sg.Tensor], sg.Tensor]
    softmax_by_heads: Callable[[sg.Tensor, sg.Tensor | None], sg.Tensor]
    count: int
    stored: int  # Below `count` if entries repeat.
    is_canonical: bool
    is_in_cuda_graph: bool = False
    derived: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Known:
    listing: Listing
    description: tuple[Any, ...]
    # The indices as they were. They are kept only once something has seemed to write to them.
    copies: list[torch.Tensor] | None
    mark: object = field(default_factory=object)


def _watch(x: torch.Tensor, mark: object) -> bool:
    """Lets a later call see in constant time, and without waiting for a GPU, that `x` is as it was.

    PyTorch's version counter misses writes through `.data`, by collectives and in inference mode.
    But every write first takes a storage out of the copy-on-write state. So the storage is put
    into that state, with no second user, and therefore nothing is ever copied. Another watch may
    restore the state after a write, but it leaves its own mark.
    """
    storage = x.untyped_storage()
    vars(storage).pop("_sievegrad_mark", None)
    # NumPy, other libraries and other processes write without asking.
    is_lent = not storage.resizable() or hasattr(storage, "_sievegrad_is_lent")
    if not is_lent and not is_shared_with_processes(x):
        with contextlib.suppress(RuntimeError):  # Not every allocator has that state.
            torch._lazy_clone(x)
            vars(storage)["_sievegrad_mark"] = mark
            return True
    return False


def _new_lock() -> None:
    """PyTorch does not guard the state that `_watch` sets. A fork may find the lock held."""
    global _refreshing
    _refreshing = threading.Lock()


_refreshing = threading.Lock()
os.register_at_fork(after_in_child=_new_lock)


def _describe(indices: Sequence[torch.Tensor], form: tuple[Any, ...]) -> tuple[Any, ...]:
    return form, [(x.shape, x.stride(), x.storage_offset(), x.dtype) for x in indices]


def _keep(indices: Sequence[torch.Tensor], known: _Known) -> None:
    if not all([_watch(x, known.mark) for x in indices]) and known.copies is None:
        known.copies = [x.clone() for x in indices]
    vars(indices[-1].untyped_storage())["_sievegrad_known"] = known


def form_of(size: Sequence[int], layout: str, values: torch.Tensor | None) -> tuple[Any, ...]:
    """All but the indices that makes a pattern: its layout, size and blocksize."""
    has_blocks = values is not None and layout in ("sparse_bsr", "sparse_bsc")
    return layout, tuple(size), tuple(values.shape[1:]) if has_blocks else None  # type: ignore[union-attr]


def checked_listing(caller: str, indices: Sequence[torch.Tensor], form: tuple[Any, ...]) -> Listing:
    layout, size, blocksize = form
    members = _core._list_entries(
        caller, [*map(share, indices)], sg.layout(layout), size, blocksize
    )
    return Listing(**members)


def listing_of(caller: str, indices: Sequence[torch.Tensor], form: tuple[Any, ...]) -> Listing:
    """The pattern is checked and planned once, and again when the indices hold another."""
    description = _describe(indices, form)
    known: _Known | None = getattr(indices[-1].untyped_storage(), "_sievegrad_known", None)
    if known is None or known.description != description:
        known = None
    else:
        for x in indices:
            mark = getattr(x.untyped_storage(), "_sievegrad_mark", None)
            if mark is not known.mark or not _is_copy_on_write(x):
                break
        else:
            return known.listing
    with _refreshing:
        if known is None:
            known = _Known(checked_listing(caller, indices, form), description, None)
        elif known.copies is not None and all(map(torch.equal, known.copies, indices)):
            known = _Known(known.listing, description, known.copies)
        else:
            listing = checked_listing(caller, indices, form)
            if known.listing.is_in_cuda_graph:  # Its replays go on reading the old one.
                listing.is_in_cuda_graph, listing.derived["replaced"] = True, known.listing
            known = _Known(listing, description, [x.clone() for x in indices])
        _keep(indices, known)
    return known.listing


def note_pattern(indices: Sequence[torch.Tensor], form: tuple[Any, ...], matrix: sg.Tensor) -> None:
    """For a caller that has just written the pattern of `matrix` to `indices`."""
    with _refreshing:
        _keep(
            indices, _Known(Listing(**_core._list_stored(matrix)), _describe(indices, form), None)
        )
