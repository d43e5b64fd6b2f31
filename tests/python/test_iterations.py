"""GMRES, MINRES, incomplete LU and multigrid, against SciPy's direct solves."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import sievegrad as sg
from sievegrad.linalg import LinAlgError, Solver


def chain(n, drift=0.0):
    return sp.diags_array([-1 - drift, 2.0, -1 + drift], offsets=[-1, 0, 1], shape=(n, n))


def grid(side, drift=0.0, weak=1.0):
    return sp.csr_array(sp.kronsum(chain(side, drift), weak * chain(side + 1, drift)))


def cantilever(length, height):
    """The stiffness of a plate of bilinear elements, held at one end, and its rigid motions."""
    corners, element = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]), np.zeros((8, 8))
    for point in (2 * corners - 1) / 3**0.5:
        dx, dy = ((2 * corners - 1) * (1 + (2 * corners - 1) * point)[:, ::-1] / 2).T
        strain = np.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = dx, dy, dy, dx
        element += strain.T @ [[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]] @ strain
    cells = np.indices((length, height)).reshape(2, -1).T
    dofs = (2 * ((cells[:, None] + corners) @ [height + 1, 1])[..., None] + [0, 1]).reshape(-1, 8)
    at = dofs.repeat(8, 1).ravel(), np.tile(dofs, 8).ravel()
    stiffness = sp.csr_array((np.tile(element.ravel(), len(cells)), at))
    x, y = np.indices((length + 1, height + 1)).reshape(2, -1)
    motions = np.zeros((2 * len(x), 3))
    motions[::2, 0], motions[1::2, 1], motions[::2, 2], motions[1::2, 2] = 1, 1, -y, x
    held = 2 * (height + 1)
    return stiffness[held:, held:], motions[held:]


def saddle_point():
    constraints = sp.eye_array(30, 110) - sp.eye_array(30, 110, k=47)
    return sp.block_array([[None, constraints], [constraints.T, grid(10)]], format="csr")


def iterations(a, device="cpu", **options):
    """Checks a solve and its adjoint, and returns the count of forward iterations."""
    b, seed = np.random.default_rng(0).standard_normal((2, a.shape[0]))
    lu = scipy.sparse.linalg.splu(sp.csc_array(a))
    solver = Solver(sg.from_scipy(sp.csr_array(a)).to(device), **options)
    right_side = sg.tensor(b, device=device, requires_grad=True)
    x = solver.solve(right_side)
    reported = solver.iterations, solver.residual
    (adjoint,) = sg.autograd.grad(x, right_side, sg.tensor(seed, device=device))
    assert (solver.iterations, solver.residual) == reported
    assert solver.residual <= options.get("tolerance", 1e-10)
    share = 1e3 * options.get("tolerance", 1e-10)
    for got, want in (x, lu.solve(b)), (adjoint, lu.solve(seed, "T")):
        np.testing.assert_allclose(got.detach().cpu().numpy(), want, atol=share * abs(want).max())
    return solver.iterations


@pytest.mark.parametrize("preconditioner", ["ilu", "amg"])
@pytest.mark.parametrize(("method", "drift"), [("minres", 0), ("gmres", 0.2)])
def test_preconditioners_run_on_the_device(device, method, drift, preconditioner):
    options = {"method": method, "preconditioner": preconditioner, "tolerance": 1e-6}
    assert iterations(grid(10, drift), device, **options) <= 10


@pytest.mark.parametrize("method", ["cg", "minres", "gmres", "bicgstab"])
def test_multigrid_does_not_slow_down_on_a_finer_grid(method):
    coarse, fine = (iterations(grid(n), method=method, preconditioner="amg") for n in (30, 120))
    assert fine <= min(coarse + 4, 18)


def test_multigrid_coarsens_along_the_strong_direction():
    assert iterations(grid(80, weak=1e-4), method="cg", preconditioner="amg") <= 20


def test_multigrid_finds_the_nodes_of_an_elastic_body_and_takes_its_rigid_motions():
    a, motions = cantilever(60, 15)
    options = {"method": "cg", "preconditioner": "amg", "tolerance": 1e-8}
    by_itself = iterations(a, **options)
    assert iterations(a, near_null_space=sg.tensor(motions), **options) <= 22 < by_itself <= 70


@pytest.mark.parametrize("preconditioner", ["ilu", "amg"])
@pytest.mark.parametrize("change", ["negated", "scaled", "penalty", "rows of the identity"])
def test_preconditioners_take_the_usual_forms_of_one_problem(change, preconditioner):
    a, method = grid(30), "cg"
    is_held = (np.arange(930) < 30).astype(float)
    if change == "negated":
        a = -1e100 * a
    elif change == "scaled":
        scales = sp.diags_array(10 ** np.random.default_rng(0).uniform(-2, 2, 930))
        a = scales @ a @ scales
    elif change == "penalty":
        a = a + sp.diags_array(1e30 * is_held)
    else:
        a, method = sp.diags_array(1 - is_held) @ a + sp.diags_array(is_held), "gmres"
    assert iterations(a, method=method, preconditioner=preconditioner) <= 20


@pytest.mark.parametrize("preconditioner", ["ilu", "amg"])
def test_a_singular_laplacian_is_solved_only_where_it_has_solutions(preconditioner):
    a = sp.block_diag([grid(20), grid(2), sp.csr_array((1, 1))], format="csr")
    a = a - sp.diags_array(a.sum(1))
    solver = Solver(sg.from_scipy(a), method="cg", preconditioner=preconditioner)
    b = a @ np.random.default_rng(0).standard_normal(a.shape[0])
    np.testing.assert_allclose(a @ solver.solve(sg.tensor(b)).numpy(), b, atol=1e-8)
    with pytest.raises(LinAlgError, match="singular"):
        solver.solve(sg.tensor(b + 1))


@pytest.mark.parametrize("preconditioner", [None, "jacobi", "ilu", "amg"])
def test_minres_takes_an_indefinite_matrix_with_every_preconditioner(preconditioner):
    iterations(grid(14) - sp.eye_array(210) / 2, method="minres", preconditioner=preconditioner)


@pytest.mark.parametrize("method", ["minres", "gmres"])
def test_ilu_takes_a_saddle_point_that_multigrid_refuses(method):
    a = saddle_point()
    assert 2 * iterations(a, method=method, preconditioner="ilu") <= iterations(a, method=method)
    with pytest.raises(LinAlgError, match=r"row 0 has 0\. Use the preconditioner 'ilu'"):
        iterations(a, method=method, preconditioner="amg")


def test_ilu_undoes_a_shuffle_and_a_scaling_of_the_rows():
    rng, a = np.random.default_rng(0), grid(20, 0.5)
    shuffled = sp.csr_array(sp.diags_array(10 ** rng.uniform(-3, 3, 420)) @ a)[rng.permutation(420)]
    assert iterations(shuffled, method="gmres", preconditioner="ilu") <= 12
    with pytest.raises(LinAlgError, match="singular"):
        Solver(sg.tensor([[1.0, 0], [2, 0]]), method="gmres", preconditioner="ilu")


@pytest.mark.parametrize("preconditioner", ["jacobi", "ilu", "amg"])
@pytest.mark.parametrize(("method", "drift"), [("minres", 0), ("gmres", 0.3)])
def test_each_column_of_each_item_converges(method, drift, preconditioner):
    a = np.stack([grid(11, drift).toarray(), 1e-50 * np.eye(132), -grid(11, 0, 0.01).toarray()])
    x = np.random.default_rng(0).uniform(1, 2, (3, 132, 4)) * [1e-200, 1, 0, 1e200]
    matrices = sg.tensor(a).to_sparse_csc()
    got = sg.linalg.solve(matrices, sg.tensor(a @ x), method=method, preconditioner=preconditioner)
    np.testing.assert_allclose(got.numpy(), x, rtol=1e-7)


def test_gmres_restarts_and_says_when_that_stalls():
    a = grid(12, 0.4)
    assert iterations(a, method="gmres", restart=200) < iterations(a, method="gmres", restart=5)
    rotation = sg.eye(40).roll(1, 0).to_sparse_csr()
    with pytest.raises(LinAlgError, match=r"after 10 iterations.*a longer restart"):
        sg.linalg.solve(rotation, sg.eye(40)[0], method="gmres", restart=10)


def test_minres_refuses_an_indefinite_preconditioner():
    with pytest.raises(LinAlgError, match="preconditioner that is symmetric and positive definite"):
        iterations(grid(5), method="minres", preconditioner=sg.neg)


def test_the_report_is_of_the_latest_solve():
    a, b = sg.from_scipy(grid(9)), sg.ones(90).double()
    solver = Solver(a, method="gmres", preconditioner=None)
    assert solver.iterations is None and solver.residual is None
    solver.solve(b, initial_guess=solver.solve(b))
    assert solver.iterations == 0
    brief = Solver(a, method="minres", max_iterations=3)
    with pytest.raises(LinAlgError, match="minres did not converge"):
        brief.solve(b)
    assert brief.iterations == 3 and 0.1 < brief.residual < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lu", "preconditioner": "amg"}, "never call"),
        ({"method": "cg", "preconditioner": "multigrid"}, "'ilu' or 'amg'"),
        ({"method": "cg", "restart": 5}, "for gmres alone"),
        ({"method": "gmres", "restart": 0}, "at least 1"),
        ({"method": "cg", "near_null_space": sg.ones(6, 1)}, "'amg' alone"),
        ({"method": "cg", "preconditioner": "amg", "near_null_space": sg.ones(5, 1)}, "6 rows"),
        ({"method": "cg", "preconditioner": "amg", "near_null_space": sg.zeros(6, 1)}, "all zero"),
    ],
)
def test_options_that_cannot_take_effect_are_refused(options, message):
    with pytest.raises(sg.Error, match=message):
        Solver(sg.from_scipy(grid(2)), **options)


@pytest.mark.parametrize(("method", "preconditioner"), [("cg", "amg"), ("gmres", "ilu")])
def test_the_bits_do_not_depend_on_the_threads(method, preconditioner):
    a, b = sg.from_scipy(grid(200) + sp.eye_array(40_200) / 10), sg.randn(40_200).double()
    before, results = sg.get_num_threads(), []
    try:
        for threads in 1, 3:
            sg.set_num_threads(threads)
            results.append(sg.linalg.solve(a, b, method=method, preconditioner=preconditioner))
    finally:
        sg.set_num_threads(before)
    assert sg.equal(*results)


def test_a_preconditioner_given_as_the_method_is_pointed_to_its_argument():
    with pytest.raises(ValueError, match="Pass preconditioner='amg'"):
        Solver(sg.sparse.eye(2), method="amg")
