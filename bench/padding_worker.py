"""Padded batches and long attention, in sievegrad or PyTorch. A method is "<library> <task> <way>".

Given a count of tokens instead, it prints the bytes that our causal attention over that many takes
beyond its inputs, its output and their gradients.
"""

import importlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scale import peak_resident_bytes
from serving import Work, serve

BATCH, LONGEST, PRESENT, WIDTH, ENCODER_HEADS = 32, 256, 0.3, 256, 4
TOKENS, HEADS, HEAD_WIDTH, BLOCK, BLOCK_DENSITY = 4096, 2, 64, 16, 0.1

Task = Callable[[], list[Any]]


def lengths() -> list[int]:
    """One sequence has the whole length, and the others bring the padding to its share."""
    weights = np.random.default_rng(0).uniform(0.1, 1, BATCH - 1)
    rest = weights / weights.sum() * (PRESENT * BATCH - 1) * LONGEST
    return [LONGEST, *(int(n) for n in rest.round())]


def spelled_out(torch: Any, layer: Any, x: Any, linear: Any, seen: Any = None) -> Any:
    """PyTorch's layer with another `linear`, or on nested tensors, on which it cannot train."""
    attention, attend = layer.self_attn, torch.nn.functional.scaled_dot_product_attention
    parts = linear(x, attention.in_proj_weight, attention.in_proj_bias).chunk(3, -1)
    if x.is_nested:
        parts = [part.contiguous() for part in parts]
    heads = (part.unflatten(-1, (ENCODER_HEADS, -1)).transpose(1, 2) for part in parts)
    attended = attend(*heads, seen).transpose(1, 2).flatten(-2)
    x = layer.norm1(x + linear(attended, *attention.out_proj.parameters()))
    hidden = linear(x, *layer.linear1.parameters()).relu()
    return layer.norm2(x + linear(hidden, *layer.linear2.parameters()))


def encoder(library: Any, way: str) -> Task:
    random = np.random.default_rng(0)
    layer = library.nn.TransformerEncoderLayer(
        WIDTH, ENCODER_HEADS, 4 * WIDTH, dropout=0.0, batch_first=True
    )
    state = {
        name: random.standard_normal(tuple(x.shape), np.float32) / 16 + ("norm" in name)
        for name, x in sorted(layer.state_dict().items())
    }
    layer.load_state_dict({name: library.from_numpy(x) for name, x in state.items()})
    present = np.arange(LONGEST) < np.array(lengths())[:, None]
    data, seed = random.standard_normal((2, BATCH, LONGEST, WIDTH), np.float32)
    if way == "nested":
        data, seed = data[present], seed[present]
    else:
        seed *= present[..., None]
    x, dy = library.from_numpy(data).clone().requires_grad_(), library.from_numpy(seed).clone()
    keep, offsets = library.from_numpy(present), library.from_numpy(np.cumsum([0, *lengths()]))
    leaves = [x, *layer.parameters()]

    def through_mkldnn(x: Any, weight: Any, bias: Any) -> Any:
        rows = library.nn.functional.linear(x.flatten(0, 1).to_mkldnn(), weight, bias)
        return rows.to_dense().unflatten(0, x.shape[:2])

    def run() -> list[Any]:
        if way == "masked":
            y = layer(library.masked.as_masked_tensor(x, keep[..., None]))
        elif way == "nested":
            nested = library.nested.nested_tensor_from_jagged(x, offsets, None, None, 1, LONGEST)
            y = spelled_out(library, layer, nested, library.nn.functional.linear).values()
        elif way == "mkldnn":
            y = spelled_out(library, layer, x, through_mkldnn, keep[:, None, None])
        else:
            y = layer(x, src_key_padding_mask=None if way == "unmasked" else ~keep)
        return [y, library.autograd.grad(y, leaves, dy)[0]]

    return run


def attention(library: Any, way: str, tokens: int = TOKENS) -> Task:
    random = np.random.default_rng(0)
    *inputs, dy = (library.empty(1, HEADS, tokens, HEAD_WIDTH) for _ in range(4))
    for x in *inputs, dy:
        # A piece at a time, so that the peak so far is what the operands take.
        for piece in x.numpy().reshape(-1, 1 << 16):
            piece[:] = random.standard_normal(piece.shape, np.float32)
    mask = None
    if way == "blocks":
        grid = library.from_numpy(random.random((tokens // BLOCK,) * 2) < BLOCK_DENSITY)
        if library.__name__ == "torch":
            mask = grid.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        else:
            mask = library.nn.attention.block_mask(grid, (BLOCK, BLOCK))
    for x in inputs:
        x.requires_grad_()

    def run() -> list[Any]:
        attend = library.nn.functional.scaled_dot_product_attention
        y = attend(*inputs, mask, is_causal=way == "causal")
        return [y, *library.autograd.grad(y, inputs, dy)]

    return run


def prepare(method: str, folder: Path) -> Work:
    name, task, way = method.split()
    library = importlib.import_module(name)
    run = (encoder if task == "encoder" else attention)(library, way)
    results = [np.ma.getdata(r.detach().numpy()) for r in run()]
    if task == "encoder" and way != "nested":
        results = [r[np.arange(LONGEST) < np.array(lengths())[:, None]] for r in results]
    np.concatenate([r.ravel() for r in results]).tofile(folder / "result")
    return run


def memory_beyond_operands(tokens: int) -> int:
    run = attention(importlib.import_module("sievegrad"), "causal", tokens)
    before = peak_resident_bytes()
    results = sum(int(x.nbytes) for x in run())
    return peak_resident_bytes() - before - results


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".*API of nested tensors")
    if len(sys.argv) == 1:
        serve(prepare)
    else:
        print(memory_beyond_operands(int(sys.argv[1])))
