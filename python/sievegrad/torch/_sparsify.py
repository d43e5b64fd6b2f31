"""Swapping the linear layers of a PyTorch model for sparse ones, and back."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import torch

import sievegrad as sg
from sievegrad.torch._layer import SparseLinear
from sievegrad.torch._recognition import is_transposed
from sievegrad.torch._report import LayerReport, SparsifyReport, measure_speedup
from sievegrad.torch._sharing import share
from sievegrad.torch._survey import Site, survey
from sievegrad.torch._swaps import Undo, swap, weight_parameter

# In eval mode, these switches hand the weights of PyTorch's own encoder to a dense fused kernel.
_FAST_PATHS = {
    torch.nn.TransformerEncoderLayer: "activation_relu_or_gelu",
    torch.nn.TransformerEncoder: "use_nested_tensor",
}


def _matrix(layer: torch.nn.Module, values: torch.Tensor) -> sg.Tensor:
    """Values that are shaped like the layer's parameter, as a matrix of [out, in]."""
    if isinstance(layer, SparseLinear):
        return layer._pattern().with_values(share(values))
    return share(values.T if is_transposed(layer) else values)


def _sparse_twin(layer: torch.nn.Module, weight: sg.Tensor) -> SparseLinear:
    """It shares the layer's bias, which may be tied or known to an optimizer."""
    twin = SparseLinear.from_weight(weight).train(layer.training)
    twin.values.requires_grad_(weight_parameter(layer).requires_grad)
    twin.register_parameter("bias", layer._parameters.get("bias"))
    if max(weight.nnz, *weight.shape) < 2**31:
        for name, indices in list(twin.named_buffers()):
            setattr(twin, name, indices.int() if indices.dtype == torch.int64 else indices)
    if isinstance(layer, SparseLinear):
        vars(twin)["_dense_shell"] = layer._dense_shell
    else:
        shell = copy.copy(layer)
        shell._parameters = {}
        vars(twin)["_dense_shell"] = shell  # Not a submodule.
    # The model may read what it knows of the layer, such as PyTorch Geometric's `out_channels`.
    for name, value in vars(layer).items():
        if not name.startswith("_") and name not in dir(twin):
            vars(twin)[name] = value
    return twin


def _dense_twin(layer: SparseLinear) -> torch.nn.Module:
    twin = copy.deepcopy(layer._dense_shell)
    if twin is None:
        twin = torch.nn.Linear(layer.in_features, layer.out_features, device="meta")
    weight = _matrix(layer, layer.values).to_dense().to_torch()
    weight = (weight.T if is_transposed(twin) else weight).clone(
        memory_format=torch.contiguous_format
    )
    twin.register_parameter("weight", torch.nn.Parameter(weight, layer.values.requires_grad))
    twin.register_parameter("bias", layer.bias)
    return twin.train(layer.training)


def _carried(state: dict[str, Any], old: torch.nn.Module, new: SparseLinear) -> dict[str, Any]:
    """An optimizer's state on the new pattern. Empty if it is not entry by entry."""
    carried = dict(state)
    for name, value in state.items():
        if isinstance(value, torch.Tensor) and value.ndim > 0:
            if value.shape != weight_parameter(old).shape:
                return {}
            kept = _matrix(old, value).sparse_mask(new._pattern())
            carried[name] = kept.flat_values().to_torch().reshape(new.values.shape).clone()
    return carried


def _kept_layout(
    layer: torch.nn.Module, layout: sg.layout | None, blocksize: Sequence[int] | None
) -> tuple[sg.layout, Sequence[int] | None]:
    """What is left open stays as a sparse layer has it."""
    if isinstance(layer, SparseLinear) and layout in (None, layer.layout):
        return layer.layout, blocksize or layer._pattern().blocksize
    return layout or sg.sparse_csr, blocksize


