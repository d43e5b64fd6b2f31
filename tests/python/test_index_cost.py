"""Indexing costs what it reads and writes, whatever the size of the tensor around it."""

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional

LAYOUTS = {
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr((2, 4)),
    "bsc": lambda x: x.to_sparse_bsc((2, 4)),
}
ROWS, COLUMNS = np.array([5, -1, 0, 5, 2]), np.array([3, 3, -7, 6])
CROSSED = {
    "ix_": np.ix_(ROWS, COLUMNS),
    "column and vector": (ROWS[:, None], COLUMNS),
    "swapped": (ROWS, COLUMNS[:, None]),
    "one row": np.ix_([5], COLUMNS),
    "one column": np.ix_(ROWS, [3]),
    "no rows": np.ix_(ROWS[:0], COLUMNS),
    "bools": (ROWS[:, None], np.arange(40) % 3 == 0),
    "matrix and vector": (ROWS[:4].reshape(2, 2, 1), COLUMNS),
    "new dimension": (ROWS[:, None], None, COLUMNS),
}


def holey(*shape):
    rng = np.random.default_rng(0)
    return rng.normal(size=shape) * (rng.random(shape) < 0.4)


def check_index(x, key):
    """Compares values and gradients with NumPy's indexing, and returns the result."""
    dense = x.detach().to_dense().numpy()
    picked = x.requires_grad_()[key]
    np.testing.assert_array_equal(picked.detach().to_dense().cpu().numpy(), dense[key], strict=True)
    weights = np.arange(1.0, picked.numel() + 1).reshape(picked.shape)
    picked.backward(sg.tensor(weights))
    sums = np.zeros(x.shape)
    np.add.at(sums, key, weights)
    assert sg.equal(x.grad, sg.tensor(sums).sparse_mask(x))
    return picked


