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


def with_corner(n, *entries):
    return sp.csr_array(chain(n) + sp.diags_array(np.r_[entries, np.zeros(n - len(entries))]))


@pytest.mark.parametrize(("which", "sign"), [("SA", -1), ("LA", 1)])
@pytest.mark.parametrize(
    "outliers", [[1e12], [1e16], [1e30], [1e100], [1e16, 1e16], [1e40, 1e25, 1e12]], ids=str
)
@pytest.mark.parametrize(("n", "rest"), [(7, 4), (20, 3), (301, 3)])
def test_outliers_leave_the_other_pairs_their_digits(n, rest, outliers, which, sign):
    count = len(outliers)
    a = with_corner(n, *(sign * np.array(outliers)))
    values, vectors = (x.numpy() for x in eigsh(sg.from_scipy(a), count + rest, which=which))
    want, basis = np.linalg.eigh(chain(n - count).toarray())
    inward = slice(None, None, -sign)
    want = np.r_[sign * np.array(outliers), want[inward][:rest]]
    np.testing.assert_allclose(values[inward], want, rtol=1e-10)
    overlaps = basis[:, inward][:, :rest].T @ vectors[count:, inward][:, count:]
    np.testing.assert_allclose(abs(overlaps), np.eye(rest), atol=1e-8)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count + rest), atol=1e-11)


def test_outliers_of_other_kinds():
    def largest(a, k, m=None):
        return eigsh(sg.from_scipy(a), k, m, which="LA")[0].numpy()

    diagonal = sp.diags_array(np.r_[1:300, 1e20]).tocsr()
    np.testing.assert_allclose(largest(diagonal, 3), [298, 299, 1e20], rtol=1e-13)
    # A node without mass follows its neighbour, which leaves that a spring of half the stiffness.
    light = sg.from_scipy(sp.diags_array(np.r_[1e-12, np.ones(300)]).tocsr())
    want = np.linalg.eigvalsh(with_corner(300, -0.5).toarray())[-3:]
    np.testing.assert_allclose(largest(chain(301), 4, light), [*want, 2e12], rtol=1e-11)
    heavy_edge = chain(301, 0, 1)
    heavy_edge[0, 1] = heavy_edge[1, 0] = 1e16
    want = np.linalg.eigvalsh(chain(299, 0, 1).toarray())[-2:]
    np.testing.assert_allclose(largest(heavy_edge, 3), [*want, 1e16], rtol=1e-11)
    want = np.r_[np.linalg.eigvalsh(chain(8).toarray()), 1e30, 3e30]
    np.testing.assert_allclose(largest(with_corner(10, 1e30, 3e30), 10), want, rtol=1e-11)
    edges = sp.diags_array([[8.4e23, 5.1e29, 0]], offsets=[1], shape=(4, 4))
    edges = sp.csr_array(edges + edges.T - sp.diags_array([1.0, 2, 1, 2]))
    np.testing.assert_allclose(largest(edges, 4), [-5.1e29, -2, -1, 5.1e29], rtol=1e-10)
    copies = sp.block_diag([with_corner(60, 1e16)] * 3, format="csr")
    want = np.repeat([np.linalg.eigvalsh(chain(59).toarray())[-1], 1e16], 3)
    np.testing.assert_allclose(largest(copies, 6), want, rtol=1e-11)


@pytest.mark.parametrize("outlier", [-1e10, -1e16, -1e30])
@pytest.mark.parametrize("n", [20, 301])
def test_an_outlier_leaves_the_other_vectors_their_gradients(n, outlier):
    x = sg.tensor(np.random.default_rng(0).standard_normal(n))
    a, rest = leaf(with_corner(n, outlier)), leaf(chain(n - 1))
    (x @ eigsh(a, 4)[1][:, :2]).square().sum().backward()
    (x[1:] @ eigsh(rest, 3)[1][:, 0]).square().backward()
    got, want = a.grad.to_dense().numpy()[1:, 1:], rest.grad.to_dense().numpy()
    np.testing.assert_allclose(got, want, atol=1e-7 * abs(want).max())


@pytest.mark.parametrize("n", [10, 100])
def test_repeated_zeros_are_zero_within_rounding(n):
    laplacian = -graph_laplacian(*[abs(chain(n, 0))] * 3)
    for scale in 1, 1e9:
        values = eigsh(sg.from_scipy(scale * laplacian), 4)[0].numpy()
        assert (abs(values) < 1e-14 * scale).sum() == 3
    diagonal = sp.diags_array(np.r_[0.0, 0, 0, 1:n]).tocsr()
    roots = eigsh(sg.from_scipy(diagonal), 4)[0].sqrt().numpy()
    np.testing.assert_allclose(roots, [0, 0, 0, 1], atol=1e-12)


@pytest.mark.parametrize("which", ["SA", "LA"])
@pytest.mark.parametrize("n", [8, 50])  # The first is solved as a dense matrix.
def test_two_orders_of_derivatives_reach_both_matrices(n, which):
    inputs = leaf(random_symmetric(n)), leaf(chain(n, 4, 1))
    for check in sg.autograd.gradcheck, sg.autograd.gradgradcheck:
        assert check(lambda a, m: eigsh(a, 2, m, which=which), inputs, fast_mode=True)


