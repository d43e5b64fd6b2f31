"""The checks that come before a module's state is loaded, so that loading cannot stop halfway."""

from collections.abc import Mapping
from typing import Any

from sievegrad import _core, _errors, _exchange
from sievegrad._core import Tensor
from sievegrad._numpy import is_torch_tensor


def takes_new_data(tensor: Tensor, copy: Tensor) -> bool:
    """Whether `copy` replaces the tensor's data, since a write could not change pattern or mask."""
    return tensor.is_sparse or tensor.is_masked or copy.is_masked


def _copy_for(tensor: Tensor, name: str, saved: Any) -> Tensor:
    where = f"load_state_dict: {name!r}"
    if not isinstance(saved, Tensor) and not is_torch_tensor(saved):
        raise TypeError(f"{where} is {type(saved).__name__} in the state, not a tensor.")
    given = saved.detach() if isinstance(saved, Tensor) else _exchange.from_torch(saved)
    _core._check_loadable(name, given, tensor)
    copy: Tensor = given.to(tensor, copy=True)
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
        if first_copy is not copy and not _core._hold_the_same(first_copy, copy):
            raise _errors.ValueError(
                f"load_state_dict: {first_name!r} and {name!r} are tied in the model, but differ "
                "in the state. Untie them, or leave one out and pass strict=False."
            )
    return [(own[name], copy) for name, copy in found.values()]
