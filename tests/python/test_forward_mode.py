"""Tangents through writes, modes, nesting and users' functions. The table has each operation's."""

import copy
import math

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.autograd import functional
from sievegrad.func import functional_call, grad, jvp


def randn(*shape, seed=0):
    return sg.from_numpy(np.random.default_rng(seed).standard_normal(shape)).clone()


def assert_close(got, want, tolerance=1e-10):
    got, want = (x.detach().to_dense().numpy() if sg.is_tensor(x) else x for x in (got, want))
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def numerical(f, x, v, step=1e-6):
    return (f(x + step * v) - f(x - step * v)) / (2 * step)


X, V = randn(4, 5), randn(4, 5, seed=1)


def stepping(x):
    u = x.clone()
    for _ in range(3):
        u += 0.1 * u.sin()  # Backward would refuse this, since sin has saved u.
        u[1:] *= u[:-1].clone()
    return u


def older_view_sees_a_write(x):
    y = x * 2
    row, column = y[1], y.t()[2]
    y[1, 2] = x.sum()
    column.mul_(3)
    return row + y.sum(0)


def filling_a_buffer(x):
    buffer = sg.zeros(4, 5, dtype=x.dtype)
    whole = buffer.view(-1)
    for i in range(4):
        buffer[i] = x[i] * buffer[i - 1].exp()
    buffer.diagonal().zero_()
    return whole


def writing_to_the_input(x):
    x[0] = x[1] * x[2]
    return x.exp_()


def overwriting_everything(x):
    y, z = x.exp(), x.cos()
    y.fill_(1)
    z.copy_(x.sin())
    return y * z


def windows_see_a_write(x):
    y = x.flatten() * 1
    windows = y.unfold(0, 3, 2)
    y[::2] = y[1::2].square()
    return windows


WRITES = [
    stepping,
    older_view_sees_a_write,
    filling_a_buffer,
    writing_to_the_input,
    overwriting_everything,
    windows_see_a_write,
]


@pytest.mark.parametrize("mode", [sg.enable_grad, sg.no_grad])
@pytest.mark.parametrize("f", WRITES)
def test_tangents_follow_writes_in_either_grad_mode(f, mode):
    v = V.clone()
    with mode():
        _, tangent = jvp(f, (X.clone(),), (v,))
    assert_close(tangent, numerical(f, X, V), 1e-6)
    assert_close(v, V, 0)


@pytest.mark.parametrize("f", WRITES)
def test_forward_mode_nests_in_itself_through_writes(f):
    def slope(x):
        return jvp(f, (x.clone(),), (V,))[1]

    if f is writing_to_the_input:
        with pytest.raises(sg.Error, match="clone"):
            jvp(slope, (X,), (V,))
    else:
        assert_close(jvp(slope, (X,), (V.cos(),))[1], numerical(slope, X, V.cos()), 1e-6)


def test_an_inner_tangent_is_not_taken_for_an_outer_one():
    one = sg.ones(())
    _, slope = jvp(lambda x: x * jvp(lambda y: x + y, (one,), (one,))[1], (one,), (one,))
    assert slope.item() == 1


def test_only_the_functional_form_stops_at_no_grad():
    def f(x):
        with sg.no_grad():
            scale = x.exp()
        return scale * x + x.detach()

    assert_close(jvp(f, (X,), (V,))[1], X.exp() * (1 + X) * V)
    assert_close(functional.jvp(f, X, V)[1], X.exp() * V)


@pytest.mark.parametrize("way", ["grad", "backward", "func.grad", "jacobian"])
def test_a_backward_pass_carries_tangents_without_create_graph(way):
    def energy(x):
        rows = sg.nn.functional.layer_norm(x, (5,)).softmax(1)
        return (rows * x[:, :1] + x[1] * x[[0, 0, 2, 3]]).tanh().sum()

    def slope(x):
        if way == "func.grad":
            return grad(energy)(x)
        if way == "jacobian":
            return functional.jacobian(energy, x)
        x.requires_grad_()
        if way == "grad":
            return sg.autograd.grad(energy(x), x)[0]
        for _ in range(2):
            (energy(x) / 2).backward()
        return x.grad

    assert_close(jvp(slope, (X,), (V,))[1], functional.hvp(energy, X, V)[1])


def test_a_tangent_has_gradients_in_both_arguments():
    def tangent(x, v):
        return jvp(lambda x: (x @ x.t()).softmax(0).cumsum(1), (x,), (v,))[1]

    leaves = X.clone().requires_grad_(), V.clone().requires_grad_()
    assert sg.autograd.gradcheck(tangent, leaves, check_forward_ad=True)


def test_results_keep_no_graph_or_tangent_and_share_no_memory():
    (a, b, c), (da, db, dc) = jvp(lambda x: (x, x, sg.ones(2)), (X,), (V,))
    assert not any(x.requires_grad for x in (a, b, c, da, db, dc, grad(sg.sum)(X)))
    assert len({x.data_ptr() for x in (V, da, db)}) == 3 and dc.tolist() == [0, 0]
    assert_close(jvp(lambda x: a * x, (X,), (V,))[1], X * V)


def test_a_long_loop_keeps_nothing():
    def f(x):
        for _ in range(300):
            x = (x + x.flip(0)).sin()
        return x

    x = sg.randn(10_000)
    before = sg.memory_stats()["allocated"]
    sg.reset_peak_memory_stats()
    jvp(f, (x,), (x,))
    assert sg.memory_stats()["peak"] - before < 20 * 4 * 10_000


