"""Work on a graph, in sievegrad, PyTorch or SciPy. A method is "<library> <task> <spelling>"."""

import importlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from serving import Work, chain, read, serve

Task = Callable[[], list[Any]]


class Graph:
    def __init__(self, folder: Path) -> None:
        self.width, self.nodes, _ = read(folder, "sizes", "int32").tolist()
        self.shape = self.nodes, self.nodes
        self.offsets, self.indices = (read(folder, n, "int32") for n in ("offsets", "indices"))
        self.values, self.dvalues = read(folder, "values"), read(folder, "dvalues")
        self.x, self.dy = (read(folder, n).reshape(self.nodes, self.width) for n in ("x", "dy"))
        self.rows = np.repeat(np.arange(self.nodes, dtype="int32"), np.diff(self.offsets))
        order = np.random.default_rng(0).permutation(len(self.values))
        self.shuffled = np.stack([self.rows, self.indices])[:, order].copy(), self.values[order]


def scipy_task(task: str, graph: Graph) -> Task:
    if task == "convert":
        points, values = graph.shuffled
        return lambda: [scipy.sparse.coo_array((values, tuple(points)), graph.shape).tocsr().data]
    a = scipy.sparse.csr_array((graph.values, graph.indices, graph.offsets), graph.shape)
    return lambda: [(a @ a).data]


def scatter_softmax(torch: Any, scores: Any, rows: Any, nodes: int) -> Any:
    top = scores.new_zeros(nodes).scatter_reduce_(
        0, rows, scores.detach(), "amax", include_self=False
    )
    weights = (scores - top.index_select(0, rows)).exp()
    return weights / torch.zeros(nodes).scatter_add_(0, rows, weights).index_select(0, rows)


def tensor_task(library: Any, task: str, spelling: str, graph: Graph) -> Task:
    """sievegrad and PyTorch spell these alike. A spelling may name whose memory we work on."""
    offsets, indices, values, dvalues, x, dy = map(
        library.tensor,
        (graph.offsets, graph.indices, graph.values, graph.dvalues, graph.x, graph.dy),
    )
    if spelling == "numpy":
        x, dy = map(library.from_numpy, (graph.x.copy(), graph.dy.copy()))
    if spelling == "pytorch":
        x, dy = (
            library.from_torch(importlib.import_module("torch").tensor(t))
            for t in (graph.x, graph.dy)
        )
    if spelling == "reduce":  # With int32, PyTorch 2.16 returns zeros on this graph.
        offsets, indices = offsets.long(), indices.long()
    a = library.sparse_csr_tensor(offsets, indices, values, graph.shape)
    if task == "convert":
        points, shuffled = map(library.tensor, graph.shuffled)
        build = library.sparse_coo_tensor
        return lambda: [build(points, shuffled, graph.shape).to_sparse_csr().values()]
    if task == "square":
        return lambda: [(a @ a).values()]
    if task == "spmm":
        return lambda: [a @ x]
    rows = library.tensor(graph.rows).long()
    for leaf in (values,) if spelling == "scatter" else (a, x):
        leaf.requires_grad_()

    def products() -> list[Any]:
        y = (
            library.sparse.mm(a, x, reduce="sum")
            if spelling == "reduce"
            else library.sparse.mm(a, x)
        )
        dx, da = library.autograd.grad(y, (x, a), dy)
        return [y, dx, da.values()]

    def softmax() -> list[Any]:
        if spelling == "scatter":
            y = scatter_softmax(library, values, rows, graph.nodes)
            return [y, *library.autograd.grad(y, values, dvalues)]
        y = library.sparse.softmax(a, 1).values()
        return [y, library.autograd.grad(y, a, dvalues)[0].values()]

    return softmax if task == "softmax" else products


def vector_task(name: str, folder: Path) -> Task:
    _, columns, rows = read(folder, "sizes", "int32").tolist()
    parts = [read(folder, "offsets", "int32"), read(folder, "indices", "int32")]
    values, x = read(folder, "values"), read(folder, "x")
    if name == "scipy":
        a = scipy.sparse.csr_array((values, *parts[::-1]), (rows, columns))
    else:
        library = importlib.import_module(name)
        a = library.sparse_csr_tensor(*map(library.tensor, (*parts, values)), (rows, columns))
        x = library.tensor(x)
    return lambda: [a @ x]


def prepare(method: str, folder: Path) -> Work:
    name, task, spelling, *_ = [*method.split(), ""]
    if task == "chain":
        return chain(importlib.import_module(name))
    if task == "vector":
        run = vector_task(name, folder)
    elif name == "scipy":
        run = scipy_task(task, Graph(folder))
    else:
        run = tensor_task(importlib.import_module(name), task, spelling, Graph(folder))
    for label, result in zip(("y", "dx", "dw"), run(), strict=False):
        array = result if name == "scipy" else result.detach().numpy()
        array.tofile(folder / f"result_{label}")
    return run


if __name__ == "__main__":
    warnings.filterwarnings("ignore", message="Sparse")
    serve(prepare)
