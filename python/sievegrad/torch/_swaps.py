"""Putting one layer in the place of another, in a model and in its optimizer."""

import functools
import weakref
from dataclasses import dataclass

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._replicas import retire_wrapper
from sievegrad.torch._survey import Site, weight_name


def weight_parameter(layer: torch.nn.Module) -> torch.nn.Parameter:
    return layer.get_parameter(weight_name(layer))


# By id, the replaced weights that are still alive, with the place that each had in its model.
_replaced: dict[int, tuple[weakref.ref[torch.Tensor], weakref.ref[torch.nn.Module], str]] = {}


def _refuse_stale_optimizer(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    """An optimizer that holds a replaced weight would train everything but the new one."""
    if not _replaced:
        return
    held = {id(p) for group in optimizer.param_groups for p in group["params"]}
    for _, parent, name in filter(None, map(_replaced.get, held)):
        layer = getattr(parent(), name, None)
        parameters = getattr(layer, "_parameters", {})
        present = parameters.get(weight_name(layer))
        if present is not None and present.grad is not None and id(present) not in held:
            raise sg.ValueError(
                f"the optimizer holds the old weight of the layer {name!r}, and would not train "
                "the new one. Pass optimizer= to sparsify and densify, or make a new optimizer."
            )


@functools.cache
def _watch_optimizers() -> None:
    register_optimizer_step_pre_hook(_refuse_stale_optimizer)


def _note_replaced(weight: torch.Tensor, parent: torch.nn.Module, name: str) -> None:
    _watch_optimizers()
    key = id(weight)
    alive = weakref.ref(weight, lambda _: _replaced.pop(key, None))
    _replaced[key] = alive, weakref.ref(parent), name


def swap(site: Site, new: torch.nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
    """The optimizer forgets the state of the weight that was there."""
    old = weight_parameter(_occupant(site))
    for parent, name in site.places:
        setattr(parent, name, new)
        retire_wrapper(parent, "sparsify or densify")
    _replaced.pop(id(weight_parameter(new)), None)
    _note_replaced(old, *site.places[0])
    if optimizer is not None:
        optimizer.state.pop(old, None)
        for group in optimizer.param_groups:
            group["params"][:] = [weight_parameter(new) if p is old else p for p in group["params"]]


def _occupant(site: Site) -> torch.nn.Module:
    parent, name = site.places[0]
    return parent.get_submodule(name)


@dataclass
class Undo:
    """What one call of `sparsify` replaced."""

    layers: list[tuple[Site, torch.Tensor | None]]  # With a copy of the bias, which is shared.
    switches: list[tuple[torch.nn.Module, str, object]]
    optimizer: torch.optim.Optimizer | None

    def run(self) -> None:
        for site, _ in self.layers:
            if isinstance(site.layer, SparseLinear) and not isinstance(
                _occupant(site), SparseLinear
            ):
                raise sg.ValueError(f"undo: {site.names[0]} is dense again, and would turn sparse.")
        for site, bias in self.layers:
            present = _occupant(site)
            # PyTorch may convert a parameter by swapping it, which a weak reference prevents.
            _replaced.pop(id(weight_parameter(site.layer)), None)
            site.layer.train(present.training).to(weight_parameter(present))
            if bias is not None:
                site.layer.get_parameter("bias").detach().copy_(bias)
            swap(site, site.layer, self.optimizer)
        for module, switch, earlier in self.switches:
            setattr(module, switch, earlier)
        self.layers, self.switches = [], []
