"""Masked work in sievegrad or PyTorch. A method is "<library> <task> <spelling>".

Given a count of tokens instead, it prints the peak memory of our attention over that many.
"""

import importlib
import math
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from scale import peak_resident_bytes
from serving import Work, serve

ROWS, COLUMNS = 4096, 1024
TOKENS, HEADS, WIDTH, WINDOW = 8192, 4, 64, 256

Task = Callable[[], list[Any]]


def attention(library: Any, spelling: str, tokens: int) -> Task:
    random = np.random.default_rng(0)
    *inputs, dy = (
        library.from_numpy(random.standard_normal((1, HEADS, tokens, WIDTH), np.float32))
        for _ in range(4)
    )
    for x in inputs:
        x.requires_grad_()
    if spelling:
        at = library.arange(tokens, dtype=library.int32)
        mask = (at[:, None] - at).abs() < WINDOW
        mask = library.where(mask, 0.0, -math.inf) if spelling == "additive" else mask
    else:
        mask = library.nn.attention.sliding_window_mask(tokens, WINDOW)

    def run() -> list[Any]:
        y = library.nn.functional.scaled_dot_product_attention(*inputs, mask)
        return [y, *library.autograd.grad(y, inputs, dy)]

    return run


def along_rows(library: Any, task: str, spelling: str) -> Task:
    random = np.random.default_rng(0)
    x = library.from_numpy(random.standard_normal((ROWS, COLUMNS), np.float32))
    mask = library.from_numpy(random.random((ROWS, COLUMNS)) < 0.5)
    dy = library.from_numpy(random.standard_normal(ROWS if task == "mean" else x.shape, np.float32))
    if spelling != "fill":
        x = library.masked.masked_tensor(x, mask, requires_grad=True)
    if spelling == "tensor":
        dy = library.masked.masked_tensor(dy, mask.any(1) if task == "mean" else mask)
    x.requires_grad_()
    absent = ~mask

    def run() -> list[Any]:
        if spelling != "fill":
            y = getattr(x, task)(1)
        elif task == "mean":
            y = x.masked_fill(absent, 0).sum(1) / mask.sum(1)
        else:
            y = x.masked_fill(absent, -math.inf).softmax(1)
        return [y, *library.autograd.grad(y, x, dy)]

    return run


def prepare(method: str, folder: Path) -> Work:
    name, task, spelling, *_ = [*method.split(), ""]
    library = importlib.import_module(name)
    if task == "attention":
        run = attention(library, spelling, TOKENS)
    else:
        run = along_rows(library, task, spelling)
    results = (r.to_tensor(0) if hasattr(r, "to_tensor") else r for r in run())
    np.concatenate([r.detach().numpy().ravel() for r in results]).tofile(folder / "result")
    return run


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message=".*MaskedTensor")
    if len(sys.argv) == 1:
        serve(prepare)
    else:
        attention(importlib.import_module("sievegrad"), "", int(sys.argv[1]))()
        print(peak_resident_bytes())
