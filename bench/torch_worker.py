"""PyTorch's layer steps and demo epochs, timed on request. workers.py describes the protocol."""

import gzip
import json
import sys
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Work = Callable[[], object]
Linear = Callable[[Tensor, Tensor], Tensor]

LINEAR: dict[str, Linear] = {
    "dense": functional.linear,
    "dense mkldnn": lambda x, w: functional.linear(x.to_mkldnn(), w).to_dense(),
    "csr mm": lambda x, w: torch.sparse.mm(w, x.T.contiguous()).T,
    "csr mm reduce": lambda x, w: torch.sparse.mm(w, x.T.contiguous(), reduce="sum").T,
}


def layer_step(method: str, folder: Path) -> Work:
    def read(name: str, dtype: str = "float32") -> Tensor:
        return torch.tensor(np.fromfile(folder / name, dtype))

    batch, inputs, outputs = read("sizes", "int32").tolist()
    x = read("x").view(batch, inputs).requires_grad_()
    dy = read("dy").view(batch, outputs)
    w = read("w").view(outputs, inputs)
    w = (w.to_sparse_csr() if method.startswith("csr") else w).requires_grad_()

    def step() -> Tensor:
        x.grad = w.grad = None
        y = LINEAR[method](x, w)
        torch.autograd.backward(y, dy)
        return y

    for name, result in {"y": step(), "dx": x.grad, "dw": w.grad}.items():
        assert result is not None
        result.detach().to_dense().numpy().tofile(folder / f"result_{name}")
    return step


@cache
def training_data(folder: Path) -> tuple[Tensor, Tensor]:
    """Standardised beforehand, which sievegrad does within its timed steps."""

    def read(name: str, header: int) -> Tensor:
        content = gzip.decompress((folder / name).read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    pixels = read("train-images-idx3-ubyte.gz", 16).view(-1, 784).float()
    return (pixels - pixels.mean()) / pixels.std(), read("train-labels-idx1-ubyte.gz", 8).long()


def demo_training(method: str, folder: Path) -> Work:
    """`method` is "epoch" or "trial", which is a few steps, followed by options.

    Masked weights start as zero and their gradients are masked, so they stay zero under Adam. That
    is one multiplication a step, where masking in the forward pass takes two.
    """
    length, *options = method.split()
    images, labels = training_data(folder)
    layers = [torch.nn.Linear(784, 1024), torch.nn.Linear(1024, 1024), torch.nn.Linear(1024, 10)]
    masks = [(layer.weight, (torch.rand_like(layer.weight) < 0.1).float()) for layer in layers[:2]]
    for weight, mask in masks:
        weight.data *= mask
    parameters = [parameter for layer in layers for parameter in layer.parameters()]
    optimizer = torch.optim.Adam(parameters, fused="fused" in options, foreach="foreach" in options)

    def train() -> None:
        batches = torch.split(torch.randperm(len(labels)), 256)
        for batch in batches[:4] if length == "trial" else batches:
            optimizer.zero_grad()
            x = images.index_select(0, batch)
            x = x.to_mkldnn() if "mkldnn" in options else x
            logits = layers[2](layers[1](layers[0](x).relu_()).relu_().to_dense())
            torch.autograd.backward(functional.cross_entropy(logits, labels[batch]))
            for weight, mask in masks:
                assert weight.grad is not None
                weight.grad *= mask
            optimizer.step()

    return train


@cache
def prepare(method: str, folder: Path) -> Work:
    return layer_step(method, folder) if method in LINEAR else demo_training(method, folder)


def main() -> None:
    warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")
    torch.set_flush_denormal(True)
    for line in sys.stdin:
        request = json.loads(line)
        work = prepare(request["method"], Path(request["folder"]))
        times: list[float] = []
        while len(times) < (2 if request["budget"] > 0 else 1) or sum(times) < request["budget"]:
            begun = time.perf_counter()
            work()
            times.append(time.perf_counter() - begun)
        print(min(times), flush=True)


if __name__ == "__main__":
    main()
