"""A write takes effect where users expect it to, or raises."""

import copy
import operator

import numpy as np
import pytest

import sievegrad as sg

DENSE = [[1.0, 0, 2], [0, 3, 4]]
VIEWS = {
    "everything": lambda a: a[:],
    "row": lambda a: a[1],
    "column": lambda a: a[:, 2],
    "element": lambda a: a[1, 2],
    "rows": lambda a: a[1:],
    "row of rows": lambda a: a[1:][0],
    "row of data": lambda a: a.data[1],
    "new dimension": lambda a: a[:, None],
    "t": lambda a: a.t(),
    "mT": lambda a: a.mT,
    "reshape": lambda a: a.reshape(3, 2),
    "flatten": lambda a: a.flatten(),
    "squeeze": lambda a: a[None].squeeze(0),
    "expand": lambda a: a.expand(1, 2, 3),
    "diagonal": lambda a: a.diagonal(),
    "narrow": lambda a: a.narrow(1, 1, 2),
    "split": lambda a: a.split(1)[1],
    "chunk": lambda a: a.chunk(2, 1)[0],
    "unbind": lambda a: a.unbind(1)[2],
    "iteration": lambda a: next(iter(a)),
    "get_data": lambda a: a.get_data(),
    "flat values of t": lambda a: a.t().flat_values(),
    "masked": lambda a: sg.masked.as_masked_tensor(a, (a != 0).to_sparse()),
}
KINDS = {
    "strided": lambda x: x,
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr((2, 3)),
    "masked": lambda x: sg.masked.masked_tensor(x, x != 2),
    "masked csr": lambda x: sg.masked.masked_tensor(x.to_sparse_csr(), x > 2),
}


def total(x):
    return x.get_data().sum().item()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_write_to_what_looks_like_a_view_reaches_the_original_or_is_refused(kind, view):
    a = KINDS[kind](sg.tensor(DENSE))
    shown = VIEWS[view](a)
    before, part = total(a), total(shown)
    try:
        shown *= 2
    except sg.ValueError as error:
        assert "stands for a view" in str(error)
        assert (total(a), total(shown)) == (before, part)
    else:
        assert total(a) == before + part


@pytest.mark.parametrize("accessor", ["crow_indices", "col_indices", "get_mask"])
def test_a_write_to_the_indices_or_the_mask_is_refused(accessor):
    a = KINDS["masked csr"](sg.tensor(DENSE))
    with pytest.raises(sg.ValueError, match="stands for a view"):
        getattr(a, accessor)().zero_()


def test_results_that_are_made_through_such_copies_are_their_own(matrix):
    coo = matrix.to_sparse()
    for result in (
        coo.repeat(1, 1, 1),
        coo.roll(1),
        coo[[1, 0]],
        coo[np.ix_([1], [1])],
        coo[0] * 1,
    ):
        result.zero_()
        assert total(result) == 0
    assert total(coo) == 3


def test_a_slice_of_a_sparse_tensor_trains_as_a_parameter(matrix):
    weight = sg.nn.Parameter(matrix[:1])
    weight.sum().backward()
    sg.optim.SGD([weight], lr=1).step()
    assert (weight.values().tolist(), matrix.values().tolist()) == ([0, 1], [1, 2, 0])


def test_a_reshape_that_copies_for_an_order_that_the_caller_chose_may_be_written_to():
    x = sg.tensor(DENSE)
    doubled = x.t() * 2
    for source in (x.t(), doubled):
        assert source.reshape(6).add_(1).sum().item() == source.sum().item() + 6


def test_a_write_to_the_flattened_result_of_a_product_is_not_lost(matrix):
    y = (matrix @ sg.ones(4, 3, dtype=sg.float64).t()).relu()
    assert not y.is_contiguous()
    with pytest.raises(sg.ValueError, match="stands for a view"):
        y.flatten().zero_()


def test_what_only_backward_keeps_does_not_count_as_an_original(matrix):
    flat = (matrix.requires_grad_() @ sg.ones(4, 3, dtype=sg.float64).t()).tanh().flatten()
    flat *= 0
    flat.sum().backward()
    assert matrix.grad.values().tolist() == [0, 0, 0]


def test_an_assigned_gradient_stays_the_callers_memory():
    flat, x = sg.zeros(5), sg.ones(2, 2, requires_grad=True)
    x.grad = flat[1:].view(2, 2).t()
    (x * 3)[0].sum().backward()
    held = x.grad
    x.grad *= 2
    held += 1
    assert flat.tolist() == [0, 7, 1, 7, 1]
    copy.deepcopy(x).grad.zero_()
    assert x.grad.tolist() == [[7, 7], [1, 1]]


def test_a_loop_fills_a_buffer_through_views_and_reads_it_back():
    x = sg.tensor([2.0, 3.0], requires_grad=True)
    buffer = sg.ones(2, 4)
    for i in range(1, 4):
        buffer.t()[i] += buffer[:, i - 1].clone() * x
    (slope,) = sg.autograd.grad(buffer[:, 3].sum(), x, create_graph=True)
    slope.sum().backward()
    assert (slope.tolist(), x.grad.tolist()) == ([17, 34], [14, 20])  # Of 1 + x + x^2 + x^3.


def test_a_write_to_the_values_of_a_sparse_result_is_differentiable(matrix):
    y = matrix.requires_grad_() * 1
    y.t().values()[:2] *= 3
    y.sum().backward()
    assert matrix.grad.values().tolist() == [3, 3, 1]


