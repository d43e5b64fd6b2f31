"""Sparse activations, in sievegrad or PyTorch. A method is "<library> <task> <way>".

Given "memory" instead, it prints the bytes that a step of our autoencoder takes beyond its operands
and their gradients.
"""

import importlib
import itertools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scale import peak_resident_bytes
from serving import Work, serve

BATCH, WIDTH, FEATURES, KEPT = 512, 768, 16_384, 32
TOPK_ROWS = 256
TABLE_ROWS, TABLE_WIDTH, BAGS, BAG_SIZE = 1_000_000, 64, 2048, 32

Task = Callable[[], list[Any]]


def normal(library: Any, seed: int, *shape: int, scale: float = 1) -> Any:
    """The same numbers for either library, in memory of its own. They are made in pieces, so that
    the process's peak memory stays that of the result."""
    random, result = np.random.default_rng(seed), library.empty(*shape)
    for piece in np.array_split(result.numpy(), 64):
        piece[...] = scale * random.standard_normal(piece.shape, np.float32)
    return result


def encoder_by_hand(torch: Any) -> Any:
    """What PyTorch's users write: it keeps the selected values, and has a sparse backward pass."""
    bag = torch.nn.functional.embedding_bag

    def forward(ctx: Any, x: Any, weight: Any, bias: Any) -> tuple[Any, Any]:
        scores = torch.nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()
        values, picked = scores.topk(KEPT, sorted=False)
        ctx.save_for_backward(x, weight, picked)
        return values, picked

    def backward(ctx: Any, dy: Any, _: Any) -> tuple[Any, Any, Any]:
        x, weight, picked = ctx.saved_tensors
        features, order = picked.flatten().sort()
        starts = torch.searchsorted(features, torch.arange(FEATURES))
        terms = dy.flatten()[order]
        return (
            bag(picked, weight.detach(), mode="sum", per_sample_weights=dy),
            bag(order // KEPT, x.detach(), starts, mode="sum", per_sample_weights=terms),
            torch.zeros(FEATURES).index_add_(0, features, terms),
        )

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type("Encode", (torch.autograd.Function,), methods)
    return function.apply


def autoencoder(library: Any, way: str) -> Task:
    functional = library.nn.functional
    x = normal(library, 0, BATCH, WIDTH)
    encoder, decoder = (normal(library, n, FEATURES, WIDTH, scale=WIDTH**-0.5) for n in (1, 2))
    if way == "linear":
        decoder = decoder.t().contiguous()
    bias, centre = normal(library, 3, FEATURES, scale=0.1), normal(library, 4, WIDTH, scale=0.1)
    leaves = [leaf.requires_grad_() for leaf in (encoder, decoder, bias, centre)]
    by_hand = encoder_by_hand(library) if way == "by_hand" else None

    def decoded(centred: Any) -> Any:
        if library.__name__ == "sievegrad":
            codes = library.sparse.linear_topk(centred, encoder, bias, KEPT)
            return functional.linear(codes, decoder) if way == "linear" else codes @ decoder
        if way == "dense":
            scores = functional.linear(centred, encoder, bias)
            values, picked = scores.topk(KEPT, sorted=False)
            return library.zeros_like(scores).scatter_(1, picked, values) @ decoder
        if by_hand:
            values, picked = by_hand(centred, encoder, bias)
        else:
            with library.no_grad():
                scores = functional.linear(centred.to_mkldnn(), encoder, bias).to_dense()
                picked = scores.topk(KEPT, sorted=False).indices
            rows = functional.embedding(picked, encoder)
            values = (rows @ centred[:, :, None])[:, :, 0] + bias[picked]
        return functional.embedding_bag(picked, decoder, mode="sum", per_sample_weights=values)

    def run() -> list[Any]:
        for leaf in leaves:
            leaf.grad = None
        functional.mse_loss(decoded(x - centre) + centre, x).backward()
        return [encoder.grad, decoder.grad.t() if way == "linear" else decoder.grad, bias.grad]

    return run


def topk(library: Any, way: str) -> Task:
    x = normal(library, 0, TOPK_ROWS, FEATURES).requires_grad_(way == "both")
    dy = normal(library, 1, TOPK_ROWS, KEPT)

    def run() -> list[Any]:
        values = x.topk(KEPT).values
        return [values, *library.autograd.grad(values, x, dy)] if way == "both" else [values]

    return run


def bags(library: Any, way: str) -> Task:
    """Each step meets other rows, as in training, so that they do not stay in a cache."""
    table = normal(library, 0, TABLE_ROWS, TABLE_WIDTH).requires_grad_()
    dy = normal(library, 1, BAGS, TABLE_WIDTH)
    indices = np.random.default_rng(0).integers(TABLE_ROWS, size=(16, BAGS * BAG_SIZE))
    batches = itertools.cycle([library.from_numpy(batch) for batch in indices])
    offsets = library.arange(BAGS) * BAG_SIZE
    optimizer = getattr(library.optim, way)([table], lr=0.1)

    def run() -> list[Any]:
        optimizer.zero_grad()
        y = library.nn.functional.embedding_bag(
            next(batches), table, offsets, mode="sum", sparse=True
        )
        y.backward(dy)
        optimizer.step()
        return [y, table[:50_000]]

    return run


def prepare(method: str, folder: Path) -> Work:
    name, task, way = method.split()
    tasks = {"autoencoder": autoencoder, "topk": topk, "bags": bags}
    run = tasks[task](importlib.import_module(name), way)
    np.concatenate([r.detach().numpy().ravel() for r in run()]).tofile(folder / "result")
    return run


def memory_beyond_operands() -> int:
    run = autoencoder(importlib.import_module("sievegrad"), "product")
    before = peak_resident_bytes()
    gradients = sum(int(x.nbytes) for x in run())
    return peak_resident_bytes() - before - gradients


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message="Sparse invariant checks")
    if len(sys.argv) == 1:
        serve(prepare)
    else:
        print(memory_beyond_operands())
