"""The positions of a sparse tensor's extremes are those of its dense form."""

import numpy as np
import pytest

import sievegrad as sg

LAYOUTS = {
    "coo": lambda x: x.to_sparse(),
    "hybrid": lambda x: x.to_sparse(x.ndim - 1),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr((2, 2)),
    "bsc": lambda x: x.to_sparse_bsc((2, 1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [sg.float16, sg.float64, sg.int8, sg.bool])
@pytest.mark.parametrize("shape", [(6, 4), (3, 4, 6)])
def test_the_first_tie_wins_whether_it_is_stored_or_not(layout, dtype, shape):
    random = np.random.default_rng(0)
    pattern = LAYOUTS[layout](sg.tensor(random.random(shape) < 0.6))
    x = pattern.with_values(sg.tensor(random.integers(-1, 2, pattern.nnz)).to(dtype))
    dense = x.to_dense()
    for name in ("max", "min"):
        assert getattr(x, f"arg{name}")().item() == getattr(dense.numpy(), f"arg{name}")()
        for dim in range(-1, len(shape)):
            for keepdim in (False, True):
                got, want = (getattr(y, name)(dim, keepdim) for y in (x, dense))
                assert got.values.dtype == dtype
                assert got.values.to_dense().tolist() == want.values.tolist()
                assert got.indices.to_dense().tolist() == want.indices.tolist()


def test_nan_wins_and_one_stored_element_gets_the_gradient():
    rows = [[3.0, 0, 3], [-1, 0, 0], [1, 0, float("nan")]]
    x = sg.tensor(rows).to_sparse_csr().requires_grad_()
    values, indices = x.max(1)
    values.sum().backward()
    assert indices.tolist() == [0, 1, 2]
    assert x.grad.to_dense().tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 1]]


def test_the_cost_follows_the_stored_entries():
    x = sg.sparse_coo_tensor([[0, 0, 1], [0, 1, 2**40]], [-1.0, -1.0, 5.0], (2, 2**41))
    assert x.argmax(1).tolist() == x.max(1).indices.tolist() == [2, 2**40]
    assert x.argmax().item() == 2**41 + 2**40
