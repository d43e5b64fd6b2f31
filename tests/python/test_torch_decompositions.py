"""The dense factorisations give PyTorch's results, and its first and second derivatives."""

import numpy as np
import pytest
import torch

import sievegrad as sg


def numbers(lib, shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).standard_normal(tuple(shape)))


def assert_same(function, shape, differentiable=True):
    def outcome(lib):
        x = numbers(lib, shape).requires_grad_()
        found = list(function(lib, x))
        tracked = found
        for _ in range(2 if differentiable else 0):
            total = sum((y * y * numbers(lib, y.shape, n)).sum() for n, y in enumerate(tracked))
            tracked = lib.autograd.grad(total, x, create_graph=True)
            found += tracked
        return [y.detach().numpy() for y in found]

    for got, want in zip(outcome(sg), outcome(torch), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-8, atol=1e-9, strict=True)


SQUARE = [(4, 4), (2, 3, 3, 3), (1, 1), (0, 2, 2), (2, 0, 0)]


@pytest.mark.parametrize("shape", SQUARE)
@pytest.mark.parametrize("upper", [False, True])
def test_symmetric_factorisations_read_one_triangle(upper, shape):
    def factors(lib, x):
        a, triangle = x + 9 * lib.eye(shape[-1]), "LU"[upper]
        pairs = lib.linalg.eigh(a, UPLO=triangle)
        yield lib.linalg.cholesky(a, upper=upper)
        yield from (pairs.eigenvalues, lib.linalg.eigvalsh(a, triangle))
        yield pairs.eigenvectors * pairs.eigenvectors[..., :1, :]

    assert_same(factors, shape)


@pytest.mark.parametrize("shape", [*SQUARE, (5, 3), (2, 3, 5), (3, 0), (0, 3), (70, 60)])
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
def test_qr_has_pytorchs_signs_and_shapes(mode, shape):
    has_gradient = mode == "reduced" or (mode == "complete" and shape[-2] <= shape[-1])
    assert_same(lambda lib, x: lib.linalg.qr(x, mode=mode), shape, has_gradient and all(shape))
