"""A graph attention layer for PyTorch Geometric on `SparsePattern`, trained on a citation graph.

The folder is laid out as docs/graphs.md describes.
"""

import argparse
from typing import Any

import torch
from torch.nn import functional

import sievegrad as sg
from sievegrad.torch import SparsePattern

# PyTorch Geometric 2.8 calls torch.jit.script as it loads, which PyTorch 2.16 has dropped.
vars(torch.jit).setdefault("script", lambda definition: definition)
from torch_geometric.nn import MessagePassing  # noqa: E402
from torch_geometric.utils import add_self_loops  # noqa: E402


class Attention(MessagePassing):  # type: ignore[misc,unused-ignore]
    """GATConv, whose messages of [edges, heads, features] are never formed."""

    def __init__(self, inputs: int, outputs: int, heads: int) -> None:
        super().__init__(node_dim=0)
        self.heads, self.project = heads, torch.nn.Linear(inputs, heads * outputs, bias=False)
        self.attention = torch.nn.Parameter(torch.randn(2, heads, outputs) / outputs**0.5)

    def forward(self, x: torch.Tensor, edges: SparsePattern) -> Any:
        h = self.project(x).unflatten(1, (self.heads, -1))
        targets, sources = edges.indices
        own, other = (h[:, None] * self.attention).sum(-1).unbind(1)
        weights = edges.softmax(functional.leaky_relu(own[targets] + other[sources], 0.2))
        return self.propagate(edges, x=h, weights=functional.dropout(weights, 0.6, self.training))

    def propagate(self, edges: SparsePattern, x: torch.Tensor, weights: torch.Tensor) -> Any:
        """PyTorch Geometric fuses the two steps only for the sparse tensors that it knows."""
        return self.update(self.message_and_aggregate(edges, x, weights))

    def message_and_aggregate(
        self, edges: SparsePattern, x: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        return edges.spmm(x, weights).flatten(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=200)
    arguments = parser.parse_args()
    adjacency, features = (
        sg.io.read_matrix(f"{arguments.folder}/{name}.mtx", layout=sg.sparse_coo, dtype=sg.float32)
        for name in ("adjacency", "features")
    )
    labels, train, test = (
        sg.io.read_integers(f"{arguments.folder}/{name}.txt").to_torch()
        for name in ("labels", "train", "test")
    )
    x = functional.normalize(features.to_dense().to_torch(), p=1)
    edge_index, _ = add_self_loops(adjacency.to_torch().indices(), num_nodes=len(x))
    # An edge_index lists (source, target), and a matrix's row is the target.
    edges = SparsePattern(edge_index.flip(0), (len(x), len(x)))

    torch.manual_seed(0)
    classes = int(labels.max()) + 1
    layers = torch.nn.ModuleList([Attention(x.shape[1], 8, 8), Attention(64, classes, 1)])
    optimizer = torch.optim.Adam(layers.parameters(), lr=0.005, weight_decay=5e-4)

    def logits() -> Any:
        hidden = functional.elu(layers[0](x, edges))
        return layers[1](functional.dropout(hidden, 0.6, layers.training), edges)

    for _ in range(arguments.epochs):
        optimizer.zero_grad()
        torch.autograd.backward(functional.cross_entropy(logits()[train], labels[train]))
        optimizer.step()
    layers.eval()
    print(f"test accuracy {(logits()[test].argmax(1) == labels[test]).float().mean():.3f}")


if __name__ == "__main__":
    main()
