"""What PyTorch cannot show of these operations: layouts, masks, costs, views and errors."""

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional as F

LAYOUTS = [sg.sparse_coo, sg.sparse_csr, sg.sparse_csc]


def numbers(*shape, seed=0):
    return sg.tensor(np.random.default_rng(seed).standard_normal(shape))


def flat(results):
    return list(results) if isinstance(results, tuple) else [results]


ON_SPARSE = {
    "quantiles": lambda x: x.quantile(sg.tensor([0.0, 0.3, 0.8, 1.0]), 1),
    "quantile of all": lambda x: x.quantile(0.9),
    "kthvalue": lambda x: tuple(y for k in range(1, 7) for y in x.kthvalue(k, 0)),
    "mode": lambda x: (*x.mode(0), *x.mode(1, True)),
    "histc": lambda x: x.histc(5),
    "cov": lambda x: x.cov(fweights=sg.arange(7), aweights=numbers(7).abs()),
    "cumprod": lambda x: x.cumprod(0),
    "diff": lambda x: x.diff(2, 0, x),
    "kron": lambda x: (sg.kron(x, numbers(2)), sg.kron(numbers(2, 1, 2), x), sg.kron(x, x)),
    "masked_scatter": lambda x: x.masked_scatter(x.flip(0) > 0, numbers(42)),
    "index_copy": lambda x: x.index_copy(0, sg.tensor([4, 1]), x[:2]),
    "tensordot": lambda x: (sg.tensordot(x, x), sg.tensordot(x, x, ([0], [0]))),
    "distances": lambda x: (sg.cdist(x, x), F.pairwise_distance(x, x.flip(0), np.inf, 0.5)),
    "other distances": lambda x: tuple(sg.cdist(x, x[:4], p) for p in (0, 0.5, 1, 3, np.inf)),
    "batched distances": lambda x: sg.cdist(x.reshape(2, 1, 3, 7), x.reshape(3, 2, 7), 1),
    "mode of three dimensions": lambda x: tuple(x.reshape(2, 3, 7).mode(1)),
    "runs": lambda x: x.unique_consecutive(return_counts=True),
    "runs of rows": lambda x: (x[:, :2] > 0).unique_consecutive(True, True, 0),
    "bincount": lambda x: (x[0].abs().long().bincount(), x[1].abs().long().bincount(x[2], 9)),
    "losses": lambda x: (
        F.l1_loss(x, x.flip(0)),
        F.huber_loss(x, x.flip(0), reduction="none"),
        F.smooth_l1_loss(x, numbers(6, 7), reduction="none"),
    ),
    "cosine": lambda x: F.cosine_similarity(x, numbers(7)),
    "trapezoid": lambda x: sg.trapezoid(x, numbers(7)),
    "stacks": lambda x: (sg.hstack([x, x]), sg.vstack([x, x[0]]), x.tile(2)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ON_SPARSE)
def test_unstored_entries_count_as_zeros(name, layout):
    for seed in range(4):
        x = (numbers(6, 7, seed=seed) * (0.5 + seed / 2)).round()
        got, want = ON_SPARSE[name](x.to_sparse(layout=layout)), ON_SPARSE[name](x)
        for a, b in zip(flat(got), flat(want), strict=True):
            np.testing.assert_allclose(a.to_dense().numpy(), b.numpy(), atol=1e-12, strict=True)


def test_huge_sparse_tensors_have_runs_counts_and_distances():
    side = 10**12
    x = sg.sparse_coo_tensor([[3, 4, side - 1]], [2.0, 2.0, 1.0], (side,))
    values, counts = x.unique_consecutive(return_counts=True)
    assert values.tolist() == [0, 2, 0, 1] and counts.tolist() == [3, 2, side - 6, 1]
    with pytest.raises(sg.Error, match="to_dense"):
        x.unique_consecutive(return_inverse=True)
    assert x.long().bincount().tolist() == [side - 3, 1, 2]
    points = sg.stack([x, -x])
    assert sg.cdist(points, points, 1).tolist() == [[0, 10], [10, 0]]
    assert F.l1_loss(x, -x, reduction="sum").item() == 10


@pytest.mark.parametrize("p", [1, 3, np.inf])
def test_sparse_distances_have_the_dense_gradients_over_many_panels(p):
    a, b = (numbers(n, 200, seed=n) * (numbers(n, 200, seed=n + 1) > 0.8) for n in (150, 120))
    seed, grads = numbers(150, 120), []
    for pair in (a, b), (a.to_sparse_csr(), b.to_sparse_csc()):
        leaves = [x.clone().requires_grad_() for x in pair]
        grads.append(sg.autograd.grad(sg.cdist(*leaves, p), leaves, seed))
    for x, dense, sparse in zip((a, b), *grads, strict=True):
        assert sg.allclose(sparse.to_dense(), dense * (x != 0), atol=1e-10)


@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_coo])
def test_runs_counts_and_searches_leave_absent_elements_out(layout):
    x = sg.masked.masked_tensor(sg.tensor([1, -9, 1, 0, 7, 0]), sg.tensor([1, 0, 1, 1, 0, 1]) > 0)
    x = x if layout == sg.strided else x.to_sparse()
    values, inverse, counts = x.unique_consecutive(True, True)
    assert values.tolist() == [1, 0] and counts.tolist() == [2, 2]
    assert inverse.to_dense().to_tensor(-1).tolist() == [0, -1, 0, 1, -1, 1]
    assert x.bincount().tolist() == [2, 2] and x.bincount(sg.arange(6.0)).tolist() == [8, 2]
    places = sg.searchsorted(sg.tensor([-1, 0]), x)
    assert places.to_dense().to_tensor(-1).tolist() == [2, -1, 2, 1, -1, 1]


