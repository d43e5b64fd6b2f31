"""Shapes, constructors, keywords and writes that spell other calls in PyTorch's way."""

import copy
import pickle

import pytest

import sievegrad as sg
from sievegrad.nn import functional as F


def test_a_shape_is_a_tuple_whose_parts_are_shapes():
    shape = sg.empty(2, 3, 4).shape
    assert shape == (2, 3, 4) == sg.Size([2, 3, 4]) and hash(shape) == hash((2, 3, 4))
    parts = shape[1:], shape + (1,), (1,) + shape, copy.deepcopy(shape)  # noqa: RUF005
    assert all(type(part) is sg.Size for part in (*parts, pickle.loads(pickle.dumps(shape))))
    assert (shape[-1], shape[1:].numel(), sg.Size().numel()) == (4, 12, 1)
    with pytest.raises(sg.TypeError, match="integers, not float"):
        sg.Size([2.5])


def test_a_shape_can_be_saved_and_returned_by_a_program(tmp_path):
    x = sg.ones(2, 3)
    sg.save({"shape": x.shape}, tmp_path / "saved")
    assert tuple(sg.load(tmp_path / "saved")["shape"]) == (2, 3)
    assert sg.export.export(lambda y: (y * 2, y.shape), (x,)).module()(x)[1] == (2, 3)


def test_new_tensors_take_after_their_model():
    x = sg.empty(3, dtype=sg.int8, device="meta")
    for made in x.new_ones(2, 1), x.new_zeros(size=(2, 1)), x.new_tensor([[1], [2]]), x.new(2, 1):
        assert (made.shape, made.dtype, made.device) == ((2, 1), x.dtype, x.device)
    huge = sg.eye(2, layout=sg.sparse_coo).new_zeros(10**6, 10**6)
    assert (huge.layout, huge.nnz) == (sg.sparse_coo, 0)


def test_typed_constructors_tell_sizes_from_numbers():
    assert sg.LongTensor(2, 3).shape == sg.LongTensor(sg.Size([2, 3])).shape == (2, 3)
    assert sg.LongTensor((2, 3)).tolist() == [2, 3]
    assert isinstance(sg.ones(1), sg.FloatTensor) and not isinstance(sg.ones(1), sg.LongTensor)
    with pytest.raises(sg.TypeError, match="Tensor: data"):
        sg.Tensor(2.5)
    with pytest.raises(sg.ValueError, match="names no type"):
        sg.ones(1).type("torch.ShortTensor")


def test_a_memory_format_takes_effect_or_raises():
    x, last = sg.rand(2, 3, 4, 5, requires_grad=True), {"memory_format": sg.channels_last}
    leaf = sg.ones_like(x, requires_grad=True, **last)
    for y in x.contiguous(**last), x.clone(**last), x.to(sg.float64, **last), leaf:
        assert y.stride() == (60, 1, 15, 3) and y.is_contiguous(**last) and y.requires_grad
        assert y.contiguous(**last) is y and y.is_leaf == (y is leaf)
        assert y.clone(memory_format=sg.contiguous_format).stride(-1) == 1
    with pytest.raises(sg.ShapeError, match="4 dimensions"):
        x[0].clone(**last)
    with pytest.raises(sg.TypeError, match="clone: memory_format"):
        x.clone(memory_format="last")


def test_numpys_keywords_do_not_override_pytorchs():
    x = sg.ones(2, 3)
    assert x.sum(axis=0, keepdims=True).shape == x.max(axis=0, keepdims=True).values.shape
    for wrong in lambda: x.sum(dim=0, axis=1), lambda: x.sum(0, axis=1), lambda: x.relu(axis=0):
        with pytest.raises(sg.TypeError):
            wrong()
    assert pickle.loads(pickle.dumps(sg.sort)) is sg.sort


def test_an_alias_is_the_function_itself():
    assert sg.greater is sg.gt and sg.Tensor.clip_ is sg.Tensor.clamp_


def test_detaching_in_place_leaves_earlier_results_in_the_graph():
    x = sg.ones(2, requires_grad=True)
    y = x * 2
    total = y.sum()
    assert y.detach_() is y and y.is_leaf and not y.requires_grad
    total.backward()
    assert x.grad.tolist() == [2, 2] and not x.detach_().requires_grad


