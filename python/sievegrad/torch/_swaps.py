"""Putting one layer in the place of another, in a model and in its optimizer."""

from dataclasses import dataclass

import torch

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._survey import Site


def weight_parameter(layer: torch.nn.Module) -> torch.nn.Parameter:
    return layer.get_parameter("values" if isinstance(layer, SparseLinear) else "weight")


def swap(site: Site, new: torch.nn.Module, optimizer: torch.optim.Optimizer | None) -> None:
    """The optimizer forgets the state of the weight that was there."""
    old = weight_parameter(_occupant(site))
    for parent, name in site.places:
        setattr(parent, name, new)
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
            site.layer.train(present.training).to(weight_parameter(present))
            if bias is not None:
                site.layer.get_parameter("bias").detach().copy_(bias)
            swap(site, site.layer, self.optimizer)
        for module, switch, earlier in self.switches:
            setattr(module, switch, earlier)
        self.layers, self.switches = [], []
