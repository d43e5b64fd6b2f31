import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.masked import as_masked_tensor, masked_tensor
from sievegrad.nn import functional

RANDOM = np.random.default_rng(0)
MASK = RANDOM.random((2, 6, 4)) < 0.6
MASK[0, 1] = MASK[1, :, 2] = False
DATA = np.where(MASK, RANDOM.standard_normal(MASK.shape), np.nan)
TWIN = np.ma.masked_invalid(DATA)
LAYOUTS = ["strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"]
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def build(layout, twin=TWIN):
    x = sg.from_numpy(twin.copy())
    blocks = (2, 2) if "bs" in layout else None
    return x if layout == "strided" else x.to_sparse(layout=getattr(sg, layout), blocksize=blocks)


def assert_like(x, want):
    got = x.detach().to_dense().numpy()
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
    np.testing.assert_allclose(np.ma.filled(got, 0), np.ma.filled(want, 0), atol=1e-12)


def lower_median(line):
    return np.sort(line.compressed())[(line.count() - 1) // 2] if line.count() else np.nan


def by_line(formula):
    def along(x, axis):
        lines = np.moveaxis(x, axis, -1)
        results = [formula(line) for line in lines.reshape(-1, lines.shape[-1])]
        return np.ma.masked_invalid(results).reshape(lines.shape[:-1])

    return along


REDUCTIONS = {
    **{name: getattr(np.ma, name) for name in ("sum", "mean", "prod", "count")},
    "amax": np.ma.max,
    "amin": np.ma.min,
    "var": lambda x, axis: x.var(axis, ddof=1),
    "std": lambda x, axis: x.std(axis, ddof=1),
    "logsumexp": lambda x, axis: np.ma.log(np.ma.exp(x).sum(axis)),
    "argmax": by_line(lambda line: line.argmax() if line.count() else np.nan),
    "argmin": by_line(lambda line: line.argmin() if line.count() else np.nan),
    "cumsum": np.ma.cumsum,
    "softmax": lambda x, axis: np.ma.exp(x) / np.ma.exp(x).sum(axis, keepdims=True),
}


@every_layout
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_reductions_match_numpy(layout, dim):
    x = build(layout)
    for name, formula in REDUCTIONS.items():
        assert_like(getattr(x, name)(dim), formula(TWIN, dim))
    assert_like((x > 0).any(dim), (TWIN > 0).any(dim))
    assert_like((x > 0).all(dim), (TWIN > 0).all(dim))
    values, indices = x.median(dim, keepdim=True)
    assert_like(values, np.expand_dims(by_line(lower_median)(TWIN, dim), dim))
    assert_like(values, np.take_along_axis(TWIN, indices.to_dense().get_data().numpy(), dim))
    assert_like(x.max(dim).values, TWIN.max(dim))


@every_layout
def test_products_sum_the_present_terms_even_beside_infinity(layout):
    other = RANDOM.standard_normal((4, 2))
    other[2, 0] = np.inf
    for right in other, np.ma.array(other, mask=[[0, 1], [0, 1], [0, 0], [1, 1]]):
        with np.errstate(invalid="ignore"):
            want = (TWIN[..., None] * right).sum(-2)
        assert_like(build(layout) @ sg.from_numpy(right), want)
        assert_like(sg.from_numpy(right).t() @ build(layout).transpose(1, 2), want.swapaxes(1, 2))


def test_ties_and_infinities_leave_absent_entries_out():
    x = masked_tensor(sg.full((3,), -np.inf), sg.tensor([False, True, True]), requires_grad=True)
    x.amax().backward()
    assert x.grad.tolist() == [None, 0.5, 0.5] and x.argmax().item() == 1
    assert sg.tensor([1.0, np.nan, 0.0, 2.0]).median().isnan()


def test_integer_division_ignores_an_absent_zero():
    divisor = sg.from_numpy(np.ma.masked_equal([2, 0], 0))
    assert (7 // divisor).tolist() == [3, None]


@every_layout
def test_losses_average_over_present_targets(layout):
    logits = sg.tensor(np.where(MASK, 0.3, np.nan), requires_grad=True)
    loss = functional.mse_loss(logits, build(layout))
    loss.backward()
    assert loss.item() == pytest.approx(((0.3 - TWIN) ** 2).mean())
    assert_like(logits.grad, (2 * (0.3 - TWIN) / MASK.sum()).filled(0))


def test_cross_entropy_skips_items_without_a_label():
    logits = sg.tensor([[0.0, 0.0], [np.nan, np.inf]], requires_grad=True)
    loss = functional.cross_entropy(logits, sg.from_numpy(np.ma.masked_equal([1, -100], -100)))
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2)) and logits.grad.tolist() == [[0.5, -0.5], [0, 0]]


@every_layout
@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "SparseAdam"])
def test_optimizers_step_the_present_entries_alone(name, layout):
    masked, plain = sg.nn.Parameter(build(layout)), sg.nn.Parameter(sg.tensor(TWIN.compressed()))
    for x in masked, plain:
        decay = {} if name == "SparseAdam" else {"weight_decay": 0.1}
        optimizer = getattr(sg.optim, name)([x], lr=0.1, **decay)
        for _ in range(3):
            optimizer.zero_grad()
            x.exp().sum().backward()
            sg.nn.utils.clip_grad_norm_([x], 1.0)
            optimizer.step()
    np.testing.assert_allclose(masked.detach().to_dense().numpy().compressed(), plain.detach())


