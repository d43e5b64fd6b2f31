"""Eigenpairs and their gradients, against SciPy's dense ones and finite differences."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import sievegrad as sg
from sievegrad.linalg import LinAlgError, eigsh


def chain(n, middle=2.0, beside=-1.0):
    entries = np.array([beside, middle, beside], float)
    return sp.diags_array(entries, offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def grid(side):
    return sp.csr_array(sp.kronsum(chain(side), chain(side)))


def random_symmetric(n, seed=0):
    half = sp.random_array((n, n), density=2 / n, rng=seed) + sp.eye_array(n, k=1) / 3
    return sp.csr_array(half + half.T + sp.diags_array(np.linspace(-1, 1, n)))


def graph_laplacian(*parts):
    links = sp.block_diag(parts, format="csr")
    return sp.csr_array(links - sp.diags_array(links.sum(1)))


def leaf(matrix):
    return sg.from_scipy(sp.csr_array(matrix)).requires_grad_()


MASS = sp.kron(chain(12, 4, 1), chain(12, 4, 1))
PROBLEMS = {
    "indefinite": (random_symmetric(150), None),
    "nine copies": (sp.block_diag([chain(20)] * 9), None),
    "a graph in parts": (graph_laplacian(grid(9), grid(3), chain(50), chain(1), chain(1)), None),
    "the identity": (sp.eye_array(100), None),
    "nothing stored": (sp.csr_array((100, 100)), None),
    "far from zero": (grid(12) + 1e6 * sp.eye_array(144), None),
    "huge": (1e200 * grid(12), None),
    "a loose bound": (chain(400) @ chain(400) - sp.eye_array(400), None),
    "with a mass": (grid(12), 1e-9 * MASS),
    "indefinite with a mass": (random_symmetric(144), MASS),
    "small": (random_symmetric(12), chain(12, 4, 1)),
}


@pytest.mark.parametrize("which", ["SA", "LA"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_eigenpair_at_that_end_is_found(name, which):
    a, m = PROBLEMS[name]
    mass = np.eye(a.shape[0]) if m is None else m.toarray()
    spectrum = scipy.linalg.eigvalsh(a.toarray(), mass)
    found = eigsh(leaf(a), 12, None if m is None else leaf(m), which=which)
    values, vectors = (x.detach().numpy() for x in found)
    size = abs(spectrum).max()
    want = spectrum[:12] if which == "SA" else spectrum[-12:]
    np.testing.assert_allclose(values, want, rtol=0, atol=1e-10 * size)
    np.testing.assert_allclose(vectors.T @ mass @ vectors, np.eye(12), atol=1e-10)
    residual = a @ vectors - mass @ vectors * values
    assert abs(residual).max() <= 1e-8 * size * abs(mass @ vectors).max()


@pytest.mark.parametrize("n", [20, 200])
def test_a_penalty_leaves_the_small_eigenvalues_their_digits(n):
    a = chain(n) + sp.diags_array(1e30 * np.eye(n)[0])
    want = np.linalg.eigvalsh(chain(n - 1).toarray())[:3]
    np.testing.assert_allclose(eigsh(sg.from_scipy(a), 3)[0].numpy(), want, rtol=1e-9)


@pytest.mark.parametrize("which", ["SA", "LA"])
@pytest.mark.parametrize("n", [8, 50])  # The first is solved as a dense matrix.
def test_two_orders_of_derivatives_reach_both_matrices(n, which):
    inputs = leaf(random_symmetric(n)), leaf(chain(n, 4, 1))
    for check in sg.autograd.gradcheck, sg.autograd.gradgradcheck:
        assert check(lambda a, m: eigsh(a, 2, m, which=which), inputs, fast_mode=True)


def repeated_losses(values, vectors, x):
    """None depends on the bases. NumPy's arrays and ours both take these spellings."""
    parts = (x @ vectors) ** 2
    return [(values**2).sum(), parts.sum(), (parts / (1 + 3 * values)).sum()]


