"""Pruning, and rules that change the patterns of sparse parameters during training.

Stored entries are named by their position in `values()`, and unstored ones by coordinates: an int64
tensor of [ndim, count]. In BSR and BSC an entry here is a whole block: counts are of blocks, and
coordinates are those of the index arrays.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from sievegrad import _core, _errors, _types
from sievegrad._core import (
    Tensor,
    layer_densities,
    prune,
    random_replacements,
    random_unstored,
    rewire,
    smallest_entries,
)
from sievegrad.nn import Module
from sievegrad.optim import Optimizer

__all__ = [
    "SET",
    "GradientRecorder",
    "GradualPruning",
    "RigL",
    "layer_densities",
    "prune",
    "random_replacements",
    "random_unstored",
    "rewire",
    "smallest_entries",
    "sparsify",
    "top_replacements",
    "top_unstored_gradients",
]


def sparsify(
    model: Module,
    sparsity: float,
    *,
    distribution: Literal["uniform", "erk", "global"] = "uniform",
    layout: _types.layout = _types.layout.sparse_csr,
    blocksize: Sequence[int] | None = None,
    exclude: Iterable[str] = (),
) -> list[Tensor]:
    """Prunes the modules' `prunable_weights` by magnitude, in place, and returns them.

    Matrices take `layout`, and other weights become COO. `exclude` names parameters or submodules
    that stay. So does a weight that is tied to another kind of parameter, such as an embedding.
    """
    excluded = {exclude} if isinstance(exclude, str) else set(exclude)
    prefixes = tuple(f"{name}." for name in excluded)
    prunable: dict[int, Tensor] = {}
    spared = set()
    for path, module in model._walk():
        offered = set(map(id, module.prunable_weights()))
        excluded.discard(path)
        for name, weight in module._parameters.items():
            dotted = f"{path}.{name}" if path else name
            excluded.discard(dotted)
            if weight is None or id(weight) not in offered or f"{dotted}.".startswith(prefixes):
                spared.add(id(weight))
            else:
                prunable[id(weight)] = weight
    if excluded:
        raise _errors.ValueError(
            f"sparsify: cannot exclude {min(excluded)!r}: no parameter or module has that name."
        )
    weights = [weight for key, weight in prunable.items() if key not in spared]
    if not weights:
        raise _errors.ValueError(
            "sparsify: the model offers no weight. In a layer of your own, define prunable_weights."
        )
    _core._sparsify(weights, sparsity, distribution, layout, blocksize)
    return weights


class GradientRecorder:
    """While it lives, keeps what backward adds to a sparse leaf's `grad` at unstored positions.

    It follows `matmul`, `linear` and convolutions of the weight or its transpose, and penalties on
    magnitudes or squares. After any other use, asking for the largest gradients raises. Clearing
    `grad` forgets the record, or at the next backward pass if the optimizer has stepped by it.
    """

    def __init__(self, weight: Tensor) -> None:
        self._top: Callable[[int, int | None], Tensor]
        self._replacements: Callable[[Tensor, int | None], Tensor]
        self._top, self._replacements = _core._record_gradients(weight)


def top_unstored_gradients(
    recorder: GradientRecorder, count: int, *, candidates: int | None = None
) -> Tensor:
    """The coordinates of the `count` unstored entries with the largest recorded |gradient|.

    A matrix's dense gradient is never held. With `candidates`, just that many entries are scored.
    """
    return recorder._top(count, candidates)


def top_replacements(
    recorder: GradientRecorder, drop: Tensor, *, candidates: int | None = None
) -> Tensor:
    """`top_unstored_gradients` for as many entries as there are positions in `drop`.

    In 2:4 each comes from the dropped entry's group, and `candidates` has no effect.
    """
    return recorder._replacements(drop, candidates)


def _held_by(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _moved_by(optimizer: Optimizer) -> list[Tensor]:
    """A rate of 0 freezes a group while others train. With all at 0, a schedule is passing by."""
    moving = [group for group in optimizer.param_groups if group.get("lr", 1) != 0]
    return [param for group in moving or optimizer.param_groups for param in group["params"]]


class _Schedule:
    def __init__(
        self, rule: str, parameters: list[Tensor], optimizer: Optimizer, settings: tuple[Any, ...]
    ) -> None:
        self._build((rule, parameters, optimizer, settings), _held_by(optimizer))

    def _build(self, recipe: tuple[Any, ...], held: list[Tensor]) -> None:
        rule, parameters, self.optimizer, settings = self._recipe = recipe
        closures = getattr(_core, rule)(parameters, held, *settings)
        self._step, self._state, self._load_state = closures

    def _trained(self) -> list[Tensor]:
        return _moved_by(self.optimizer)

    def step(self) -> bool:
        """Call it after each of the optimizer's steps. True if it changed a pattern.

        Weights that the optimizer does not train are left alone.
        """
        changed: bool = self._step(self._trained())
        if changed:
            self.optimizer.follow_patterns()
        return changed

    def state_dict(self) -> dict[str, Any]:
        """The count of steps, and each weight's stored count at the start."""
        return dict(zip(("steps", "initial_counts"), self._state(), strict=True))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores the result of `state_dict`. Nothing changes if it does not fit."""
        if set(state_dict) != {"steps", "initial_counts"}:
            raise _errors.ValueError(
                f"load_state_dict: {list(state_dict)} is not the state of a sparsity schedule."
            )
        self._load_state(state_dict["steps"], state_dict["initial_counts"])

    # Pickles hold the recipe, so the rules keep their names, and new settings need defaults.
    def __getstate__(self) -> tuple[Any, ...]:
        return self._recipe, self.state_dict()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # The optimizer may not be whole yet, so all parameters count as held until the next step.
        self._build(state[0], state[0][1])
        self.load_state_dict(state[1])


class SET(_Schedule):
    """Every `interval` steps, drops the smallest `drop_fraction` of each sparse parameter's entries
    and grows as many at random, as zeros. The fraction falls along a cosine to 0 at `end_step`."""

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        *,
        interval: int = 100,
        drop_fraction: float = 0.3,
        end_step: int | None = None,
    ) -> None:
        settings = interval, drop_fraction, end_step
        super().__init__("_set", list(model.parameters()), optimizer, settings)

    def _build(self, recipe: tuple[Any, ...], held: list[Tensor]) -> None:
        super()._build(recipe, held)
        self._is_first_step = True
        self._watch(held)

    def _watch(self, held: list[Tensor]) -> None:
        self._is_written = {id(x): _core._watch_writes(x) for x in (*self._recipe[1], *held)}

    def _trained(self) -> list[Tensor]:
        # The zeros that SET grows would stay zeros in a weight that no gradient reaches.
        held, is_written = super()._trained(), self._is_written
        return [x for x in held if id(x) in is_written and is_written[id(x)]()] or held

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores the result of `state_dict`. Nothing changes if it does not fit."""
        super().load_state_dict(state_dict)
        self._is_first_step = True
        self._watch([])

    def step(self) -> bool:
        """Call it after each of the optimizer's steps. True if it changed a pattern.

        A weight is left alone if the optimizer has stepped only others since the last change.
        """
        changed = super().step()
        # What was written before the first step may have been a checkpoint.
        if changed or self._is_first_step:
            self._watch(_held_by(self.optimizer))
        self._is_first_step = False
        return changed


class RigL(_Schedule):
    """As SET, but grows where the last step's |gradient| was largest.

    With `candidates_per_entry`, and on huge layers, it scores a sample of the unstored entries.
    """

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        *,
        interval: int = 100,
        drop_fraction: float = 0.3,
        end_step: int | None = None,
        candidates_per_entry: int | None = None,
    ) -> None:
        settings = interval, drop_fraction, end_step, candidates_per_entry
        super().__init__("_rigl", list(model.parameters()), optimizer, settings)


class GradualPruning(_Schedule):
    """Drops the smallest entries so that sparsity = final + (initial - final) (1 - progress)^3.

    `distribution` shares the final entries out among the trained weights, as in `sparsify`.
    """

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        *,
        final_sparsity: float = 0.9,
        begin_step: int = 0,
        end_step: int = 1000,
        interval: int = 100,
        distribution: Literal["uniform", "erk", "global"] = "uniform",
    ) -> None:
        settings = final_sparsity, begin_step, end_step, interval, distribution
        super().__init__("_gradual_pruning", list(model.parameters()), optimizer, settings)
