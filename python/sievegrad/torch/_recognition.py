"""Telling which modules compute x @ W.T + bias, and which others hold weight matrices."""

import torch
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd
from torch.nn.parameter import is_lazy
from torch.nn.utils.parametrize import ParametrizationList, is_parametrized

from sievegrad.torch._layer import SparseLinear

_NOT_LINEAR = (
    *(torch.nn.Embedding, torch.nn.EmbeddingBag, _ConvNd, ParametrizationList),
    *(_NormBase, torch.nn.LayerNorm, torch.nn.RMSNorm),
)


def _linear_base(module: torch.nn.Module) -> type | None:
    """The known linear layer that the module is, or derives from."""
    for base in type(module).__mro__:
        is_geometric = base.__name__ == "Linear" and base.__module__.startswith("torch_geometric.")
        is_gpt2 = base.__name__ == "Conv1D" and hasattr(module, "nf")
        if is_geometric or is_gpt2 or base in (torch.nn.Linear, SparseLinear):
            return base
    return None


def is_linear(module: torch.nn.Module) -> bool:
    return _linear_base(module) is not None


def is_transposed(layer: torch.nn.Module) -> bool:
    """Whether it is the linear layer of GPT-2, whose weight is [in, out]."""
    return getattr(_linear_base(layer), "__name__", None) == "Conv1D"


def _acts_as_gpt2s(layer: torch.nn.Module) -> bool:
    """Many projects have a Conv1D of their own, so its name shows little."""
    weight, bias = layer.get_parameter("weight"), layer._parameters.get("bias")
    if weight.ndim != 2:
        return False
    x = torch.arange(6 * len(weight), device=weight.device).sin().to(weight).view(2, 3, -1)
    with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
        got, want = layer.forward(x), torch.nn.functional.linear(x, weight.T, bias)
    if not isinstance(got, torch.Tensor) or got.shape != want.shape:
        return False
    tolerance = torch.finfo(x.dtype).eps ** 0.5 * want.double().norm()
    return bool((got - want).double().norm() <= tolerance)


def has_plain_forward(layer: torch.nn.Module) -> bool:
    """Whether a linear layer, with plain parameters, computes the product and nothing else."""
    base = _linear_base(layer)
    inherits = all(
        name not in vars(layer) and getattr(type(layer), name) is getattr(base, name)
        for name in ("forward", "__call__")
    )
    return inherits and (not is_transposed(layer) or _acts_as_gpt2s(layer))


def holds_weight_matrix(module: torch.nn.Module) -> bool:
    """Whether it has a matrix, or a stack of them, that it probably multiplies by."""
    if isinstance(module, _NOT_LINEAR):
        return False
    own: list[torch.Tensor | None] = [x for _, x in module._parameters.items()]
    own += [x for name, x in module._buffers.items() if "weight" in name]
    if is_parametrized(module):
        own += module.get_submodule("parametrizations").parameters()
    # A quantized layer has packed its weight away.
    return isinstance(module, torch.ao.nn.quantized.Linear) or any(
        x is not None and (is_lazy(x) or x.ndim == 2 or (x.ndim == 3 and len(x) > 1)) for x in own
    )
