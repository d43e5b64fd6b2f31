"""`set_default_dtype` reaches everything that picks a floating dtype, but no exported program."""

import threading

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn


@pytest.fixture(autouse=True)
def float32_again():
    yield
    sg.set_default_dtype(sg.float32)


def made_without_a_dtype():
    i, ends = sg.arange(1, 5), [[0, 1], [1, 0]]
    yield from (sg.tensor(0.5), sg.tensor([1, 0.5]), sg.tensor([]), sg.Tensor(2), sg.as_tensor(0.5))
    yield from (make(2) for make in (sg.empty, sg.zeros, sg.ones, sg.eye, sg.rand, sg.randn))
    yield from (sg.full((2,), 0.5), sg.arange(2.0), sg.linspace(0, 1, 2), sg.logspace(0, 1, 2))
    yield from (sg.normal(0, 1, (2,)), i / 2, i * 0.5, i.exp(), sg.where(i > 2, 0.5, 1), i.cov())
    yield from (sg.atan2(i, i), sg.trapezoid(i), sg.pairwise_distance(i, i), i.clamp(0.5), i**0.5)
    yield from (make(2, 2, layout=sg.sparse_csr) for make in (sg.empty, sg.zeros, sg.eye))
    yield from (sg.sparse.random((2, 2), 0.5), sg.sparse.diags([0.5], [0], (2, 2)))
    yield from (sg.sparse_coo_tensor(ends, [0.5, 1]), sg.sparse_coo_tensor([[], []], [], (2, 2)))
    yield sg.sparse_csr_tensor([0, 1], [0], [0.5])
    model = nn.ModuleList([
        nn.Linear(2, 2), nn.SparseLinear(2, 2, sparsity=0.5), nn.Conv1d(2, 2, 1), nn.LSTM(2, 2),
        nn.Embedding(2, 2), nn.BatchNorm1d(2), nn.RMSNorm(2), nn.TransformerEncoderLayer(2, 1, 2),
    ])  # fmt: skip
    yield from (x for x in model.state_dict().values() if x.is_floating_point())


@pytest.mark.parametrize("dtype", [sg.float64, sg.float16, sg.bfloat16])
def test_tensors_and_layers_take_the_default(dtype):
    sg.set_default_dtype(dtype)
    assert [n for n, x in enumerate(made_without_a_dtype()) if x.dtype != dtype] == []
    assert sg.get_default_dtype() == sg.result_type(1, 0.5) == dtype
    assert sg.finfo() == sg.finfo(dtype)
    single = sg.tensor(np.ones(2, np.float32))
    assert (single * 0.1).dtype == sg.FloatTensor([1]).dtype == sg.float32


def test_the_default_holds_in_every_thread_and_must_be_floating():
    sg.set_default_dtype(sg.float64)
    seen = []
    (thread := threading.Thread(target=lambda: seen.append(sg.tensor(0.1).item()))).start()
    thread.join()
    assert seen == [0.1]
    with pytest.raises(sg.Error, match="floating dtype"):
        sg.set_default_dtype(sg.int64)


@pytest.mark.parametrize("dtypes", [(sg.float32, sg.float64), (sg.float64, sg.float32)])
def test_a_program_keeps_the_default_of_its_export(dtypes, tmp_path):
    def function(i):
        return i / 3 + sg.ones(2)

    sg.set_default_dtype(dtypes[0])
    program, want = sg.export.export(function, (sg.arange(2),)), function(sg.arange(2))
    sg.export.save(program, tmp_path / "program")
    sg.set_default_dtype(dtypes[1])
    for each in program, sg.export.load(tmp_path / "program"):
        got = each.module()(sg.arange(2))
        assert got.dtype == dtypes[0] and sg.equal(got, want)
    assert sg.get_default_dtype() == dtypes[1]
    with pytest.raises(sg.Error, match="set_default_dtype"):
        sg.export.export(lambda i: sg.set_default_dtype(sg.float16) or i, (sg.arange(2),))
