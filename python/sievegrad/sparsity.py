"""Pruning, and rules that change the patterns of sparse parameters during training.

Stored entries are named by their position in `values()`, and unstored ones by coordinates: an int64
tensor of [ndim, count]. In BSR and BSC an entry here is a whole block: counts are of blocks, and
coordinates are those of the index arrays.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from sievegrad import _calls, _core, _errors, _exchange, _types
from sievegrad._core import Tensor
from sievegrad._core.sparsity import *
from sievegrad._numpy import is_torch_tensor
from sievegrad.nn import Module
from sievegrad.optim import Optimizer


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
    modules = [
        (path, list(module._parameters.items()), list(module.prunable_weights()))
        for path, module in model._walk()
    ]
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    pruned = _core._sparsify(modules, excluded, sparsity, distribution, layout, blocksize)
    parameters: list[Any] = [weight for _, own, _ in modules for _, weight in own]
    return [parameters[position] for position in pruned]


def densify(model: Module) -> None:
    """Makes every sparse parameter strided, in place and with the same values."""
    _core._densify(list(model.parameters()))


def rewind(model: Module, state_dict: Mapping[str, Any]) -> None:
    """`load_state_dict` that keeps the model's layouts and patterns, as lottery tickets need.

    A sparse tensor takes the state's values at the entries that it stores now. `state_dict()`
    shares the model's memory, so keep a `copy.deepcopy` of it to rewind to.
    """
    laid = dict(state_dict)
    for name, own in model.state_dict().items():
        saved = laid.get(name)
        if is_torch_tensor(saved):
            saved = _exchange.from_torch(saved)
        if isinstance(saved, Tensor):
            laid[name] = _core._laid_like(saved, own)
    model.load_state_dict(laid)


class GradientRecorder:
    """While it lives, keeps what backward adds to a sparse leaf's `grad` at unstored positions.

    It follows `matmul`, `linear` and convolutions of the weight, also after it is transposed,
    split, scaled or normalised, and penalties on magnitudes or squares. After any other use, asking
    for the largest gradients raises. Clearing `grad` forgets the record, or at the next backward
    pass if the optimizer has stepped by it.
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


def _groups_of(optimizer: Optimizer) -> list[tuple[list[Tensor], bool]]:
    return [(group["params"], bool(group.get("lr", 1) != 0)) for group in optimizer.param_groups]


class _Schedule:
    def __init__(self, rule: str, model: Module, optimizer: Optimizer, *settings: Any) -> None:
        named = dict(model.named_parameters())
        self._build((rule, list(named.values()), optimizer, settings), named, _groups_of(optimizer))

    def _build(self, recipe: tuple[Any, ...], names: Iterable[str], groups: list[Any]) -> None:
        rule, parameters, self.optimizer, settings = self._recipe = recipe
        named = list(zip(names, parameters, strict=True))
        self._step, self._state, self._load_state = getattr(_core, rule)(named, groups, *settings)

    def step(self) -> bool:
        """Call it after each of the optimizer's steps. True if it changed a pattern.

        Weights that the optimizer does not train are left alone.
        """
        changed: bool = self._step(_groups_of(self.optimizer))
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
        recipe, saved = state
        parameters = recipe[1]
        # The optimizer may not be whole yet, so all parameters count as held until the next step.
        # A pickle has no names for them, so errors give their positions.
        self._build(recipe, map(str, range(len(parameters))), [(parameters, True)])
        self.load_state_dict(saved)


class SET(_Schedule):
    """Every `interval` steps, drops the smallest `drop_fraction` of each sparse parameter's entries
    and grows as many at random, as zeros. The fraction falls along a cosine to 0 at `end_step`.

    A weight is left alone if the optimizer has stepped only others since the last change.
    """

    def __init__(
        self,
        model: Module,
        optimizer: Optimizer,
        *,
        interval: int = 100,
        drop_fraction: float = 0.3,
        end_step: int | None = None,
    ) -> None:
        super().__init__("_set", model, optimizer, interval, drop_fraction, end_step)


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
        super().__init__("_rigl", model, optimizer, *settings)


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
        super().__init__("_gradual_pruning", model, optimizer, *settings)


# Type checkers would be misled by an `__all__` that they cannot read.
if not TYPE_CHECKING:
    __all__ = _calls.public_names(__name__, _core.sparsity)
