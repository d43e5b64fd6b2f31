"""Parameter groups and state."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sievegrad import _core, _errors
from sievegrad._core import Tensor
from sievegrad.nn._module import clear_gradients

Params = Iterable[Tensor] | Iterable[dict[str, Any]]


class Optimizer:
    """The base of optimizers: pass the default settings, and define `step`.

    `param_groups` is a list of dicts of "params" and settings; `state` has a dict per parameter.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or dicts. Put it in a list.")
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        given: list[Any] = list(params)
        if not given:
            raise _errors.ValueError("the optimizer received no parameters.")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def _parameters(self) -> Iterator[Tensor]:
        return (param for group in self.param_groups for param in group["params"])

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds "params", with settings that differ from the defaults."""
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else list(given)
        seen = set(map(id, self._parameters()))
        for position, param in enumerate(params):
            if not isinstance(param, Tensor):
                raise TypeError(f"parameter {position} is {type(param).__name__}, not a Tensor.")
            if not param.is_leaf:
                raise _errors.ValueError(
                    f"parameter {position} is not a leaf. Call detach() first."
                )
            if id(param) in seen:
                raise _errors.ValueError(f"parameter {position} was given twice.")
            seen.add(id(param))
        self.param_groups.append(self.defaults | param_group | {"params": params})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Runs `closure` first, for its result."""
        raise NotImplementedError(f"{type(self).__name__} has no step.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients, or sets them to zero."""
        clear_gradients(self._parameters(), set_to_none)

    def follow_patterns(self) -> None:
        """Moves state of a parameter's shape onto its present pattern. New entries get 0."""
        for param, state in self.state.items():
            _core._carry_state(param, state)

    def state_dict(self) -> dict[str, Any]:
        """State and groups, with each parameter replaced by its number. Tensors are shared."""
        numbers = {param: number for number, param in enumerate(self._parameters())}
        return {
            "state": {numbers[param]: dict(state) for param, state in self.state.items() if state},
            "param_groups": [
                group | {"params": [numbers[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copies in the result of `state_dict`. Nothing changes if it does not fit."""
        saved = copy.deepcopy(dict(state_dict))
        sizes = [
            [len(group["params"]) for group in groups]
            for groups in (saved["param_groups"], self.param_groups)
        ]
        if sizes[0] != sizes[1]:
            raise _errors.ValueError(
                f"load_state_dict: groups of {sizes[0]} do not fit {sizes[1]}."
            )
        numbers = (number for group in saved["param_groups"] for number in group["params"])
        params = dict(zip(numbers, self._parameters(), strict=True))
        state = {params[number]: entries for number, entries in saved["state"].items()}
        for param, entries in state.items():
            for name, value in entries.items():
                if isinstance(value, Tensor):
                    entries[name] = value.to(param.device)
        self.state = defaultdict(dict, state)
        for group, settings in zip(self.param_groups, saved["param_groups"], strict=True):
            group.update(settings, params=group["params"])