def test_a_tensor_that_fills_another_gets_a_gradient():
    value = sg.tensor(2.0, requires_grad=True)
    filled = [x.fill_(value) for x in (sg.empty(3), sg.eye(2, layout=sg.sparse_csr))]
    total = filled[0].sum() + filled[1].sum()
    total.backward()
    assert (total.item(), value.grad.item()) == (10, 5)


def test_a_twin_may_read_its_own_target():
    x = sg.tensor([2.0], requires_grad=True)
    y = x * 1
    y.hypot_(y).backward()
    assert x.grad.item() == pytest.approx(2**0.5)


@pytest.mark.parametrize("layout", [sg.sparse_coo, sg.sparse_csr, sg.sparse_csc])
def test_a_write_keeps_the_pattern(layout):
    x = sg.tensor([[1.0, 2.0], [3.0, 0.0]]).to_sparse(layout=layout)
    x.fill_diagonal_(0).pow_(2).masked_fill_(x > 5, -1)
    assert (x.nnz, x.to_dense().tolist()) == (3, [[0, 4], [-1, 0]])
    for write in lambda: x.fill_diagonal_(1), lambda: x.clamp_min_(1), x.exp2_:
        with pytest.raises(sg.LayoutError):
            write()


def test_a_write_skips_absent_entries():
    x = sg.masked.masked_tensor(sg.ones(2, 2), sg.tensor([[False, True], [True, True]]))
    x.masked_fill_(sg.tensor([True, False]), 5).fill_diagonal_(7)
    assert x.to_tensor(-1).tolist() == [[-1, 1], [5, 7]]


def test_membership_counts_unstored_zeros_and_not_absent_entries():
    x, listed = sg.tensor([0, 1, 2]), sg.tensor([[0, 1, 2]])
    assert sg.isin(x, (listed % 2).to_sparse_csr()).tolist() == [True, True, False]
    assert sg.isin(x, sg.masked.masked_tensor(listed, listed > 1)).tolist() == [False, False, True]
    with pytest.raises(sg.LayoutError, match="would fill"):
        sg.isin(listed.to_sparse_csr(), x)


def test_conversions_by_keyword_and_twins_are_replayed():
    def function(x):
        y = F.hardtanh(x * 2, inplace=True).masked_fill_(x > 1, 3)
        return y.sum(axis=0, dtype=sg.float64) + sg.linspace(0, 1, x.shape[1])

    program = sg.export.export(function, (sg.randn(4, 3),)).module()
    x = sg.randn(4, 3)
    assert program(x).equal(function(x))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: x & 1, "bits of integers"),
        (lambda x: x.div(2, rounding_mode="round"), "'trunc' or 'floor'"),
        (lambda x: x.long().fmod(0), "divisor holds a zero"),
        (lambda x: x.long().log2_(), "cannot hold"),
        (lambda x: x.pow_(x[None]), "result has shape"),
        (lambda x: x.masked_fill(x, 0), "the mask"),
        (lambda x: x.lerp(x.double(), 0.5), "float64"),
        (lambda x: x.logit(0.7), "eps is 0.7"),
        (lambda x: x.stride(1), "out of range"),
        (lambda x: F.hardtanh(x, 1, 0), "min_val"),
        (lambda x: sg.linspace(0, 1, -1), "steps is -1"),
        (lambda x: sg.finfo(sg.int32), "Use iinfo"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(sg.Error, match=words):
        call(sg.ones(2))


def test_fmax_and_fmin_share_a_tie_and_pass_over_nan():
    for pick in sg.fmax, sg.fmin:
        a = sg.tensor([1.0, float("nan"), 2], requires_grad=True)
        b = sg.tensor([1.0, 3, float("nan")], requires_grad=True)
        (y := pick(a, b)).sum().backward()
        assert (y.tolist(), a.grad.tolist(), b.grad.tolist()) == (
            [1, 3, 2],
            [0.5, 0, 1],
            [0.5, 1, 0],
        )
