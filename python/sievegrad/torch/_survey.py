"""Finding the linear layers of a PyTorch model, and what keeps some from being swapped."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch.nn.parameter import is_lazy

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._recognition import has_plain_forward, holds_weight_matrix, is_linear

_DTYPES = torch.float64, torch.float32, torch.float16, torch.bfloat16


def weight_name(layer: object) -> str:
    return "values" if isinstance(layer, SparseLinear) else "weight"


@dataclass
class Site:
    """A linear layer or a module like one, and every place that it has in the model."""

    layer: torch.nn.Module
    names: list[str] = field(default_factory=list)
    places: list[tuple[torch.nn.Module, str]] = field(default_factory=list)
    obstacle: str | None = None


_Ties = dict[int, list[str]]


def _ties(model: torch.nn.Module) -> _Ties:
    """By a tensor's id, the names of the other parameters and buffers that overlap it in memory."""
    spans = []
    for path, module in model.named_modules():
        for name, x in (*module._parameters.items(), *module._buffers.items()):
            if type(x) in (torch.nn.Parameter, torch.Tensor) and x is not None:
                if x.layout != torch.strided or x.is_nested or x.is_meta or not x.numel():
                    continue
                last = sum(
                    (size - 1) * step for size, step in zip(x.shape, x.stride(), strict=True)
                )
                end = x.data_ptr() + (last + 1) * x.element_size()
                spans.append(
                    (str(x.device), x.data_ptr(), end, f"{path}.{name}".lstrip("."), id(x))
                )
    ties: _Ties = defaultdict(list)
    reaching: list[tuple[str, int, str, int]] = []
    for device, start, end, name, key in sorted(spans):
        reaching = [span for span in reaching if span[0] == device and span[1] > start]
        for _, _, other_name, other_key in reaching:
            ties[key].append(other_name)
            ties[other_key].append(name)
        reaching.append((device, end, name, key))
    return ties


def _reads_weight_itself(parent: torch.nn.Module) -> bool:
    fused_loss = getattr(torch.nn, "LinearCrossEntropyLoss", torch.nn.MultiheadAttention)
    return isinstance(parent, torch.nn.MultiheadAttention | fused_loss)


def _obstacle(site: Site, ties: _Ties) -> str | None:
    layer = site.layer
    if not is_linear(layer):
        return f"{type(layer).__name__} has weight matrices, but is not a known linear layer"
    own_name = weight_name(layer)
    weight = layer._parameters.get(own_name)
    if weight is not None and is_lazy(weight):
        return "it is lazy, and has no weight until the model has run once"
    is_plain = type(weight) is torch.nn.Parameter and getattr(layer, own_name) is weight
    if weight is None or not is_plain or weight.layout != torch.strided:
        return "its weight is not a plain parameter"
    if getattr(layer, "bias", None) is not layer._parameters.get("bias"):
        return "its bias is not a plain parameter"
    if weight.dtype not in _DTYPES or weight.device.type not in ("cpu", "cuda"):
        return f"its weight is {weight.dtype} on {weight.device}"
    if names := ties.get(id(weight)):
        other = next((n for n in names if n.rpartition(".")[0] not in site.names), names[-1])
        return f"its weight is tied to {other}"
    for parent, _ in site.places:
        if _reads_weight_itself(parent):
            return f"{type(parent).__name__} reads its weight without calling it"
    hooks = (
        *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
        *("_state_dict_hooks", "_state_dict_pre_hooks"),
        *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
    )
    if not has_plain_forward(layer):
        return "it has a forward of its own"
    has_gradient_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
    if any(getattr(layer, name) for name in hooks) or has_gradient_hooks:
        return "it has hooks"
    further = {*layer._parameters, *layer._buffers, *layer._modules} - {own_name, "bias"}
    if isinstance(layer, SparseLinear):
        further -= {"crow_indices", "col_indices", "indices"}
    if further:
        return f"it has further parameters, buffers or modules, such as {min(further)}"
    return None


def survey(caller: str, model: torch.nn.Module, exclude: Iterable[str] = ()) -> list[Site]:
    """Every linear layer or other module with weight matrices, once, in the model's order."""
    if not isinstance(model, torch.nn.Module):
        hint = f" Use sievegrad.sparsity.{caller}." if isinstance(model, sg.nn.Module) else ""
        raise TypeError(f"{caller}: expected a torch.nn.Module, not {type(model).__name__}.{hint}")
    if is_linear(model):
        raise sg.ValueError(f"{caller}: a layer cannot replace itself. Put it in a Sequential.")
    modules = dict(model.named_modules(remove_duplicate=False))
    if any(isinstance(x, torch.nn.parallel.DistributedDataParallel) for x in modules.values()):
        raise sg.ValueError(
            f"{caller}: DistributedDataParallel would not average the new weights' gradients. "
            "Pass the model alone, and wrap it afterwards."
        )
    excluded = {exclude} if isinstance(exclude, str) else set(exclude)
    if unknown := excluded - modules.keys():
        raise sg.ValueError(f"{caller}: cannot exclude {min(unknown)!r}: no module has that name.")
    prefixes = tuple(f"{name}." if name else "" for name in excluded)

    ties = _ties(model)
    sites: dict[int, Site] = {}
    for path, module in modules.items():
        if is_linear(module) or holds_weight_matrix(module):
            site = sites.setdefault(id(module), Site(module))
            parent, _, name = path.rpartition(".")
            site.names.append(path)
            site.places.append((modules[parent], name))
    for site in sites.values():
        is_excluded = any(f"{name}.".startswith(prefixes) for name in site.names)
        site.obstacle = "it is excluded" if is_excluded else _obstacle(site, ties)
    return list(sites.values())
