"""Random programs of views and writes give PyTorch's values and gradients, to second order."""

import math
import random

import numpy as np
import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")


def random_slice(rng, size):
    start = rng.randint(0, size // 2)
    return slice(start, rng.randint(min(start + 1, size), size), rng.choice([1, 1, 2, 3]))


def random_shape(rng, count):
    shape = []
    for _ in range(rng.randint(0, 2)):
        shape.append(rng.choice([size for size in range(1, count + 1) if count % size == 0]))
        count //= shape[-1]
    return [*shape, count]


def random_view(rng, x):
    """A function that takes a view of `x`, which is PyTorch's, or of its twin."""
    kind = rng.choice(["slice", "slice", "select", "permute", "reshape", "diagonal", "expand"])
    if kind == "expand" or x.ndim == 0:
        count = rng.randint(1, 3) if x.numel() < 500 and x.ndim < 5 else 1
        return lambda y: y[None].expand(count, *y.shape) if y.ndim < 5 else y
    if kind == "slice":
        key = tuple(random_slice(rng, size) for size in x.shape[: rng.randint(1, x.ndim)])
        return lambda y: y[key]
    if kind == "select":
        dim = rng.randrange(x.ndim)
        position = rng.randrange(-x.shape[dim], x.shape[dim])
        return lambda y: y.select(dim, position)
    if kind == "diagonal" and x.ndim > 1:
        first, second = rng.sample(range(x.ndim), 2)
        offset = rng.randint(-(x.shape[first] // 2), x.shape[second] // 2)
        return lambda y: y.diagonal(offset, first, second)
    if kind == "reshape":
        shape = random_shape(rng, x.numel())
        return lambda y: y.reshape(shape)
    order = rng.sample(range(x.ndim), x.ndim)
    return lambda y: y.permute(order)


def random_positions(rng, size, distinct):
    count = rng.randint(1, min(size, 3))
    return rng.sample(range(size), count) if distinct else rng.choices(range(-size, size), k=count)


def random_key(rng, x, distinct):
    """One index array, or two that pair up, with whole dimensions between them."""
    dims = sorted(rng.sample(range(x.ndim), rng.randint(1, min(x.ndim, 2))))
    key = [slice(None)] * (dims[-1] + 1)
    key[dims[0]] = random_positions(rng, x.shape[dims[0]], distinct)
    for dim in dims[1:]:
        key[dim] = rng.choices(range(x.shape[dim]), k=len(key[dims[0]]))
    return tuple(key)


def random_write(rng, x):
    """A function that writes to `x`, or to its twin, what it makes of a value of that shape."""
    kind = rng.choice(["add", "scale", "copy", "zero", "slice", "array", "add at", "new dim"])
    if kind in ("slice", "array", "add at") and x.ndim > 0:
        key = random_slice(rng, len(x)) if kind == "slice" else random_key(rng, x, distinct=True)

        # PyTorch takes a slice of everything for a leaf, if it joins the graph by `+=`.
        assigns = kind == "array" or (kind == "slice" and x[key].shape == x.shape)

        def write(y, value):
            if assigns:
                y[key] = value[key]
            else:
                y[key] += value[key]

        return write
    return {
        "scale": lambda y, value: y.mul_(1.5),
        "copy": lambda y, value: y.copy_(value),
        "zero": lambda y, value: y.zero_(),
        "new dim": lambda y, value: y.__setitem__(None, value),
    }.get(kind, lambda y, value: y.add_(value))


def has_repeats(x):
    return any(size > 1 and stride == 0 for size, stride in zip(x.shape, x.stride(), strict=True))


class Twin:
    """One library's run of a program."""

    def __init__(self, lib, data, order, gapped):
        self.lib = lib
        self.leaf = lib.tensor(data, requires_grad=True)
        self.tensors = [self.leaf * 2]
        # A buffer outside the graph, whose memory is permuted and may have gaps.
        memory = np.ones([size + gapped for size in data.shape])
        self.tensors.append(lib.from_numpy(memory[tuple(map(slice, data.shape))].transpose(order)))
        self.loss = self.leaf.sum() * 0

    def weights(self, shape):
        return self.lib.tensor(np.cos(np.arange(math.prod(shape))).reshape(shape))

    def read(self, x):
        self.loss = self.loss + (x * self.weights(x.shape)).sin().sum()

    def value(self, shape, source):
        """A function of another tensor, which keeps none of it for backward."""
        return (self.tensors[source].sum() * 0.01 + self.weights(shape)).sin()

    def results(self):
        (once,) = self.lib.autograd.grad(self.loss, self.leaf, retain_graph=True)
        (slope,) = self.lib.autograd.grad(self.loss, self.leaf, create_graph=True)
        ((slope * self.weights(slope.shape)).sum() + self.loss).backward()
        return [x.detach().numpy() for x in (*self.tensors, once, slope, self.leaf.grad)]


def check_program(seed):
    rng = random.Random(seed)
    shape = [rng.choice([2, 3, 4, 6, 12]) for _ in range(rng.randint(1, 3))]
    setup = (
        np.random.default_rng(seed).normal(size=shape),
        rng.sample(range(len(shape)), len(shape)),
    )
    gapped = rng.randint(0, 1)
    ours, theirs = twins = Twin(sg, *setup, gapped), Twin(torch, *setup, gapped)
    for _ in range(rng.randint(5, 25)):
        i = rng.choice([-1, rng.randrange(len(theirs.tensors))])
        x, action = theirs.tensors[i], rng.choice(["view", "view", "write", "read", "look up"])
        if action == "view":
            view = random_view(rng, x)
            for twin in twins:
                twin.tensors.append(view(twin.tensors[i]))
        elif action == "write" and not has_repeats(x):
            # Until asked, PyTorch takes an old view of a buffer that joined the graph for a leaf.
            assert x.grad_fn is not None or not x.requires_grad
            write, source = random_write(rng, x), rng.randrange(len(theirs.tensors))
            for twin in twins:
                write(twin.tensors[i], twin.value(x.shape, source))
        else:
            key = random_key(rng, x, distinct=False) if action == "look up" and x.ndim else ...
            for twin in twins:
                twin.read(twin.tensors[i][key])
    for i in rng.sample(range(len(theirs.tensors)), 2):
        for twin in twins:
            twin.read(twin.tensors[i])
    for got, want in zip(ours.results(), theirs.results(), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-8, err_msg=f"seed {seed}")


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_random_programs_of_views_and_writes_agree_with_pytorch(first_seed):
    for seed in range(first_seed, first_seed + 100):
        check_program(seed)
