"""Finding the linear layers of a PyTorch model, and what keeps some from being swapped."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import torch

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear

_DTYPES = torch.float64, torch.float32, torch.float16, torch.bfloat16


@dataclass
class Site:
    """A linear layer, and every place that it has in the model."""

    layer: torch.nn.Module
    names: list[str] = field(default_factory=list)
    places: list[tuple[torch.nn.Module, str]] = field(default_factory=list)
    obstacle: str | None = None


def is_transposed(layer: torch.nn.Module) -> bool:
    """Whether it is the linear layer of GPT-2, whose weight is [in, out]."""
    return type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")


def _memory(parameter: torch.Tensor) -> Hashable:
    """The same for a parameter and for one that wraps its transpose."""
    if type(parameter) is torch.nn.Parameter and parameter.layout == torch.strided:
        return parameter.device, parameter.data_ptr() or id(parameter)
    return id(parameter)


def _reads_weight_itself(parent: torch.nn.Module) -> bool:
    fused_loss = getattr(torch.nn, "LinearCrossEntropyLoss", torch.nn.MultiheadAttention)
    return isinstance(parent, torch.nn.MultiheadAttention | fused_loss)


def _obstacle(site: Site, owners: dict[Hashable, list[str]]) -> str | None:
    layer = site.layer
    weight = layer._parameters.get("values" if isinstance(layer, SparseLinear) else "weight")
    if type(weight) is not torch.nn.Parameter or weight.layout != torch.strided:
        return "its weight is not a plain parameter"
    if weight.dtype not in _DTYPES or weight.device.type not in ("cpu", "cuda"):
        return f"its weight is {weight.dtype} on {weight.device}"
    if len(names := owners[_memory(weight)]) > 1:
        other = next((n for n in names if n.rpartition(".")[0] not in site.names), names[-1])
        return f"its weight is tied to {other}"
    for parent, _ in site.places:
        if _reads_weight_itself(parent):
            return f"{type(parent).__name__} reads its weight without calling it"
    is_plain = type(layer).forward in (torch.nn.Linear.forward, SparseLinear.forward)
    if "forward" in vars(layer) or not (is_plain or is_transposed(layer)):
        return "it has a forward of its own"
    hooks = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
    if any(getattr(layer, name) for name in hooks) or weight._backward_hooks:
        return "it has hooks"
    if layer._parameters.keys() - {"weight", "values", "bias"}:
        return "it has further parameters"
    return None


def _is_linear(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.Linear | SparseLinear) or is_transposed(module)


def survey(caller: str, model: torch.nn.Module, exclude: Iterable[str] = ()) -> list[Site]:
    """Every linear layer, once, in the model's order."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"{caller}: expected a torch.nn.Module, not {type(model).__name__}.")
    if _is_linear(model):
        raise sg.ValueError(f"{caller}: a layer cannot replace itself. Put it in a Sequential.")
    modules = dict(model.named_modules(remove_duplicate=False))
    excluded = {exclude} if isinstance(exclude, str) else set(exclude)
    if unknown := excluded - modules.keys():
        raise sg.ValueError(f"{caller}: cannot exclude {min(unknown)!r}: no module has that name.")
    prefixes = tuple(f"{name}." if name else "" for name in excluded)

    owners = defaultdict(list)
    for path, module in model.named_modules():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                owners[_memory(parameter)].append(f"{path}.{name}" if path else name)
    sites: dict[int, Site] = {}
    for path, module in modules.items():
        if _is_linear(module):
            site = sites.setdefault(id(module), Site(module))
            parent, _, name = path.rpartition(".")
            site.names.append(path)
            site.places.append((modules[parent], name))
    for site in sites.values():
        is_excluded = any(f"{name}.".startswith(prefixes) for name in site.names)
        site.obstacle = "it is excluded" if is_excluded else _obstacle(site, owners)
    return list(sites.values())
