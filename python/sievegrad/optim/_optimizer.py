"""Parameter groups and state."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sievegrad import _core, _errors, _exchange
from sievegrad._core import Tensor
from sievegrad._numpy import is_torch_tensor
from sievegrad.nn._module import clear_gradients

Params = Iterable[Tensor] | Iterable[dict[str, Any]]


def _check_ordered(params: object) -> None:
    if isinstance(params, set | frozenset):
        raise TypeError(
            "params is a set, whose order changes from run to run, so saved state would go to the "
            "wrong parameters. Pass a list."
        )


def _copy_to(device: Any, value: Any) -> Any:
    """A copy of a piece of state, in which each tensor, ours or PyTorch's, is ours on `device`."""
    if is_torch_tensor(value):
        value = _exchange.from_torch(value.cpu())
    if isinstance(value, Tensor):
        return value.detach().to(device, copy=True)
    if type(value) in (list, tuple):
        return type(value)(_copy_to(device, item) for item in value)
    if type(value) is dict:
        return {key: _copy_to(device, item) for key, item in value.items()}
    return copy.deepcopy(value)


def _copy_setting(value: Any) -> Any:
    """PyTorch may hold a rate or a beta as a tensor."""
    if is_torch_tensor(value) and value.numel() == 1:
        return value.item()
    return tuple(map(_copy_setting, value)) if type(value) is tuple else copy.deepcopy(value)


class Optimizer:
    """The base of optimizers: pass the default settings, and define `step`.

    `param_groups` is a list of dicts of "params" and settings; `state` has a dict per parameter.
    """

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or dicts. Put it in a list.")
        _check_ordered(params)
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
        _check_ordered(given)
        params = [given] if isinstance(given, Tensor) else list(given)
        for position, param in enumerate(params):
            if not isinstance(param, Tensor):
                raise TypeError(f"parameter {position} is {type(param).__name__}, not a Tensor.")
        _core._check_new_parameters(params, list(self._parameters()))
        self.param_groups.append(self.defaults | param_group | {"params": params})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates each parameter that has a gradient. Runs `closure` first, for its result."""
        raise NotImplementedError(f"{type(self).__name__} has no step.")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the gradients, or sets them to zero."""
        clear_gradients(self._parameters(), set_to_none)

    def follow_patterns(self) -> None:
        """Moves the state onto each parameter's present pattern, after `sparsity.rewire`.

        It moves every state tensor that has its parameter's shape. Entries that stay keep their
        state, and new ones get 0.

        Note:
            The built-in optimizers do this by themselves at their next step, and `SET`, `RigL` and
            `GradualPruning` call it. Call it when you rewire by hand under an optimizer of your
            own.
        """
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

    def _fitted_group(self, group: dict[str, Any]) -> dict[str, Any]:
        """A group with its loaded settings as it will be kept, or an error."""
        return group

    def _fitted_state(
        self, number: int, param: Tensor, group: dict[str, Any], entries: dict[str, Any]
    ) -> dict[str, Any]:
        """A parameter's loaded state as it will be kept, or an error."""
        for name, value in entries.items():
            held = self.state.get(param, {}).get(name)
            if isinstance(held, Tensor) and isinstance(value, Tensor) and held.shape != value.shape:
                raise _errors.ShapeError(
                    f"load_state_dict: {name!r} of parameter {number} is {value.shape} in the "
                    f"state, but {held.shape} here."
                )
        return entries

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copies in a `state_dict`, ours or PyTorch's. Nothing changes unless all of it fits."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise _errors.ValueError(
                f"load_state_dict: takes 'state' and 'param_groups', not {list(state_dict)}."
            )
        saved_groups = state_dict["param_groups"]
        _core._check_loaded_groups(
            [list(map(str, saved["params"])) for saved in saved_groups],
            list(map(str, state_dict["state"])),
            [len(group["params"]) for group in self.param_groups],
        )
        groups, places = [], {}
        for group, saved in zip(self.param_groups, saved_groups, strict=True):
            settings = {name: _copy_setting(saved[name]) for name in saved if name != "params"}
            groups.append(self._fitted_group(group | settings))
            for number, param in zip(saved["params"], group["params"], strict=True):
                places[str(number)] = param, groups[-1]
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for number, entries in state_dict["state"].items():
            param, group = places[str(number)]
            copied = _copy_to(param.device, dict(entries))
            state[param] = self._fitted_state(number, param, group, copied)
        self.state = state
        for group, fitted in zip(self.param_groups, groups, strict=True):
            group.update(fitted)
