"""Habits from PyTorch that must work, or be refused, but never be ignored."""

import copy
import math
import pickle

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn


def test_freezing_keeps_gradients_hooks_and_graphs():
    x = sg.ones(1, requires_grad=True)
    x.register_hook(lambda grad: grad * 10)
    y = (x * 2).sum()
    y.backward(retain_graph=True)
    x.requires_grad_(False)
    y.backward(retain_graph=True)
    x += 1
    assert x.grad.tolist() == [20] and not (x * 2).requires_grad
    x.requires_grad_(True)
    x.sum().backward()
    assert x.grad.tolist() == [30]


def test_assigning_a_gradients_data_reaches_the_leaf():
    x = sg.ones(2, requires_grad=True)
    (x * 5).sum().backward()
    x.grad.data = x.grad.clamp(-1, 1)
    assert x.grad.tolist() == [1, 1]


def test_new_data_for_a_hooks_argument_is_checked():
    x = sg.ones(2, requires_grad=True)
    with x.register_hook(lambda grad: setattr(grad, "data", grad.double() * 3)):
        x.sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (sg.float32, [3, 3])
    x.register_hook(lambda grad: setattr(grad, "data", sg.ones(1)))
    with pytest.raises(sg.ShapeError):
        x.sum().backward()


def test_a_constructor_keeps_the_graph_of_its_values():
    values = sg.ones(1, requires_grad=True)
    sg.sparse_csr_tensor([0, 1], [0], values, requires_grad=True).sum().backward()
    assert values.grad.tolist() == [1]


def test_rigl_says_when_it_cannot_see_the_gradient():
    layer = nn.SparseLinear(4, 4, sparsity=0.5)
    rigl = sg.sparsity.RigL(layer, sg.optim.SGD(layer.parameters()), interval=1)
    (layer.weight.tanh() @ sg.ones(4)).sum().backward()
    with pytest.raises(sg.AutogradError, match="use SET"):
        rigl.step()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_schedule_goes_on_with_the_copied_model(clone):
    layer = nn.SparseLinear(10, 10, sparsity=0)
    optimizer = sg.optim.SGD(layer.parameters())
    schedule = sg.sparsity.GradualPruning(layer, optimizer, end_step=4, interval=1)
    schedule.step()
    copied_layer, copied = clone((layer, schedule))
    stored = layer.weight.nnz
    copied.step()
    assert layer.weight.nnz == stored
    schedule.step()
    assert copied_layer.weight.nnz == layer.weight.nnz == 21


def test_cosine_schedule_keeps_other_changes_to_the_rate():
    optimizer = sg.optim.SGD([sg.ones(1)], lr=1)
    rates = sg.optim.lr_scheduler
    schedules = rates.CosineAnnealingLR(optimizer, 10), rates.StepLR(optimizer, 1, 0.5)
    for schedule in schedules * 4:
        schedule.step()
    assert optimizer.param_groups[0]["lr"] == pytest.approx((1 + math.cos(0.4 * math.pi)) / 32)


def test_wholly_wrong_probabilities_still_learn():
    p = sg.tensor([0.0, 1.0], requires_grad=True)
    loss = nn.functional.binary_cross_entropy(p, sg.tensor([1.0, 0.0]), reduction="sum")
    loss.backward()
    assert loss.item() == 200 and p.grad.tolist() == pytest.approx([-1e12, 1e12])


def test_dtypes_and_aliases_are_kept():
    assert sg.tensor([2**24 + 1, 5]).masked_fill(sg.tensor([False, True]), 0.0)[0] == 2**24 + 1
    assert sg.tensor([np.ones(1)]).dtype == sg.float64
    x = alias = sg.tensor([3.0])
    x **= 2
    x %= 5
    assert alias.tolist() == [4]
    assert sg.zeros(size=(2,)).clamp(sg.tensor([1.0, -1.0]), 0.5).tolist() == [0.5, 0]


def test_grad_mode_decorates_generators():
    @sg.set_grad_enabled(False)
    def modes():
        yield sg.is_grad_enabled()

    assert [(mode, sg.is_grad_enabled()) for mode in modes()] == [(False, True)]


def test_modules_convert_gradients_and_call_forward_hooks():
    layer = nn.Linear(1, 1)
    with layer.register_forward_hook(lambda module, inputs, output: output * 3):
        layer(sg.ones(1)).sum().backward()
    layer(sg.ones(1)).sum().backward()
    grad = layer.double().bias.grad
    assert (grad.dtype, grad.tolist()) == (sg.float64, [4])
