"""Cholesky, LU, log-determinants and selected inverses, against dense NumPy."""

import ctypes
import functools
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import sievegrad as sg
from sievegrad.linalg import LinAlgError, Solver


def grid(*sides):
    chains = (sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in sides)
    (a := sp.csr_array(functools.reduce(sp.kronsum, chains))).eliminate_zeros()
    return a


def definite(pattern):
    """Random values on the pattern and its transpose, with a dominant diagonal."""
    a = sp.csr_array(pattern, dtype=float, copy=True)
    a.data = np.random.default_rng(0).uniform(-1, 1, a.nnz)
    return sp.csr_array(a + a.T + sp.diags_array(abs(a + a.T).sum(1) + 0.1))


def scattered(n, density):
    return sp.random_array((n, n), density=density, rng=np.random.default_rng(n))


def needs_pivots(n):
    a = definite(scattered(n, 3 / n)) + scattered(n, 1 / n)
    return sp.csr_array(a[np.random.default_rng(0).permutation(n)])


DEFINITE = {
    "diagonal": lambda: definite(sp.eye_array(40)),
    "chain": lambda: definite(grid(90)),
    "cube": lambda: definite(grid(8, 7, 9)),
    "parts": lambda: definite(sp.block_diag([grid(9, 9), grid(1), scattered(200, 0.02)])),
    "full rows": lambda: definite(sp.vstack([np.ones((25, 600)), sp.csr_array((575, 600))])),
    "full": lambda: definite(np.ones((130, 130))),
}
GENERAL = {"small": lambda: needs_pivots(20), "large": lambda: needs_pivots(300)}
CASES = [(name, "cholesky") for name in DEFINITE] + [(name, "lu") for name in ("cube", *GENERAL)]


def dense(x):
    return x.detach().to_dense().numpy()


def assert_near(got, want, tolerance=1e-10):
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(("name", "method"), CASES)
def test_the_factors_give_solutions_determinants_and_the_inverse(name, method, layout):
    matrix = (DEFINITE | GENERAL)[name]().asformat(layout)
    plain, a = matrix.toarray(), sg.from_scipy(matrix).requires_grad_()
    solver, inverse = Solver(a, method=method), np.linalg.inv(plain)
    for width in 1, 37:
        b = np.random.default_rng(0).normal(size=(len(plain), width))
        assert_near(dense(solver.solve(sg.tensor(b))), inverse @ b)
    selected = solver.selected_inverse()
    assert (selected.layout, selected.nnz) == (a.layout, a.nnz)
    assert_near(dense(selected), inverse * (plain != 0))
    want, got = np.linalg.slogdet(plain), sg.linalg.slogdet(a)
    assert got.sign.item() == want.sign and got.logabsdet.item() == pytest.approx(want.logabsdet)
    assert solver.logdet().item() == pytest.approx(
        want.logabsdet if want.sign > 0 else np.nan, nan_ok=True
    )
    assert_near(dense(sg.autograd.grad(got.logabsdet, a)[0]), inverse.T * (plain != 0))


@pytest.mark.parametrize(("name", "method"), [("parts", "cholesky"), ("large", "lu")])
def test_higher_derivatives_follow_unsymmetric_directions(name, method):
    matrix = (DEFINITE | GENERAL)[name]()
    a, z = sg.from_scipy(matrix).requires_grad_(), np.linalg.inv(matrix.toarray())
    u, v = (
        a.detach().with_values(sg.tensor(x)) for x in np.random.default_rng(0).random((2, a.nnz))
    )
    stored, zu, zv = matrix.toarray() != 0, z @ dense(u), z @ dense(v)

    def along(direction, x):
        return sg.autograd.grad((x * direction).sum(), a, create_graph=True)[0]

    second = along(u, along(1, sg.linalg.slogdet(a)[1]))
    assert_near(dense(second), -(zu @ z).T * stored)
    assert_near(dense(along(v, second)), (zu @ zv @ z + zv @ zu @ z).T * stored)
    selected = Solver(a, method=method).selected_inverse()
    assert_near(dense(along(u, selected)), -z.T @ dense(u) @ z.T * stored)


def test_threads_and_kept_plans_change_no_bit():
    def results(a):
        solver = Solver(a, method="cholesky")
        found = solver.solve(b), solver.logdet(), solver.selected_inverse().values()
        return [x.numpy().tobytes() for x in found]

    matrix, usual = definite(grid(19, 20, 21)), sg.get_num_threads()
    a, b = sg.from_scipy(matrix), sg.tensor(np.random.default_rng(0).random((matrix.shape[0], 40)))
    try:
        sg.set_num_threads(1)
        serial = results(a)
        sg.set_num_threads(3)
        assert results(a) == serial and results(sg.from_scipy(matrix)) == serial
    finally:
        sg.set_num_threads(usual)


def test_nested_dissection_leaves_the_c_librarys_random_numbers_alone():
    libc = ctypes.CDLL(None)
    libc.srand(5)
    expected = libc.rand()
    libc.srand(5)
    Solver(sg.from_scipy(grid(20, 20, 20)), method="cholesky")
    assert libc.rand() == expected