def test_a_model_is_a_function_of_its_parameters():
    sg.manual_seed(0)
    layers = [sg.nn.SparseLinear(64, 64, sparsity=0.8) for _ in range(3)]
    model = sg.nn.Sequential(layers[0], sg.nn.ReLU(), layers[1], sg.nn.ReLU(), layers[2]).double()
    own, x, w = dict(model.named_parameters()), randn(64, 64), randn(64, 64, seed=1)
    values = {name: p.detach() for name, p in own.items()}
    steps = {name: p.with_values(randn(p.nnz)) for name, p in reversed(values.items())}
    y, dy = jvp(lambda p: functional_call(model, p, x), (values,), (steps,))
    assert not dy.requires_grad and all(p.requires_grad for p in own.values())
    assert_close(y, model(x))
    model(x).backward(w)
    assert_close((dy * w).sum(), sum((own[name].grad * steps[name]).sum() for name in own))
    found = grad(lambda p: (functional_call(model, p, x) * w).sum())(values)
    assert_close(found["0.weight"], own["0.weight"].grad)
    with pytest.raises(ValueError, match="no parameter or buffer 'weigth'"):
        functional_call(model, {"weigth": x}, x)


def test_a_padded_batch_gets_the_tangents_of_its_sequences():
    sg.manual_seed(0)
    model = sg.nn.Sequential(
        sg.nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True), sg.nn.Linear(8, 3)
    ).double()
    xs, vs = ([randn(n, 8, seed=seed + n) for n in (5, 2)] for seed in (0, 9))
    with sg.no_grad():
        _, dy = jvp(lambda xs: model(sg.masked.pad_sequence(xs)), (xs,), (vs,))
        for i, (x, v) in enumerate(zip(xs, vs, strict=True)):
            assert_close(dy.get_data()[i, : len(x)], numerical(model, x[None], v[None])[0], 1e-6)


class Exp(sg.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        y = (factor * x).exp()
        ctx.save_for_backward(y)
        ctx.factor = factor
        return y, x.argmax()

    @staticmethod
    def backward(ctx, dy, _):
        return dy * ctx.saved_tensors[0] * ctx.factor, None


class OutsideExp(Exp):
    @staticmethod
    def backward(ctx, dy, _):
        return dy + dy.detach() * (ctx.saved_tensors[0] * ctx.factor - 1), None


class OwnExp(OutsideExp):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_forward(x)
        return Exp.forward(ctx, x, factor)

    @staticmethod
    def jvp(ctx, dx, _):
        return dx.mul_((ctx.factor * ctx.saved_tensors[0]).exp() * ctx.factor), None


@pytest.mark.parametrize("function", [Exp, OwnExp])
def test_a_function_has_tangents_of_second_order(function):
    def slope(x):
        return jvp(lambda x: function.apply(x, 2)[0], (x,), (V,))[1]

    assert_close(slope(X), 2 * (2 * X).exp() * V)
    assert_close(jvp(slope, (X,), (V,))[1], 4 * (2 * X).exp() * V * V)
    assert_close(grad(lambda x: slope(x).sum())(X), 4 * (2 * X).exp() * V)


def test_a_backward_that_leaves_the_graph_gives_no_tangent():
    with pytest.raises(sg.AutogradError, match=r"OutsideExp.*Give the Function a jvp"):
        jvp(lambda x: OutsideExp.apply(x, 2)[0], (X,), (V,))


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck_finds_one_wrong_tangent_among_steeper_ones(fast_mode):
    scales = 10.0 ** sg.linspace(-4, 4, 20, dtype=sg.float64).reshape(4, 5)
    wrong = scales.clone()
    wrong[0, 1] *= 1.01

    class Scale(sg.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: x * scales)
        jvp = staticmethod(lambda ctx, x: x * wrong)

    x, options = X.clone().requires_grad_(), {"fast_mode": fast_mode, "raise_exception": False}
    assert sg.autograd.gradcheck(Scale.apply, x, **options)
    report = sg.autograd.gradcheck(Scale.apply, x, check_forward_ad=True, **options)
    assert [(f.index, f.diagnosis) for f in report.failures] == [((0, 1), "in forward mode")]


def test_what_would_lose_a_tangent_raises():
    def train(x):
        weight = sg.ones(5, dtype=x.dtype, requires_grad=True)
        (x * weight).sum().backward()
        sg.optim.SGD([weight], lr=1).step()
        return weight

    for f, way_out in [
        (train, "p - lr"),
        (lambda x: sg.from_numpy(x.numpy()), "detach"),
        (lambda x: sg.tensor([x[0, 0], x.sum()]), "stack"),
        (sg.tensor, "clone"),
        (copy.deepcopy, "clone"),
        (lambda x: x * math.sin(x[0, 0]), "item"),
        (lambda x: sg.masked.masked_tensor(x, x > 0), "as_masked_tensor"),
    ]:
        with pytest.raises(sg.AutogradError, match=way_out):
            jvp(f, (X,), (V,))


def test_wrong_calls_are_named():
    with pytest.raises(TypeError, match="tuple"):
        jvp(sg.sin, X, V)
    with pytest.raises(sg.ShapeError, match="tangent 0 has shape"):
        jvp(sg.sin, (X,), (V.t(),))
    with pytest.raises(sg.DTypeError, match="input 0 is int64"):
        jvp(sg.sin, (X.long(),), (V,))
    with pytest.raises(TypeError, match="has_aux"):
        jvp(lambda x: (x, "text"), (X,), (V,))
    assert jvp(lambda x: (x, "text"), (X,), (V,), has_aux=True)[2] == "text"


def test_vectors_of_a_repeated_eigenvalue_get_no_false_tangent():
    a, da = sg.tensor([1.0, 1, 2], dtype=sg.float64).diag(), (v := randn(3, 3)) + v.t()
    _, (values, vectors) = jvp(sg.linalg.eigh, (a,), (da,))
    assert_close(values.sum(), da.trace())
    assert vectors.isnan().all(0).tolist() == [True, True, False]
