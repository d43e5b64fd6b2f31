"""Trains a graph convolutional network, as train_gcn.cpp does."""

import sys

import sievegrad as sg
from sievegrad.nn import functional

if len(sys.argv) != 2:
    sys.exit("usage: train_gcn.py FOLDER")
folder = sys.argv[1]
a, x = (
    sg.io.read_matrix(f"{folder}/{name}.mtx", layout=sg.sparse_csr, dtype=sg.float32)
    for name in ("adjacency", "features")
)
labels, train, test = (
    sg.io.read_integers(f"{folder}/{name}.txt") for name in ("labels", "train", "test")
)

a = a + sg.sparse.eye(len(a))
scale = a.sum(1).rsqrt()
a = a * scale[:, None] * scale
x = x / x.abs().sum(1, keepdim=True).clamp(min=1e-12)

first, second = (
    sg.nn.init.xavier_uniform_(sg.empty(shape, requires_grad=True))
    for shape in ((x.size(1), 16), (16, int(labels.amax()) + 1))
)


def logits(nodes: sg.Tensor, training: bool) -> sg.Tensor:
    hidden = (a @ (functional.dropout(x, 0.5, training) @ first)).relu()
    return (a @ (functional.dropout(hidden, 0.5, training) @ second))[nodes]


optimizer = sg.optim.Adam([second], lr=0.01)
optimizer.add_param_group({"params": first, "weight_decay": 5e-4})
for _ in range(200):
    optimizer.zero_grad()
    functional.cross_entropy(logits(train, True), labels[train]).backward()
    optimizer.step()

print(f"test accuracy {(logits(test, False).argmax(1) == labels[test]).float().mean():g}")