def test_a_factor_that_cannot_fit_is_refused_with_its_size():
    a = sg.from_scipy(grid(25, 25, 25))
    listing = Path("/proc/meminfo").read_text()
    total = sum(1024 * int(kb) for kb in re.findall(r"(?:Mem|Swap)Total: +(\d+)", listing))
    left = total - sg.memory_stats()["allocated"] - 10_000_000
    untouched = [sg.empty(left // 16, dtype=sg.uint8) for _ in range(16)]
    try:
        with pytest.raises(sg.OutOfMemoryError, match=r"has \d+ values.* takes [\d.]+ MB.* cg "):
            Solver(a, method="cholesky")
    finally:
        untouched.clear()
        sg.empty_cache()
    assert Solver(a, method="cholesky").logdet().item() > 0


@pytest.mark.parametrize("side", [2, 40])
@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_coo, sg.sparse_csc])
def test_each_item_gets_pytorchs_result_and_spoils_no_other(side, layout):
    items = np.stack([2 * np.eye(side)] * 5)
    items[0, :2, :2] = 2
    items[1, 0, 0] = -2
    items[2, 0, 1] = 1
    items[3, 1, 1] = np.nan
    a = sg.tensor(items) if layout == sg.strided else sg.tensor(items).to_sparse(layout=layout)
    sign, magnitude = sg.linalg.slogdet(a.requires_grad_())
    full = side * np.log(2)
    np.testing.assert_array_equal(dense(sign), [0, -1, 1, np.nan, 1])
    np.testing.assert_allclose(dense(magnitude), [-np.inf, full, full, np.nan, full])
    np.testing.assert_allclose(dense(sg.logdet(a)), [-np.inf, np.nan, full, np.nan, full])
    gradient = dense(sg.autograd.grad(magnitude.sum(), a)[0])
    assert np.isnan(gradient[0, 0, 0]) and not sign.requires_grad
    for i in 1, 2, 4:
        assert_near(gradient[i] * (items[i] != 0), np.linalg.inv(items[i]).T * (items[i] != 0))


def test_a_nearly_symmetric_matrix_keeps_its_own_determinant_and_inverse():
    plain = (grid(60) + 1e-4 * sp.eye_array(60, k=1)).toarray()
    solver = Solver(sg.tensor(plain).to_sparse_csr(), method="cholesky")
    assert solver.logdet().item() == pytest.approx(np.linalg.slogdet(plain)[1], rel=1e-11)
    assert_near(dense(solver.selected_inverse()), np.linalg.inv(plain) * (plain != 0))


def test_iterations_have_no_factors_to_ask():
    solver = Solver(sg.from_scipy(grid(5)), method="cg")
    for member in solver.logdet, solver.selected_inverse:
        with pytest.raises(ValueError, match="Use lu or cholesky"):
            member()


def test_a_late_negative_pivot_is_found():
    with pytest.raises(LinAlgError, match="not positive definite"):
        Solver(sg.from_scipy(grid(14, 14, 14) - 0.2 * sp.eye_array(14**3)), method="cholesky")


@pytest.mark.parametrize("side", [5, 65, 270])
def test_dense_matrices_of_any_size_match_numpy(side):
    random = np.random.default_rng(side)
    plain, b, seed = random.normal(size=(3, 2, side, side)) * (np.e / side) ** 0.5
    a, inverse = sg.tensor(plain).requires_grad_(), np.linalg.inv(plain)
    x = sg.linalg.solve(a, sg.tensor(b))
    assert_near(dense(x), inverse @ b)
    want = -inverse.mT @ seed @ (inverse @ b).mT
    assert_near(dense(sg.autograd.grad(x, a, sg.tensor(seed))[0]), want)
    assert_near(dense(sg.linalg.inv(a)), inverse)
    assert_near(dense(sg.det(a)), np.linalg.det(plain))
    assert_near(dense(sg.autograd.grad(sg.linalg.slogdet(a)[1].sum(), a)[0]), inverse.mT)


def test_the_example_recovers_its_markov_field():
    example = Path(__file__).parents[2] / "examples/fit_markov_field.py"
    printed = subprocess.check_output([sys.executable, example, "--side", "80"], text=True)
    found = {line.split()[0]: float(line.split()[1]) for line in printed.splitlines()}
    assert found.pop("coverage") == pytest.approx(0.95, abs=0.02)
    assert found == pytest.approx({"tau": 1, "kappa": 0.3, "beta": 4}, rel=0.25)


@pytest.mark.parametrize("method", ["cholesky", "lu"])
@pytest.mark.parametrize("seed", range(3))
def test_a_matrix_that_is_singular_in_float32_has_no_selected_inverse(method, seed):
    weights = sp.random(200, 200, 0.05, random_state=seed)
    weights = sp.csr_array(weights + weights.T)
    laplacian = sg.from_scipy(sp.csr_array(sp.diags_array(weights.sum(1)) - weights)).float()
    for result in (Solver.selected_inverse, Solver.logdet):
        with pytest.raises(LinAlgError, match="singular"):
            result(Solver(laplacian, method=method))
