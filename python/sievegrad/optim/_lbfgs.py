"""L-BFGS. Its iterations run in C++, and call back for each evaluation of the loss."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from sievegrad import _core, _errors
from sievegrad._core import Tensor
from sievegrad.optim._checks import check_keys
from sievegrad.optim._optimizer import Optimizer, Params, _copy_to


def _from_flat_history(entries: dict[str, Any], params: list[Tensor]) -> list[dict[str, Any]]:
    """Each parameter's state, from PyTorch's vectors over all of them."""
    vectors = {}
    if entries["n_iter"]:
        vectors = {"last_step": entries["d"] * entries["t"], "last_grad": entries["prev_flat_grad"]}
        for i, (s, y) in enumerate(zip(entries["old_stps"], entries["old_dirs"], strict=True)):
            vectors |= {f"s{i}": s, f"y{i}": y}
    sizes = [param.numel() for param in params]
    states: list[dict[str, Any]] = [{"step": entries["n_iter"]} for _ in params]
    for name, vector in vectors.items():
        if vector.shape != (sum(sizes),):
            raise _errors.ShapeError(
                f"LBFGS.load_state_dict: the saved vectors have shape {vector.shape}, but the "
                f"parameters have {sum(sizes)} elements."
            )
        for state, param, part in zip(states, params, vector.split(sizes), strict=True):
            state[name] = part.reshape(param.shape)
    states[0] |= {name: entries[name] for name in ("n_iter", "func_evals")}
    return states


class LBFGS(Optimizer):
    """The limited-memory BFGS method, on all stored and present entries as one vector.

    One `step(closure)` takes up to `max_iter` iterations. It ends sooner after `max_eval` calls of
    the closure, when no entry of the gradient exceeds `tolerance_grad`, or when the loss or every
    entry changes by less than `tolerance_change`. With `line_search_fn="strong_wolfe"` it searches
    for each step's length, starting from `lr`. The last `history_size` steps estimate the
    curvature, and each costs twice the parameters' stored values.

    It takes one group, on one device. The first parameter's state counts "n_iter" and "func_evals".

    Note:
        The history lies on the parameters' patterns, so it is saved and follows rewiring like any
        other state.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: Literal["strong_wolfe"] | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        check_keys("LBFGS", param_group, self.defaults, new=True)
        _core._check_lbfgs(self.defaults | param_group, len(self.param_groups) + 1)
        super().add_param_group(param_group)

    def _fitted_group(self, group: dict[str, Any]) -> dict[str, Any]:
        if isinstance(group["line_search_fn"], bool):  # So it is in a checkpoint from C++.
            group["line_search_fn"] = "strong_wolfe" if group["line_search_fn"] else None
        check_keys("LBFGS", group, self.defaults, new=False)
        _core._check_lbfgs(group, 1)
        return group

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        params = list(self._parameters())
        numbers = [n for group in state_dict.get("param_groups", ()) for n in group["params"]]
        # The base class refuses whatever else does not fit.
        if params and "state" in state_dict and len(numbers) == len(params):
            saved = {str(number): entries for number, entries in state_dict["state"].items()}
            states = [_copy_to(params[0].device, dict(saved.get(str(n), {}))) for n in numbers]
            if "old_dirs" in states[0]:
                states = _from_flat_history(states[0], params)
                state_dict = {**state_dict, "state": dict(zip(numbers, states, strict=True))}
            _core._check_lbfgs_states(params, states)
        super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Iterates, and returns the first loss.

        `closure` must clear the gradients, compute the loss, call its `backward` and return it.
        """
        if not callable(closure):
            raise _errors.TypeError("LBFGS.step: needs a closure that computes the loss again.")
        group, params = self.param_groups[0], list(self._parameters())
        check_keys("LBFGS", group, self.defaults, new=False)
        states = [self.state[param] for param in params]
        first_loss = None

        def evaluate() -> float:
            nonlocal first_loss
            if (loss := closure()) is None:
                raise _errors.TypeError("LBFGS.step: the closure must return the loss.")
            first_loss = loss if first_loss is None else first_loss
            states[0]["func_evals"] = states[0].get("func_evals", 0) + 1
            return float(loss.item() if isinstance(loss, Tensor) else loss)

        try:
            _core._lbfgs_step(group, len(self.param_groups), params, states, evaluate)
        finally:
            for counts in states[:1]:
                counts["n_iter"] = counts.get("step", 0)
        return first_loss