def test_cumprod_leaves_the_range_only_where_single_steps_do():
    random = np.random.default_rng(0)
    factors = 10.0 ** random.choice([-150, -130, 0, 130, 150], (300, 11)) * random.choice(
        [-1, 1], 11
    )
    factors[random.random(factors.shape) < 0.02] = 0
    with np.errstate(all="ignore"):
        want = factors.cumprod(1)
    # Subnormal products have lost digits, which later factors would magnify.
    is_clear = ~((want != 0) & (abs(want) < 1e-307)).any(1)
    for x in sg.tensor(factors), sg.masked.masked_tensor(sg.tensor(factors), sg.tensor(True)):
        np.testing.assert_allclose(x.cumprod(1).get_data().numpy()[is_clear], want[is_clear], 1e-14)
    x = sg.tensor([1e-100, 1e-100, 1e-200, 1e200, 1e200], dtype=sg.float64, requires_grad=True)
    x.cumprod(0).sum().backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize("large", [[1e200] * 2, [1e200] * 9, [10.0] * 2000])
@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_csr])
def test_an_overflow_after_a_zero_reaches_only_the_zeros_gradient_in_cumprod(large, layout):
    values = sg.tensor([2, 3, 0, *large], dtype=sg.float64, requires_grad=True)
    row = sg.ones(1, len(values), dtype=sg.float64)
    x = row * values if layout is sg.strided else row.to_sparse_csr().with_values(values)
    x.cumprod(1).sum().backward()
    assert values.grad.tolist() == [4, 2, np.inf] + [0] * len(large)


@pytest.mark.parametrize(
    ("factors", "first", "second"),
    [
        ([1e-200, 1e-200, 0], [1, 1e-200, 0], [1, 1, 2e-200]),
        ([1e-300, 1e-30, 2, 0], [1, 3e-300, 0, 0], [3, 3, 1e-30, 2e-30]),
        ([5e-324, 0.3, 2, 0], [1.9, 0, 0, 0], [3.9, 3, 0.3, 0.6]),
    ],
)
def test_cumprod_keeps_its_derivatives_after_an_underflow(factors, first, second):
    x = sg.tensor(factors, dtype=sg.float64, requires_grad=True)
    (gradient,) = sg.autograd.grad(x.cumprod(0).sum(), x, create_graph=True)
    (curvature,) = sg.autograd.grad(gradient.sum(), x)
    np.testing.assert_allclose(
        [gradient.tolist(), curvature.tolist()], [first, second], atol=1e-320
    )


def test_cumprod_has_every_derivative_at_zeros():
    x = sg.tensor([[2, 0, 3, 5, 7], [2, 0, 3, 0, 7]], dtype=sg.float64, requires_grad=True)
    assert sg.autograd.gradgradcheck(lambda x: x.cumprod(1), [x])
    _, tangent = sg.func.jvp(lambda x: x.cumprod(1), (x,), (sg.ones_like(x),))
    assert tangent.tolist() == [[1, 2, 6, 30, 210], [1, 2, 6, 0, 0]]


def test_a_huge_sparse_tensor_costs_its_entries():
    side = 10**9
    x = sg.sparse_coo_tensor([[3, side - 1]], [2.0, -1.0], (side,))
    assert x.unfold(0, 3, 1).nnz == 4 and x.diff().nnz == 3 and sg.diag(x).trace().item() == 1
    assert sg.kron(x, x).nnz == 4 and x.cumprod(0).nnz == 2 and x.nanmean().item() > 0
    assert x.index_fill(0, sg.tensor([3]), 0).sum().item() == -1
    assert x.quantile(1).item() == 2 and x.kthvalue(1).indices.item() == side - 1
    assert x.mode().values.item() == 0 and x.take(sg.tensor(-1)).item() == -1


def test_masked_rows_are_compared_where_both_are_present():
    x, present = numbers(3, 9), numbers(3, 9, seed=1) > -0.8
    masked = sg.masked.masked_tensor(sg.where(present, x, np.nan), present)
    for i, j in (0, 1), (1, 2), (2, 2):
        a, b = (x[k][present[i] & present[j]].numpy() for k in (i, j))
        assert masked.cov()[i, j].item() == pytest.approx(np.cov(a, b)[0, 1])
        assert masked.corrcoef()[i, j].item() == pytest.approx(np.corrcoef(a, b)[0, 1])
        assert sg.cdist(masked, masked, 1)[i, j].item() == pytest.approx(abs(a - b).sum())
        cosine = F.cosine_similarity(masked[i], masked[j], 0).item()
        assert cosine == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)))


