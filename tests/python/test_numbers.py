"""No number that a user passes is rounded, wrapped or taken out of its range in silence."""

import math
import operator

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional as F

ODD = 2**53 + 1  # The first integer that a double cannot hold.
FIRST = sg.tensor([True, False])


def assigned(x, key, value):
    x[key] = value
    return x


WAYS_IN = {
    "tensor": lambda n, x: sg.tensor([[0], [n]], dtype=x.dtype),
    "array": lambda n, x: sg.as_tensor(np.array([0, n]), x.dtype),
    "sparse": lambda n, x: sg.sparse_coo_tensor([[0]], [n], (2,), dtype=x.dtype),
    "full": lambda n, x: sg.full((2,), n, dtype=x.dtype),
    "full_like": lambda n, x: sg.full_like(x, n),
    "fill_": lambda n, x: x.fill_(n),
    "assignment": lambda n, x: assigned(x, 0, n),
    "assignment by mask": lambda n, x: assigned(x, FIRST, n),
    "masked_fill": lambda n, x: x.masked_fill(FIRST, n),
    "scatter": lambda n, x: x.scatter(0, sg.tensor([0]), n),
    "pad": lambda n, x: F.pad(x, (1, 0), value=n),
    "to_tensor": lambda n, x: sg.masked.masked_tensor(x, FIRST).to_tensor(n),
    "arange": lambda n, x: sg.arange(n, 2 * n, n, dtype=x.dtype),
    "clamp_": lambda n, x: x.clamp_(min=n) if n > 0 else x.clamp_(max=n),
}


