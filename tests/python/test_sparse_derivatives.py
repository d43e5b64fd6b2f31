"""Sparse Jacobians and Hessians, against the dense ones."""

import gc
import weakref

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.autograd import SparseHessian, SparseJacobian, functional

F = sg.nn.functional


def randn(*shape, seed=0):
    return sg.from_numpy(np.random.default_rng(seed).standard_normal(shape)).clone()


def dense(x):
    return x.detach().to_dense().numpy()


def stencil(u):
    return F.pad(u, (1, 0), value=1)[:-1] * u - F.pad(u, (0, 1))[1:].exp()


def assigned(u):
    out = sg.zeros_like(u)
    out[1:-1] = u[2:] * u[:-2]
    out[0] += u[-1]
    return out


def many_steps(u):
    for _ in range(45):
        u = u + 0.5 * (u.roll(1) - u.roll(-1)).tanh()
    return u


def five_points(u):
    grid = F.pad(u.reshape(10, 12), (1, 1, 1, 1))
    return grid[1:-1, 1:-1] + grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]


KERNEL = randn(2, 1, 3, 3)
# A function of 120 unknowns, and the most colours that it may take.
JACOBIANS = {
    "a dense row": (lambda u: sg.cat([stencil(u), u.square().sum()[None]]), 4),
    "a dense column": (lambda u: stencil(u) * u[0], 4),
    "both": (lambda u: sg.cat([stencil(u) * u[0], (u - u.mean()).abs().sum()[None]]), 5),
    "dense columns and long rows": (lambda u: u[2:118].reshape(4, -1).sin().sum(1) * u[0], 2),
    "one output": (lambda u: u.prod(), 1),
    "five points": (five_points, 5),
    "writes": (assigned, 3),
    "wide stencil": (many_steps, 120),
    "running sums": (lambda u: u.reshape(30, 4).cumsum(1).sin(), 4),
    "long running sums": (lambda u: u.flip(0).cumsum(0)[70::20].sin(), 3),
    "softmax": (lambda u: u.reshape(40, 3).softmax(1), 3),
    "max": (lambda u: u.reshape(60, 2).max(1).values, 1),
    "convolution": (lambda u: F.conv2d(u.reshape(1, 1, 10, 12), KERNEL, padding=1).sin(), 9),
    "small products": (lambda u: (m := u.reshape(30, 2, 2)) @ m, 4),
    "nothing": (lambda u: sg.ones(3), 0),
}
HESSIANS = {
    "arrow": (lambda u: (stencil(u) * u[-1] * u[60]).sum(), 5),
    "convolution": (lambda u: F.conv2d(u.reshape(1, 1, 10, 12), KERNEL).sin().sum(), 25),
    "full": (lambda u: u.logsumexp(0), 120),
    "linear": (lambda u: 3 * u.sum() + u.abs().sum(), 1),
}


@pytest.mark.parametrize("name", [*JACOBIANS, *(f"Hessian: {name}" for name in HESSIANS)])
def test_the_pattern_is_tight_and_the_colours_few(name):
    is_hessian = name not in JACOBIANS
    f, most = HESSIANS[name.removeprefix("Hessian: ")] if is_hessian else JACOBIANS[name]
    whole = functional.hessian if is_hessian else functional.jacobian
    derivative = (SparseHessian if is_hessian else SparseJacobian)(f, randn(120))
    pattern, seen = dense(derivative.pattern), False
    for seed in range(1, 13 if name == "max" else 3):
        got, want = derivative(x := randn(120, seed=seed)), dense(whole(f, x)).reshape(-1, 120)
        np.testing.assert_allclose(dense(got), want, atol=1e-10)
        assert not got.requires_grad and got.nnz == pattern.sum()
        seen = seen | (want != 0)
    assert derivative.colors <= most
    if name != "Hessian: linear":
        np.testing.assert_array_equal(pattern, seen)


