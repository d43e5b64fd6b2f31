"""The checks that come before a module's state is loaded, so that loading cannot stop halfway."""

from collections.abc import Mapping
from typing import Any

from sievegrad import _core, _errors, _exchange
from sievegrad._core import Tensor


def is_torch_tensor(value: object) -> bool:
    """Asks without importing PyTorch."""
    return any(
        (kind.__module__, kind.__name__) == ("torch", "Tensor") for kind in type(value).__mro__
    )


def takes_new_data(tensor: Tensor, copy: Tensor) -> bool:
    """Whether `copy` replaces the tensor's data, since a write could not change pattern or mask."""
    return tensor.is_sparse or tensor.is_masked or copy.is_masked


def _hold_the_same(a: Tensor, b: Tensor) -> bool:
    """NaN equals NaN here."""
    if a.is_meta:
        return True
    if a.is_masked or b.is_masked:
        same_mask = a.is_masked == b.is_masked and _core.equal(a.get_mask(), b.get_mask())
        return same_mask and _hold_the_same(a.get_data(), b.get_data())
    if _core.equal(a, b):
        return True
    return a.is_floating_point() and _core.allclose(a, b, rtol=0, atol=0, equal_nan=True)


def _copy_for(tensor: Tensor, name: str, saved: Any) -> Tensor:
    where = f"load_state_dict: {name!r}"
    if not isinstance(saved, Tensor) and not is_torch_tensor(saved):
        raise TypeError(f"{where} is {type(saved).__name__} in the state, not a tensor.")
    given = saved.detach() if isinstance(saved, Tensor) else _exchange.from_torch(saved)
    if (given.layout, given.shape) != (tensor.layout, tensor.shape):
        raise _errors.ShapeError(
            f"{where} is {given.layout.name} {given.shape} in the state, "
            f"but {tensor.layout.name} {tensor.shape} in the model."
        )
    if tensor.is_meta != given.is_meta:
        raise _errors.DeviceError(
            f"{where} is on {given.device} in the state, but on {tensor.device} in the model, and "
            "the meta device holds no values. Load a real state into a model on a real device."
        )
    copy: Tensor = given.to(tensor, copy=True)
    may_change = not tensor.is_floating_point() and given.dtype != tensor.dtype
    if may_change and not _hold_the_same(given, copy.to(given)):
        raise _errors.DTypeError(
            f"{where} is {tensor.dtype.name} in the model, "
            f"which cannot hold the state's {given.dtype.name} values."
        )
    if takes_new_data(tensor, copy):
        if not tensor.is_leaf:
            raise _errors.AutogradError(
                f"{where} is the result of an operation in the model. Register a detach() of it."
            )
    elif tensor.numel() and any(
        step == 0 and size > 1 for step, size in zip(tensor.stride(), tensor.shape, strict=True)
    ):
        raise _errors.ValueError(
            f"{where} is expanded in the model, so it cannot be written. Register a clone() of it."
        )
    return copy


def copies_to_load(
    own: Mapping[str, Tensor], state: Mapping[str, Any]
) -> list[tuple[Tensor, Tensor]]:
    """Each of a model's tensors that `state` names, once, with a copy of its new value."""
    found: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in own.items():
        if name not in state:
            continue
        copy = _copy_for(tensor, name, state[name])
        first_name, first_copy = found.setdefault(id(tensor), (name, copy))
        if first_copy is not copy and not _hold_the_same(first_copy, copy):
            raise _errors.ValueError(
                f"load_state_dict: {first_name!r} and {name!r} are tied in the model, but differ "
                "in the state. Untie them, or leave one out and pass strict=False."
            )
    return [(own[name], copy) for name, copy in found.values()]
