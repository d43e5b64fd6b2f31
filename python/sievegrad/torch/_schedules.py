"""SET and RigL for a PyTorch model and optimizer.

At a step that is due, each layer is shown to the engine's own schedule as a sparse leaf. What that
makes of the leaf is written back into the layer's tensors, which keep their sizes and identities,
so compiled graphs, optimizers and DistributedDataParallel go on using them.
"""

import weakref
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import torch
import torch.distributed as dist

import sievegrad as sg
from sievegrad import _core
from sievegrad.torch._communicator import ProcessGroupCommunicator
from sievegrad.torch._following import Following
from sievegrad.torch._interception import uncompiled
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._operator import run_passes
from sievegrad.torch._recording import BackwardCall, Recording
from sievegrad.torch._replicas import wrapper_of
from sievegrad.torch._sharing import seeded_by_pytorch, share

_BUCKET_BYTES = 1 << 22


def _innermost(optimizer: Any) -> torch.optim.Optimizer:
    """The optimizer that has the state, inside those of Accelerate, Lightning or ZeRO."""
    for name in "optimizer", "optim":
        if isinstance(inner := getattr(optimizer, name, None), torch.optim.Optimizer):
            return _innermost(inner)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise sg.TypeError(f"expected a torch.optim.Optimizer, not {type(optimizer).__name__}.")
    return optimizer


def _sparse_layers(rule: str, model: torch.nn.Module) -> dict[str, SparseLinear]:
    if not isinstance(model, torch.nn.Module):
        raise sg.TypeError(f"{rule}: expected a torch.nn.Module, not {type(model).__name__}.")
    layers = {name: x for name, x in model.named_modules() if isinstance(x, SparseLinear)}
    owners: dict[int, str] = {}
    for name, layer in layers.items():
        if type(layer._parameters.get("values")) is not torch.nn.Parameter:
            raise sg.ValueError(
                f"{rule}: the values of {name!r} are sharded or parametrized, and cannot be moved."
            )
        for shared in layer.values, layer._indices()[-1].untyped_storage():
            if (first := owners.setdefault(id(shared), name)) != name:
                raise sg.ValueError(
                    f"{rule}: {first!r} and {name!r} share values or indices. Use one layer in "
                    "both places."
                )
    return layers


def _leaf(layer: SparseLinear) -> sg.Tensor:
    return layer._pattern().with_values(share(layer.values)).detach().requires_grad_()


def _replayed(weight: sg.Tensor, call: BackwardCall) -> sg.Tensor:
    """A number whose gradient in `weight` is what that call gave."""
    operands: list[Any] = [x if x is None else share(x).to(weight.dtype) for x in call.operands]
    operands[0] = weight
    for bits in call.needs[:-1]:
        for i, x in enumerate(operands):
            if bits >> i & 1:
                x.requires_grad_()
    y = _core.linear(operands[1], weight, operands[2])
    outputs = run_passes(y, operands, 3, call.needs[:-1], keeps_graph=True)
    seeds = operands[len(operands) - len(outputs) :]
    terms = [(x * seed.detach()).sum() for x, seed in zip(outputs, seeds, strict=True)]
    return call.scale * sg.stack(terms).sum().float()