def _describe(site: Site, before: sg.Tensor, twin: SparseLinear, batch: int | None) -> LayerReport:
    whole, kept = (
        x.flat_values().double().norm().item() for x in (before, _matrix(twin, twin.values))
    )
    return LayerReport(
        name=site.names[0],
        shape=(twin.out_features, twin.in_features),
        stored=twin.values.numel(),
        dense_bytes=before.numel() * twin.values.element_size(),
        sparse_bytes=sum(x.nbytes for x in (twin.values, *twin.buffers())),
        kept_norm=kept / whole if whole else 1.0,
        speedup=None if batch is None else measure_speedup(_dense_twin(twin), twin, batch),
    )


def _prunable(
    sites: list[Site], layout: sg.layout | None, blocksize: Sequence[int] | None
) -> tuple[list[tuple[Site, sg.Tensor]], dict[str, str]]:
    """The layers that can take the layout, with their weights; and why the others cannot."""
    chosen, skipped = [], {}
    for site in sites:
        if site.obstacle:
            skipped[site.names[0]] = site.obstacle
            continue
        weight = _matrix(site.layer, weight_parameter(site.layer))
        kind, block = _kept_layout(site.layer, layout, blocksize)
        cell = (1, 4) if kind is sg.sparse_semi_structured else tuple(block or (1, 1))
        # A senseless blocksize is left for `prune` to refuse.
        if any(step > 0 and size % step for size, step in zip(weight.shape, cell, strict=False)):
            skipped[site.names[0]] = f"its shape {weight.shape} is not a multiple of {cell}"
        else:
            chosen.append((site, weight))
    return chosen, skipped


