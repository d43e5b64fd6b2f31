import numpy as np
import pytest

import sievegrad as sg

BLOCK = 8, 16


def weight(*shape, layout=sg.sparse_bsr, device="cpu", dtype=sg.float64):
    return sg.sparse.random(shape, 0.5, layout=layout, blocksize=BLOCK, dtype=dtype, device=device)


def drawn(*shape, device="cpu"):
    return sg.randn(shape, dtype=sg.float64, device=device)


PRODUCTS = {
    "left": ((24, 32), (32, 3), lambda w, x: w @ x),
    "right": ((24, 32), (2, 3, 24), lambda w, x: x @ w),
    "transposed": ((24, 32), (3, 32), lambda w, x: x @ w.t()),
    "linear": ((24, 32), (3, 32), lambda w, x: sg.nn.functional.linear(x, w, x[0, :24])),
    "addmm": ((24, 32), (32, 3), lambda w, x: sg.addmm(x[:24], w, x, beta=0.5, alpha=-2)),
    "addmm right": ((24, 32), (3, 24), lambda w, x: sg.addmm(x[:, :1], x, w, beta=3, alpha=2)),
    "batch": ((3, 16, 32), (3, 32, 2), lambda w, x: w @ x),
    "batch shares x": ((2, 2, 16, 32), (2, 32, 2), lambda w, x: w @ x),
    "batch right": ((3, 16, 32), (2, 16), lambda w, x: x @ w),
    "sampled": ((24, 32), (32, 3), lambda w, x: sg.sparse.sampled_addmm(w, x[:24], x.t()).sum(1)),
}


@pytest.mark.parametrize("layout", [sg.sparse_bsr, sg.sparse_bsc], ids=str)
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_match_those_of_scalars_to_second_order(name, layout, device):
    shape, other, product = PRODUCTS[name]
    w, x = weight(*shape, layout=layout, device=device), drawn(*other, device=device)
    assert sg.allclose(product(w, x), product(w.to_sparse_coo(), x))
    inputs = w.requires_grad_(), x.requires_grad_()
    assert sg.autograd.gradcheck(product, inputs, fast_mode=True)
    assert sg.autograd.gradgradcheck(product, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [sg.float16, sg.bfloat16], ids=str)
def test_addmm_of_halves_rounds_once(dtype):
    ones = sg.ones(16, 4112, dtype=dtype)
    minus = sg.full((1,), -4096, dtype=dtype)
    assert (sg.addmm(minus, ones.to_sparse_bsr((16, 16)), ones.t()) == 16).all()


def test_addmm_with_a_beta_of_zero_reads_no_input(device):
    w, x = weight(24, 32, device=device), drawn(32, 3, device=device)
    nan = sg.full((3,), np.nan, dtype=sg.float64, device=device, requires_grad=True)
    y = sg.addmm(nan, w, x, beta=0)
    y.sum().backward()
    assert sg.allclose(y, w @ x) and nan.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("layout", ["to_dense", "to_sparse_csr", "clone"])
def test_addmm_writes_into_any_view(layout, device):
    w, x = getattr(weight(32, 32, device=device), layout)(), drawn(32, 5, device=device)
    frame = drawn(11, 64, device=device)
    wanted, out = frame.clone(), frame[1::2, ::2].t()
    wanted[1::2, ::2] = (2 * (w @ x) + x).t()
    assert sg.addmm(x, w, x, alpha=2, out=out) is out and sg.allclose(frame, wanted)
    wanted = x + w @ x
    assert sg.allclose(sg.addmm(x, w, x, out=x), wanted)


def test_addmm_refuses_an_unfit_out():
    w, x = weight(32, 32), drawn(32, 5)
    for out, cause in [
        (drawn(5, 32), "out has shape"),
        (x.float(), "float32"),
        (x.to_sparse(), "strided"),
        (drawn(1, 5).expand(32, 5), "share elements"),
        (drawn(32, 5).requires_grad_(), "no-grad"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            sg.addmm(x, w, x, out=out)


def test_scatter_mm_adds_each_listed_product(device):
    blocks, others = drawn(3, 16, 8, device=device), drawn(4, 8, 5, device=device)
    listed = [(2, 0, 1), (0, 2, 3), (2, 1, 1), (0, 2, 3), (3, 0, 0)]
    wanted = sg.zeros(5, 16, 5, dtype=sg.float64, device=device)
    for r, p, q in listed:
        wanted[r] += blocks[p] @ others[q]
    others[2] = np.nan  # No triple names it.
    assert sg.allclose(sg.sparse.scatter_mm(blocks, others, listed, 5), wanted)
    assert (sg.sparse.scatter_mm(blocks, others, [], 2) == 0).all()
    for indices, size, cause in [
        ([(5, 0, 0)], 5, "below 5"),
        ([(0, 0)], 1, "count, 3"),
        ([], -1, "-1"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            sg.sparse.scatter_mm(blocks, others, indices, size)


@pytest.mark.parametrize("layout", [sg.sparse_bsr, sg.sparse_bsc], ids=str)
def test_the_gradients_of_unstored_blocks_are_recorded(layout):
    w, x, dy = weight(32, 64, layout=layout).requires_grad_(), drawn(5, 64), drawn(5, 32)
    recorder = sg.sparsity.GradientRecorder(w)
    sg.nn.functional.linear(x, w).backward(dy)
    scores = ((dy.t() @ x) * (w.detach().to_dense() == 0)).abs().reshape(4, 8, 4, 16).sum((1, 3))
    best = sg.sparsity.top_unstored_gradients(recorder, 1)
    assert best.flatten().tolist() == list(divmod(scores.argmax().item(), 4))


def test_half_gradients_are_scaled_before_they_are_rounded(device):
    def full(shape, value):
        return sg.full(shape, value, dtype=sg.float16, device=device)

    w = full((16, 16), 1).to_sparse_bsr((16, 16)).requires_grad_()
    bias = full((16, 1), 0).requires_grad_()
    x = full((16, 1024), 100)
    sg.addmm(bias, w, x, alpha=1 / 1024, beta=1 / 1024).backward(x)
    assert (w.grad.values().min().item(), bias.grad.max().item()) == (10_000, 100)
    w = sg.sparsity.prune(full((1, 4), 1), 0.5, layout=sg.sparse_semi_structured).requires_grad_()
    tiny = 2.0**-14
    y = sg.sparse.semi_structured_mm(w, full((4, 1), 2**14), alpha=full((1,), tiny))
    y.backward(full((1, 1), tiny))
    assert w.grad.values().tolist() == [[tiny, tiny]]


def test_a_one_of_two_matrix_stays_so_when_it_holds_zeros(device):
    x = sg.tensor([[5.0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5]], device=device)
    stored = sg.sparse.to_sparse_semi_structured(x).to_sparse_csr()
    assert stored.col_indices().tolist() == [0, 2, 5, 6, 8, 10, 12, 15]
