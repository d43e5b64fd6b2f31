"""What the built-in optimizers refuse in groups and state, since they would not act on it."""

import difflib
import functools
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

from sievegrad import _errors
from sievegrad._core import Tensor

# Keys that no rule reads, and that change no result: records, and PyTorch's choices of kernel.
_NEUTRAL_KEYS = frozenset({"params", "param_names", "initial_lr", "foreach", "fused", "capturable"})

# The options of PyTorch's optimizers, and the names that other libraries have for them.
_OPTIONS = (
    "alpha", "amsgrad", "beta1", "beta2", "betas", "centered", "dampening", "decay",
    "decoupled_weight_decay", "differentiable", "eps", "epsilon", "etas",
    "initial_accumulator_value", "lambd", "learning_rate", "lr", "lr_decay", "maximize", "momentum",
    "momentum_decay", "nesterov", "rho", "step_sizes", "wd", "weight_decay",
)  # fmt: skip

# Those that ask for nothing when they are 0 or False.
_OFF_AT_ZERO = (
    "amsgrad", "centered", "dampening", "decoupled_weight_decay", "differentiable", "lr_decay",
    "maximize", "momentum", "nesterov", "weight_decay",
)  # fmt: skip

# The state of PyTorch's optimizers.
_STATE_NAMES = (
    "acc_delta", "ax", "exp_avg", "exp_avg_sq", "exp_inf", "grad_avg", "max_exp_avg_sq",
    "momentum_buffer", "mu_product", "prev", "square_avg", "sum",
)  # fmt: skip


@functools.lru_cache(maxsize=256)
def _resembles_option(key: str) -> bool:
    return bool(difflib.get_close_matches(key.lower(), _OPTIONS, cutoff=0.85))


def _is_label(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str) for item in items)


def check_keys(rule: str, group: Mapping[str, Any], options: Collection[str], *, new: bool) -> None:
    """Refuses what looks like an option, and is not one of `options`.

    Users and schedules may keep records in a group. Only a `new` one, where a key is most likely
    meant for the optimizer, is held to labels.
    """
    for key, value in group.items():
        if key in options or key in _NEUTRAL_KEYS:
            continue
        if key in _OFF_AT_ZERO and not value:
            continue
        if _resembles_option(str(key)) or (new and not _is_label(value)):
            raise _errors.ValueError(
                f"{rule}: a group has {key}={value!r}, which would have no effect. The options, "
                f"here and in a state from PyTorch, are {', '.join(options)}. Keep a number of "
                "your own under another name, and set it in param_groups afterwards."
            )


def _count_of_steps(where: str, step: Any) -> int:
    """PyTorch holds it as a floating tensor."""
    count = step.item() if isinstance(step, Tensor) and step.numel() == 1 else step
    if not isinstance(count, Real) or not 0 <= float(count) < 2**62 or count % 1:
        raise _errors.ValueError(f"{where} counts {step!r} steps.")
    return int(float(count))


def fitted_state(
    where: str,
    param: Tensor,
    entries: Mapping[str, Any],
    needed: Collection[str],
    optional: Collection[str],
) -> dict[str, Any]:
    """`entries` with a plain count of steps, if a rule with this state can go on from them."""
    state = {name: value for name, value in entries.items() if value is not None}
    if "step" in state:
        state["step"] = _count_of_steps(where, state["step"])
    for name, value in state.items():
        if name in (*needed, *optional, "master", "born"):
            if not isinstance(value, Tensor) or value.is_masked:
                raise _errors.ValueError(f"{where} has a {name!r} that is not a plain tensor.")
            if value.shape != param.shape:
                raise _errors.ShapeError(
                    f"{where} has shape {param.shape}, but its {name!r} has {value.shape}. "
                    "Give the optimizer the saved one's parameters, in the same order."
                )
        elif name in _STATE_NAMES:
            raise _errors.ValueError(
                f"{where} has {name!r}, which is the state of another kind of optimizer."
            )
    if needed and (state.get("step") or any(name in state for name in needed)):
        for name in "step", *needed:
            if name not in state:
                raise _errors.ValueError(
                    f"{where} lacks {name!r}. The state is not whole, or of another optimizer."
                )
    return state