@pytest.mark.parametrize("key", CROSSED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_crossed_index_arrays_stay_sparse(layout, key):
    assert check_index(LAYOUTS[layout](sg.tensor(holey(24, 40))), CROSSED[key]).is_sparse


@pytest.mark.parametrize(
    "key",
    [
        np.ix_([2, 0], ROWS, COLUMNS),
        (slice(None), ROWS[:, None], COLUMNS),
        ([[1], [1], [0]], slice(None), COLUMNS),
        ([1, 2], ROWS[:, None]),
    ],
)
@pytest.mark.parametrize("layout", ["coo", "csr", "bsc", "hybrid"])
def test_crossed_index_arrays_leave_other_dimensions_where_numpy_does(layout, key):
    convert = LAYOUTS.get(layout, lambda x: x.to_sparse(dense_dim=1))
    assert check_index(convert(sg.tensor(holey(3, 6, 8))), key).is_sparse


@pytest.mark.parametrize("layout", LAYOUTS)
def test_crossed_index_arrays_move_the_mask(layout):
    dense = holey(24, 40)
    masked = LAYOUTS[layout](sg.tensor(np.ma.array(dense, mask=dense <= 0)))
    picked = masked[CROSSED["ix_"]]
    assert picked.is_sparse
    assert picked.to_dense().tolist() == masked.to_dense().numpy()[CROSSED["ix_"]].tolist()


@pytest.mark.parametrize("key", [7, slice(3, 6), slice(4, 8), slice(3, 8, 3), [9, 1, 9]])
@pytest.mark.parametrize("layout", ["bsr", "bsc"])
def test_a_few_rows_or_columns_of_blocks(layout, key):
    x = LAYOUTS[layout](sg.tensor(holey(48, 64)))
    check_index(x, key if layout == "bsr" else (slice(None), key))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_submatrix_of_a_huge_matrix_costs_its_entries(layout):
    n = 200_000
    a = sg.sparse_coo_tensor([[0, 5, n - 1], [1, 5, n - 1]], [1.0, 2, 3], (n, n))
    a = LAYOUTS[layout](a).requires_grad_()
    order = np.arange(n - 1, 0, -1)
    inner = a[np.ix_(order, order)]
    inner.sum().backward()
    assert (inner[0, 0].item(), inner.sum().item(), a.grad.sum().item()) == (3, 5, inner.nnz)


def test_repeated_rows_are_not_copied_before_their_columns_are_picked():
    n = 200_000
    picked = sg.ones(1, n).to_sparse_csr()[np.ix_(np.zeros(n, int), [7])]
    assert (picked.shape, picked.nnz) == ((n, 1), n)


HUGE_VIEW_USES = {
    "element": lambda x, i: x[3, 4],
    "rows": lambda x, i: x[:2].t()[i],
    "pairs": lambda x, i: x[i, i],
    "gather": lambda x, i: x.gather(1, i[:, None]),
    "diagonal": lambda x, i: x.diagonal()[:5],
    "sparse product": lambda x, i: sg.sparse_coo_tensor(i.expand(2, 3), sg.ones(3), x.shape) * x,
}


@pytest.mark.parametrize("use", HUGE_VIEW_USES)
def test_a_small_use_of_a_view_never_makes_the_view_or_its_gradient_whole(use):
    n = 1_000_000
    vector = sg.ones(n, requires_grad=True)
    total = HUGE_VIEW_USES[use](vector.expand(n, n), sg.tensor([5, 9, 5])).sum()
    total.backward()
    assert vector.grad.sum().item() == total.item()


LOOKUPS = {
    "embedding": lambda table, i: functional.embedding(i, table),
    "padded embedding": lambda table, i: functional.embedding(i, table, padding_idx=-1),
    "index_select": lambda table, i: table.index_select(0, i),
    "array": lambda table, i: table[i],
    "pairs": lambda table, i: table[i, i * 0],
    "gather": lambda table, i: table.gather(0, i[:, None]),
    "transposed": lambda table, i: table.t()[:, i],
    "transposed gather": lambda table, i: table.t().gather(1, i[None]),
    "sliced": lambda table, i: table[:, 1:][i],
    "column": lambda table, i: table.t()[1][int(i[0])],
}


@pytest.mark.parametrize("lookup", LOOKUPS)
def test_lookups_keep_nothing_for_each_row_and_add_to_the_gradient_in_place(lookup):
    table = sg.ones(200_000, 4, requires_grad=True)
    table.grad = sg.zeros_like(table)
    before = sg.memory_stats()["allocated"]
    sg.reset_peak_memory_stats()
    loss = sum(LOOKUPS[lookup](table, sg.tensor([i, 7, 7])).sum() for i in range(20))
    loss.backward()
    assert sg.memory_stats()["peak"] - before < table.nbytes / 10
    assert table.grad.sum().item() == loss.item()


def test_many_sparse_lookups_are_merged_by_row():
    table = sg.ones(1000, 2, requires_grad=True)
    rows = [[900, 3], [3], [5, 900, 900]]
    sum(functional.embedding(sg.tensor(i), table, sparse=True).sum() for i in rows).backward()
    assert table.grad.indices().tolist() == [[3, 5, 900]]
    assert table.grad.values().tolist() == [[2, 2], [1, 1], [3, 3]]


def test_many_slices_of_a_half_tensor_are_summed_in_float32():
    x = sg.zeros(100_000, dtype=sg.bfloat16, requires_grad=True)
    sg.stack([x[None].t()[3] for _ in range(1024)]).sum().backward()
    assert x.grad[3].item() == 1024


def test_a_hook_on_a_view_sees_the_whole_gradient_of_its_slices():
    x = sg.zeros(30, 20, requires_grad=True)
    view, seen = x.t(), []
    view.register_hook(lambda gradient: seen.append(gradient.sum().item()) or gradient * 2)
    (view[1].sum() + view[2, 3]).backward()
    assert (seen, x.grad.sum().item(), x.grad[3, 2].item()) == ([31], 62, 2)


def test_repeating_the_elements_of_a_huge_matrix_costs_its_entries():
    n = 1_000_000
    twice = sg.sparse_coo_tensor([[1], [2]], [5.0], (n, n)).repeat_interleave(2)
    assert twice.indices().tolist() == [[2 * n + 4, 2 * n + 5]]
    assert twice.values().tolist() == [5, 5]
