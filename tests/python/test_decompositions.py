"""What PyTorch cannot show of the dense factorisations: repeated eigenvalues, scales and errors."""

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import linalg


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def with_spectrum(values):
    basis = np.linalg.qr(numbers(len(values), len(values)))[0]
    return basis * values @ basis.T


@pytest.mark.parametrize(("dtype", "tolerance"), [(sg.float64, 1e-8), (sg.float32, 1e-4)])
def test_a_loss_that_ignores_the_basis_has_its_gradient(dtype, tolerance):
    def loss(values, vectors, weights):
        span = vectors[:, :3]
        return (span @ span.T * weights).sum() + (values[1:] ** 3).sum() / 50

    a, weights, tangent = with_spectrum([1, 2, 2, 4, 4, 4]), numbers(6, 6, seed=1), numbers(6, 6)
    tangent += tangent.T
    leaf = sg.tensor(a, dtype=dtype, requires_grad=True)
    loss(*linalg.eigh(leaf), sg.tensor(weights, dtype=dtype)).backward()
    above, below = (loss(*np.linalg.eigh(a + h * tangent), weights) for h in (1e-5, -1e-5))
    assert (leaf.grad.numpy() * tangent).sum() == pytest.approx((above - below) / 2e-5, tolerance)


@pytest.mark.parametrize(
    "loss", [lambda w, v: v[0, 0] ** 2, lambda w, v: (v * w.sqrt() @ v.T).sum()]
)
def test_a_gradient_that_repeated_eigenpairs_leave_open_is_refused(loss):
    identity = sg.eye(3, dtype=sg.float64, requires_grad=True)
    with pytest.raises(linalg.LinAlgError, match="repeated"):
        loss(*linalg.eigh(identity)).backward()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_lose_nothing(scale):
    a = with_spectrum([1, 2, 3])
    given = sg.tensor(a * scale)
    np.testing.assert_allclose(linalg.eigvalsh(given).numpy() / scale, [1, 2, 3])
    np.testing.assert_allclose(linalg.qr(given).R.numpy() / scale, np.linalg.qr(a)[1])
    np.testing.assert_allclose(linalg.cholesky(given).numpy() / scale**0.5, np.linalg.cholesky(a))


def test_programs_keep_symbolic_sizes():
    def function(x):
        return linalg.cholesky(x.mT @ x), *linalg.eigh(x.mT @ x, "U"), *linalg.qr(x)

    sizes = ({0: sg.export.Dim("n"), 1: sg.export.Dim("m")},)
    program = sg.export.export(function, (sg.randn(2, 5, 3),), dynamic_shapes=sizes)
    x = sg.randn(4, 7, 3)
    assert all(map(sg.equal, program.module()(x), function(x)))
    assert [y.shape for y in function(x.to("meta"))] == [y.shape for y in function(x)]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("matrix 1 of the batch", lambda: linalg.cholesky(sg.stack([sg.eye(2), sg.ones(2, 2)]))),
        ("NaN", lambda: linalg.cholesky(sg.eye(2) * np.nan)),
        ("NaN", lambda: linalg.eigh(sg.eye(2) * np.nan)),
        ("Solver", lambda: linalg.cholesky(sg.eye(2).to_sparse_csr())),
        ("eigsh", lambda: linalg.eigvalsh(sg.eye(2).to_sparse_csr())),
        ("'L'", lambda: linalg.eigh(sg.eye(2), "lower")),
        ("'reduced'", lambda: linalg.qr(sg.eye(2), "economic")),
        ("floating", lambda: linalg.qr(sg.eye(2).long())),
        (
            "mode reduced",
            lambda: linalg.qr(sg.rand(3, 2, requires_grad=True), "complete").Q.sum().backward(),
        ),
    ],
)
def test_bad_arguments_are_refused(message, call):
    with pytest.raises(sg.Error, match=message):
        call()
