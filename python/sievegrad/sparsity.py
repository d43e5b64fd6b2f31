"""Pruning, and rules that change the patterns of sparse parameters during training.

The functions name a stored entry by its position in `values()`. They name unstored entries by
their coordinates, as an int64 tensor of shape [ndim, count].

In BSR and BSC they work on whole blocks. Counts are of blocks, coordinates are (block row, block
column) as in the index arrays, and a block's magnitude is the sum of its elements' magnitudes.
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
    """Prunes a model's weights by magnitude, in place, and gives them a sparse layout.

    It prunes the weights that modules list in `prunable_weights()`: those of linear layers,
    convolutions, attention and recurrent layers. The parameters stay the same objects, so a
    built-in optimizer that already holds them can go on training them.

    Args:
        model: The model to change.
        sparsity: The share of all the chosen weights' entries to drop, from 0 to 1.
        distribution: How the stored entries are shared among the weights. "uniform" gives each the
            same density, "erk" keeps small weights denser, and "global" keeps the largest
            magnitudes of all weights together. See `layer_densities`.
        layout: The layout for matrices. Other weights, such as a convolution's, become COO.
        blocksize: The height and width of a block, for BSR and BSC.
        exclude: The dotted names of parameters or submodules that stay as they are.

    Returns:
        The weights that were pruned.

    Raises:
        ValueError: A name in `exclude` matches nothing, or the model has no weight to prune.

    Note:
        - A weight that is tied to another kind of parameter, such as an embedding, stays dense.
        - The 2:4 layout takes a sparsity of 0.5 and the uniform distribution.
        - If it raises, the model is unchanged.
        - For a PyTorch model, use `sievegrad.torch.sparsify`.

    Example:
        >>> model = sg.nn.Sequential(sg.nn.Linear(20, 50), sg.nn.ReLU(), sg.nn.Linear(50, 2))
        >>> [weight.nnz for weight in sg.sparsity.sparsify(model, 0.9, exclude=["2"])]
        [100]
        >>> model[0].weight.is_sparse, model[2].weight.is_sparse
        (True, False)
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
    """Makes every sparse parameter of a model strided, in place and with the same values.

    Args:
        model: The model to change. Entries that were not stored become zeros, which then train.

    Example:
        >>> layer = sg.nn.SparseLinear(10, 10, sparsity=0.9)
        >>> sg.sparsity.densify(layer)
        >>> layer.weight.is_sparse, (layer.weight != 0).sum().item()
        (False, 10)
    """
    _core._densify(list(model.parameters()))


