"""Backward that computes again."""

import pytest

import sievegrad as sg
from sievegrad.utils.checkpoint import checkpoint


def plainly(f, *args, **kwargs):
    return f(*args, **kwargs)


def numbers(tensors):
    return [x.detach().get_data().to_dense().tolist() for x in tensors]


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("autocast", [False, True])
def test_a_model_gets_the_same_bits_and_statistics(autocast, padded):
    def run(call):
        sg.manual_seed(0)
        first, norm = sg.nn.SparseLinear(8, 8, sparsity=0.5), sg.nn.BatchNorm1d(8)
        attention = sg.nn.MultiheadAttention(8, 2, dropout=0.3, batch_first=True)
        model = sg.nn.ModuleList([first, norm, attention])
        x = (
            sg.masked.pad_sequence([sg.randn(5, 8), sg.randn(3, 8)])
            if padded
            else sg.randn(2, 5, 8)
        )
        with sg.autocast("cpu", enabled=autocast):
            x = first(x)
            y, _ = call(attention, x, x, x, need_weights=False)
            y = call(lambda y: norm(call(first, y).mT), y)
        y.sin().sum().backward()
        return numbers([*(p.grad for p in model.parameters()), *model.buffers(), sg.rand(2)])

    assert run(checkpoint) == run(plainly)


def test_a_long_recurrence_keeps_the_ends_of_its_stretches():
    weight = sg.full((10_000,), 0.9, requires_grad=True)

    def stretch(state):
        for _ in range(20):
            state = (state * weight).sin()
        return state

    peaks = []
    for call in (plainly, checkpoint):
        state, before = sg.ones(10_000), sg.memory_stats()["allocated"]
        sg.reset_peak_memory_stats()
        for _ in range(20):
            state = call(stretch, state)
        sg.autograd.grad(state.sum(), weight)
        peaks.append(sg.memory_stats()["peak"] - before)
    assert peaks[1] < peaks[0] / 8


def test_every_order_and_mode_goes_through():
    def f(x):
        def force(x):
            return sg.autograd.grad(x.sin().prod(), x, create_graph=True)[0] * x

        return checkpoint(force, x.exp())

    x = sg.tensor([0.1, 0.3, -0.2], dtype=sg.float64, requires_grad=True)
    assert sg.autograd.gradcheck(f, x, check_forward_ad=True)
    assert sg.autograd.gradgradcheck(f, x)


@pytest.mark.parametrize("change", ["bias", "input", "mode", "frozen"])
def test_a_change_before_backward_raises(change):
    model = sg.nn.Sequential(sg.nn.Linear(4, 4), sg.nn.Dropout(), sg.nn.Linear(4, 4), sg.nn.Tanh())
    y = checkpoint(model, x := sg.randn(3, 4))
    with sg.no_grad():
        {
            "bias": lambda: model[0].bias.add_(1),
            "input": x.zero_,
            "mode": model.eval,
            "frozen": lambda: model[2].weight.requires_grad_(False),
        }[change]()
    with pytest.raises(sg.AutogradError, match=r"changed in place|something else"):
        y.sum().backward()


@pytest.mark.parametrize("change", ["constant", "hidden factor", "nothing"])
def test_what_the_result_hides_still_counts(change):
    gate, shift, generator = sg.zeros(4, requires_grad=True), sg.ones(4), sg.Generator()
    factor = shift if change == "constant" else sg.ones(4)
    y = checkpoint(
        lambda x: x + gate * (sg.randn(4, generator=generator) + shift) * factor, sg.ones(4)
    )
    if change == "nothing":
        y.sum().backward()
        assert gate.grad.tolist() == (sg.randn(4, generator=sg.Generator()) + 1).tolist()
    else:
        shift.fill_(7)
        with pytest.raises(sg.AutogradError, match=r"changed in place|something else"):
            y.sum().backward()
