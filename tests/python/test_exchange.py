import copy
import gc
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sievegrad as sg

DTYPES = ["f8", "f4", "f2", "i8", "i4", "i1", "u1", "bool"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_memory_is_shared_both_ways(dtype):
    array = np.zeros((4, 6), dtype).T[::2]
    x = sg.from_numpy(array)
    x[1] = 1
    for back in (x.numpy(), np.asarray(x), np.from_dlpack(x)):
        assert np.shares_memory(back, array)
        np.testing.assert_array_equal(back, array, strict=True)
    assert array.sum() == 4 and not np.shares_memory(np.array(x), array)


def awkward_arrays():
    plain = np.arange(6.0)
    yield plain[::-1]
    yield plain.astype(">f8")
    yield np.broadcast_to(plain, (2, 6))
    yield np.frombuffer(bytearray(b"\0" + plain.tobytes()), "f8", offset=1)
    yield np.rec.fromarrays([plain, plain.astype("f4")])["f0"]
    yield plain.astype("i2")


@pytest.mark.parametrize("array", list(awkward_arrays()))
@pytest.mark.parametrize("read", [sg.from_numpy, sg.from_dlpack])
def test_arrays_that_cannot_be_shared_are_copied(read, array):
    before, x = array.tolist(), read(array)
    assert x.tolist() == before
    if array.flags.writeable:
        with pytest.raises(sg.ValueError, match="stands for a view"):
            x.zero_()
    else:
        x.zero_()
    assert array.tolist() == before


@pytest.mark.parametrize("array", [np.ones(1, "c8"), np.array(["a"])])
def test_arrays_without_a_counterpart_are_refused(array):
    with pytest.raises(sg.Error, match="from_numpy"):
        sg.from_numpy(array)


def test_memory_outlives_its_first_owner():
    array = np.ones(100_000)
    x = sg.from_numpy(array[1:])
    with pytest.raises(ValueError, match="resize"):
        array.resize(1, refcheck=False)
    y = sg.full((100_000,), 2.0)
    view = y.numpy()
    y.data = sg.zeros(1)
    del array, y
    gc.collect()
    sg.empty_cache()
    assert x.sum() == 99_999 and view.sum() == 200_000


def test_numpy_explains_what_it_cannot_show(matrix):
    for x, text in [
        (matrix, "to_dense"),
        (sg.ones(1, requires_grad=True), "detach"),
        (sg.ones(1).bfloat16(), "float"),
    ]:
        with pytest.raises(sg.Error, match=text):
            x.numpy()


class Producer:
    """Hides an array's type, so that it crosses by DLPack alone."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_in_both_versions():
    x = sg.arange(6.0).reshape(2, 3).T
    assert "dltensor_versioned" in repr(x.__dlpack__(max_version=(1, 3)))
    for source in (x, capsule := x.__dlpack__(), Producer(x.numpy())):
        y = sg.from_dlpack(source)
        assert (y.data_ptr(), y.tolist()) == (x.data_ptr(), x.tolist())
    with pytest.raises(ValueError, match="has not been used"):
        sg.from_dlpack(capsule)
    assert sg.from_dlpack(x.__dlpack__(copy=True)).data_ptr() != x.data_ptr()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("offset", [0, 1])
def test_dlpack_takes_unaligned_and_reversed_memory(offset, step):
    memory = bytearray(offset) + np.arange(12.0).tobytes()
    array = np.frombuffer(memory, "f8", offset=offset).reshape(3, 4)[::step, :: 2 * step]
    assert sg.from_dlpack(Producer(array)).tolist() == array.tolist()


def test_any_byte_but_zero_is_true():
    flags = sg.from_numpy(np.array([0, 255, 2, 1], np.uint8).view(bool))
    assert flags.sum() == 3 and (~flags).tolist() == [True, False, False, False]


def test_numpy_may_sort_a_masked_array_in_place():
    array = np.ma.array([9.0, 2.0, 1.0], mask=[True, False, False])
    x = sg.from_numpy(array)
    array.sort()
    assert x.tolist() == [None, 2, 1]


def test_dlpack_copies_read_only_memory_and_frees_unused_capsules():
    array = np.ones(3)
    array.flags.writeable = False
    sg.from_dlpack(Producer(array)).zero_()
    assert array.sum() == 3
    gc.collect()
    before = sg.memory_stats()["allocated"]
    sg.ones(10).__dlpack__(max_version=(1, 0))
    np.from_dlpack(sg.ones(10))
    assert sg.memory_stats()["allocated"] == before


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.coo_matrix])
def test_scipy_keeps_stored_zeros(kind, form):
    a = kind(([1.0, 0.0, 2.0], ([0, 1, 2], [2, 0, 1])), (3, 5)).asformat(form)
    back = sg.from_scipy(a).to_scipy()
    assert (back.format, back.nnz) == (form if form in ("coo", "csc", "bsr") else "csr", 3)
    assert back.toarray().tolist() == a.toarray().tolist()


def test_scipy_never_shares_indices():
    a = scipy.sparse.csr_array(np.eye(2))
    x = sg.from_scipy(a)
    a.data[:], a.indices[:] = 5, 99
    x.to_scipy().indices[:] = 99
    assert x.to_dense().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(IndexError, match=r"col_indices\[0\] is 99"):
        sg.from_scipy(a)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
def test_scipy_may_change_its_own_matrices_in_place(form):
    a = scipy.sparse.coo_array(([0.0, 2.0, 3.0], ([0, 0, 1], [0, 1, 1]))).asformat(form)
    ours = [sg.from_scipy(a)]
    if form != "coo":
        ours.append(getattr(sg, f"sparse_{form}_tensor")(a.indptr, a.indices, a.data, a.shape))
    for theirs in a, ours[0].to_scipy():
        theirs.eliminate_zeros()
        theirs.data *= 2
    assert all(x.to_dense().tolist() == [[0, 2], [0, 3]] for x in ours)


def test_an_assembler_copies_an_array():
    values = np.ones(2)
    a = sg.sparse.Assembler([[0, 1], [0, 1]], (2, 2))(values)
    values[:] = 5
    assert a.values().tolist() == [1, 1]


def test_unsorted_and_repeated_scipy_entries_are_summed_in_a_copy():
    a = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [2, 0, 2], [0, 3]), (1, 3))
    assert sg.from_scipy(a).values().tolist() == [2, 4] and a.data.tolist() == [1, 2, 3]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", [sg.float64, sg.bfloat16])
def test_copies_keep_layout_pattern_and_attributes(clone, dtype, matrix, device):
    for x in (matrix, matrix.T, matrix.to_dense().T, matrix.sum()):
        x = x.to(device, dtype).detach().requires_grad_()
        x.note = [1]
        y = clone(x)
        assert (y.layout, y.dtype, y.device, y.nnz, y.note) == (
            x.layout,
            dtype,
            x.device,
            x.nnz,
            [1],
        )
        assert y.requires_grad and y.is_leaf and y.equal(x)
        y.data.fill_(7)
        assert not y.equal(x)


def test_a_pickle_of_format_1_still_loads():
    state = pickle.loads((Path(__file__).parent / "format_1.pickle").read_bytes())
    assert (
        state["weight"].to_dense().tolist() == [[1, 0, 2], [0, 0, 0]] and state["weight"].nnz == 3
    )
    assert isinstance(state["weight"], sg.nn.Parameter) and state["half"].dtype == sg.bfloat16
    assert state["types"] == (sg.float32, sg.sparse_csc, sg.device("cpu"))


def test_a_long_chain_of_dlpack_imports_is_freed(run_python):
    code = """
        x = sg.ones(3)
        for _ in range(150_000):
            x = sg.from_dlpack(x)
        del x
        print("freed")
    """
    assert run_python(code) == "freed\n"
