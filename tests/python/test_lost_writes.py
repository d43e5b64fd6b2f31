"""Writes through arrays, shallow copies, masks and buffers take effect or raise."""

import copy

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn

COPIES = {
    "values of a slice": lambda a: a[:2].values(),
    "indices": lambda a: a.col_indices(),
    "element": lambda a: a[1, 1],
}


def masked():
    return sg.masked.masked_tensor(sg.tensor([[1.0, 2.0]]), sg.tensor([[True, False]]))


@pytest.mark.parametrize("export", [sg.Tensor.numpy, np.asarray, np.from_dlpack])
@pytest.mark.parametrize("name", COPIES)
def test_the_array_of_a_copy_that_stands_for_a_view_is_read_only(name, export):
    a = sg.sparse.eye(3)
    part = COPIES[name](a)
    with pytest.raises(ValueError, match="read-only"):
        export(part)[...] = 7
    assert np.array(part).flags.writeable and export(part.clone()).flags.writeable


def test_arrays_whose_writes_are_not_lost_can_be_written():
    a = sg.sparse.eye(2)
    a.values().numpy()[0] = 3
    assert a.values().tolist() == [3, 1]
    orphan = sg.sparse.eye(2)[:1].values()
    assert orphan.numpy().flags.writeable
    for matrix in a.to_scipy(), a.to_sparse_csc().to_scipy():
        assert matrix.indices.flags.writeable and matrix.indptr.flags.writeable


@pytest.mark.parametrize("column, value", [(0, 5), (1, 5), (0, np.ma.masked)])
def test_the_array_of_a_masked_tensor_is_read_only(column, value):
    array = masked().numpy()
    with pytest.raises(ValueError, match="read-only"):
        array[0, column] = value
    own = array.copy()
    own[0, column] = value
    assert array.tolist() == [[1, None]] != own.tolist()


def test_assigning_to_one_absent_entry_is_refused():
    x = masked()
    with pytest.raises(sg.LayoutError, match="absent"):
        x[0, 1] = 5
    with pytest.raises(sg.LayoutError, match="absent"):
        x[:, 1:][0, 0] = sg.tensor(5.0)
    x[0] = 3
    x[0, 0] += 1
    x[0, 1] += 1
    assert x.tolist() == [[4, None]]
    x.to("meta")[0, 1] = 5


@pytest.mark.parametrize("layout", [sg.strided, sg.sparse_csr])
def test_a_shallow_copy_shares_memory(layout):
    x = nn.Parameter(sg.eye(2) if layout is sg.strided else sg.sparse.eye(2))
    twin = copy.copy(x)
    assert type(twin) is nn.Parameter and twin.requires_grad and twin is not x
    twin.data.mul_(2)
    assert x.sum().item() == 4


def test_a_product_assigned_with_its_operator_is_a_new_tensor():
    step = sg.tensor([[1.0, 1.0], [0.0, 1.0]])
    power = step
    for _ in range(2):
        power @= step
    assert (step.tolist(), power.tolist()) == ([[1, 1], [0, 1]], [[1, 3], [0, 1]])
    x = sg.zeros(2, requires_grad=True)
    hidden = x.tanh()
    hidden @= sg.ones(2, 3)
    hidden.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_masked_array_on_the_left_of_an_operator_gives_a_masked_tensor():
    array, x = np.ma.array([1.0, 2.0], mask=[False, True]), sg.full((2,), 4.0)
    assert (array + x).is_masked
    assert [y.tolist() for y in (array - x, array * x)] == [[-3, None], [4, None]]
    array += x
    assert isinstance(array, np.ma.MaskedArray) and array.tolist() == [5, None]


def test_buffers_that_were_taken_from_a_sparse_tensor_can_be_loaded():
    def module(graph):
        made = nn.Module()
        made.register_buffer("edges", graph.indices())
        made.register_buffer("reverse", None)
        made.reverse = graph.t()
        return made

    graph, other = sg.eye(2).to_sparse(), sg.tensor([[0.0, 2], [3, 0]]).to_sparse()
    loaded = module(graph)
    loaded.load_state_dict(module(other).state_dict())
    assert loaded.edges.tolist() == [[0, 1], [1, 0]]
    assert loaded.reverse.to_dense().tolist() == [[0, 3], [2, 0]]
    assert graph.to_dense().tolist() == [[1, 0], [0, 1]]
