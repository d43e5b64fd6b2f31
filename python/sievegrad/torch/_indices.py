"""The buffers that hold a pattern in a PyTorch module, and noticing writes to them."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

import sievegrad as sg

as_plain_tensors = torch._C.DisableTorchFunctionSubclass

_data: Any = torch.Tensor.data
_KEEPS_CLASS = torch.Tensor.detach, torch.Tensor.clone, torch.Tensor.to, _data.__get__
_MARK = "_sievegrad_mark"


def check_same_indices(indices: torch.Tensor, average: torch.Tensor) -> None:
    """An average of equal indices differs from them by rounding alone. Any other is no pattern."""
    tolerance = 4 * torch.finfo(average.dtype).eps
    if average.shape != indices.shape or not torch.allclose(
        average.to(indices.device, torch.float64), indices.double(), rtol=tolerance, atol=0
    ):
        raise sg.ValueError(
            "SparseLinear: these floating-point indices are not the layer's. Layers with different "
            "patterns cannot be averaged: start the average anew from the present model."
        )


class Indices(torch.Tensor):
    """An integer buffer that survives the averaging of models.

    A moving average computes in floating point and copies the result back. That truncates, and
    would turn an index of 6.9999995 into 6. It is saved as a plain tensor.
    """

    @classmethod
    def __torch_function__(
        cls,
        func: Any,
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch._foreach_addcdiv_ and len(args) == 3 and not kwargs:
            # PyTorch's equal average, which it cannot compute on integers.
            for target, difference, count in zip(*args, strict=True):
                if isinstance(target, Indices):
                    target.copy_(target + difference / count)
                else:
                    target.addcdiv_(difference, count)
            return args[0]
        with as_plain_tensors():
            if func is torch.Tensor.copy_ and isinstance(args[0], Indices):
                source = args[1] if len(args) > 1 else None
                if isinstance(source, torch.Tensor) and source.is_floating_point():
                    check_same_indices(args[0], source)
                    return args[0]
            result = func(*args, **kwargs)
            keeps = func in _KEEPS_CLASS and isinstance(args[0], Indices)
            return as_indices(result) if keeps else result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)  # type: ignore[no-untyped-call,unused-ignore]

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        return self.clone()

    def __repr__(self) -> str:  # type: ignore[override,unused-ignore]
        return repr(_plain(self))


def _plain(x: torch.Tensor) -> torch.Tensor:
    with as_plain_tensors():
        return x.detach()


def as_indices(x: torch.Tensor) -> torch.Tensor:
    """A plain integer tensor as `Indices`, on the same memory."""
    if type(x) is not torch.Tensor or x.is_floating_point():
        return x
    return torch.Tensor._make_subclass(Indices, x)


def is_shared_with_processes(x: torch.Tensor) -> bool:
    return x.is_cpu and x.untyped_storage().is_shared()  # type: ignore[no-untyped-call,unused-ignore]


class Watch:
    """Shows in constant time, and without waiting for a GPU, that a tensor is as it was.

    PyTorch's version counter misses writes through `.data`, by collectives and in inference mode.
    But every write first takes a storage out of the copy-on-write state. So the storage is put
    into that state, with no second user, and therefore nothing is ever copied.
    """

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self._alias = tensor, _plain(tensor)
        self._storage = self._alias.untyped_storage()
        # Another watch of this storage restores the state after a write, and leaves its own mark.
        self._mark = object()
        # NumPy and other processes write without asking, to storages that are fixed or shared.
        if self._storage.resizable() and not is_shared_with_processes(self._alias):
            with contextlib.suppress(RuntimeError):  # Not every allocator has that state.
                torch._lazy_clone(self._alias)
                setattr(self._storage, _MARK, self._mark)

    def vouches_for(self, tensor: torch.Tensor | None) -> bool:
        """False means only that the contents have to be compared."""
        with as_plain_tensors():
            return (
                tensor is self._tensor
                and getattr(self._storage, _MARK, None) is self._mark
                and torch._C._is_cow_tensor(self._alias)  # type: ignore[attr-defined,unused-ignore]
                and tensor.untyped_storage() is self._storage
                and tensor.is_set_to(self._alias)
            )
