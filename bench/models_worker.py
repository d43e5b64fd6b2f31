"""Convolutions, slices, a GPT and the Transformer example, in sievegrad or PyTorch.

A method is "<library> <task> <variant>". Without a request, `losses` trains both Transformers.
"""

import importlib
import json
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from serving import Work, serve

ROOT = Path(__file__).resolve().parent.parent
CHANNELS, SIDE, BATCH, SLICES = 256, 14, 32, 1000
GPT_WIDTH, SYMBOLS, CONTEXT, SEQUENCES = 384, 256, 256, 8

Task = Callable[[], list[Any]]


def convolution(library: Any, variant: str) -> Task:
    """The variant is a sparsity, or for PyTorch a memory format."""
    random = np.random.default_rng(0)
    shape = BATCH, CHANNELS, SIDE, SIDE
    x, dy, w = (
        library.from_numpy(random.standard_normal(sizes, np.float32))
        for sizes in (shape, shape, (CHANNELS, CHANNELS, 3, 3))
    )
    if library.__name__ == "torch":
        x, dy, w = (t.contiguous(memory_format=getattr(library, variant)) for t in (x, dy, w))
    elif float(variant) > 0:
        w = library.sparsity.prune(w, float(variant))
    x, w = x.requires_grad_(), (w / 48).requires_grad_()

    def run() -> list[Any]:
        x.grad = w.grad = None
        y = library.nn.functional.conv2d(x, w, padding=1)
        y.backward(dy)
        return [y, x.grad, w.grad / 80]

    return run


def slices(library: Any, variant: str) -> Task:
    """Backward alone, through a graph that is kept."""
    x = library.ones(SLICES, 1024, requires_grad=True)
    parts = x.unbind() if variant == "unbind" else [x[i] for i in range(SLICES)]
    total = library.stack(parts).sum()
    return lambda: list(library.autograd.grad(total, x, retain_graph=True))


class Transformers:
    """The example's model on the project's own manual, and its twin in PyTorch."""

    def __init__(self) -> None:
        self.sg = importlib.import_module("sievegrad")
        self.example = runpy.run_path(str(ROOT / "examples/char_transformer.py"))
        text = b"".join(page.read_bytes() for page in sorted(ROOT.glob("docs/*.md")))
        self.sg.manual_seed(0)
        symbols, self.numbers = self.example["encode"](text)
        self.model = self.example["CharModel"](symbols, 0.9)

    def batch(self) -> Any:
        return self.example["sample"](self.numbers)

    def trainer(self, optimizer: Any, loss_of: Callable[[Any], Any]) -> Callable[[Any], float]:
        def step(text: Any) -> float:
            optimizer.zero_grad()
            loss = loss_of(text)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step

    def ours(self) -> Callable[[Any], float]:
        optimizer = self.sg.optim.AdamW(self.model.parameters(), lr=self.example["RATE"])
        return self.trainer(optimizer, self.model)

    def theirs(self, variant: str) -> Callable[[Any], float]:
        import torch
        from torch.nn import functional

        from torch_worker import LINEAR

        own = dict(self.model.named_parameters())
        weights = {k: v.detach().to_dense().to_torch().clone() for k, v in own.items()}
        masks = {k: self.sg.ones_like(v).to_dense().to_torch() for k, v in own.items()}
        seen = self.model.mask.to_dense().to_torch()

        def linear(x: Any, name: str) -> Any:
            weight, bias = weights[f"{name}weight"], weights[f"{name}bias"]
            if variant == "masked":
                return functional.linear(x, weight * masks[f"{name}weight"], bias)
            if variant == "mkldnn":
                return LINEAR["dense mkldnn"](x, weight) + bias
            return functional.linear(x, weight, bias)

        def norm(x: Any, name: str) -> Any:
            return functional.layer_norm(
                x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"]
            )

        def loss_of(given: Any) -> Any:
            text = given.to_torch()
            x = functional.embedding(text[:, :-1], weights["embed.weight"]) + weights["positions"]
            for block in (f"blocks.{i}" for i in range(self.example["LAYERS"])):
                heads = linear(norm(x, f"{block}.norm1"), f"{block}.self_attn.in_proj_")
                q, k, v = heads.unflatten(2, (3, self.example["HEADS"], -1)).permute(2, 0, 3, 1, 4)
                attended = functional.scaled_dot_product_attention(q, k, v, seen)
                x = x + linear(attended.transpose(1, 2).flatten(2), f"{block}.self_attn.out_proj.")
                hidden = linear(norm(x, f"{block}.norm2"), f"{block}.linear1.").relu()
                x = x + linear(hidden, f"{block}.linear2.")
            logits = linear(norm(x, "norm"), "head.")
            return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())

        leaves = [weight.requires_grad_() for weight in weights.values()]
        return self.trainer(torch.optim.AdamW(leaves, self.example["RATE"], fused=True), loss_of)


