import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import sievegrad as sg

LAYOUTS = [
    {"layout": layout, "blocksize": (2, 3) if "bs" in layout.name else None}
    for layout in sg.layout
    if layout not in (sg.strided, sg.sparse_semi_structured)
]
every_layout = pytest.mark.parametrize("kind", LAYOUTS, ids=lambda kind: kind["layout"].name)


def random(kind, *size):
    return sg.sparse.random(size, 0.4, dtype=sg.float64, **kind)


@every_layout
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_batches_of_unequal_items(kind, clone):
    x = sg.stack([random(kind, 4, 6), sg.zeros(4, 6, dtype=sg.float64, **kind)])
    y = clone(x)
    assert (y.layout, y.blocksize, y.nnz) == (x.layout, kind["blocksize"], x.nnz) and y.equal(x)


@every_layout
def test_constructors_infer_the_size(kind):
    x = sg.ones(2, 4, 6, 5).to_sparse(dense_dim=1, **kind)
    build = getattr(sg, f"{x.layout.name}_tensor")
    assert build(*sg.to_parts(x)[1]).shape == x.shape
    assert x.batch_dim() + x.sparse_dim() == 3 and x.dense_dim() == 1


@every_layout
def test_large_products_and_indexing_match_scipy(kind):
    a, b = (sg.sparse.random((600, 600), 0.02, dtype=sg.float64, **kind) for _ in range(2))
    p, q = a.to_scipy().tocsr(), b.to_scipy().tocsr()
    rows = np.array([5, 599, 5, 0])
    for ours, theirs in [(a @ b, p @ q), (a - b.t(), p - q.T), (a[rows, 7::3], p[rows][:, 7::3])]:
        np.testing.assert_allclose(ours.to_dense().numpy(), theirs.toarray(), atol=1e-12)


@every_layout
def test_a_layer_trains(kind):
    layer, x = sg.nn.SparseLinear(6, 4, sparsity=0.5, **kind), sg.randn(16, 6)
    optimizer = sg.optim.RMSprop(layer.parameters(), lr=0.02)
    losses = []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append(layer(x).square().mean())
        losses[-1].backward()
        sg.nn.utils.clip_grad_norm_(layer.parameters(), 1)
        optimizer.step()
    assert losses[-1] < losses[0] / 10 and layer.weight.grad.blocksize == kind["blocksize"]


def test_rigl_rewires_coo_as_it_does_csr():
    def pattern(layout):
        sg.manual_seed(3)
        layer = sg.nn.SparseLinear(8, 8, sparsity=0.7, layout=layout)
        start, optimizer = layer.weight.detach(), sg.optim.Adam(layer.parameters())
        rigl = sg.sparsity.RigL(layer, optimizer, interval=1)
        layer(sg.randn(4, 8)).square().sum().backward()
        optimizer.step()
        assert rigl.step() and (layer.weight + start).nnz > start.nnz
        return layer.weight.to_sparse_coo().indices().tolist()

    assert pattern(sg.sparse_coo) == pattern(sg.sparse_csr)


def test_pruning_by_blocks():
    x = sg.tensor([[1.0, 1, 0, 3], [1, 1, 0, 0]])
    kept = sg.sparsity.prune(x, 0.5, layout=sg.sparse_bsr, blocksize=(2, 2))
    assert kept.to_dense().tolist() == [[1, 1, 0, 0], [1, 1, 0, 0]]


def test_builders():
    bands = sg.arange(6.0).reshape(2, 3) + 1
    wanted = scipy.sparse.spdiags(bands.numpy(), [1, -1], 3, 3).toarray().tolist()
    assert sg.sparse.spdiags(bands, sg.tensor([1, -1]), (3, 3)).to_dense().tolist() == wanted
    assert sg.sparse.diags([1.0, 2.0], 1).to_dense().tolist() == [[0, 1, 0], [0, 0, 2], [0, 0, 0]]
    assert sg.eye(2, 3).tolist() == sg.sparse.eye(2, 3).to_dense().tolist() == np.eye(2, 3).tolist()
    build = pickle.loads(pickle.dumps(sg.sparse.Assembler([[1, 0, 1], [0, 1, 0]], (2, 2))))
    assert build(sg.tensor([1.0, 2, 4])).to_dense().tolist() == [[0, 2], [5, 0]]


def test_invariant_checks_come_back_on():
    with sg.sparse.check_sparse_tensor_invariants(False):
        assert not sg.sparse.check_sparse_tensor_invariants.is_enabled()
        with pytest.raises(IndexError):
            sg.sparse_coo_tensor([[3]], [1.0], (2,), check_invariants=True)
    assert sg.sparse.check_sparse_tensor_invariants.is_enabled()


def test_solves_with_a_python_preconditioner():
    a = sg.sparse.diags([-1.0, 3.0, -2.0], [-1, 0, 1], (9, 9)).double().requires_grad_()
    b, calls = sg.ones(9, dtype=sg.float64), []

    def precondition(residual):
        calls.append(residual.shape)
        return residual / 3

    x = sg.linalg.solve(a, b, method="bicgstab", preconditioner=precondition)
    forward_calls = len(calls)
    x.sum().backward()
    assert (a @ x).allclose(b) and len(calls) > forward_calls > 0 and a.grad.nnz == a.nnz
    assert (sg.linalg.solve(a, b, left=False) @ a).allclose(b)
    with pytest.raises(sg.linalg.LinAlgError, match="singular"):
        sg.linalg.solve(a * 0, b)


