"""Sequential fuses sparse linear layers that have ReLU between them, and nothing shows it."""

import copy
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn


def stack(sizes=(40, 56, 48, 32), **options):
    model = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        model.extend([nn.SparseLinear(inputs, outputs, sparsity=0.6, **options), nn.ReLU()])
    return model


def one_by_one(model, x):
    for module in model:
        x = module(x)
    return x


def is_fused(model, x):
    counts, fuse = [], sg._core._fuse_linear_layers

    def watched(*arguments):
        result, count = fuse(*arguments)
        counts.append(count)
        return result, count

    with mock.patch.object(sg._core, "_fuse_linear_layers", watched):
        model(x)
    return any(counts)


def assert_same(a, b):
    np.testing.assert_allclose(a.detach().to_dense(), b.detach().to_dense(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [sg.float32, sg.float64])
@pytest.mark.parametrize("layout", [sg.sparse_csr, sg.sparse_coo])
@pytest.mark.parametrize("leading", [(16,), (4, 32)])
def test_values_and_gradients_are_those_of_separate_layers(dtype, layout, leading):
    model = stack(dtype=dtype, layout=layout)
    x = sg.randn(*leading, 40, dtype=dtype, requires_grad=True)
    y, expected = model(x), one_by_one(model, x)
    assert is_fused(model, x)
    assert sg.equal(y, expected)
    leaves, seed = [x, *model.parameters()], sg.randn_like(y)
    for a, b in zip(*(sg.autograd.grad(z, leaves, seed) for z in (y, expected)), strict=True):
        assert a.layout == b.layout
        assert_same(a, b)


@pytest.mark.parametrize("trained", ["x", "0.weight", "0.bias", "2.weight", "4.bias"])
def test_any_part_may_be_frozen(trained):
    model = stack().requires_grad_(False)
    x = sg.randn(64, 40)
    leaf = {"x": x, **dict(model.named_parameters())}[trained].requires_grad_()
    y = model(x)
    assert is_fused(model, x)
    assert_same(*(sg.autograd.grad(z.sum(), leaf)[0] for z in (y, one_by_one(model, x))))


def test_second_derivatives():
    model = stack(dtype=sg.float64)
    x = sg.randn(64, 40, dtype=sg.float64, requires_grad=True)
    leaves = [x, *model.parameters()]

    def of_penalty(y):
        slopes = sg.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return sg.autograd.grad(sum(g.square().sum().to_dense() for g in slopes), leaves)

    for a, b in zip(of_penalty(model(x)), of_penalty(one_by_one(model, x)), strict=True):
        assert_same(a, b)


def test_gradcheck():
    model = stack((28, 28, 28), dtype=sg.float64)[:-1]
    x = sg.randn(16, 28, dtype=sg.float64, requires_grad=True)
    assert is_fused(model, x)
    assert sg.autograd.gradcheck(model, (x,))


def test_rigl_grows_the_same_entries():
    fused = stack(dtype=sg.float64)
    separate = copy.deepcopy(fused)
    before = fused[2].weight.col_indices().tolist()
    x = sg.randn(64, 40, dtype=sg.float64)
    for model, run in [(fused, fused), (separate, lambda x: one_by_one(separate, x))]:
        optimizer = sg.optim.SGD(model.parameters(), lr=0.01)
        rigl = sg.sparsity.RigL(model, optimizer, interval=1)
        for _ in range(2):
            optimizer.zero_grad()
            run(x).square().sum().backward()
            optimizer.step()
            rigl.step()
    assert fused[2].weight.col_indices().tolist() != before
    for a, b in zip(fused.parameters(), separate.parameters(), strict=True):
        assert_same(a, b)


@pytest.mark.parametrize("position", range(3))
def test_hooks_and_replaced_forwards_still_run(position):
    model, x = stack((40, 56, 48)), sg.randn(64, 40)
    handle = model[position].register_forward_hook(lambda module, args, y: y + 1)
    assert sg.equal(model(x), one_by_one(model, x))
    handle.remove()
    assert is_fused(model, x)
    original = model[position].forward
    model[position].forward = lambda x: original(x) + 1
    assert sg.equal(model(x), one_by_one(model, x))


def test_patched_classes_are_not_passed_over():
    model, x = stack(), sg.randn(64, 40)
    with mock.patch.object(nn.ReLU, "forward", lambda self, x: x.tanh()):
        assert sg.equal(model(x), one_by_one(model, x))
    with mock.patch.object(nn.Module, "__call__", lambda self, x: self.forward(x) + 1):
        assert sg.equal(model.forward(x), one_by_one(model, x))


def test_other_batches_masks_autocast_and_export_take_the_layers_one_by_one():
    model, x = stack(), sg.randn(64, 40)
    assert not is_fused(model, x[:37])
    assert sg.equal(model(x[:37]), one_by_one(model, x[:37]))
    masked = sg.masked.masked_tensor(x, x > -1)
    assert_same(model(masked).get_data(), one_by_one(model, masked).get_data())
    with sg.autocast("cpu", dtype=sg.bfloat16):
        assert model(x).dtype == sg.bfloat16
    assert sg.equal(sg.export.export(model, (x,)).module()(x), model(x))


def test_a_wrong_input_gets_the_layers_own_error():
    with pytest.raises(sg.ShapeError, match=r"linear.*\[64, 41\]"):
        stack()(sg.randn(64, 41))
    with pytest.raises(sg.DTypeError, match="linear"):
        stack()(sg.randn(64, 40, dtype=sg.float64))
