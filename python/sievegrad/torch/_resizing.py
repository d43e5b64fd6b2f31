"""Giving a parameter another shape, when a saved layer stores another count of entries."""

import functools
from collections.abc import Sequence

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import sievegrad as sg
from sievegrad.torch._interception import uncompiled


@uncompiled
def _refuse_stale_state(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    """A fused optimizer would write past the end of its state."""
    for parameter, state in optimizer.state.items():
        shapes = getattr(parameter, "_sievegrad_old_shapes", ())
        if shapes and any(getattr(x, "shape", None) in shapes for x in state.values()):
            raise sg.ValueError(
                "the optimizer's state is for a sparse layer's old pattern, which load_state_dict "
                "has replaced. Load the optimizer's state too, or make a new optimizer."
            )


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_refuse_stale_state)


def resize_parameter(parameter: torch.nn.Parameter, shape: Sequence[int]) -> None:
    """It stays the object that optimizers hold. Its new contents are undefined."""
    _watch_optimizers()
    earlier = {*getattr(parameter, "_sievegrad_old_shapes", ()), tuple(parameter.shape)}
    vars(parameter)["_sievegrad_old_shapes"] = tuple(earlier - {tuple(shape)})
    fresh, parameter.grad = parameter.new_empty(shape), None
    # Only a change of dtype makes PyTorch forget the node that still expects the old shape.
    parameter.data = fresh[:0].to(torch.float64 if fresh.itemsize < 8 else torch.float32)
    parameter.data = fresh
