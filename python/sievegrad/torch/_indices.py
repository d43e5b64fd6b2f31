"""The buffers that hold a pattern in a PyTorch module."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import torch
from torch.utils._pytree import tree_map_only

import sievegrad as sg

as_plain_tensors = torch._C.DisableTorchFunctionSubclass

_data: Any = torch.Tensor.data
_CANNOT_AVERAGE = (
    "the indices are another pattern's, and layers with different patterns cannot be averaged. "
    "Pass the average to SET or RigL in averages=, or start it anew. To copy a layer, copy its "
    "values first."
)
_PROXY = torch._C._TorchDispatchModeKey.PROXY
_KEEPS_CLASS = torch.Tensor.detach, torch.Tensor.clone, torch.Tensor.to, _data.__get__


def check_same_indices(indices: torch.Tensor, average: torch.Tensor) -> None:
    """An average of equal indices differs from them by rounding alone. Any other is no pattern."""
    tolerance = 4 * torch.finfo(average.dtype).eps
    if average.shape != indices.shape or not torch.allclose(
        average.to(indices.device, torch.float64), indices.double(), rtol=tolerance, atol=0
    ):
        raise sg.ValueError(_CANNOT_AVERAGE)


_holders = weakref.WeakSet["HoldsIndices"]()


def holder_of(indices: torch.Tensor) -> "HoldsIndices | None":
    """The layer that has these indices among its buffers."""
    with as_plain_tensors():
        storage = indices.untyped_storage()
        owning = (
            x for x in list(_holders) for own in x._indices() if own.untyped_storage() is storage
        )
        return next(owning, None)


def _check_values_came_along(target: torch.Tensor, source: torch.Tensor) -> None:
    """A moving average mixes the values of two layers, and copies the indices of one."""
    if target.shape != source.shape or target.is_meta or target.equal(source.to(target)):
        return
    own, other = (getattr(holder_of(x), "values", None) for x in (target, source))
    if own is not None and other is not None and not own.equal(other.to(own)):
        raise sg.ValueError(_CANNOT_AVERAGE)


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
                if isinstance(source, Indices) and not torch.compiler.is_compiling():
                    _check_values_came_along(args[0], source)
            if func is torch.Tensor.__dlpack__:
                vars(args[0].untyped_storage())["_sievegrad_is_lent"] = True
            if not torch.compiler.is_compiling() and torch._C._get_dispatch_mode(_PROXY):
                args = tree_map_only(Indices, _traceable, args)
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


def _traceable(x: torch.Tensor) -> torch.Tensor:
    """`make_fx` takes a subclass as an input, but not as a constant."""
    from torch.fx.experimental.proxy_tensor import has_proxy_slot

    mode: Any = torch._C._get_dispatch_mode(_PROXY)
    if has_proxy_slot(x, mode.tracer):
        return x
    with torch._C._DisableTorchDispatch():
        return x.detach()


def as_indices(x: torch.Tensor) -> torch.Tensor:
    """A plain integer tensor as `Indices`, on the same memory."""
    if type(x) is not torch.Tensor or x.is_floating_point():
        return x
    return torch.Tensor._make_subclass(Indices, x)


def is_shared_with_processes(x: torch.Tensor) -> bool:
    return x.is_cpu and x.untyped_storage().is_shared()  # type: ignore[no-untyped-call,unused-ignore]


def own_indices(x: torch.Tensor) -> torch.Tensor:
    """A copy as `Indices`, which a trace that is under way can follow."""
    if torch.compiler.is_compiling():
        return x.clone()
    with torch.inference_mode(False), as_plain_tensors():  # It may later be used in training.
        copy = x.clone(memory_format=torch.contiguous_format)
    if type(copy) is torch.Tensor:
        copy.__class__ = Indices
    return copy


class HoldsIndices(torch.nn.Module):
    """A module whose index buffers stay `Indices` through casts, copies and loading."""

    def _enlist(self) -> None:
        """Lets `holder_of` find it, if it has values that belong to the pattern."""
        if "values" in self._parameters:
            _holders.add(self)

    def _index_names(self) -> Sequence[str]:
        raise NotImplementedError

    def _indices(self) -> list[torch.Tensor]:
        buffers: dict[str, Any] = self._buffers
        return [buffers[name] for name in self._index_names()]

    def register_buffer(
        self, name: str, tensor: torch.Tensor | None, persistent: bool = True
    ) -> None:
        is_pattern = name in ("crow_indices", "col_indices", "indices")
        if tensor is not None and is_pattern and not torch.compiler.is_compiling():
            tensor = as_indices(tensor)
        super().register_buffer(name, tensor, persistent)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The indices follow a move, but not a cast, which `type()` applies to integers too."""
        before = self._indices()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call,unused-ignore]
        for name, old, new in zip(self._index_names(), before, self._indices(), strict=True):
            self._buffers[name] = as_indices(new if new.dtype == old.dtype else old.to(new.device))
        return self

    def _adopt_loaded_indices(self) -> None:
        """Loaded tensors lie in memory whose writes cannot be watched, so they are copied."""
        for name, loaded in zip(self._index_names(), self._indices(), strict=True):
            stays = loaded.untyped_storage().resizable() or is_shared_with_processes(loaded)
            self._buffers[name] = as_indices(loaded if stays else loaded.clone())

    def _prepare_to_load(self, state_dict: dict[str, Any], prefix: str) -> None:
        for name, own in zip(self._index_names(), self._indices(), strict=True):
            saved = state_dict.get(prefix + name)
            if saved is not None and saved.is_floating_point():  # An average of states.
                check_same_indices(own, saved)
                state_dict[prefix + name] = own.clone()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        self._prepare_to_load(state_dict, prefix)
        for name in self._index_names():  # They are what was saved, and no average's.
            if isinstance(state_dict.get(prefix + name), Indices):
                state_dict[prefix + name] = _plain(state_dict[prefix + name])
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._adopt_loaded_indices()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call,unused-ignore]
        self._adopt_loaded_indices()
        self._enlist()
