"""PyTorch's layer steps and training runs, timed on request. workers.py describes the protocol."""

import gzip
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional

from serving import Work, serve

Linear = Callable[[Tensor, Tensor], Tensor]

LINEAR: dict[str, Linear] = {
    "dense": functional.linear,
    "dense mkldnn": lambda x, w: functional.linear(x.to_mkldnn(), w).to_dense(),
    "csr mm": lambda x, w: torch.sparse.mm(w, x.T.contiguous()).T,
    "csr mm reduce": lambda x, w: torch.sparse.mm(w, x.T.contiguous(), reduce="sum").T,
}


def bridge_step(x: Tensor, w: Tensor, dy: Tensor) -> Callable[[], tuple[Tensor | None, ...]]:
    from sievegrad.torch import SparseLinear

    layer = SparseLinear.from_weight(w.to_sparse_csr())

    def step() -> tuple[Tensor | None, ...]:
        x.grad = layer.values.grad = None
        y = layer(x)
        torch.autograd.backward(y, dy)
        return y, x.grad, layer.values.grad

    return step


def layer_step(method: str, folder: Path) -> Work:
    def read(name: str, dtype: str = "float32") -> Tensor:
        return torch.tensor(np.fromfile(folder / name, dtype))

    batch, inputs, outputs = read("sizes", "int32").tolist()
    x = read("x").view(batch, inputs).requires_grad_()
    dy = read("dy").view(batch, outputs)
    w = read("w").view(outputs, inputs)
    weight = (w.to_sparse_csr() if method.startswith("csr") else w.clone()).requires_grad_()

    def own_step() -> tuple[Tensor | None, ...]:
        x.grad = weight.grad = None
        y = LINEAR[method](x, weight)
        torch.autograd.backward(y, dy)
        return y, x.grad, weight.grad

    step = bridge_step(x, w, dy) if method == "bridge" else own_step
    for name, result in zip(("y", "dx", "dw"), step(), strict=True):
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


def gcn_training(method: str, folder: Path) -> Work:
    """`method` is "gcn", the epochs, how the features are multiplied, and Adam's kind."""
    _, epochs, form, adam = method.split()
    adjacency, features = (
        scipy.sparse.csr_array(scipy.io.mmread(folder / f"{name}.mtx"))
        for name in ("adjacency", "features")
    )
    looped = adjacency + scipy.sparse.eye_array(adjacency.shape[0])
    scale = looped.sum(1) ** -0.5
    a, x = (
        torch.tensor(matrix.toarray(), dtype=torch.float32).to_sparse_csr()
        for matrix in (looped * scale * scale[:, None], features / features.sum(1)[:, None])
    )
    labels, nodes = (
        torch.tensor(np.loadtxt(folder / f"{n}.txt", int)) for n in ("labels", "train")
    )
    dense_x, targets = x.to_dense(), labels[nodes]
    first, second = (
        torch.nn.init.xavier_uniform_(torch.empty(shape, requires_grad=True))
        for shape in ((x.shape[1], 16), (16, int(labels.max()) + 1))
    )
    biases = [torch.zeros(weight.shape[1], requires_grad=True) for weight in (first, second)]
    groups = [{"params": [first], "weight_decay": 5e-4}, {"params": [second, *biases]}]
    optimizer = torch.optim.Adam(groups, lr=0.01, fused=adam == "fused")  # type: ignore[arg-type]

    def times(matrix: Tensor, dense: Tensor) -> Tensor:
        product: Tensor = torch.sparse.mm(matrix, dense, *(["sum"] if form == "reduce" else []))
        return product

    def dropped_features() -> Tensor:
        if form == "dense":
            return functional.dropout(dense_x)
        values = functional.dropout(x.values())
        return torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)

    def train() -> None:
        for _ in range(int(epochs)):
            optimizer.zero_grad()
            hidden = (times(a, times(dropped_features(), first)) + biases[0]).relu()
            logits = times(a, functional.dropout(hidden) @ second) + biases[1]
            torch.autograd.backward(
                functional.cross_entropy(logits.index_select(0, nodes), targets)
            )
            optimizer.step()

    return train


def prepare(method: str, folder: Path) -> Work:
    if method in LINEAR or method == "bridge":
        return layer_step(method, folder)
    return (gcn_training if method.startswith("gcn") else demo_training)(method, folder)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message="Sparse")
    torch.set_flush_denormal(True)
    serve(prepare)