def test_overlapping_windows_are_a_view_that_follows_writes():
    x = numbers(5).requires_grad_()
    y = x * 1
    windows = y.unfold(0, 3, 1)
    assert windows.data_ptr() == y.data_ptr()
    y *= 2
    assert sg.equal(windows[2].detach(), 2 * x[2:].detach())
    assert sg.autograd.grad(windows.sum(), x)[0].tolist() == [2, 4, 6, 4, 2]
    with pytest.raises(sg.ValueError, match="share elements"):
        windows.zero_()
    y.unfold(0, 2, 3).zero_()
    assert (y != 0).tolist() == [False, False, True, False, False]


def test_distances_are_right_across_panels():
    a, b = numbers(300, 40).requires_grad_(), numbers(200, 40, seed=1).requires_grad_()
    got, want = sg.cdist(a, b, 1), (a[:, None] - b).abs().sum(-1)
    assert sg.allclose(got, want)
    seed = numbers(300, 200)
    assert all(map(sg.allclose, *(sg.autograd.grad(y, [a, b], seed) for y in (got, want))))


@pytest.mark.parametrize("length", [1, 2, 3, 7, 64, 1001])
def test_scans_stop_at_the_ends_of_lines_of_any_length(length):
    x = numbers(3, length) / 9 + 1
    np.testing.assert_allclose(x.cumprod(1).numpy(), x.numpy().cumprod(1))
    np.testing.assert_allclose(x.logcumsumexp(1).numpy(), np.logaddexp.accumulate(x.numpy(), 1))
    np.testing.assert_equal(x.cummin(1).values.numpy(), np.minimum.accumulate(x.numpy(), 1))


def test_dynamic_sizes_pass_through():
    def function(x):
        windows = x.unfold(0, 2, 1).movedim(0, -1).unflatten(0, (2, -1))
        return sg.cdist(x, x).diag_embed().sum(), windows, sg.kron(x, x), x.quantile(0.5, 1)

    program = sg.export.export(
        function, (numbers(5, 4),), dynamic_shapes=({0: sg.export.Dim("n")},)
    )
    x = numbers(7, 4)
    assert all(map(sg.equal, program.module()(x), function(x)))


def test_sizes_that_meta_does_not_know_stay_unknown():
    x = sg.empty(5, 4, device="meta")
    picked = x[x[:, 0] > 0]
    assert picked.unfold(0, 3, 1).shape == (None, 4, 3) and picked.t().cov().shape == (4, 4)
    assert picked.cov().shape == sg.cdist(picked, picked).shape == (None, None)
    assert picked.kthvalue(2, 0).values.shape == picked.quantile(0.5, 0).shape == (4,)


WRONG_CALLS = {
    "x.unflatten(1, (3, -1))": "do not make the shape",
    "x.movedim((0, 0), (0, 1))": "twice",
    "x.movedim((0, 1), 0)": "a destination for each",
    "x.squeeze((0, -2))": "twice",
    "x.unfold(1, 5, 1)": "windows of 5",
    "x.unfold(1, 2, 0)": "steps of 0",
    "x.expand_as((3, 4))": "must be Tensor",
    "sg.meshgrid(x, x)": "takes vectors",
    "sg.meshgrid(x[0], indexing='yx')": "'ij' or 'xy'",
    "sg.broadcast_shapes((2,), (3,))": "do not broadcast",
    "x.tensor_split(0)": "at least 1",
    "x.take(sg.tensor([12]))": "is 12",
    "x.take(x)": "float64",
    "x.take_along_dim(sg.tensor([[4]]), 1)": "is 4",
    "x.masked_select(x)": "not bool",
    "x.index_fill(0, sg.tensor([0]), x[0])": "one number",
    "x.to_sparse().index_fill(0, sg.tensor([0]), 1)": "to_dense",
    "sg.triu_indices(-1, 2)": "negative",
    "sg.tensordot(x, x, 3)": "from 0 to 2",
    "sg.cdist(x, x, -1)": "p is -1",
    "sg.linalg.norm(x, 2)": "singular values",
    "sg.linalg.norm(x[0], 'fro')": "two dimensions",
    "x.diff(-1)": "at least 0",
    "sg.trapezoid(x, x[0], dx=2)": "either",
    "x.quantile(1.5)": "q is 1.5",
    "x.quantile(sg.tensor([0.5, -1]))": "q is -1",
    "x[:0].quantile(0.5)": "no element",
    "x.kthvalue(5)": "from 1 to 4",
    "x.cov(fweights=-sg.arange(4))": "negative",
    "x.cov(fweights=x[0])": "integers",
    "x.histc(3, 2, 1)": "ascending",
    "(x / 0).histc()": "finite",
}


@pytest.mark.parametrize("call", WRONG_CALLS)
def test_a_wrong_call_is_explained(call):
    with pytest.raises(sg.Error, match=WRONG_CALLS[call]):
        eval(call, {"sg": sg, "x": numbers(3, 4)})
