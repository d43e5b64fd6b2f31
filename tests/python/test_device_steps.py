"""Operations that a GPU fuses or routes in its own way give the CPU's values and gradients."""

import subprocess
import sys

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional as F


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("it compares another device with the CPU")
    return device


def results(function, inputs, device, order):
    leaves = [x.detach().to(device).requires_grad_() for x in inputs]
    y = function(*leaves)
    seed = sg.arange(y.numel(), dtype=y.dtype).cos().reshape(y.shape).to(device)
    found = [y, *sg.autograd.grad(y, leaves, seed, create_graph=order == 2)]
    if order == 2:
        penalty = sum(g.to_dense().square().sum() for g in found[1:])
        found += sg.autograd.grad(penalty, leaves, allow_unused=True)
    return [None if x is None else x.detach().to_dense().cpu().numpy() for x in found]


def assert_as_on_the_cpu(function, inputs, gpu, orders=(1, 2)):
    for order in orders:
        pairs = (results(function, inputs, device, order) for device in (gpu, "cpu"))
        for ours, expected in zip(*pairs, strict=True):
            if ours is not None and expected is not None:
                np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-10)


def doubles(*shape):
    return sg.randn(*shape, dtype=sg.float64)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("shape", [(7,), (9, 7), (3, 7, 2, 4)])
def test_cross_entropy(gpu, reduction, shape):
    target = sg.randint(1 if len(shape) == 1 else 0, 7, shape[:1] + shape[2:] if shape[1:] else ())
    weight = doubles(7).abs()

    def loss(x):
        options = {"ignore_index": 0, "label_smoothing": 0.1, "reduction": reduction}
        return F.cross_entropy(x, target.to(x.device), weight=weight.to(x.device), **options)

    assert_as_on_the_cpu(loss, [doubles(*shape)], gpu)


def test_dropout_draws_what_the_cpu_does(gpu):
    def dropped(x):
        sg.manual_seed(3)
        return F.dropout(x, 0.4) * F.dropout(x.t(), 0.2).t()

    assert_as_on_the_cpu(dropped, [doubles(9, 11)], gpu)


@pytest.mark.parametrize("mask", ["none", "causal", "blocks"])
def test_attention_on_tiles(gpu, mask):
    blocks = sg.nn.attention.block_mask(sg.tensor([[True, False], [True, True]]), (16, 16))

    def attend(q, k, v):
        allowed = blocks.to(q.device) if mask == "blocks" else None
        return F.scaled_dot_product_attention(q, k, v, allowed, is_causal=mask == "causal")

    assert_as_on_the_cpu(attend, [doubles(2, 3, 32, 5), doubles(3, 32, 5), doubles(32, 4)], gpu)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_with_dropout_has_right_gradients_of_both_orders(device, is_causal):
    def attend(x):
        sg.manual_seed(5)
        return F.scaled_dot_product_attention(x, x, x, dropout_p=0.3, is_causal=is_causal)

    x = doubles(2, 19, 2).to(device).requires_grad_()
    assert sg.autograd.gradcheck(attend, (x,), fast_mode=True)
    # The gradient that can be differentiated again must drop the same weights.
    first, second = (results(attend, [x], device, order)[1] for order in (1, 2))
    np.testing.assert_allclose(first, second, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_csr, sg.sparse_csc, sg.sparse_coo])
def test_masked_linear_keeps_infinity_from_absent_entries(gpu, layout):
    mask = sg.rand(2, 6, 5) < 0.6
    weight = doubles(4, 5) * (sg.rand(4, 5) < 0.7)
    weight[1, 2] = np.inf
    scale = sg.ones(2, 6, 4, dtype=sg.float64)
    scale[0, 3, 0] = np.inf

    def layer(x, w):
        y = F.linear(sg.masked.as_masked_tensor(x, mask.to(x.device)), w).get_data()
        return y * scale.to(x.device)

    held = weight if layout == sg.strided else weight.to_sparse(layout=layout)
    assert_as_on_the_cpu(layer, [doubles(2, 6, 5), held], gpu, orders=(1,))


@pytest.mark.parametrize("count", [6, 300])
def test_embedding_with_repeats_and_padding(gpu, count):
    rows = sg.randint(0, 4, (count,)) * 11

    def looked_up(table):
        return F.embedding(rows.to(table.device), table, padding_idx=11).square()

    assert_as_on_the_cpu(looked_up, [doubles(40, 3)], gpu)