def test_weight_decay_and_writes_leave_what_is_under_the_mask():
    data = sg.ones(2)
    x = as_masked_tensor(data, sg.tensor([True, False])).requires_grad_()
    x.sum().backward()
    sg.optim.SGD([x], lr=0.25, weight_decay=1).step()
    assert data.tolist() == [0.5, 1]
    with sg.no_grad():
        x[:] = 3
        x += x.grad
    assert data.tolist() == [4, 1] and x.tolist() == [4, None]
    with pytest.raises(sg.Error, match="never changes a mask"):
        data += x.detach()


def test_hooks_and_functions_see_masked_gradients():
    class Double(sg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, grad):
            return grad.to_tensor(np.nan) * 2

    data = sg.ones(2, requires_grad=True)
    x = as_masked_tensor(data, sg.tensor([True, False]))
    seen = []
    x.register_hook(lambda grad: seen.append(grad.tolist()))
    Double.apply(x).backward(sg.tensor([1.0, np.nan]))
    assert seen == [[2, None]] and data.grad.tolist() == [2, 0]


@every_layout
def test_copies_keep_the_mask(layout):
    x = build(layout)
    for y in copy.deepcopy(x), pickle.loads(pickle.dumps(x)), sg.from_parts(*sg.to_parts(x)):
        assert y.layout == x.layout
        assert_like(y, TWIN)


def test_a_mask_cannot_be_changed_from_outside():
    mask = sg.tensor([True, False])
    x = as_masked_tensor(sg.ones(2), mask)
    mask.fill_(True)
    with pytest.raises(sg.ValueError, match="stands for a view"):
        x.get_mask().fill_(True)
    assert repr(x) == "masked_tensor([1, --], shape=[2], dtype=float32)"


def test_sparse_data_gains_a_present_zero_where_the_mask_asks():
    x = as_masked_tensor(sg.eye(2).to_sparse_csr(), sg.tensor([True, False]))
    assert x.layout == sg.sparse_csr and x.to_dense().tolist() == [[1, None], [0, None]]


def test_a_huge_sparse_tensor_costs_what_it_stores():
    data = sg.sparse_coo_tensor([[7, 7], [9, 11]], [1.0, 3.0], (10**9, 10**9))
    x = masked_tensor(data, data != 0, requires_grad=True)
    (x.exp().log().softmax(1).cumsum(1) + 1).mean().backward()
    assert x.grad.nnz == 2 and x.median().item() == 1


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: as_masked_tensor(x, sg.ones(4)), "not bool"),
        (lambda x: as_masked_tensor(x, sg.ones(3) > 0), "does not broadcast"),
        (lambda x: x.to_sparse_coo().to_tensor(1.0), "to_dense"),
        (lambda x: x[0, 1, 0].item(), "absent"),
        (lambda x: x.to_scipy(), "mask would be lost"),
        (lambda x: np.asarray(x), "drop the mask"),
        (lambda x: x.__dlpack__(), "masked"),
    ],
)
def test_bad_uses_are_named(call, message):
    with pytest.raises((sg.Error, BufferError), match=message):
        call(build("strided"))


def test_the_low_rank_example_beats_column_means(tmp_path):
    table = np.outer(RANDOM.standard_normal(200), [1, -2, 3, 4, 5]).round(3).astype(str)
    table[::7, 2] = "?"
    (tmp_path / "t.csv").write_text("a,b,c,d,e\n" + "\n".join(map(",".join, table)))
    example = Path(__file__).parents[2] / "examples/fit_missing.py"
    lines = subprocess.check_output([sys.executable, example, tmp_path / "t.csv"], text=True)
    means, model = (float(line.split()[-1]) for line in lines.splitlines()[-2:])
    assert "971 of 1000" in lines and model < means / 2


def test_an_infinite_gradient_meets_no_absent_factor():
    strided = masked_tensor(sg.tensor([[0.0, 9], [9, 4]]), sg.eye(2).bool())
    for x in strided, strided.to_sparse():
        weight = sg.ones(2, 1, requires_grad=True)
        (x @ weight).sqrt().sum().backward()
        assert weight.grad[1].item() == 1


def test_minus_infinity_in_a_bias_excludes_without_a_mask():
    q, v = sg.ones(2, 1), sg.tensor([[3.0], [np.nan]])
    bias = sg.tensor([[0, -np.inf], [-np.inf, -np.inf]])
    assert functional.scaled_dot_product_attention(q, q, v, bias=bias).tolist() == [[3], [0]]


def test_a_checkpoint_brings_its_own_mask():
    model = sg.nn.ParameterList([sg.nn.Parameter(masked_tensor(sg.zeros(2), sg.eye(2)[0] > 0))])
    model.load_state_dict({"0": masked_tensor(sg.ones(2), sg.eye(2)[1] > 0)})
    assert model[0].tolist() == [None, 1] and f"{model[0][0]}" == "--"


def test_lists_of_masked_rows_keep_their_masks():
    assert_like(sg.tensor(list(TWIN[0])), TWIN[0])
    assert_like(sg.tensor([list(TWIN[0])]), TWIN[:1])