def expander(n):
    links = sp.random_array((n, n), density=5 / n, rng=0) + sp.eye_array(n, k=1)
    return -graph_laplacian(links + links.T)


@pytest.mark.parametrize("which", ["SA", "LA"])
def test_a_matrix_with_dear_factors_has_its_copies_and_gradients(which):
    """Two copies of the graph go without factors. An M of ones forces them."""
    part = expander(3000)
    a = sp.block_diag([part, part], format="csr")
    x = sg.tensor(np.random.default_rng(0).standard_normal(6000))
    results = []
    for m in None, sg.from_scipy(sp.eye_array(6000, format="csr")):
        matrix = leaf(a)
        values, vectors = eigsh(matrix, 4, m, which=which)
        (x @ vectors).square().sum().backward()
        results.append((values.detach().numpy(), matrix.grad.values().numpy()))
    for got, want in zip(*results, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-9 * abs(want).max())
    np.testing.assert_allclose(results[0][0][::2], results[0][0][1::2], atol=1e-12)


def repeated_losses(values, vectors, x):
    """None depends on the bases. NumPy's arrays and ours both take these spellings."""
    parts = (x @ vectors) ** 2
    return [(values**2).sum(), parts.sum(), (values**2).sum() + parts.sum() ** 2]


@pytest.mark.parametrize("loss", range(3), ids=["values", "subspace", "both"])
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


def test_float32_gives_the_gradient_of_a_subspace():
    def gradient(dtype, loss):
        a = leaf(grid(12).astype(dtype))
        x = sg.tensor(np.sin(np.arange(144) ** 2).astype(dtype))
        repeated_losses(*eigsh(a, 3), x)[loss].backward()
        return a.grad.values().numpy()

    np.testing.assert_allclose(gradient(np.float32, 1), gradient(np.float64, 1), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("a", [grid(4), grid(12), sp.diags_array([1.0, 2, 2, 3])])
def test_a_matrix_function_within_a_repeated_value_is_refused(a, dtype):
    values, vectors = eigsh(leaf(a.astype(dtype)), 3)
    x = sg.arange(a.shape[0]).clamp(max=1).to(values.dtype)
    x[a.shape[0] // 3 + 2 :] = 0
    with pytest.raises(LinAlgError, match=r"V f\(w\) V\^T"):
        ((x @ vectors) ** 2 * values.exp()).sum().backward()


@pytest.mark.parametrize("k", [2, 3])  # The first leaves out a copy.
@pytest.mark.parametrize("side", [4, 12])
def test_forward_mode_gives_nan_for_just_the_vectors_of_a_repeated_value(side, k):
    a, change = leaf(grid(side)), grid(side)
    change.data = np.random.default_rng(0).standard_normal(change.nnz)
    change = sp.csr_array(change + change.T)
    found = eigsh(a, k)
    seeds = [sg.zeros_like(x).requires_grad_() for x in found]
    (gradient,) = sg.autograd.grad(list(found), a, seeds, create_graph=True)
    slope = (gradient.to_dense() * sg.tensor(change.toarray())).sum()
    of_values, of_vectors = (x.numpy() for x in sg.autograd.grad(slope, seeds))
    vectors = found[1].detach().numpy()
    np.testing.assert_allclose(of_values, (vectors * (change @ vectors)).sum(0), atol=1e-12)
    ends = [eigsh(sg.from_scipy(grid(side) + h * change), 1)[1].numpy() for h in (1e-6, -1e-6)]
    np.testing.assert_allclose(of_vectors[:, :1], (ends[0] - ends[1]) / 2e-6, atol=1e-6)
    assert np.isnan(of_vectors[:, 1:]).all()


@pytest.mark.parametrize("side", [4, 12])
def test_derivatives_that_do_not_exist_are_refused(side):
    a, x = leaf(grid(side)), sg.randn(side * side).double()
    with pytest.raises(LinAlgError, match="1 and 2 are equal, so a loss must not depend"):
        (x @ eigsh(a, 3)[1][:, 1]).backward()
    with pytest.raises(LinAlgError, match="eigenvalue 1 is repeated beyond the 2"):
        (x @ eigsh(a, 2)[1]).square().sum().backward()
    (x @ eigsh(a, 2)[1][:, 0]).backward()
    (gradient,) = sg.autograd.grad((x @ eigsh(a, 3)[1]).square().sum(), a, create_graph=True)
    assert gradient.values().isfinite().all()
    with pytest.raises(LinAlgError, match="second derivatives"):
        gradient.values().square().sum().backward()


def test_of_repeated_values_the_sum_has_a_second_derivative():
    a = leaf(grid(8))
    assert sg.autograd.gradgradcheck(lambda a: eigsh(a, 3)[0].sum(), (a,), fast_mode=True)
    (gradient,) = sg.autograd.grad(eigsh(a, 3)[0].log().sum(), a, create_graph=True)
    with pytest.raises(LinAlgError, match="second derivatives"):
        gradient.values()[:20].sum().backward()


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
