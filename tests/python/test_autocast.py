"""Autocast lowers the products of the calling thread, and nothing that is kept."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional as F

LAYOUTS = {
    "strided": lambda w: w,
    "coo": lambda w: w.to_sparse(),
    "csr": lambda w: w.to_sparse_csr(),
    "bsr": lambda w: w.to_sparse_bsr((2, 2)),
    "2:4": sg.sparse.to_sparse_semi_structured,
    "masked": lambda w: sg.masked.masked_tensor(w, w != 0),
}


def weight():
    sg.manual_seed(0)
    return sg.randn(8, 8) * sg.tensor([1.0, 0, 1, 0] * 2)


@pytest.mark.parametrize("half", [sg.bfloat16, sg.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_product_is_that_of_the_converted_factors(layout, half):
    w, x = LAYOUTS[layout](weight()).requires_grad_(), sg.randn(3, 8)
    with sg.autocast("cpu", half):
        y = F.linear(x, w)
    expected = F.linear(x.to(half), w.to(half))
    assert y.dtype == half and sg.equal(y, expected)
    got, wanted = (sg.autograd.grad(out.sum(), w)[0] for out in (y, expected))
    assert (got.dtype, got.layout) == (sg.float32, w.layout) and sg.equal(got, wanted)


def test_losses_and_solves_are_float32_and_the_rest_is_left_alone():
    x = weight() + 10 * sg.eye(8)
    with sg.autocast("cpu"):
        low = x @ x
        assert F.mse_loss(low, x).dtype == sg.linalg.inv(low).dtype == sg.float32
        assert sg.linalg.solve(low, low).dtype == sg.float32
        assert ((x + x).dtype, (x.double() @ x.double()).dtype) == (sg.float32, sg.float64)
        solved = sg.linalg.solve(x, x, method="bicgstab", preconditioner=lambda r: r)
        out = sg.addmm(x, x, x, out=sg.empty(8, 8))
    np.testing.assert_allclose(solved.numpy(), np.eye(8), atol=1e-5)
    assert sg.equal(out, sg.addmm(x, x, x))


def test_a_solver_of_halves_gives_float32_inside_autocast_alone():
    low = (weight() + 10 * sg.eye(8)).to(sg.bfloat16).requires_grad_()
    solver = sg.linalg.Solver(low)
    with sg.autocast("cpu"):
        solved = solver.solve(low.detach())
    assert (solved.dtype, solver.solve(low).dtype) == (sg.float32, sg.bfloat16)
    np.testing.assert_allclose(solved.detach().numpy(), np.eye(8), atol=1e-5)
    solved.sum().backward()
    assert low.grad.dtype == sg.bfloat16


def test_a_quantised_product_keeps_its_float32_scales():
    a, x = sg.sparse.to_sparse_semi_structured(weight().to(sg.int8)), sg.ones(8, 2, dtype=sg.int8)
    with sg.autocast("cpu"):
        assert sg.sparse.semi_structured_mm(a, x, alpha=sg.ones(8)).dtype == sg.float32


def test_it_nests_ends_with_its_block_and_stays_in_its_thread():
    x, seen = weight(), []

    @sg.autocast("cpu", sg.float16)
    def lowered():
        with sg.autocast("cpu", enabled=False), sg.autocast("cuda"):
            seen.append((x @ x).dtype)
        other = threading.Thread(target=lambda: seen.append((x @ x).dtype))
        other.start()
        other.join()
        seen.extend([(x @ x).dtype, sg.is_autocast_enabled("cpu")])
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        lowered()
    assert seen == [sg.float32, sg.float32, sg.float16, True]
    assert (x @ x).dtype == sg.float32 and not sg.is_autocast_enabled("cpu")
    with pytest.raises(sg.DTypeError, match="bfloat16 or float16"), sg.autocast("cpu", sg.float64):
        pass


def test_any_thread_can_open_a_block():
    def lowered(x):
        with sg.autocast("cpu"):
            return (x @ x).dtype

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lowered, [sg.ones(2, 2)] * 4)) == [sg.bfloat16] * 4


def test_backward_inside_the_block_gives_the_same_gradients():
    class Square(sg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad @ ctx.saved_tensors[0]

    x = weight().requires_grad_()
    (expected,) = sg.autograd.grad(Square.apply(x).sum(), x)
    with sg.autocast("cpu"):
        Square.apply(x).sum().backward()
    assert sg.equal(x.grad, expected)


def test_an_encoder_trains_and_rewires_in_float32_parameters():
    sg.manual_seed(0)
    model = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
    model = nn.Sequential(model, nn.SparseLinear(16, 16, sparsity=0.5))
    optimizer = sg.optim.Adam(model.parameters(), lr=0.01)
    rigl = sg.sparsity.RigL(model, optimizer, interval=5, end_step=100)
    x, before, losses = sg.randn(4, 6, 16), model[1].weight.detach().to_dense() != 0, []
    for _ in range(30):
        optimizer.zero_grad()
        with sg.autocast("cpu"):
            loss = F.mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        rigl.step()
        losses.append(loss.item())
    assert {p.dtype for p in model.parameters()} == {sg.float32} and losses[-1] < losses[0] / 2
    assert not sg.equal(before, model[1].weight.detach().to_dense() != 0)


def test_a_program_keeps_the_precision_that_it_was_exported_with():
    x = weight()
    plain = sg.export.export(lambda a: a @ a, (x,))
    with sg.autocast("cpu"):
        lowered = sg.export.export(lambda a: a @ a, (x,))
        assert plain.module()(x).dtype == sg.float32
    assert sg.equal(lowered.module()(x), x.bfloat16() @ x.bfloat16())


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
def test_a_cell_keeps_its_state_in_float32(kind):
    sg.manual_seed(0)
    cell, x = kind(4, 4), sg.randn(2, 4)
    with sg.autocast("cpu"):
        mixed = cell(x, cell(x))
    for got, wanted in zip(mixed, cell(x, cell(x)), strict=True):
        assert got.dtype == sg.float32 and not sg.equal(got, wanted)
        assert sg.allclose(got, wanted, atol=0.02)


def test_einsum_is_lowered_only_where_it_contracts_two_operands():
    v, m = sg.arange(8.0), weight()
    with sg.autocast("cpu"):
        kept = [sg.einsum("i,j->ij", v, v), sg.einsum("ii->i", m), sg.einsum("ij,j->ij", m, v)]
        lowered = [sg.einsum("ij,j->i", m, v), sg.einsum("ij, jk", m, m)]
    assert {x.dtype for x in kept} == {sg.float32} and {x.dtype for x in lowered} == {sg.bfloat16}
