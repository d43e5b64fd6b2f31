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
    if layout is not sg.strided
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