def sparsify(
    model: torch.nn.Module,
    sparsity: float,
    *,
    layout: sg.layout | torch.layout | None = None,
    blocksize: Sequence[int] | None = None,
    distribution: Literal["uniform", "erk", "global"] = "uniform",
    exclude: Iterable[str] = (),
    optimizer: torch.optim.Optimizer | None = None,
    timed_batch: int | None = None,
) -> SparsifyReport:
    """Prunes a PyTorch model's linear layers by magnitude, and swaps in `SparseLinear` layers.

    It takes the `Linear` of PyTorch and of PyTorch Geometric, and GPT-2's transposed `Conv1D`.
    Layers that are sparse already are pruned further. If this raises an error, the model is
    unchanged.

    Args:
        model: The model to change in place. Wrap it in `DistributedDataParallel` only afterwards.
        sparsity: The share of the weights' entries that are not stored. 2:4 needs 0.5.
        layout: `sparse_csr`, `sparse_bsr` or `sparse_semi_structured`. By default a dense layer
            becomes CSR, and a sparse one keeps its layout.
        blocksize: The (rows, columns) of a block, for BSR.
        distribution: How the stored entries are shared out among the layers: "uniform", "erk" or
            "global", as in `sievegrad.sparsity.sparsify`.
        exclude: The names of modules that stay as they are, with all that they contain.
        optimizer: An optimizer to move to the new parameters. It keeps the state of the entries
            that stay. Without this, or for LBFGS and Muon, make a new optimizer afterwards, since
            the old one raises an error in `step`.
        timed_batch: Times each layer's forward and backward on this many rows, and reports the
            speed-up over PyTorch's dense layer.

    Returns:
        A `SparsifyReport`, which lists the swapped and the skipped layers, and can undo the change.

    Raises:
        ValueError: The model has no layer that can be pruned.

    Note:
        These stay as they are, and the report's `skipped` gives the reason for each:

        - A weight that shares memory with another parameter or a buffer, such as a language model's
          head. But one layer that is registered in two places is swapped in both.
        - A shape that the blocks, or the groups of four, do not divide.
        - A layer with hooks, further state, a parametrization or a `forward` of its own, and a
          weight on the meta device.
        - A lazy layer, until the model has run once.
        - The projections of `torch.nn.MultiheadAttention`, which reads their weights without
          calling a layer.
        - Any other module with weight matrices, such as an LSTM or a linear layer of your own.

        A module of your own that computes with a layer's `weight` gets a sparse tensor, and so
        PyTorch's sparse kernels. Exclude the layer where those are lacking. The fused inference
        path of `torch.nn.TransformerEncoder` is switched off, since it needs dense weights.

    Example:
        >>> import torch
        >>> from sievegrad.torch import sparsify
        >>> model = torch.nn.Sequential(torch.nn.Linear(20, 50), torch.nn.Linear(50, 2))
        >>> report = sparsify(model, 0.9, exclude=["1"])
        >>> report.layers[0].stored, report.skipped
        (100, {'1': 'it is excluded'})
    """
    if isinstance(layout, torch.layout):
        layout = sg.layout(str(layout).removeprefix("torch."))
    if not isinstance(layout, sg.layout | None):
        raise TypeError(f"sparsify: the layout is {layout!r}. Pass one like sievegrad.sparse_csr.")
    if layout not in (None, sg.sparse_csr, sg.sparse_bsr, sg.sparse_semi_structured):
        raise sg.LayoutError(f"sparsify: layers are CSR, BSR or 2:4, not {layout}.")
    if not isinstance(blocksize, Sequence | None):
        raise TypeError(f"sparsify: the blocksize is {blocksize!r}. Pass a pair such as (16, 16).")
    if type(optimizer).__name__ in ("LBFGS", "Muon"):
        raise sg.ValueError(
            f"sparsify: {type(optimizer).__name__} depends on the weights' shapes, and cannot be "
            "moved. Leave it out, and make another optimizer afterwards."
        )
    if timed_batch is not None and timed_batch < 1:
        raise sg.ValueError(f"sparsify: timed_batch is {timed_batch}, but must be at least 1.")
    if layout is sg.sparse_semi_structured and distribution != "uniform":
        raise sg.ValueError("sparsify: 2:4 stores half of every weight. Leave out distribution.")
    chosen, skipped = _prunable(survey("sparsify", model, exclude), layout, blocksize)
    if not chosen:
        reasons = "".join(
            f" {name or 'the model'}: {reason}." for name, reason in list(skipped.items())[:3]
        )
        raise sg.ValueError(f"sparsify: the model has no linear layer that can be pruned.{reasons}")
    densities = sg.sparsity.layer_densities([w for _, w in chosen], sparsity, distribution)
    twins, layers = [], []
    for (site, weight), density in zip(chosen, densities, strict=True):
        kind, block = _kept_layout(site.layer, layout, blocksize)
        pruned = sg.sparsity.prune(weight, 1 - density, layout=kind, blocksize=block)
        twins.append(_sparse_twin(site.layer, pruned))
        layers.append(_describe(site, weight, twins[-1], timed_batch))

    undo = Undo([], [], optimizer)
    for (site, _), twin in zip(chosen, twins, strict=True):
        undo.layers.append((site, None if twin.bias is None else twin.bias.detach().clone()))
        state = optimizer.state.get(weight_parameter(site.layer), {}) if optimizer else {}
        swap(site, twin, optimizer)
        if optimizer and (carried := _carried(state, site.layer, twin)):
            optimizer.state[twin.values] = carried
    for module in model.modules():
        for encoder, switch in _FAST_PATHS.items():
            if isinstance(module, encoder) and any(m in twins for m in module.modules()):
                undo.switches.append((module, switch, getattr(module, switch)))
                setattr(module, switch, False)
    return SparsifyReport(layers, skipped, undo.run)


def densify(model: torch.nn.Module, *, optimizer: torch.optim.Optimizer | None = None) -> None:
    """Swaps each `SparseLinear` of a PyTorch model for a dense layer with the same weights.

    The layers get their old classes back, so the model can be saved for use without sievegrad. Call
    this before `save_pretrained`, since `from_pretrained` builds dense layers.

    Args:
        model: The model to change in place.
        optimizer: An optimizer to move to the new weights. Their state starts afresh.

    Example:
        >>> import torch
        >>> from sievegrad.torch import SparseLinear, densify
        >>> model = torch.nn.Sequential(SparseLinear(10, 20, sparsity=0.9))
        >>> densify(model)
        >>> model[0]
        Linear(in_features=10, out_features=20, bias=True)
    """
    for site in survey("densify", model):
        if isinstance(site.layer, SparseLinear):
            swap(site, _dense_twin(site.layer), optimizer)