class _Schedule:
    _rule: str

    def __init__(
        self, model: torch.nn.Module, optimizer: Any, averages: Any, group: Any, *settings: Any
    ) -> None:
        self.model, self.optimizer, self._group, self._settings = model, optimizer, group, settings
        self._averages = [averages] if isinstance(averages, torch.nn.Module) else list(averages)
        self._steps, name = 0, type(self).__name__
        if isinstance(_innermost(optimizer), torch.optim.LBFGS):
            raise sg.ValueError(
                f"{name}: LBFGS cannot follow a new pattern. Use another optimizer."
            )
        self._engine(self._leaves())  # Which checks the settings.
        self._start()

    def _start(self) -> None:
        # By id, the layers that the optimizer has stepped since they were last looked at.
        self._stepped: set[int] = set()
        self._recordings: dict[str, Recording] = {}
        alive = weakref.ref(self)

        def note_step(*_: Any) -> None:
            if (schedule := alive()) is not None:
                schedule._note_step()

        hook = _innermost(self.optimizer).register_step_post_hook(note_step)
        weakref.finalize(self, _stop, hook, self._recordings)
        self._layers = _sparse_layers(type(self).__name__, self.model)
        self._prepare_next_step()

    @uncompiled
    def _note_step(self) -> None:
        # An empty set would mean that no step was seen, even after one that reached no layer.
        self._stepped.add(id(self.optimizer))
        self._stepped.update(id(x) for x in self._layers.values() if x.values.grad is not None)

    def _leaves(self) -> dict[str, sg.Tensor]:
        self._layers = _sparse_layers(type(self).__name__, self.model)
        return {name: _leaf(layer) for name, layer in self._layers.items()}

    def _groups(self, leaves: Mapping[str, sg.Tensor]) -> list[tuple[list[sg.Tensor], bool]]:
        of = {id(self._layers[name].values): leaf for name, leaf in leaves.items()}
        return [
            ([of[id(p)] for p in group["params"] if id(p) in of], bool(group.get("lr", 1) != 0))
            for group in self.optimizer.param_groups
        ]

    def _engine(self, leaves: Mapping[str, sg.Tensor]) -> Any:
        """The engine's schedule, one step before the present one."""
        named = list(leaves.items())
        step, _, load = getattr(_core, self._rule)(named, self._groups(leaves), *self._settings)
        load(max(self._steps - 1, 0), [leaf.nnz for leaf in leaves.values()])
        return step

    def _is_due(self, steps: int) -> bool:
        interval, _, end_step, *_ = self._settings
        return bool(steps % interval == 0 and (end_step is None or steps < end_step))

    def _prepare_next_step(self) -> None:
        pass

    def _has_learnt(self, name: str) -> bool:
        raise NotImplementedError

    def _show_gradients(self, leaves: Mapping[str, sg.Tensor], group: Any, backward: Any) -> None:
        pass

    def _process_group(self) -> Any:
        if self._group is not None:
            return self._group or None
        for module in *self.model.modules(), *map(wrapper_of, self._layers.values()):
            if isinstance(module, torch.nn.parallel.DistributedDataParallel):
                return module.process_group
        if dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            raise sg.distributed.DistributedError(
                f"{type(self).__name__}: there are several ranks, but no DistributedDataParallel. "
                "Pass the process_group that shares this model, or False if each rank has its own."
            )
        return None

    def _rewire(self) -> bool:
        rule, leaves = type(self).__name__, self._leaves()
        averages = [[*_sparse_layers(rule, x).values()] for x in self._averages]
        if any(len(layers) != len(leaves) for layers in averages):
            raise sg.ValueError(f"{rule}: an average does not have the model's sparse layers.")
        following = {
            name: Following(f"{rule}, at {name!r}", layer, _innermost(self.optimizer), twins)
            for (name, layer), *twins in zip(self._layers.items(), *averages, strict=True)
        }
        group, backward = self._process_group(), None
        with seeded_by_pytorch(), sg.enable_grad():
            if group is not None:  # While this lives, the ranks draw and choose alike.
                named, link = list(leaves.items()), ProcessGroupCommunicator(group)
                backward, _ = _core._data_parallel(named, [], link, _BUCKET_BYTES)
            step = self._engine(leaves)
            learning = {
                name: leaf
                for name, leaf in leaves.items()
                if self._layers[name].values.requires_grad and self._has_learnt(name)
            }
            self._show_gradients(learning, group, backward)
            before = {name: leaf.detach() for name, leaf in learning.items()}
            step(self._groups(learning))
        changed = [name for name in learning if not _same_pattern(before[name], leaves[name])]
        for name in changed:
            following[name].move_to(leaves[name].detach())
        return bool(changed)

    @uncompiled
    def step(self) -> bool:
        """Counts a step, and rewires if that is due. Call it after each step of the optimizer.

        Layers that the optimizer does not train are left alone.

        Returns:
            Whether a pattern changed.
        """
        self._steps += 1
        try:
            changed = self._is_due(self._steps) and self._rewire()
            if changed:
                self._stepped.clear()
        finally:
            self._prepare_next_step()
        return changed

    def state_dict(self) -> dict[str, Any]:
        """Gives the state to save beside the model's and the optimizer's.

        Returns:
            A dict with the count of steps. The patterns are in the model's state.
        """
        return {"steps": self._steps}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores a saved state.

        Args:
            state_dict: What `state_dict` returned.
        """
        steps = state_dict.get("steps")
        if set(state_dict) != {"steps"} or not isinstance(steps, int) or steps < 0:
            raise sg.ValueError(
                f"load_state_dict: {dict(state_dict)} is not the state of a {type(self).__name__}."
            )
        self._steps = steps
        self._prepare_next_step()

    def __getstate__(self) -> Any:
        raise sg.TypeError(f"{type(self).__name__} holds hooks. Save its state_dict() instead.")


def _same_pattern(a: sg.Tensor, b: sg.Tensor) -> bool:
    return _core._notes_on_pattern(a) is _core._notes_on_pattern(b)


def _stop(hook: Any, recordings: dict[str, Recording]) -> None:
    if hook is not None:
        hook.remove()
    while recordings:
        recordings.popitem()[1].stop()


class SET(_Schedule):
    """Rewires the sparse layers of a PyTorch model at random, as `sievegrad.sparsity.SET` does.

    An update drops each layer's smallest entries and grows as many elsewhere. An entry that stays
    keeps its value and the optimizer's state, and a new one starts with zeros in both. Every tensor
    keeps its size and identity, so a compiled model needs no new graph.

    Args:
        model: The model whose `SparseLinear` layers are rewired.
        optimizer: The model's optimizer. It cannot be LBFGS.
        interval: The count of steps between updates.
        drop_fraction: The share of each layer's entries that an update replaces.
        end_step: The step at which updates end. The fraction falls along a cosine to 0 there.
        averages: Copies of the model that must keep its patterns, such as a moving average. An
            update moves entries within `values`, so it rewires these too.
        process_group: The ranks that share the model, and must choose the same entries. By default
            they are those of the model's `DistributedDataParallel`. False says that each rank has a
            model of its own.

    Raises:
        DistributedError: There are several ranks, but neither a wrapper nor a `process_group`.

    Example:
        >>> import torch
        >>> from sievegrad.torch import SET, SparseLinear
        >>> model = SparseLinear(10, 10, sparsity=0.8)
        >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        >>> schedule = SET(model, optimizer, interval=1)
        >>> model(torch.randn(4, 10)).sum().backward()
        >>> optimizer.step()
        >>> schedule.step(), len(model.values)
        (True, 20)
    """

    _rule = "_set"

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        interval: int = 100,
        drop_fraction: float = 0.3,
        end_step: int | None = None,
        averages: Iterable[torch.nn.Module] = (),
        process_group: "dist.ProcessGroup | Literal[False] | None" = None,
    ) -> None:
        super().__init__(
            model, optimizer, averages, process_group, interval, drop_fraction, end_step
        )

    def _has_learnt(self, name: str) -> bool:
        """Zeros that no gradient reaches would stay zeros."""
        return not self._stepped or id(self._layers[name]) in self._stepped


class RigL(_Schedule):
    """Rewires the sparse layers of a PyTorch model by gradient, as `sievegrad.sparsity.RigL` does.

    It works as `SET` does, but grows the entries at which the last step's gradient was largest.
    With several ranks, that is their mean gradient.

    Args:
        model: The model whose `SparseLinear` layers are rewired.
        optimizer: The model's optimizer. It cannot be LBFGS.
        interval: The count of steps between updates.
        drop_fraction: The share of each layer's entries that an update replaces.
        end_step: The step at which updates end. The fraction falls along a cosine to 0 there.
        candidates_per_entry: Scores a random sample of this many positions for each entry to grow.
            By default every position is scored, except in huge and very sparse layers.
        averages: Copies of the model that must keep its patterns, as in `SET`.
        process_group: The ranks that share the model, as in `SET`.

    Raises:
        AutogradError: `step` does not know the gradient at unstored entries. That happens after a
            gradient through a layer's `weight`, a call with other values, or an assigned `grad`. So
            put penalties on `values`.

    Note:
        It follows every call of a layer since `zero_grad`, compiled or not. It skips an update
        whose gradient has overflowed.

    Example:
        >>> import torch
        >>> from sievegrad.torch import RigL, SparseLinear
        >>> model = SparseLinear(10, 10, sparsity=0.8)
        >>> optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        >>> schedule = RigL(model, optimizer, interval=1)
        >>> model(torch.randn(4, 10)).sum().backward()
        >>> optimizer.step()
        >>> schedule.step(), len(model.values)
        (True, 20)
    """

    _rule = "_rigl"

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        interval: int = 100,
        drop_fraction: float = 0.3,
        end_step: int | None = None,
        candidates_per_entry: int | None = None,
        averages: Iterable[torch.nn.Module] = (),
        process_group: "dist.ProcessGroup | Literal[False] | None" = None,
    ) -> None:
        settings = interval, drop_fraction, end_step, candidates_per_entry
        super().__init__(model, optimizer, averages, process_group, *settings)

    def _prepare_next_step(self) -> None:
        _stop(None, self._recordings)
        self._stepped.clear()
        if self._is_due(self._steps + 1):
            self._layers = _sparse_layers("RigL", self.model)
            self._recordings.update({name: Recording(x) for name, x in self._layers.items()})

    @uncompiled
    def _note_step(self) -> None:
        self._stepped.update(
            id(x.layer) for x in self._recordings.values() if _is_usable(x.layer.values.grad)
        )

    def _has_learnt(self, name: str) -> bool:
        layer = self._layers[name]
        return id(layer) in self._stepped or _is_usable(layer.values.grad)

    def _show_gradients(self, leaves: Mapping[str, sg.Tensor], group: Any, backward: Any) -> None:
        terms = []
        for name, leaf in leaves.items():
            recording = self._recordings.get(name)
            if recording is None or recording.layer is not self._layers[name]:
                raise sg.AutogradError(f"RigL: {name!r} was swapped in during the step.")
            flags = [recording.has_added, recording.gap is not None]
            if group is not None:  # A rank may leave a layer out, and all must raise together.
                shared = torch.tensor(
                    flags, dtype=torch.int32, device=recording.layer.values.device
                )
                dist.all_reduce(shared, group=group)
                flags = shared.tolist()
            if flags[1] or not flags[0]:
                reason = recording.gap or (
                    "another rank could not follow it"
                    if flags[1]
                    else "its grad was assigned. Let backward() add to it"
                )
                raise sg.AutogradError(
                    f"RigL: the gradient of {name!r} is unknown at unstored entries, since "
                    f"{reason}; or use SET."
                )
            terms += [_replayed(leaf, call) for call in recording.calls]
        loss = sg.stack(terms).sum() if terms else None
        if backward is not None:
            backward(loss, float(loss is not None))
        elif loss is not None:
            loss.backward()


def _is_usable(grad: torch.Tensor | None) -> bool:
    """A scaled loss may overflow, and the optimizer then skips its step."""
    return grad is not None and bool(grad.isfinite().all() & grad.any())