def test_embedding_trains_by_rows():
    table = sg.nn.Embedding(50, 3, padding_idx=0, sparse=True)
    before = table.weight.detach().clone()
    table(sg.tensor([[7, 0], [7, 9]])).sum().backward()
    sg.optim.SparseAdam(table.parameters(), lr=0.5).step()
    assert table.weight.grad.indices().tolist() == [[7, 9]]
    assert (before - table.weight).sum(1)[[0, 7, 8, 9]].round().tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_reads_as_in_scipy(tmp_path, symmetry):
    a = scipy.sparse.random_array((40, 40), density=0.1, random_state=1)
    scipy.io.mmwrite(tmp_path / "a.mtx", a + a.T, symmetry=symmetry)
    assert sg.io.read_matrix(tmp_path / "a.mtx").equal(
        sg.from_scipy(scipy.io.mmread(tmp_path / "a.mtx"))
    )


def test_gcn_example(tmp_path):
    labels = np.arange(20) % 2
    same_class = scipy.sparse.coo_array((labels[:, None] == labels) - np.eye(20))
    scipy.io.mmwrite(tmp_path / "adjacency.mtx", same_class)
    scipy.io.mmwrite(tmp_path / "features.mtx", scipy.sparse.eye_array(20))
    for name, numbers in {"labels": labels, "train": range(4), "test": range(4, 20)}.items():
        np.savetxt(tmp_path / f"{name}.txt", numbers)
    example = Path(__file__).parents[2] / "examples/train_gcn.py"
    assert subprocess.check_output([sys.executable, example, tmp_path]).split()[-1] == b"1"


def peak_bytes(work):
    before = sg.memory_stats()["allocated"]
    sg.reset_peak_memory_stats()
    work()
    return sg.memory_stats()["peak"] - before


@pytest.mark.parametrize("method", ["cg", "bicgstab"])
def test_each_column_of_each_item_converges_on_its_own(method):
    a = sg.sparse.diags([-1.0, 2.5, -1.0], [-1, 0, 1], (50, 50), dtype=sg.float64)
    b = sg.tensor([[1e9, np.nan], [1, 1]], dtype=sg.float64)[:, None].expand(2, 50, 2)
    x = sg.linalg.solve(sg.stack([sg.sparse.eye(50).double(), a]), b, method=method, tolerance=1e-6)
    assert (a @ x[1] - 1).abs().amax() < 1e-5
    assert x[0, :, 0].isfinite().all() and x[0, :, 1].isnan().all()


@pytest.mark.parametrize("method", ["lu", "cholesky"])
def test_a_matrix_that_is_singular_in_its_own_dtype_is_refused(method):
    w = sg.tensor([[0, 0.1, 0.2], [0.1, 0, 0.7], [0.2, 0.7, 0]]).to_sparse_csr()
    with pytest.raises(sg.linalg.LinAlgError, match="singular"):
        sg.linalg.solve(sg.sparse.diags(w.sum(1)) - w, sg.ones(3), method=method)


def test_sparse_products_hold_their_result_and_not_their_terms():
    c = sg.ones(100, 100).to_sparse_coo()
    for a in c[None], c.int(), sg.sparse_coo_tensor(c.indices(), c.values(), (10**7, 10**7)):
        assert peak_bytes(lambda a=a: a @ a) < 5e6
        assert (a @ a).flat_values().tolist() == [100] * 10_000


def test_expanded_constants_and_sparse_updates_cost_the_entries():
    a = sg.sparse_coo_tensor([[3], [5]], [2.0], (2000, 2000))
    table = sg.ones(2000, 2000)
    assert peak_bytes(lambda: a * table[0].expand(2000, 2000)) < 1e5
    assert peak_bytes(lambda: table.sub_(a)) < 1e5 and table[3, 4:7].tolist() == [1, -1, 1]
    by_columns = sg.nn.Parameter(table.t())
    sg.nn.functional.embedding(sg.tensor([5]), by_columns, sparse=True).sum().backward()
    assert peak_bytes(sg.optim.SGD([by_columns], lr=1).step) < 1e5
    assert table[3, 4:7].tolist() == [1, -2, 1]


def test_edge_cases_follow_the_dense_result():
    ragged = sg.tensor([[[1.0, 0], [0, 2]], [[0, 3], [0, 0]]]).to_sparse_csr()
    assert ragged.norm(3).item() == pytest.approx(36 ** (1 / 3))
    assert sg.zeros(2, 2, 0).to_sparse().mean(2).isnan().all()
    assert sg.tensor([np.nan, 0]).norm(0).item() == 1
    assert sg.sparse.diags([np.ones(2), 0.1], np.arange(2)).values().tolist() == [1, 0.1, 1]
    a = sg.sparse.eye(2).requires_grad_()
    sg.sparse.sampled_addmm(a, sg.ones(2, 1), sg.ones(1, 2), beta=0).sum().backward()
    assert a.grad.values().tolist() == [0, 0]
