"""Keeping what a layer's `grad` stands for at unstored positions, for RigL.

The operands of backward are taken inside the operator, so a compiled model needs no other graph
for the steps that are recorded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sievegrad.torch._indices import as_plain_tensors, holder_of
from sievegrad.torch._replicas import wrapper_of

_graph_task = torch._C._current_graph_task_id
_engine: Any = torch.autograd.Variable._execution_engine


@dataclass
class BackwardCall:
    """A call of `linear_backward`. The values, which it does not depend on, are left out."""

    operands: list[torch.Tensor | None]
    needs: list[int]
    scale: float = 1


class Recording:
    """The backward calls that have added to `layer.values.grad` since it was last cleared."""

    def __init__(self, layer: Any) -> None:
        self.layer, self.calls = layer, list[BackwardCall]()
        # Why the calls are not the whole gradient, if they are not.
        self.gap: str | None = None
        self.has_added = self._was_clear = False
        # Calls and gaps by backward pass, since one that `autograd.grad` runs adds nothing.
        self._pending: dict[int, list[BackwardCall | str]] = {}
        self._last_grad: torch.Tensor | None = None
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

    def note(self, event: BackwardCall | str) -> None:
        task = _graph_task()
        if task >= 0 and task not in self._pending:
            self._pending[task] = []
            self._before_adding(None)  # PyTorch 2.5 skips that hook under saved_tensors_hooks.
            _engine.queue_callback(lambda: self._pending.pop(task, None))
        self._pending.get(task, []).append(event)

    def _before_adding(self, _: torch.Tensor | None) -> None:
        grad, last = self.layer.values.grad, self._last_grad
        self._was_clear = grad is None or not grad.any()
        # Clipping between two passes changes what the earlier ones count for.
        if not self._was_clear and last is not None and last.any():
            scale = float((grad.double() * last).sum() / last.square().sum())
            for call in self.calls:
                call.scale *= scale
            self._last_grad = grad.detach().double().clone()

    def _after_adding(self, values: torch.Tensor) -> None:
        if self._was_clear:
            self.calls, self.gap = [], None
        elif not self.has_added:
            self.gap = "its grad holds passes from before this step. Call zero_grad at each step"
        self.has_added = True
        for event in self._pending.pop(_graph_task(), ()):
            if isinstance(event, str):
                self.gap = event
            else:
                self.calls.append(event)
        # Between passes, DistributedDataParallel puts the mean in place of this rank's share.
        if wrapper_of(self.layer) is None and values.grad is not None:
            self._last_grad = values.grad.detach().double().clone()


def _unsaved(method: Any) -> Any:
    """A hook that PyTorch leaves out of a pickle without a warning."""
    return torch.utils.hooks.unserializable_hook(lambda x: method(x))  # type: ignore[no-untyped-call,unused-ignore]


_recordings: list[Recording] = []


def _is_of(layer: Any, indices: Sequence[torch.Tensor], size: Sequence[int]) -> bool:
    own = layer._indices()
    if own[-1].untyped_storage() is indices[-1].untyped_storage():
        return True
    # Offloading gives backward a copy of what forward saved.
    return (
        (layer.out_features, layer.in_features) == tuple(size)
        and [(x.shape, x.device) for x in own] == [(x.shape, x.device) for x in indices]
        and holder_of(indices[-1]) is None
        and all(map(torch.equal, own, indices))
    )


def record_backward(
    indices: Sequence[torch.Tensor], size: Sequence[int], operands: Sequence[Any], needs: list[int]
) -> None:
    if not _recordings or not needs[-1] & 1:
        return
    with as_plain_tensors():
        found = [x for x in _recordings if _is_of(x.layer, indices, size)]
    for recording in found:
        values = recording.layer.values.detach().to(operands[0])
        if values.shape == operands[0].shape and values.isclose(operands[0], 0, 0, True).all():
            # They are copies, since a compiled graph reuses its memory.
            kept = [None, *(x if x is None else x.detach().clone() for x in operands[1:])]
            recording.note(BackwardCall(kept, needs))
        else:
            recording.note("it was called with other values than its own. Scale its result instead")


def record_other_use(values: torch.Tensor) -> None:
    """Notes a gradient that reaches `values` through the layer's `weight`."""
    for recording in _recordings:
        if recording.layer.values is values:
            recording.note("the loss reads its `weight`. Put penalties on `values`")
