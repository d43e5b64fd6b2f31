"""What a solve returns is right, and only what is singular is called so."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.sparse.linalg

import sievegrad as sg
from sievegrad.linalg import LinAlgError

METHODS = ["dense", "lu", "cholesky", "cg", "bicgstab", "gmres", "minres"]
DIRECT = METHODS[:3]


def chain(n, skew=0.0, middle=2.0):
    return sp.diags_array([-1 - skew, middle, -1 + skew], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def grid(side):
    return sp.csr_array(sp.kronsum(chain(side), chain(side)))


def solve(a, b, method, seed=None, **options):
    """The solution, or with a `seed` the gradient of b, which solves with the transpose."""
    a = sg.from_scipy(sp.csr_array(a))
    if method == "dense":
        a, method = a.to_dense(), "lu"
    b = sg.tensor(b).requires_grad_()
    x = sg.linalg.solve(a, b, method=method, **options)
    if seed is not None:
        x = sg.autograd.grad(x, b, sg.tensor(seed))[0]
    return x.detach().numpy()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", [1e12, 1e30, 1e100])
def test_a_penalty_does_not_hide_the_other_rows(method, penalty):
    a, b = chain(41).tolil(), np.zeros(41)
    a[0, 0] = a[-1, -1] = penalty
    b[0], b[-1] = penalty, 2 * penalty
    np.testing.assert_allclose(solve(a, b, method), np.linspace(1, 2, 41), rtol=1e-7)
    np.testing.assert_allclose(solve(a, b, method, seed=b), np.linspace(1, 2, 41), rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scaled", ["rows", "columns", "both alike"])
def test_scaling_does_not_change_the_solution(method, scaled):
    if scaled != "both alike" and method in ("cholesky", "cg", "minres"):
        scaled = "all alike"
    rng, plain = np.random.default_rng(0), grid(7)
    wild, ones = 10.0 ** rng.uniform(-20, 20, 49), np.ones(49)
    rows, columns = {
        "rows": (wild, ones),
        "columns": (ones, wild),
        "both alike": (wild, wild),
        "all alike": (1e200 * ones, ones),
    }[scaled]
    a, x = sp.diags_array(rows) @ plain @ sp.diags_array(columns), rng.uniform(1, 2, 49)
    b = plain @ x
    np.testing.assert_allclose(solve(a, rows * b, method) * columns, x, rtol=1e-7)
    np.testing.assert_allclose(solve(a, b, method, seed=columns * b) * rows, x, rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_columns_and_items_of_very_different_sizes_are_each_right(method):
    sizes, x = np.array([1e-200, 1, 0, 1e200]), np.random.default_rng(0).uniform(1, 2, (36, 4))
    a = np.stack([grid(6).toarray(), 1e-50 * np.eye(36)])
    matrices = sg.tensor(a) if method == "dense" else sg.tensor(a).to_sparse_coo()
    got = sg.linalg.solve(matrices, sg.tensor(a @ x * sizes), method=method.replace("dense", "lu"))
    np.testing.assert_allclose(got.numpy(), np.stack([x * sizes] * 2), rtol=1e-7)


@pytest.mark.parametrize("method", DIRECT)
@pytest.mark.parametrize("n", [8, 10])
def test_hilbert_matrices_are_solved(method, n):
    inverse = scipy.linalg.invhilbert(n)
    got = solve(scipy.linalg.hilbert(n), np.eye(n), method)
    np.testing.assert_allclose(got, inverse, rtol=1e-3 if n == 10 else 1e-6)


@pytest.mark.parametrize("method", DIRECT)
@pytest.mark.parametrize("n", [2, 50, 100])
def test_a_condition_of_1e14_is_solved_and_a_rank_deficit_is_refused(method, n):
    q = np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))[0]

    def with_spectrum(spectrum):
        a = q * spectrum @ q.T
        return (a + a.T) / 2

    for spectrum in np.logspace(0, -14, n), np.r_[np.ones(n - 1), 1e-14]:
        x = solve(with_spectrum(spectrum), q[:, -1], method)
        assert np.linalg.norm(1e-14 * x - q[:, -1]) < 0.05
    with pytest.raises(LinAlgError, match="singular"):
        solve(with_spectrum(np.r_[np.ones(n - 1), 0]), q[:, 0], method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_laplacian_without_a_boundary_is_refused(method, dtype):
    rng = np.random.default_rng(1)
    weights = sp.triu(grid(7), 1).astype(dtype)
    weights.data = rng.uniform(0.1, 1, weights.nnz).astype(dtype)
    weights = weights + weights.T
    a = sp.diags_array(weights.sum(1)) - weights
    with pytest.raises(LinAlgError, match="singular"):
        solve(a, rng.uniform(1, 2, 49).astype(dtype), method)


@pytest.mark.parametrize("method", METHODS)
def test_a_penalty_does_not_hide_a_part_that_floats(method):
    held, free = chain(20).tolil(), 0.1 * chain(20).tolil()
    held[0, 0], free[0, 0], free[-1, -1] = 1e30, 0.1, 0.1
    with pytest.raises(LinAlgError, match="singular"):
        solve(sp.block_diag([held, free]), np.r_[1e30, np.zeros(30), 1, np.zeros(8)], method)


@pytest.mark.parametrize("method", ["cg", "bicgstab"])
def test_rounding_in_rows_that_look_small_does_not_stop_convergence(method):
    scales, b = np.logspace(-8, 8, 144), np.eye(144)[100]
    a = sp.diags_array(scales) @ grid(12) @ sp.diags_array(scales)
    want = scipy.sparse.linalg.spsolve(grid(12), b / scales) / scales
    np.testing.assert_allclose(solve(a, b, method), want, rtol=1e-6)


@pytest.mark.parametrize("method", ["cg", "bicgstab"])
def test_a_penalty_needs_no_preconditioner(method):
    a, x = grid(7) + sp.diags_array(np.r_[1e30, np.zeros(48)]), np.linspace(1, 2, 49)
    np.testing.assert_allclose(solve(a, a @ x, method, preconditioner=None), x, rtol=1e-7)


def test_the_singular_item_of_a_batch_is_named():
    a = sg.tensor(np.stack([np.eye(3), scipy.linalg.hilbert(3), np.arange(9.0).reshape(3, 3) / 7]))
    for matrices in a, a.to_sparse_coo():
        with pytest.raises(LinAlgError, match="item 2 is singular"):
            sg.linalg.solve(matrices, sg.ones(3).double())


def test_an_ill_conditioned_item_is_inverted_beside_the_others():
    a = np.stack([2 * np.eye(9), scipy.linalg.hilbert(9), chain(9, 0.5).toarray()])
    np.testing.assert_allclose(sg.linalg.inv(sg.tensor(a)).numpy(), np.linalg.inv(a), rtol=1e-4)


@pytest.mark.parametrize("method", ["lu", "cholesky"])
def test_exact_float32_entries_are_solved_past_the_condition_that_rounding_would_allow(method):
    n = 20_000
    at = np.arange(1, n + 1)
    x = solve(chain(n).astype(np.float32), np.ones(n, np.float32), method)
    np.testing.assert_allclose(x, at * (n + 1 - at) / 2, rtol=1e-6)


@pytest.mark.parametrize("n", [60, 120])
def test_growth_in_the_factors_does_not_spoil_a_solution(n):
    a = np.eye(n) - np.tril(np.ones((n, n)), -1)  # Wilkinson's matrix, whose last column doubles.
    a[:, -1] = 1
    x = np.random.default_rng(0).uniform(1, 2, n)
    np.testing.assert_allclose(solve(a, a @ x, "dense"), x, rtol=1e-10)


@pytest.mark.parametrize("skew", [1e-15, 1e-12, 1e-6, 1e-4])
def test_cholesky_solves_with_the_matrix_and_not_with_its_symmetric_part(skew):
    a, b = chain(1000, skew), np.ones(1000)
    for seed, matrix in (None, a), (b, a.T.tocsr()):
        want = scipy.sparse.linalg.spsolve(matrix, b)
        np.testing.assert_allclose(solve(a, b, "cholesky", seed), want, rtol=1e-10)


def test_cholesky_says_when_asymmetry_is_too_much_for_it():
    with pytest.raises(LinAlgError, match="not symmetric"):
        solve(chain(20_000, 1e-3), np.ones(20_000), "cholesky")


def test_an_indefinite_matrix_is_solved_or_named():
    a, x = chain(50, middle=1.3), np.linspace(1, 2, 50)
    for method in "dense", "lu", "cg", "bicgstab":
        np.testing.assert_allclose(solve(a, a @ x, method), x, rtol=1e-6)
    with pytest.raises(LinAlgError, match="not positive definite"):
        solve(a, a @ x, "cholesky")


def test_backward_and_a_solve_from_the_right_use_the_transposed_preconditioner():
    a, b = chain(200, 0.9), np.ones(200)
    lu = scipy.sparse.linalg.splu(a.tocsc())
    pair = tuple(lambda r, t=t: sg.tensor(lu.solve(r.numpy(), t)) for t in "NT")
    brief = {"max_iterations": 2, "preconditioner": pair}
    np.testing.assert_allclose(solve(a, b, "bicgstab", seed=b, **brief), lu.solve(b, "T"))
    np.testing.assert_allclose(solve(a, b, "bicgstab", left=False, **brief), lu.solve(b, "T"))
    with pytest.raises(LinAlgError, match="apply_transposed"):
        solve(a, b, "bicgstab", seed=b, max_iterations=2, preconditioner=pair[0])
    with pytest.raises(ValueError, match="never call"):
        solve(a, b, "lu", preconditioner=pair)
    with pytest.raises(ValueError, match="pair of functions"):
        solve(a, b, "cg", preconditioner=(pair[0], None))


def test_a_solver_sees_a_write_through_numpy():
    values = np.array([[2.0, 0], [1, 4]])
    solver = sg.linalg.Solver(sg.from_numpy(values))
    values *= 2
    assert solver.solve(sg.tensor([4.0, 18]).double()).tolist() == [1, 2]
