"""What the built-in optimizers refuse in a group, since they would not act on it."""

import difflib
import functools
from collections.abc import Collection, Mapping
from typing import Any

from sievegrad import _errors

# Keys that no rule reads, and that change no result: records, and PyTorch's choices of kernel.
_NEUTRAL_KEYS = frozenset({
    "params", "param_names", "initial_lr", "max_lr", "min_lr", "base_momentum", "max_momentum",
    "foreach", "fused", "capturable",
})  # fmt: skip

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
