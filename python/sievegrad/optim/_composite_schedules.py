"""Schedules that step others, in turn or together."""

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from sievegrad import _errors
from sievegrad.optim._optimizer import Optimizer
from sievegrad.optim._plateau import ReduceLROnPlateau
from sievegrad.optim._schedule import LRScheduler


class _Composite(LRScheduler):
    """A schedule that steps others."""

    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers or any(each.optimizer is not optimizer for each in schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}: takes one or more schedules, all of its own optimizer."
            )
        if any(isinstance(each, ReduceLROnPlateau) for each in schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}: cannot give ReduceLROnPlateau its metric. Step that one "
                "by itself."
            )
        self.optimizer, self._schedulers = optimizer, list(schedulers)

    def _rewind(self, last_epoch: int) -> None:
        super()._rewind(last_epoch)
        for scheduler in self._schedulers:
            scheduler._rewind(last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        parts = state.get("_schedulers", ())
        if len(parts) != len(self._schedulers):
            raise _errors.ValueError(
                f"{type(self).__name__}.load_state_dict: the state is of {len(parts)} schedules, "
                f"not {len(self._schedulers)}."
            )
        for scheduler, part in zip(self._schedulers, parts, strict=True):
            scheduler._check_state(part)

    def _take_state(self, state: dict[str, Any]) -> None:
        for scheduler, part in zip(self._schedulers, state.pop("_schedulers"), strict=True):
            scheduler.load_state_dict(part)
        super()._take_state(state)


class SequentialLR(_Composite):
    """Each schedule in turn, from the initial rate at each milestone. Step this one alone."""

    _settings = "_schedulers", "milestones"

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        if len(schedulers) != len(milestones) + 1 or list(milestones) != sorted(milestones):
            raise _errors.ValueError(
                "SequentialLR: takes schedules, and an ascending milestone between each two."
            )
        super().__init__(optimizer, schedulers)
        self.milestones, self.last_epoch = list(milestones), last_epoch
        for scheduler in self._schedulers:
            scheduler._rewind(scheduler.last_epoch - 1)
        self._set_rates(self.base_lrs)
        self._initial_step()

    def _in_turn(self, steps: int) -> LRScheduler:
        return self._schedulers[bisect.bisect_right(self.milestones, steps)]

    def _initial_step(self) -> None:
        self.last_epoch += 1
        self._in_turn(0)._initial_step()
        self._last_lr = self._present_rates()

    def step(self) -> None:
        self.last_epoch += 1
        scheduler = self._in_turn(self.last_epoch)
        if self.last_epoch in self.milestones:
            scheduler._restart()
        else:
            scheduler.step()
        self._last_lr = self._present_rates()

    def _check_state(self, state: Mapping[str, Any]) -> None:
        super()._check_state(state)
        if not state.keys() & {"milestones", "_milestones"}:
            raise _errors.ValueError(
                "SequentialLR.load_state_dict: the state has no milestones, "
                "so it is of another kind of schedule."
            )

    def _take_state(self, state: dict[str, Any]) -> None:
        if "_milestones" in state:  # PyTorch's name.
            state["milestones"] = state.pop("_milestones")
        super()._take_state(state)


class ChainedScheduler(_Composite):
    """All the schedules at every step, in their order. Step this one alone."""

    _settings = ("_schedulers",)

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        if not schedulers:
            raise _errors.ValueError("ChainedScheduler: takes one or more schedules.")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)
        self.last_epoch, self._last_lr = 0, self._present_rates()

    def _initial_step(self) -> None:
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = self._present_rates()

    def step(self) -> None:
        self.last_epoch += 1
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._present_rates()
