"""Keeping what a layer's `grad` stands for at unstored positions, for RigL.

The operands of backward are taken inside the operator, so a compiled model needs no other graph
for the steps that are recorded.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

_graph_task = torch._C._current_graph_task_id


@dataclass
class BackwardCall:
    """A call of `linear_backward`. The values, which it does not depend on, are left out."""

    operands: list[torch.Tensor | None]
    needs: list[int]


class Recording:
    """The backward calls that have added to `layer.values.grad` since it was last cleared."""

    def __init__(self, layer: Any) -> None:
        self.layer, self.calls = layer, list[BackwardCall]()
        # Why the calls are not the whole gradient, if they are not.
        self.gap: str | None = None
        # By backward pass, since one that `autograd.grad` runs adds nothing to `grad`.
        self.pending = defaultdict[int, list[BackwardCall | None]](list)
        self._has_added = False
        values = layer.values
        was_trained = values.requires_grad  # A frozen layer may thaw before the next step.
        values.requires_grad_()
        self._hooks = [
            values.register_hook(_unsaved(self._before_adding)),
            values.register_post_accumulate_grad_hook(_unsaved(self._after_adding)),
        ]
        values.requires_grad_(was_trained)
        _recordings.append(self)

    def stop(self) -> None:
        _recordings.remove(self)
        for hook in self._hooks:
            hook.remove()

    def _before_adding(self, _: torch.Tensor) -> None:
        grad = self.layer.values.grad
        self._was_clear = grad is None or not grad.any()

    def _after_adding(self, _: torch.Tensor) -> None:
        if self._was_clear:
            self.calls, self.gap = [], None
        elif not self._has_added:
            self.gap = "its grad holds passes from before this step. Call zero_grad at each step"
        self._has_added = True
        for call in self.pending.pop(_graph_task(), ()):
            if call is None:
                self.gap = (
                    "the loss depends on its `weight` other than through the layer. Put penalties "
                    "on `values`"
                )
            else:
                self.calls.append(call)


def _unsaved(method: Any) -> Any:
    """A hook that PyTorch leaves out of a pickle without a warning."""
    return torch.utils.hooks.unserializable_hook(lambda x: method(x))  # type: ignore[no-untyped-call,unused-ignore]


_recordings: list[Recording] = []


def record_backward(
    indices: Sequence[torch.Tensor], operands: Sequence[torch.Tensor | None], needs: list[int]
) -> None:
    if not _recordings or not needs[-1] & 1:
        return
    storage = indices[-1].untyped_storage()
    for recording in _recordings:
        if recording.layer._indices()[-1].untyped_storage() is storage:
            # They are copies, since a compiled graph reuses its memory.
            kept = [None, *(x if x is None else x.detach().clone() for x in operands[1:])]
            recording.pending[_graph_task()].append(BackwardCall(kept, needs))


def record_other_use(values: torch.Tensor) -> None:
    """Notes a gradient that reaches `values` through the layer's `weight`."""
    for recording in _recordings:
        if recording.layer.values is values:
            recording.pending[_graph_task()].append(None)