@pytest.mark.parametrize("loss", range(3), ids=["values", "subspace", "matrix function"])
@pytest.mark.parametrize(
    ("a", "k"), [(grid(4), 3), (grid(12), 6), (graph_laplacian(grid(6), chain(30), chain(9)), 4)]
)
def test_repeated_eigenvalues_give_the_gradient_of_a_loss_without_a_basis(a, k, loss):
    rng, matrix = np.random.default_rng(0), leaf(a)
    x, change = rng.standard_normal(a.shape[0]), a.copy()
    change.data = rng.standard_normal(a.nnz)
    change = (change + change.T).toarray()

    def dense(step):
        values, vectors = np.linalg.eigh(a.toarray() + step * change)
        return repeated_losses(values[:k], vectors[:, :k], x)[loss]

    repeated_losses(*eigsh(matrix, k), sg.tensor(x))[loss].backward()
    slope = (matrix.grad.to_dense().numpy() * change).sum()
    assert slope == pytest.approx((dense(1e-6) - dense(-1e-6)) / 2e-6, rel=1e-4)


def test_float32_gives_the_gradient_of_a_subspace_and_refuses_what_it_cannot_resolve():
    def gradient(dtype, loss):
        a = leaf(grid(12).astype(dtype))
        x = sg.tensor(np.sin(np.arange(144) ** 2).astype(dtype))
        repeated_losses(*eigsh(a, 3), x)[loss].backward()
        return a.grad.values().numpy()

    np.testing.assert_allclose(gradient(np.float32, 1), gradient(np.float64, 1), atol=1e-4)
    with pytest.raises(LinAlgError, match="float64"):
        gradient(np.float32, 2)


@pytest.mark.parametrize("side", [4, 12])
def test_derivatives_that_do_not_exist_are_refused(side):
    a, x = leaf(grid(side)), sg.randn(side * side).double()
    with pytest.raises(LinAlgError, match="1 and 2 are equal, so a loss must not depend"):
        (x @ eigsh(a, 3)[1][:, 1]).backward()
    with pytest.raises(LinAlgError, match="eigenvalue 1 is repeated beyond the 2"):
        (x @ eigsh(a, 2)[1]).square().sum().backward()
    with pytest.raises(LinAlgError, match="no second derivative"):
        sg.autograd.grad((x @ eigsh(a, 3)[1]).square().sum(), a, create_graph=True)
    (x @ eigsh(a, 2)[1][:, 0]).backward()


def test_repeated_values_alone_have_a_second_derivative():
    a = leaf(grid(8))
    assert sg.autograd.gradgradcheck(lambda a: eigsh(a, 3)[0].log().sum(), (a,), fast_mode=True)


def test_sizes_at_the_limits_and_on_the_meta_device():
    a = sg.from_scipy(chain(5))
    for k in 0, 5:
        for matrix in a, a.to("meta"), a.to_dense():
            assert [x.shape for x in eigsh(matrix, k)] == [(k,), (5, k)]


@pytest.mark.parametrize("n", [5, 100])
def test_bad_input_is_named(n):
    a = sg.from_scipy(chain(n))
    for arguments, message in [
        ((a, n + 1), "k is"),
        ((sg.stack([a, a]), 1), "not a batch"),
        ((a.tril(), 1), "A is not symmetric"),
        ((a * float("nan"), 1), "NaN"),
        ((a, 1, -a), "M is not positive definite"),
        ((a, 1, sg.from_scipy(chain(n, 1, 2))), "M is not positive definite"),
        ((a, 1, sg.eye(n + 1).double()), "M has shape"),
    ]:
        with pytest.raises(sg.Error, match=message):
            eigsh(*arguments)
    with pytest.raises(ValueError, match="'SA' or 'LA'"):
        eigsh(a, 1, which="LM")
