import pytest

import sievegrad as sg

LAYOUTS = {
    "bsr": {"layout": sg.sparse_bsr, "blocksize": (16, 8)},
    "bsc": {"layout": sg.sparse_bsc, "blocksize": (8, 24)},
    "2:4": {"layout": sg.sparse_semi_structured},
}


@pytest.fixture
def tf32():
    assert not sg.cuda.allow_tf32()
    sg.cuda.set_allow_tf32(True)
    assert sg.cuda.allow_tf32()
    yield
    sg.cuda.set_allow_tf32(False)


def whole(*shape, dtype, device):
    """Sums of these are exact, so every kernel must give the same."""
    return sg.randint(-2, 3, shape, device=device).to(dtype)


@pytest.mark.parametrize("dtype", [sg.float16, sg.bfloat16, sg.float32], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layer_step_equals_the_dense_one(layout, dtype, device, tf32):
    like = {"dtype": dtype, "device": device}
    w = sg.sparsity.prune(whole(32, 48, **like), 0.5, **LAYOUTS[layout])
    x, bias, dy = whole(3, 7, 48, **like), whole(32, **like), whole(3, 7, 32, **like)

    def step(weight):
        leaves = [t.detach().requires_grad_() for t in (x, weight, bias)]
        y = sg.nn.functional.linear(*leaves)
        return y, *sg.autograd.grad(y, leaves, dy)

    y, dx, dw, dbias = step(w.to_dense())
    for got, wanted in zip(step(w), (y, dx, dw.sparse_mask(w), dbias), strict=True):
        assert got.to_dense().tolist() == wanted.to_dense().tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tf32_rounds_on_a_card_alone(layout, device, tf32):
    fine = 1 + 3 * 2**-12
    w = sg.zeros(16, 24, device=device)
    w[:, ::2] = fine
    y = w.to_sparse(**LAYOUTS[layout]) @ sg.eye(24, device=device)
    assert y[0, 0].item() == (fine if device == "cpu" else 1 + 2**-10)


def test_the_tuner_finds_no_wrong_candidate(device):
    options = {"batch": 130, "seconds": 0.05, "store": False}
    found = sg.tune((32, 32), sparsity=0.5, dtype=sg.float16, device=device, **options)
    assert [kernel.rejected for kernel in found] == [0, 0, 0]
    assert all(("stages" in kernel.parameters) == (device != "cpu") for kernel in found)
