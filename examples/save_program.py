"""Saves a graph network as a program, and a larger graph for run_program.cpp to run it on.

python examples/save_program.py model.program graph.safetensors
build/release/bin/run_program model.program graph.safetensors results.safetensors
"""

import sys

import sievegrad as sg
from sievegrad import nn


class GraphNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.SparseLinear(8, 16, sparsity=0.5)
        self.classes = nn.Linear(16, 3)

    def forward(self, a: sg.Tensor, x: sg.Tensor) -> sg.Tensor:
        scores: sg.Tensor = self.classes(a @ sg.tanh(a @ self.hidden(x)))
        return scores


def random_graph(nodes: int) -> dict[str, sg.Tensor]:
    return {"a": sg.sparse.random((nodes, nodes), 0.25), "x": sg.randn(nodes, 8)}


def save_model(path: str) -> GraphNetwork:
    model, nodes = GraphNetwork(), sg.export.Dim("nodes")
    example = tuple(random_graph(4).values())
    program = sg.export.export(model, example, {"a": [nodes, nodes], "x": {0: nodes}})
    sg.export.save(program, path)
    return model


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    save_model(sys.argv[1])
    sg.save(random_graph(100), sys.argv[2])
