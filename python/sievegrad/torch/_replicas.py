"""Patterns under DistributedDataParallel, which would send every buffer at every step."""

import functools
import gc
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.modules.module import register_module_module_registration_hook
from torch.nn.parallel import DistributedDataParallel

import sievegrad as sg
from sievegrad.torch._indices import HoldsIndices

_wrappers = weakref.WeakKeyDictionary[torch.nn.Module, weakref.ref[DistributedDataParallel]]()


def wrapper_of(layer: torch.nn.Module) -> DistributedDataParallel | None:
    """What averages the layer's gradients, if anything does."""
    return _wrappers[layer]() if layer in _wrappers else None


def _refuse_to_run(caller: str, *_: Any) -> None:
    raise sg.ValueError(
        f"DistributedDataParallel: {caller} has replaced weights, whose gradients this wrapper "
        "would not average. Wrap the model again."
    )


def retire_wrapper(module: torch.nn.Module, caller: str) -> None:
    """For a module whose parameters are no longer those that its wrapper found."""
    if (wrapper := wrapper_of(module)) is not None:
        wrapper.register_forward_pre_hook(functools.partial(_refuse_to_run, caller))


def _broadcast_patterns(layers: list[HoldsIndices], group: Any) -> None:
    """Rank 0's values mean nothing without its pattern, even where no other buffer is sent."""
    buffers = [x for layer in layers for x in layer._indices()]
    extremes = torch.tensor([[x.numel(), -x.numel()] for x in buffers], device=buffers[0].device)
    dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
    if extremes.sum(1).any():
        raise sg.ShapeError(
            "DistributedDataParallel: the ranks' sparse layers store different counts of entries. "
            "Build the model from one seed, or load one state_dict."
        )
    for buffer in buffers:
        dist.broadcast(buffer, dist.get_global_rank(group, 0), group)


def _stop_sending_patterns(wrapper: DistributedDataParallel, _: Any) -> None:
    """Before the first step, and so after the broadcast that starts the ranks alike."""
    for path, module in wrapper.module.named_modules():
        if isinstance(module, HoldsIndices):
            names = (f"{path}.{name}".lstrip(".") for name in module._index_names())
            wrapper.parameters_to_ignore.update(names)
    wrapper._assign_modules_buffers()  # type: ignore[no-untyped-call,unused-ignore]
    vars(wrapper).pop("_sievegrad_hook").remove()


def _on_wrapping(wrapper: torch.nn.Module, name: str, model: torch.nn.Module | None) -> None:
    if not isinstance(wrapper, DistributedDataParallel) or name != "module" or model is None:
        return
    holders = {path: x for path, x in model.named_modules() if isinstance(x, HoldsIndices)}
    layers = [
        layer
        for path, layer in holders.items()
        if "values" in layer._parameters
        and f"{path}.values".lstrip(".") not in wrapper.parameters_to_ignore
    ]
    if layers and "reducer" not in vars(wrapper):  # A later assignment is no collective.
        _broadcast_patterns(layers, wrapper.process_group)
    _wrappers.update(dict.fromkeys(model.modules(), weakref.ref(wrapper)))
    if holders and "_sievegrad_hook" not in vars(wrapper):
        vars(wrapper)["_sievegrad_hook"] = wrapper.register_forward_pre_hook(_stop_sending_patterns)


# DistributedDataParallel has no other way for a submodule to learn that it is being wrapped.
register_module_module_registration_hook(_on_wrapping)
if dist.is_available() and dist.is_initialized():  # Some may be older than this module.
    for _older in gc.get_objects():
        if issubclass(type(_older), DistributedDataParallel):
            _on_wrapping(_older, "module", getattr(_older, "module", None))