@pytest.mark.parametrize("seed", range(20))
def test_random_patterns_with_some_long_lines(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(1, 150, 2)
    weights = np.outer(*(random.pareto(1.0, n) for n in (rows, columns)))
    a = random.standard_normal((rows, columns)) * (random.random((rows, columns)) < weights / 50)
    matrix, x = sg.from_numpy(a).to_sparse_csr(), randn(columns)
    jacobian = SparseJacobian(lambda u: matrix @ u, x)
    np.testing.assert_allclose(dense(jacobian(x)), a)
    hessian = dense(SparseHessian(lambda u: (matrix @ u).square().sum() / 2, x)(x))
    np.testing.assert_allclose(hessian, a.T @ a, atol=1e-11)
    np.testing.assert_array_equal(hessian, hessian.T)


@pytest.mark.parametrize("kind", ["a dense column", "both", "Hessian"])
def test_gradients_and_tangents_reach_the_point_and_captured_parameters(kind):
    def matrix(x, scale):
        if kind == "Hessian":
            return SparseHessian(lambda u: stencil(u * scale).sin().sum(), x)(x)
        return SparseJacobian(lambda u: JACOBIANS[kind][0](u * scale), x)(x)

    x, scale = randn(6), randn(6, seed=1)
    for leaves in ((x.clone().requires_grad_(), scale), (x, scale.clone().requires_grad_())):
        assert sg.autograd.gradcheck(matrix, leaves, check_forward_ad=True)
        with sg.no_grad():
            assert not matrix(*leaves).requires_grad


def test_a_function_may_take_gradients_and_jacobians_itself():
    def force(u):
        return sg.autograd.grad(stencil(u).sin().sum(), u, create_graph=True)[0]

    x = randn(9)
    inner = SparseJacobian(stencil, x)
    for f in (force, lambda u: inner(u) @ u, sg.func.grad(lambda u: stencil(u).sin().sum())):
        np.testing.assert_allclose(dense(SparseJacobian(f, x)(x)), dense(functional.jacobian(f, x)))


def test_other_indices_or_steps_give_a_new_pattern():
    index, matrix, turns = sg.arange(5), sg.eye(5, dtype=sg.float64).to_sparse_csr(), [0]

    def f(u):
        return (matrix @ u[index]).roll(turns[0]).square() + u.sort().values

    jacobian, x = SparseJacobian(f, randn(5)), randn(5, seed=1)
    for change in range(4):
        np.testing.assert_allclose(dense(jacobian(x)), dense(functional.jacobian(f, x)))
        assert jacobian.pattern.nnz == jacobian(x).nnz
        index[change], turns[0] = 4, change // 2
        matrix = matrix.flip(0) if change == 1 else matrix


def test_a_function_that_never_repeats_itself_raises():
    turns = iter(range(100))
    jacobian = SparseJacobian(lambda u: u.roll(next(turns)), randn(9))
    with pytest.raises(sg.AutogradError, match="no pattern holds"):
        jacobian(randn(9))
    with pytest.raises(ValueError, match="made for 9 unknowns"):
        jacobian(randn(8))


def test_random_indices_are_drawn_once_for_a_matrix():
    jacobian = SparseJacobian(lambda u: u[sg.randperm(50)], randn(50))
    sg.manual_seed(1)
    matrix, after = jacobian(randn(50)), sg.rand(1)
    sg.manual_seed(1)
    assert matrix.col_indices().tolist() == sg.randperm(50).tolist() and after == sg.rand(1)


class Detached(sg.autograd.Function):
    forward = staticmethod(lambda ctx, x: 2 * x)
    backward = staticmethod(lambda ctx, g: 2 * g.detach())


def test_a_function_outside_the_graph_is_differentiated_by_rows():
    class Outside(sg.autograd.Function):
        forward = staticmethod(lambda ctx, x: sg.from_numpy(np.cumsum(x.detach().numpy())))
        backward = staticmethod(lambda ctx, g: sg.tensor(np.cumsum(g.numpy()[::-1])[::-1].copy()))

    np.testing.assert_allclose(dense(SparseJacobian(Outside.apply, randn(4))(randn(4))), np.tri(4))
    with pytest.raises(sg.AutogradError, match="no second derivatives"):
        SparseHessian(lambda u: Detached.apply(u).square().sum(), randn(4))


def test_sums_over_everything_cost_their_length():
    def f(u):
        return sg.cat([stencil(u), ((u - u.mean()) / u.std()).cumsum(0).sin().mean()[None]])

    x = randn(200_000)
    matrix = SparseJacobian(f, x)(x)
    assert matrix.nnz == 4 * len(x) - 2
    want = sg.func.grad(lambda u: f(u)[-1])(x)
    np.testing.assert_allclose(matrix.values()[-len(x) :].numpy(), want.numpy(), atol=1e-12)


@pytest.mark.parametrize("f", [lambda u: u / u.sum(), lambda u: u.cumsum(0)])
def test_a_matrix_beyond_the_memory_is_refused(f):
    with pytest.raises(sg.OutOfMemoryError, match="an unknown with an equation of its own"):
        SparseJacobian(f, sg.ones(1_000_000))


def test_several_inputs_and_outputs_give_blocks():
    def f(a, x):
        return a @ x, (a * x).sin()

    inputs = randn(3, 4).relu().to_sparse_csr(), randn(4)
    for derive, g in [(functional.jacobian, f), (functional.hessian, lambda *x: f(*x)[1].sum())]:
        for got, want in zip(
            derive(g, inputs, layout=sg.sparse_csc), derive(g, inputs), strict=True
        ):
            for block, whole in zip(got, want, strict=True):
                assert block.layout == sg.sparse_csc
                np.testing.assert_allclose(dense(block), dense(whole))


def test_a_model_that_holds_its_own_jacobian_is_freed():
    class Model:
        def residual(self, u):
            return stencil(u)

    model = Model()
    model.jacobian, alive = SparseJacobian(model.residual, randn(4)), weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_layers_that_run_as_one_chain_keep_their_examples_apart():
    sg.manual_seed(0)
    layers = [sg.nn.SparseLinear(64, 64, sparsity=0.85) for _ in range(3)]
    model = sg.nn.Sequential(layers[0], sg.nn.ReLU(), layers[1], sg.nn.ReLU(), layers[2]).double()
    x, v = randn(64, 64), randn(64, 64, seed=1)
    with sg.no_grad():
        matrix = SparseJacobian(model, x)(x)
    assert matrix.nnz <= 64**3
    want = sg.autograd.grad(model(x.requires_grad_()), x, v)[0]
    np.testing.assert_allclose(dense(v.flatten() @ matrix), dense(want.flatten()), atol=1e-12)


def test_a_work_array_stays_outside_the_graph():
    work = sg.zeros(9, dtype=sg.float64)
    inner = work[1:]

    def f(u):
        inner.copy_(u[1:] * u[:-1])
        work[0] = u.sum()
        return work

    matrix = SparseJacobian(f, x := randn(9))(x)
    assert not (work.requires_grad or inner.requires_grad or f(x).requires_grad)
    np.testing.assert_allclose(dense(matrix), dense(functional.jacobian(f, x)))


def test_many_colours_take_little_more_memory_than_few():
    def f(u):
        return (u[:200] * u[200:, None].expand(-1, 200)).sin().cos().sum(1)

    x = randn(1200)
    jacobian, before = SparseJacobian(f, x), sg.memory_stats()["allocated"]
    sg.reset_peak_memory_stats()
    assert jacobian.colors == 201 and jacobian(x).nnz == 201_000
    assert sg.memory_stats()["peak"] - before < 8 * 16 * 8 * 200_000


@pytest.mark.parametrize(
    "name", ["det", "inv", "solve", "sparse solve", "cholesky", "qr", "logdet"]
)
def test_the_items_of_a_batch_of_matrices_stay_apart(name):
    def f(x):
        a = x @ x.mT + sg.eye(2, dtype=x.dtype)
        return {
            "solve": lambda: sg.linalg.solve(a, x),
            "sparse solve": lambda: sg.linalg.solve(a.to_sparse_csr(), x),
            "qr": lambda: sg.linalg.qr(a)[1],
            "logdet": lambda: sg.logdet(a.to_sparse_csr()),
        }.get(name, lambda: getattr(sg.linalg, name)(a))()

    x = randn(30, 2, 2)
    jacobian, hessian = SparseJacobian(f, x), SparseHessian(lambda x: f(x).sin().sum(), x)
    assert jacobian.colors <= 4 and hessian.colors <= 4
    np.testing.assert_allclose(
        dense(jacobian(x)), dense(functional.jacobian(f, x)).reshape(-1, 120), atol=1e-12
    )