@pytest.mark.parametrize("key", [0, (0, slice(None)), [0], (None, 0)])
def test_a_masked_row_is_not_assigned_without_its_mask(key):
    x = sg.zeros(2, 2, dtype=sg.float64)
    with pytest.raises(sg.Error, match="mask"):
        x[key] = np.ma.array([3.0, -999.0], mask=[False, True])
    assert not x.any()


AUGMENTED = {
    operator.iand: ([True, True], [False, True]),
    operator.ior: ([False, False], [False, True]),
    operator.ixor: ([True, True], [False, True]),
    operator.ifloordiv: ([7, 9], [2, 4]),
    operator.imod: ([7, 9], [2, 4]),
    operator.ipow: ([2.0, 3.0], [2.0, 3.0]),
}


@pytest.mark.parametrize("update", AUGMENTED)
def test_an_augmented_assignment_writes_through_a_view(update):
    old, other = AUGMENTED[update]
    x = sg.tensor([old, old])
    row = x[1]
    assert update(row, sg.tensor(other)) is row
    assert x.tolist() == [old, update(np.array([old]), np.array(other))[0].tolist()]


class Absorbing:
    def __radd__(self, other):
        return self


@pytest.mark.parametrize(
    "update, other",
    [
        (operator.ilshift, np.ones(2)),
        (operator.irshift, 1.5),
        (operator.ior, np.ones((2, 2), int)),
        (operator.iadd, Absorbing()),
        (operator.ipow, 0.5),
        (operator.imod, sg.ones(1, 2, dtype=sg.int64)),
    ],
)
def test_an_augmented_assignment_that_cannot_write_raises(update, other):
    x = sg.tensor([4, 9])
    with pytest.raises(sg.Error):
        update(x, other)
    assert x.tolist() == [4, 9]


def test_a_constant_raised_in_place_to_a_learnt_power_has_a_gradient():
    x, power = sg.full((2,), np.e), sg.zeros(1, requires_grad=True)
    x[1:] **= power
    x.sum().backward()
    assert power.grad.item() == pytest.approx(1)


def test_numpy_writes_a_tensor_into_an_array_and_never_into_a_tensor():
    x, array = sg.tensor([1.0, 2.0]), np.ones(2)
    alias = array
    array += x
    assert np.multiply(array, x, out=array) is array is alias
    assert array.tolist() == [2, 6]
    with pytest.raises(sg.AutogradError, match="detach"):
        array += sg.ones(2, requires_grad=True)
    for write in (lambda: np.add(array, 1, out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(sg.Error, match="cannot write to a tensor"):
            write()
    assert (array.tolist(), x.tolist()) == ([2, 6], [1, 2])


def test_numpys_operators_give_tensors_and_its_functions_arrays(matrix):
    x, array = sg.tensor([1.0, 2.0], requires_grad=True), np.array([3.0, 1.0])
    assert (array - x).requires_grad and (array - x).tolist() == [2, -1]
    assert (array < x).tolist() == [False, True]
    assert (np.float64(2) * x[0]).dtype == sg.float32
    assert (np.float64(1) < matrix).values().tolist() == [False, True, False]
    assert isinstance(np.maximum(array, x.detach()), np.ndarray)
    assert isinstance(np.exp(x.detach()), np.ndarray)


def test_a_write_to_what_a_function_handed_through_is_refused():
    class Reverse(sg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x)
        backward = staticmethod(lambda ctx, gradient: -gradient)

    x = sg.ones(2)
    with pytest.raises(sg.ValueError, match="stands for a view"):
        Reverse.apply(x).zero_()


SCATTERS = {
    "index_add": lambda i, v: (1, i[0], v),
    "scatter": lambda i, v: (1, i, v),
    "scatter_add": lambda i, v: (1, i[:1].expand(2, 3), v),
    "scatter_reduce": lambda i, v: (1, i, v, "amax"),
}


@pytest.mark.parametrize("name", SCATTERS)
def test_scattering_in_place_costs_what_it_touches(name):
    x, v = sg.randn(50_000, 2, requires_grad=True), sg.randn(2, 3, requires_grad=True)
    arguments = SCATTERS[name](sg.tensor([[7, 3, 7], [1, 1, 2]]), v)
    want, y = getattr(x.t(), name)(*arguments), x * 1
    before = sg.memory_stats()["allocated"]
    sg.reset_peak_memory_stats()
    getattr(y.t(), name + "_")(*arguments)
    assert sg.memory_stats()["peak"] - before < x.nbytes / 10
    assert sg.equal(y.t(), want)
    slopes = [sg.autograd.grad(result.sin().sum(), (x, v)) for result in (y, want)]
    assert all(map(sg.allclose, *slopes))


@pytest.mark.parametrize(
    "make",
    [lambda: np.ones(2)[::-1], lambda: np.ones(2, np.int16), lambda: np.ma.array([1.0, 1.0])],
)
def test_a_write_to_an_array_that_could_not_be_shared_is_refused_while_it_exists(make):
    array = make()
    x = sg.from_numpy(array)
    with pytest.raises(sg.ValueError, match="stands for a view"):
        x += 1
    assert sg.tensor(array).add_(1).tolist() == [2, 2]
    del array
    assert x.add_(1).tolist() == [2, 2]