@pytest.mark.parametrize("way", WAYS_IN)
@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (0.5, sg.int64),
        (300, sg.uint8),
        (-1, sg.uint8),
        (2**31, sg.int32),
        (2.0**63, sg.int64),
        (-1e9, sg.float16),
        (1e39, sg.float32),
    ],
)
def test_a_number_that_the_dtype_cannot_hold_is_refused(way, number, dtype):
    x = sg.ones(2, dtype=dtype)
    with pytest.raises(sg.Error, match=dtype.name):
        WAYS_IN[way](number, x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_large_integer_arrives_exactly(way):
    result = WAYS_IN[way](ODD, sg.ones(2, dtype=sg.int64))
    assert ODD in result.to_dense().flatten().tolist()


def test_lists_keep_their_integers_and_their_declared_precision():
    assert sg.tensor([ODD, 1.0], dtype=sg.int64).tolist() == [ODD, 1]
    assert sg.tensor([2**70, 1], dtype=sg.float64).tolist() == [2.0**70, 1]
    assert sg.tensor([0.0, np.float64(1700000000.5)]).tolist() == [0, 1700000000.5]
    assert sg.tensor([[0.0], np.array([0.1])]).tolist() == [[0], [0.1]]
    for beyond in ([2**63], [2**63, -1], [2**70]):
        with pytest.raises(sg.ValueError, match="outside the range of int64"):
            sg.tensor(beyond)


def test_unsigned_arrays_keep_their_numbers_or_are_refused():
    assert sg.tensor(np.array([ODD], np.uint64)).tolist() == [ODD]
    assert sg.tensor(np.array([2**32 - 1], np.uint32)).tolist() == [2**32 - 1]
    with pytest.raises(sg.ValueError, match="outside the range of int64"):
        sg.from_numpy(np.array([2**63], np.uint64))


def test_lists_keep_masks_at_any_depth():
    row = np.ma.array([3.0, -999.0], mask=[False, True])
    assert sg.tensor([[[1.0, 2.0], row]]).tolist() == [[[1, 2], [3, None]]]
    assert sg.tensor([[1.0], [np.ma.masked]]).tolist() == [[1], [None]]


def test_an_integer_range_needs_a_whole_start_and_step():
    assert sg.arange(0, 2.5, dtype=sg.int64).tolist() == [0, 1, 2]
    assert sg.arange(ODD, ODD + 2, 1.0, dtype=sg.int64).tolist() == [ODD, ODD + 1]
    with pytest.raises(sg.ValueError, match="whole start and step"):
        sg.arange(0, 3, 0.5, dtype=sg.int64)
    with pytest.raises(sg.ValueError, match="259 is outside"):
        sg.arange(250, 260, dtype=sg.uint8)


def test_draws_stay_within_what_their_dtype_holds():
    for draw in (
        lambda: sg.randperm(3000, dtype=sg.float16),
        lambda: sg.randint(5, (2,), dtype=sg.bool),
        lambda: sg.zeros(2).half().uniform_(0, 1e6),
    ):
        with pytest.raises(sg.ValueError, match="outside the range"):
            draw()


@pytest.mark.parametrize("compare", [operator.eq, operator.lt, operator.ge])
@pytest.mark.parametrize(
    ("elements", "dtype", "numbers"),
    [
        ([0, 44, 255], sg.uint8, [300, -1, 43.5, math.nan]),
        ([2**24, 2**24 + 1], sg.int32, [2.0**24, 2**24 + 0.5, 2**40]),
        ([ODD - 1, ODD, 2**63 - 1], sg.int64, [2.0**53, 2.0**63, -1e30]),
        ([0, 2048, math.inf], sg.float16, [1e5, 2049, 1e-12]),
        ([0, 2**24, math.inf], sg.float32, [1e300, 2**24 + 1, 1e-60]),
    ],
)
def test_comparisons_with_numbers_are_pythons(compare, elements, dtype, numbers):
    x = sg.tensor(elements, dtype=dtype)
    masked = sg.masked.masked_tensor(x, sg.ones_like(x, dtype=sg.bool))
    for number in numbers:
        expected = [compare(element, number) for element in elements]
        assert compare(x, number).tolist() == compare(masked, number).tolist() == expected


def test_a_fraction_compares_in_the_tensors_own_precision():
    assert (sg.tensor(0.1) == 0.1).item() and (sg.tensor(0.1).half() == 0.1).item()


def test_a_tensor_without_dimensions_does_not_wrap():
    small, large = sg.tensor([44, 0], dtype=sg.uint8), sg.tensor(300)
    assert (small < large).tolist() == [True, True]
    for use in (small.add, small.maximum, lambda n: sg.where(FIRST, small, n)):
        with pytest.raises(sg.ValueError, match="300 is outside"):
            use(large)


def test_arithmetic_keeps_or_refuses_its_number():
    small = sg.tensor([5], dtype=sg.uint8)
    assert (small + -1).tolist() == [4]
    assert (sg.tensor([0, 2.0**-100]) * 2.0**200).tolist() == [0, 2.0**100]
    assert (sg.tensor([2.0**100]) * 2.0**-200).tolist() == [2.0**-100]
    for lossy in (lambda: small + 300, lambda: small * -1, lambda: sg.tensor([2]) ** -1):
        with pytest.raises(sg.ValueError):
            lossy()


def test_alpha_scales_in_the_dtype_of_the_sum():
    assert sg.tensor([1]).add(sg.tensor([100], dtype=sg.int8), alpha=3).tolist() == [301]
    assert sg.zeros(1).double().add_(sg.ones(1), alpha=0.1).tolist() == [0.1]
    half = sg.tensor([-60000.0]).half().add(sg.tensor([1000.0]).half(), alpha=100)
    assert (half.tolist(), half.dtype) == ([40000], sg.float16)
    for other, alpha in ((sg.tensor([1]), 0.5), (2**62, 4)):
        with pytest.raises(sg.ValueError, match="alpha"):
            sg.tensor([1]).sub(other, alpha=alpha)


def test_a_write_of_a_tensor_keeps_its_integers_or_is_refused():
    x = sg.zeros(2, dtype=sg.int32)
    assert assigned(x, 0, sg.tensor(7.0)).tolist() == [7, 0]
    for write in (
        lambda: assigned(x, 0, sg.tensor(2.5)),
        lambda: x.add_(sg.tensor([1, 2**40])),
        lambda: assigned(x, slice(None), np.array([1, 2**40])),
    ):
        with pytest.raises(sg.ValueError, match="int32"):
            write()
    assert x.tolist() == [7, 0]


def test_clamp_promotes_as_other_operations_do():
    small = sg.tensor([7], dtype=sg.uint8)
    held = small.clamp(-1, 300)
    assert (held.tolist(), held.dtype) == ([7], sg.uint8)
    assert small.clamp(min=1.0).dtype == sg.float32
    assert math.isnan(sg.ones(1).clamp(min=math.nan).item())
    assert math.isnan(sg.ones(1).clamp(max=sg.tensor([math.nan])).item())


def test_searchsorted_does_not_round_integers():
    assert sg.searchsorted(sg.arange(2**24, 2**24 + 3), 2**24 + 0.5).item() == 1
    assert sg.searchsorted(sg.tensor([2048.0, 2050.0]).half(), 2049).item() == 1


ROW = sg.tensor([[0.25, 0.75]])


@pytest.mark.parametrize(
    ("naming", "call"),
    [
        ("target", lambda: F.binary_cross_entropy(ROW, -ROW)),
        ("target", lambda: F.binary_cross_entropy(ROW, ROW * math.nan)),
        ("input", lambda: F.binary_cross_entropy(ROW * math.nan, ROW)),
        ("target", lambda: F.binary_cross_entropy_with_logits(ROW, sg.tensor([[-1, 1]]))),
        ("target", lambda: F.cross_entropy(ROW, 4 * ROW)),
        ("ignore_index", lambda: F.cross_entropy(ROW, ROW, ignore_index=1)),
        ("eps", lambda: F.layer_norm(ROW, (2,), eps=-1)),
        ("momentum", lambda: F.batch_norm(ROW.T, None, None, training=True, momentum=2)),
        ("rtol", lambda: ROW.allclose(ROW, rtol=-1)),
        ("value", lambda: F.pad(ROW, (1, 0), "reflect", 5)),
        ("correction", lambda: ROW.var(1, unbiased=False, correction=1)),
        ("twice", lambda: ROW.flip(0, 0)),
        ("blocksize", lambda: sg.zeros(2, 2, blocksize=(2, 2))),
    ],
)
def test_an_argument_outside_its_range_or_without_effect_is_refused(naming, call):
    with pytest.raises(sg.ValueError, match=naming):
        call()


def test_an_absent_target_may_hold_anything():
    target = sg.masked.as_masked_tensor(sg.tensor([1.0, -999.0]), FIRST)
    loss = F.binary_cross_entropy(sg.tensor([0.5, 0.5]), target)
    assert loss.item() == pytest.approx(math.log(2))


def everywhere(x):
    return sg.masked.as_masked_tensor(x, sg.ones_like(x, dtype=sg.bool))


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.logsumexp(1),
        lambda x: x.softmax(1),
        lambda x: x.T.log_softmax(0).T,
        lambda x: x.half().softmax(1),
        lambda x: everywhere(x).logsumexp(1),
        lambda x: everywhere(x).softmax(1),
        lambda x: everywhere(x).log_softmax(1),
        lambda x: everywhere(x).to_sparse_csr().logsumexp(1),
        lambda x: everywhere(x).to_sparse().softmax(1),
        lambda x: sg.sparse.softmax(x.to_sparse_csr(), 1),
        lambda x: sg.sparse.log_softmax(x.to_sparse_csc(), 1),
        lambda x: F.cross_entropy(x, sg.tensor([0, 1]), reduction="none", label_smoothing=0.1),
    ],
)
def test_an_impossible_row_that_is_not_used_gets_no_gradient(function, create_graph):
    def gradient(first_row):
        x = sg.tensor([first_row, [1.0, 2.0]], requires_grad=True)
        used = function(x).get_data().to_dense()[1].flatten()[0]
        return sg.autograd.grad(used, x, create_graph=create_graph)[0].tolist()

    assert gradient([-math.inf, -math.inf]) == gradient([1.0, 1.0])


def test_an_impossible_row_that_is_used_shows_in_the_gradient():
    x = sg.full((1, 2), -math.inf, requires_grad=True)
    F.cross_entropy(x, sg.tensor([0])).backward()
    assert x.grad.isnan().all()


def test_an_impossible_class_without_probability_adds_nothing():
    x = sg.tensor([[-math.inf, 0.0, 0.0]], requires_grad=True)
    loss = F.cross_entropy(x, sg.tensor([[0.0, 1.0, 0.0]]))
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (pytest.approx(math.log(2)), [[0, -0.5, 0.5]])