@pytest.mark.parametrize("layout", [sg.sparse_csr, sg.sparse_csc, sg.sparse_coo])
def test_a_layer_that_is_nearly_full(gpu, layout):
    weight = sg.sparse.random((96, 80), 0.9, layout=layout, dtype=sg.float64)
    assert_as_on_the_cpu(F.linear, [doubles(128, 80), weight, doubles(96)], gpu, orders=(1,))


def test_parameters_that_share_memory_each_take_their_step(device):
    memory = sg.zeros(6, device=device)
    first, second = sg.nn.Parameter(memory[:4]), sg.nn.Parameter(memory[2:])
    first.grad, second.grad = sg.ones_like(first), sg.ones_like(second)
    sg.optim.SGD([first, second], lr=1).step()
    assert memory.tolist() == [-1, -1, -2, -2, -1, -1]


def test_the_tuner_overrules_the_route(gpu, tmp_path, monkeypatch, run_python):
    monkeypatch.setenv("SIEVEGRAD_CACHE_DIR", str(tmp_path))
    # Only the route through cuBLAS rounds to TF32, which shows which one ran.
    product = f"""
        sg.cuda.set_allow_tf32(True)
        w = (sg.eye(16) * (1 + 2**-14)).to_sparse_csr().to({gpu!r})
        print((w @ sg.ones(16, 8, device={gpu!r}))[0, 0].item() > 1)
        """
    tuning = (
        "print([list(k.parameters) for k in sg.tune(w, batch=8, product='matmul', seconds=0.01)])"
    )
    assert run_python(product + tuning).split("\n")[:2] == ["True", str([["expand"]] * 3)]
    table = tmp_path / "tuning-v1.json"
    table.write_text(table.read_text().replace('"expand": 0', '"expand": 1'))
    assert run_python(product).strip() == "False"


@pytest.mark.parametrize(
    ("keys", "key_size", "value_size", "seed_size"), [(2, 0.01, 32, 1024), (300, 30, 1, 1e-5)]
)
def test_float16_attention_has_gradients_where_those_of_its_scores_do_not_fit(
    device, keys, key_size, value_size, seed_size
):
    operands = doubles(3, 16) / 64, doubles(keys, 16) * key_size, doubles(keys, 16) * value_size
    seed = (doubles(3, 16) * seed_size).half()

    def gradients(dtype, where):
        leaves = [x.half().to(where, dtype).requires_grad_() for x in operands]
        y = F.scaled_dot_product_attention(*leaves)
        return sg.autograd.grad(y, leaves, seed.to(where, dtype))[0].cpu().double().numpy()

    expected = gradients(sg.float64, "cpu")
    limit = 2e-3 * abs(expected).max()
    np.testing.assert_allclose(gradients(sg.float16, device), expected, rtol=0, atol=limit)


def test_a_late_error_survives_the_conversion_of_an_argument(gpu):
    table = sg.ones(3, 2, device=gpu, requires_grad=True)
    half, two = sg.tensor(0.5, device=gpu), sg.tensor(2, device=gpu)
    for call in [
        lambda: sg.nn.utils.clip_grad_norm_([table], half),
        lambda: F.dropout(table, half),
        lambda: table.view(two, -1),
        lambda: sg.zeros(two, 4),
    ]:
        F.embedding(sg.tensor([30], device=gpu), table)
        with pytest.raises(sg.IndexError, match=r"embedding: input\[0\] is 30"):
            call()
        call()


@pytest.mark.parametrize("hand_out", ["data_ptr", "__dlpack__"])
def test_a_late_error_comes_before_memory_is_handed_out(gpu, hand_out):
    rows = F.embedding(sg.tensor([30], device=gpu), sg.ones(3, 2, device=gpu))
    with pytest.raises(sg.IndexError, match=r"embedding: input\[0\] is 30"):
        getattr(rows, hand_out)()


def test_a_late_error_that_nothing_waits_for_is_shown_at_exit(gpu):
    code = f"""
import sievegrad as sg
sg.nn.functional.embedding(sg.tensor([30], device={gpu!r}), sg.ones(3, 2, device={gpu!r}))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert "embedding: input[0] is 30" in done.stderr
