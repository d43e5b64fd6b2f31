"""What the bindings derive from the definitions of the operations."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional as F


def test_sizes_are_taken_apart_together_or_by_name():
    x = sg.ones(2, 3)
    for made in (
        x.reshape(3, 2),
        x.view([3, 2]),
        sg.reshape(x, shape=(3, 2)),
        sg.rand(np.int64(3), 2),
    ):
        assert made.shape == (3, 2)
    assert sg.ones().shape == sg.ones(1).view().shape == ()
    with pytest.raises(sg.TypeError, match="twice"):
        x.reshape(3, 2, shape=(3, 2))


@pytest.mark.parametrize(("function", "name"), [(sg.reshape, "shape"), (sg.permute, "dims")])
def test_a_function_of_a_tensor_requires_its_sizes(function, name):
    x = sg.ones(())
    assert function(x, ()).shape == ()
    with pytest.raises(sg.TypeError, match=f"missing.*{name}"):
        function(x)


def test_an_argument_that_comes_back_is_the_same_object():
    x, out = sg.ones(2, 2), sg.empty(2, 2)
    assert x.contiguous() is x and x.exp_() is x and x.copy_(out.fill_(2)) is x
    assert sg.addmm(x, x, x, out=out) is out and out.tolist() == [[10, 10], [10, 10]]


def test_a_wrong_choice_lists_the_right_ones():
    with pytest.raises(
        sg.ValueError, match=r"mse_loss: reduction is 'all'.*'none', 'mean' or 'sum'"
    ):
        F.mse_loss(sg.ones(1), sg.ones(1), reduction="all")


def test_each_namespace_lists_its_own_operations_alone():
    assert {"exp", "det", "sort"} <= set(sg.__all__) and "linear" not in sg.__all__
    assert {"linear", "softmax", "relu"} <= set(F.__all__) and "Tensor" not in F.__all__
    assert {"random", "softmax"} <= set(sg.sparse.__all__) and sg.sparse.softmax is not sg.softmax


def test_functions_are_pickled_by_name_and_those_in_older_pickles_are_found():
    functions = [sg.tanh, F.gelu, F.cross_entropy, sg.sparse.random, sg.linalg.det]
    assert pickle.loads(pickle.dumps(functions)) == functions
    assert (
        pickle.loads(Path(__file__).with_name("format_1_functions.pickle").read_bytes())
        == functions
    )


@pytest.mark.parametrize("dtype", [sg.bool, sg.int8, sg.int32, sg.float16])
def test_reductions_of_one_number_have_the_dtypes_of_any_other(dtype):
    for name in "any", "all", "amax", "amin", "sum", "prod":
        alone, listed = (getattr(sg.ones(shape, dtype=dtype), name)() for shape in ((), (1,)))
        assert (alone.dtype, alone.item()) == (listed.dtype, 1), name


def test_flags_are_bools_and_unset_sizes_may_be_named():
    with pytest.raises(sg.TypeError, match="dropout: training"):
        F.dropout(sg.ones(1), 0.5, None)
    assert sg.Tensor.sum(self=sg.ones(2, size=None)).item() == 2


def test_squeeze_refuses_a_size_that_the_meta_device_does_not_know():
    x = sg.empty(3, 1, device="meta")
    picked = x[x[:, 0] > 0]
    assert picked.squeeze(1).ndim == 1
    with pytest.raises(sg.DeviceError, match="depends on values"):
        picked.squeeze()