def rewind(model: Module, state_dict: Mapping[str, Any]) -> None:
    """Loads earlier values into a model, and keeps its present layouts and patterns.

    A sparse tensor takes the saved values at the entries that it stores now. This is the rewinding
    step of lottery ticket experiments.

    Args:
        model: The model to change.
        state_dict: An earlier state of the model. `state_dict()` shares the model's memory, so keep
            a `copy.deepcopy` of it.

    Example:
        >>> import copy
        >>> layer = sg.nn.Linear(4, 1, bias=False)
        >>> layer.weight.data = sg.tensor([[1.0, 2.0, 3.0, 4.0]])
        >>> early = copy.deepcopy(layer.state_dict())
        >>> layer.weight.data = sg.tensor([[9.0, 0.5, 8.0, 0.5]])  # As if it had been trained.
        >>> _ = sg.sparsity.sparsify(layer, 0.5)
        >>> sg.sparsity.rewind(layer, early)
        >>> layer.weight.to_dense().tolist()
        [[1.0, 0.0, 3.0, 0.0]]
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
    """Records what a sparse weight's gradient would be at the positions that it does not store.

    Make it before `backward`, and then pass it to `top_unstored_gradients` or `top_replacements`.
    While it lives, it keeps the input and the output gradient of each `matmul`, `linear` or
    convolution that adds to the weight's `grad`. It never forms the dense gradient of a matrix.

    Args:
        weight: A sparse leaf that requires grad.

    Raises:
        AutogradError: The weight is not a leaf that requires grad.

    Note:
        - Before its product, the weight may be transposed, split, normalised, or scaled by a
          number, by rows or by columns. A convolution's weight must be COO, and may be scaled by
          output channels.
        - Penalties such as `weight.abs().sum()` and `weight.square().sum()` are allowed, since they
          add nothing at unstored positions. So is clipping the gradient in place.
        - If the weight got a gradient in any other way, as through `weight.to_dense() @ x`, or if a
          hook or a write zeroed a part of it, asking for the largest gradients raises. To freeze
          the first n rows, multiply by `weight[:n].detach()` and by `weight[n:]`.
        - Clearing `grad` forgets the record. If the optimizer has stepped by that gradient, the
          record lasts until the next backward pass, so you may rewire before or after `zero_grad`.

    Example:
        >>> weight = sg.tensor([[1.0, 0.0, 0.0, 0.0]]).to_sparse_csr().requires_grad_()
        >>> recorder = sg.sparsity.GradientRecorder(weight)
        >>> (weight @ sg.tensor([[1.0], [2.0], [-9.0], [3.0]])).sum().backward()
        >>> sg.sparsity.top_unstored_gradients(recorder, 1).tolist()  # Row 0, column 2.
        [[0], [2]]
    """

    def __init__(self, weight: Tensor) -> None:
        self._top: Callable[[int, int | None], Tensor]
        self._replacements: Callable[[Tensor, int | None], Tensor]
        self._top, self._replacements = _core._record_gradients(weight)


def top_unstored_gradients(
    recorder: GradientRecorder, count: int, *, candidates: int | None = None
) -> Tensor:
    """Finds the unstored entries whose recorded gradient is largest in magnitude.

    It scores the positions a tile at a time, in the time of one dense product, and never holds the
    dense gradient of a matrix.

    Args:
        recorder: A `GradientRecorder` that has seen a backward pass.
        count: How many entries to find.
        candidates: If given, only this many random unstored entries are scored, in a time that
            follows their count.

    Returns:
        Their coordinates, as an int64 tensor of shape [ndim, count].

    Raises:
        AutogradError: No backward pass was recorded on the present pattern, or the weight was used
            in a way that the recorder cannot follow.
        ValueError: `count` is more than the unstored entries, or more than `candidates`.

    Note:
        - It ignores the groups of 2:4. Use `top_replacements` for that layout.
        - Under `DataParallel` it sums the gradient over the ranks, so every rank must call it.

    Example:
        >>> weight = sg.tensor([[1.0, 0.0, 0.0, 0.0]]).to_sparse_csr().requires_grad_()
        >>> recorder = sg.sparsity.GradientRecorder(weight)
        >>> (weight @ sg.tensor([[1.0], [2.0], [-9.0], [3.0]])).sum().backward()
        >>> rows, columns = sg.sparsity.top_unstored_gradients(recorder, 2)
        >>> sorted(columns.tolist())
        [2, 3]
    """
    return recorder._top(count, candidates)


def top_replacements(
    recorder: GradientRecorder, drop: Tensor, *, candidates: int | None = None
) -> Tensor:
    """Finds a replacement for each dropped entry, where the recorded gradient is largest.

    In 2:4, each replacement comes from the dropped entry's own group, so the pattern stays valid.
    In the other layouts this is `top_unstored_gradients` for as many entries as are dropped.

    Args:
        recorder: A `GradientRecorder` that has seen a backward pass.
        drop: The positions in `values()` of the entries that will be dropped.
        candidates: If given, only this many random unstored entries are scored. In 2:4 it must
            be at least twice the count of dropped entries, since each has two to choose from.

    Returns:
        The coordinates to pass to `rewire`, as an int64 tensor of shape [ndim, count].

    Raises:
        AutogradError: No backward pass was recorded on the present pattern, or the weight was used
            in a way that the recorder cannot follow.
        ValueError: `candidates` is too small.

    Example:
        >>> weight = sg.tensor([[1.0, 0.0, 0.0, 0.0]]).to_sparse_csr().requires_grad_()
        >>> recorder = sg.sparsity.GradientRecorder(weight)
        >>> (weight @ sg.tensor([[1.0], [2.0], [-9.0], [3.0]])).sum().backward()
        >>> drop = sg.sparsity.smallest_entries(weight, 1)
        >>> sg.sparsity.rewire(weight, drop, sg.sparsity.top_replacements(recorder, drop))
        >>> weight.col_indices().tolist()
        [2]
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
        """Counts one step, and changes the patterns if an update is due.

        Call it after each step of the optimizer, before or after the `zero_grad` that follows.

        Returns:
            Whether a pattern changed.

        Note:
            It leaves a weight alone if it is frozen, if the optimizer does not hold it, or if its
            group has a learning rate of 0 while other groups train.
        """
        changed: bool = self._step(_groups_of(self.optimizer))
        if changed:
            self.optimizer.follow_patterns()
        return changed

    def state_dict(self) -> dict[str, Any]:
        """Returns what the rule needs to resume. The patterns are in the model's own state.

        Returns:
            A dict of "steps", the count of steps so far, and "initial_counts", each sparse weight's
            count of stored entries at the start.
        """
        return dict(zip(("steps", "initial_counts"), self._state(), strict=True))

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a saved state. Load the model's state first.

        Args:
            state_dict: A result of `state_dict`.

        Raises:
            ValueError: The state does not fit the model. Nothing has changed then.
        """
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
    """Sparse evolutionary training: replaces the smallest entries with random new ones.

    Call `step()` after each step of the optimizer. Every weight keeps its count of stored entries.
    Entries that stay keep their optimizer state, and new ones start at zero with zero state.

    Args:
        model: A model with sparse parameters. Linear layers may have any sparse layout, and
            convolutions are COO.
        optimizer: The optimizer that trains them.
        interval: The count of steps between updates.
        drop_fraction: The share of a weight's stored entries that one update replaces.
        end_step: If given, that share falls along a cosine to 0 at this step, and the patterns then
            stay fixed.

    Raises:
        ValueError: The model has no sparse parameter, or the optimizer holds none of them.

    Note:
        - It leaves alone a weight that no gradient reaches: one that the optimizer has not stepped
          since the last change, though it has stepped others.
        - In BSR and BSC it replaces whole blocks.
        - In 2:4 each new entry is one of the two unstored ones of the dropped entry's group. The
          pattern stays valid, though not necessarily when it is transposed.
        - It can be pickled.

    Example:
        >>> layer = sg.nn.SparseLinear(10, 10, sparsity=0.8)
        >>> optimizer = sg.optim.SGD(layer.parameters(), lr=0.1)
        >>> rule = sg.sparsity.SET(layer, optimizer, interval=2)
        >>> for _ in range(2):
        ...     optimizer.zero_grad()
        ...     layer(sg.randn(8, 10)).square().mean().backward()
        ...     optimizer.step()
        ...     print(rule.step(), layer.weight.nnz)
        False 20
        True 20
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
    """Replaces the smallest entries with new ones where the gradient is largest.

    Call `step()` after each step of the optimizer. Every weight keeps its count of stored entries.
    Entries that stay keep their optimizer state, and new ones start at zero with zero state.

    An update scores all unstored positions a tile at a time. That takes the time of one dense
    product, but never holds the dense gradient.

    Args:
        model: A model with sparse parameters. Linear layers may have any sparse layout, and
            convolutions are COO.
        optimizer: The optimizer that trains them.
        interval: The count of steps between updates.
        drop_fraction: The share of a weight's stored entries that one update replaces.
        end_step: If given, that share falls along a cosine to 0 at this step, and the patterns then
            stay fixed.
        candidates_per_entry: If given, an update scores only this many random positions for each
            entry that it grows. By default it scores all, except in a weight of over 2^26 positions
            that stores under a thousandth of them, where this is 10. In 2:4 an entry has just two
            positions to choose from, and 1 is refused.

    Raises:
        ValueError: The model has no sparse parameter, or the optimizer holds none of them.
        AutogradError: From `step`, if a weight was used in a way that `GradientRecorder` cannot
            follow, as in `weight.to_dense() @ x`. No pattern has changed then.

    Note:
        - The gradient is that of every backward pass since `zero_grad`. A weight that no gradient
          reaches is left alone.
        - It treats blocks and 2:4 as `SET` does, and can be pickled too.

    Example:
        >>> weight = sg.tensor([[0.1, 0.0, 0.0, 0.0]]).to_sparse_csr()
        >>> layer = sg.nn.SparseLinear.from_weight(weight)
        >>> optimizer = sg.optim.SGD(layer.parameters(), lr=0.1)
        >>> rigl = sg.sparsity.RigL(layer, optimizer, interval=1, drop_fraction=1.0)
        >>> layer(sg.tensor([[0.0, 1.0, 0.0, 5.0]])).sum().backward()
        >>> optimizer.step()
        >>> rigl.step(), layer.weight.col_indices().tolist()
        (True, [3])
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
    """Raises the sparsity during training, by dropping the smallest entries.

    Call `step()` after each step of the optimizer. Each weight's sparsity follows the cubic
    final + (initial - final) (1 - progress)^3, where progress runs from 0 at `begin_step` to 1 at
    `end_step`. To start from a dense model, first call `sparsify(model, 0)`.

    Args:
        model: A model with sparse parameters. Linear layers may have any sparse layout, and
            convolutions are COO.
        optimizer: The optimizer that trains them.
        final_sparsity: The share of the trained weights' entries that is gone at the end.
        begin_step: The step at which pruning starts.
        end_step: The step at which it reaches `final_sparsity`.
        interval: The count of steps between updates.
        distribution: How the final entries are shared among the trained weights, as in `sparsify`.

    Raises:
        ValueError: The model has no sparse parameter, or the optimizer holds none of them.
        LayoutError: A weight is 2:4, which always stores half of its entries.

    Note:
        In BSR and BSC it drops whole blocks. It can be pickled.

    Example:
        >>> layer = sg.nn.Linear(10, 10)
        >>> _ = sg.sparsity.sparsify(layer, 0)
        >>> optimizer = sg.optim.SGD(layer.parameters(), lr=0.1)
        >>> pruning = sg.sparsity.GradualPruning(layer, optimizer, end_step=3, interval=1)
        >>> for _ in range(3):
        ...     optimizer.step()
        ...     print(pruning.step(), layer.weight.nnz)
        True 37
        True 13
        True 10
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
