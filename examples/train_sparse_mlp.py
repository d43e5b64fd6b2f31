"""Trains a 90 % sparse network on Fashion-MNIST, as train_sparse_mlp.cpp does."""

import sys

import sievegrad as sg
from sievegrad import nn
from sievegrad.utils.data import DataLoader, TensorDataset

folder = sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist"


def load(part: str) -> tuple[sg.Tensor, sg.Tensor]:
    pixels = sg.io.read_idx(f"{folder}/{part}-images-idx3-ubyte.gz")
    labels = sg.io.read_idx(f"{folder}/{part}-labels-idx1-ubyte.gz")
    return (pixels.flatten(1) / 255 - 0.286) / 0.353, labels


batches = DataLoader(TensorDataset(*load("train")), batch_size=256, shuffle=True)
model = nn.Sequential(
    nn.SparseLinear(784, 1024, sparsity=0.9),
    nn.ReLU(),
    nn.SparseLinear(1024, 1024, sparsity=0.9),
    nn.ReLU(),
    nn.Linear(1024, 10),
)
optimizer = sg.optim.Adam(model.parameters(), lr=2e-3)
rates = sg.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
for _ in range(10):
    for images, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    rates.step()

with sg.no_grad():
    images, labels = load("t10k")
    print(f"test accuracy {(model(images).argmax(1) == labels).float().mean():g}")