def transformer(library: Any, variant: str) -> Task:
    pair = Transformers()
    step = pair.theirs(variant) if library.__name__ == "torch" else pair.ours()
    return lambda: [library.tensor([step(pair.batch())])]


def gpt(library: Any, dtype: str) -> Task:
    """A training step of a dense GPT, under autocast unless the dtype is float32."""
    functional = library.nn.functional
    random = np.random.default_rng(0)
    leaves = []

    def leaf(values: Any) -> Any:
        leaves.append(library.tensor(values.astype(np.float32), requires_grad=True))
        return leaves[-1]

    def linear(inputs: int, outputs: int) -> Callable[[Any], Any]:
        weight, bias = leaf(random.normal(0, 0.02, (outputs, inputs))), leaf(np.zeros(outputs))
        return lambda x: functional.linear(x, weight, bias)

    def norm() -> Callable[[Any], Any]:
        weight, bias = leaf(np.ones(GPT_WIDTH)), leaf(np.zeros(GPT_WIDTH))
        return lambda x: functional.layer_norm(x, (GPT_WIDTH,), weight, bias)

    def block() -> Callable[[Any], Any]:
        norm1, norm2 = norm(), norm()
        project, merge = linear(GPT_WIDTH, 3 * GPT_WIDTH), linear(GPT_WIDTH, GPT_WIDTH)
        up, down = linear(GPT_WIDTH, 4 * GPT_WIDTH), linear(4 * GPT_WIDTH, GPT_WIDTH)

        def forward(x: Any) -> Any:
            q, k, v = (
                project(norm1(x)).reshape(SEQUENCES, CONTEXT, 3, -1, 64).permute(2, 0, 3, 1, 4)
            )
            attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + merge(attended.transpose(1, 2).flatten(2))
            return x + down(functional.gelu(up(norm2(x))))

        return forward

    table, positions = (leaf(random.normal(0, 0.02, (n, GPT_WIDTH))) for n in (SYMBOLS, CONTEXT))
    layers = [block(), block(), norm(), linear(GPT_WIDTH, SYMBOLS)]
    text = library.tensor(random.integers(SYMBOLS, size=(SEQUENCES, CONTEXT + 1)))
    fused = {"fused": True} if library.__name__ == "torch" else {}
    optimizer = library.optim.AdamW(leaves, 1e-4, **fused)

    def step() -> list[Any]:
        optimizer.zero_grad()
        with library.autocast("cpu", dtype=library.bfloat16, enabled=dtype == "bfloat16"):
            x = functional.embedding(text[:, :-1], table) + positions
            for layer in layers:
                x = layer(x)
            loss = functional.cross_entropy(x.flatten(0, 1), text[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return [loss / 10]

    return step


def prepare(method: str, folder: Path) -> Work:
    name, task, variant = method.split()
    tasks = {"convolution": convolution, "slices": slices, "transformer": transformer, "gpt": gpt}
    run = tasks[task](importlib.import_module(name), variant)
    results = [result.detach().to_dense().numpy().ravel() for result in run()]
    np.concatenate(results).tofile(folder / "result")
    return run


if __name__ == "__main__":
    if sys.argv[1:] == ["losses"]:
        both = Transformers()
        steps = both.theirs("masked"), both.ours()
        batches = (both.batch() for _ in range(100))
        print(json.dumps([[step(text) for step in steps] for text in batches]))
    else:
        serve(prepare)
