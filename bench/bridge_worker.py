"""PyTorch models with and without `sievegrad.torch`. A method is "<task> <spelling>".

The folder holds a graph's adjacency.mtx. A method first leaves its results in the folder that
RESULTS names, so that the spellings of a task can be compared.
"""

import itertools
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import torch
from torch.nn import functional

from serving import Work, serve
from sievegrad.torch import SparsePattern, densify, sparsify

# PyTorch Geometric 2.8 calls torch.jit.script as it loads, which PyTorch 2.16 has dropped.
vars(torch.jit).setdefault("script", lambda definition: definition)
from torch_geometric.nn import SAGEConv  # noqa: E402

FEATURES, WIDTH, HEADS, CLASSES = 500, 64, 8, 3
SEEDS, FANOUTS, MINIBATCHES = 1024, (25, 10), 4
GPT_BLOCKS, GPT_WIDTH, SYMBOLS = 6, 384, 65

Task = Callable[[], list[torch.Tensor]]


def added(terms: torch.Tensor, rows: torch.Tensor, nodes: int, spelling: str) -> torch.Tensor:
    total = terms.new_zeros(nodes, *terms.shape[1:])
    if spelling == "index_add":
        return total.index_add_(0, rows, terms)
    return total.scatter_add_(0, rows.view(-1, *[1] * (terms.ndim - 1)).expand_as(terms), terms)


def with_loops(graph: Any) -> tuple[torch.Tensor, int]:
    """The edges as (targets, sources), ordered by source and then the loops, as in a loaded set."""
    sources, targets = graph.nonzero()
    loops = torch.arange(graph.shape[0]).expand(2, -1)
    return torch.cat([torch.tensor(np.stack([targets, sources])), loops], 1), graph.shape[0]


def gcn(graph: Any, spelling: str) -> Task:
    edges, nodes = with_loops(graph)
    pattern, (rows, columns) = SparsePattern(edges, (nodes, nodes)), edges
    weights = rows.bincount().rsqrt()[edges].prod(0)
    x, seed = torch.randn(nodes, WIDTH, requires_grad=True), torch.randn(nodes, WIDTH)

    def run() -> list[torch.Tensor]:
        if spelling == "ours":
            y = pattern.spmm(x, weights)
        else:
            y = added(x.index_select(0, columns) * weights[:, None], rows, nodes, spelling)
        return [y, *torch.autograd.grad(y, x, seed)]

    return run


def gat(graph: Any, spelling: str, inputs: int = WIDTH) -> Task:
    edges, nodes = with_loops(graph)
    pattern, (rows, columns) = SparsePattern(edges, (nodes, nodes)), edges
    x, seed = torch.randn(nodes, inputs), torch.randn(nodes, HEADS, WIDTH // HEADS)
    project = torch.nn.Linear(inputs, WIDTH, bias=False)
    attention = torch.randn(2, HEADS, WIDTH // HEADS, requires_grad=True)

    def run() -> list[torch.Tensor]:
        h = project(x).view(nodes, HEADS, -1)
        own, other = ((h * vector).sum(-1) for vector in attention)
        scores = own.index_select(0, rows) + other.index_select(0, columns)
        scores = functional.leaky_relu(scores, 0.2)
        if spelling == "ours":
            y = pattern.spmm(h, pattern.softmax(scores))
        else:
            top = scores.new_zeros(nodes, HEADS).scatter_reduce_(
                0, rows[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
            )
            weights = (scores - top.index_select(0, rows)).exp()
            weights = weights / added(weights, rows, nodes, spelling).index_select(0, rows)
            y = added(h.index_select(0, columns) * weights[..., None], rows, nodes, spelling)
        return [y, *torch.autograd.grad(y, (project.weight, attention), seed / nodes**0.5)]

    return run


def minibatches(graph: Any) -> Iterator[torch.Tensor]:
    """Neighbourhoods as (sources, targets), with the seeds numbered first, as loaders give them."""
    random = np.random.default_rng(0)
    for _ in range(MINIBATCHES):
        frontier = random.choice(graph.shape[0], SEEDS, replace=False).tolist()
        numbers, edges = {node: i for i, node in enumerate(frontier)}, []
        for fanout in FANOUTS:
            known = len(numbers)
            for node in frontier:
                neighbours = graph.indices[graph.indptr[node] : graph.indptr[node + 1]]
                for source in random.permutation(neighbours)[:fanout].tolist():
                    edges.append((numbers.setdefault(source, len(numbers)), numbers[node]))
            frontier = list(numbers)[known:]
        yield torch.tensor(edges).T.contiguous()


def sage(graph: Any, spelling: str) -> Task:
    """Each step takes another minibatch, and we build its pattern within the step."""
    sizes = (FEATURES, WIDTH), (WIDTH, CLASSES)
    layers = torch.nn.ModuleList(SAGEConv(*size, aggr="max") for size in sizes)
    batches = [(e, torch.randn(int(e.max()) + 1, FEATURES)) for e in minibatches(graph)]
    labels = torch.randint(CLASSES, (SEEDS,))

    def step(edges: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        pattern = SparsePattern(edges.flip(0), (len(x), len(x))) if spelling == "ours" else None
        layer: Any
        for depth, layer in enumerate(layers):
            x = x.relu() if depth else x
            if pattern is None:
                x = layer(x, edges)
            else:
                x = layer.lin_l(pattern.spmm(x, reduce="amax")) + layer.lin_r(x)
        return functional.cross_entropy(x[:SEEDS], labels)

    def run() -> list[torch.Tensor]:
        grads = (torch.autograd.grad(step(*batch), [*layers.parameters()]) for batch in batches)
        return [*itertools.chain(*grads)]

    return run


class Block(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = torch.nn.LayerNorm(width), torch.nn.LayerNorm(width)
        self.project, self.merge = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)
        self.up, self.down = torch.nn.Linear(width, 4 * width), torch.nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> Any:
        q, k, v = self.project(self.norm1(x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


def token(_: Any, spelling: str) -> Task:
    blocks = torch.nn.Sequential(*(Block(GPT_WIDTH) for _ in range(GPT_BLOCKS)))
    ends = torch.nn.Embedding(SYMBOLS, GPT_WIDTH), torch.nn.Linear(GPT_WIDTH, SYMBOLS)
    model = torch.nn.Sequential(ends[0], blocks, torch.nn.LayerNorm(GPT_WIDTH), ends[1])
    sparsify(blocks, 0.9)
    if spelling != "ours":
        densify(blocks)
    symbol = torch.zeros(1, 1, dtype=torch.long)
    return torch.inference_mode()(lambda: [model(symbol)])


def prepare(method: str, folder: Path) -> Work:
    task, spelling = method.split()
    torch.manual_seed(0)
    graph = scipy.io.mmread(folder / "adjacency.mtx").tocsr()
    tasks: dict[str, Callable[[Any, str], Task]] = {
        "gcn": gcn,
        "gat": gat,
        "wide": partial(gat, inputs=FEATURES),
        "sage": sage,
        "token": token,
    }
    run = tasks[task](graph, spelling)
    np.savez(Path(os.environ["RESULTS"]) / method, *(x.detach().numpy() for x in run()))
    return run


if __name__ == "__main__":
    serve(prepare)
