"""Rules that change patterns leave alone a weight that the optimizer holds but does not move."""

import copy

import pytest

import sievegrad as sg
from sievegrad import nn, sparsity


def two_layers():
    sg.manual_seed(0)
    return nn.Sequential(*(nn.SparseLinear(8, 8, sparsity=0.5, bias=False) for _ in range(2)))


def changes(model, rule, used_at, steps=4):
    """Whether each layer has another pattern after training."""
    before = [layer.weight.col_indices().tolist() for layer in model]
    for step in range(steps):
        used_at(step)(sg.randn(4, 8)).square().sum().backward()
        rule.optimizer.step()
        rule.optimizer.zero_grad()
        rule.step()
    return [old != x.weight.col_indices().tolist() for old, x in zip(before, model, strict=True)]


@pytest.mark.parametrize("kind", [sparsity.SET, sparsity.RigL])
@pytest.mark.parametrize("interval", [1, 2])
@pytest.mark.parametrize("used", [0, 1])
def test_a_layer_that_no_gradient_reaches_keeps_its_pattern(kind, interval, used):
    model = two_layers()
    rule = kind(model, sg.optim.AdamW(model.parameters()), interval=interval)
    assert changes(model, rule, lambda _: model[used]) == [used == 0, used == 1]


def test_set_does_not_take_loading_for_training():
    model = two_layers()
    rule = sparsity.SET(model, sg.optim.SGD(model.parameters()), interval=2)
    model, rule = copy.deepcopy((model, rule))
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    assert changes(model, rule, lambda _: model[1]) == [False, True]


def test_set_rewires_layers_that_are_trained_in_turn():
    model = two_layers()
    rule = sparsity.SET(model, sg.optim.SGD(model.parameters()), interval=2)
    assert changes(model, rule, lambda step: model[step % 2]) == [True, True]


@pytest.mark.parametrize("kind", [sparsity.SET, sparsity.RigL, sparsity.GradualPruning])
def test_a_group_with_a_rate_of_zero_keeps_its_patterns(kind):
    model = two_layers()
    groups = [{"params": model[0].parameters(), "lr": 0}, {"params": model[1].parameters()}]
    rule = kind(model, sg.optim.SGD(groups), interval=1, end_step=8)
    assert changes(model, rule, lambda _: model) == [False, True]
