"""A wrong call gives a short TypeError that names the function and the argument."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional as F

X = sg.eye(2)
SCIPY = scipy.sparse.eye_array(2, format="csr")


def complaint(call):
    with pytest.raises(TypeError) as caught:
        call()
    assert len(str(caught.value)) < 250 and "\n" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: F.softmax(X, dim=1, temperature=2), "softmax: temperature"),
        (lambda: X.softmax(1, axes=1), "softmax: axes (dim,"),
        (lambda: X.softmax(), "softmax: missing dim"),
        (lambda: X.softmax(0, dim=1), "softmax: multiple dim"),
        (lambda: X.relu(1), "relu: many"),
        (lambda: X.sum(0, 1), "sum: keepdim bool int"),
        (lambda: X.topk(sg.tensor(1.5)), "topk: k int Tensor"),
        (lambda: X.transpose(np.float32(0.5), 1), "transpose: dim0 float32"),
        (lambda: X.masked_fill(X > 0, "zero"), "masked_fill: value str"),
        (lambda: X.reshape(2.0, 2), "reshape: sizes float"),
        (lambda: X.to(5), "to: target int"),
        (lambda: X.to(sg.int64, dtype=sg.int32), "to: twice"),
        (lambda: sg.zeros(2, dtype="float32"), "zeros: dtype str"),
        (lambda: sg.zeros(2, size=(2,)), "zeros: twice"),
        (lambda: sg.tensor([1], dtype=np.float32), "tensor: dtype"),
        (lambda: sg.tensor(["1"]), "tensor: data str"),
        (lambda: sg.max([1, 2]), "max: input list sievegrad.tensor"),
        (lambda: sg.sort(X, "rows"), "sort: dim str"),
        (lambda: sg.cat([X, np.eye(2)]), "cat: tensors from_numpy"),
        (lambda: sg.sparse_csr_tensor([0], [], [], shape=(0, 0)), "sparse_csr_tensor: shape"),
        (lambda: sg.sparse.spdiags([[1]], X, (1, 1)), "spdiags: diagonals list"),
        (lambda: sg.tensor(SCIPY), "tensor: from_scipy"),
        (lambda: sg.linalg.solve(SCIPY, X), "solve: from_scipy"),
        (lambda: sg.linalg.Solver(X).solve(np.ones(2)), "Solver.solve: from_numpy"),
        (lambda: X * SCIPY, "__mul__: from_scipy"),
        (lambda: X.to_sparse_csr() @ np.eye(2), "__matmul__: from_numpy"),
        (lambda: np.eye(2) @ X, "from_numpy"),
        (lambda: setattr(X, "grad", np.eye(2)), "grad: from_numpy"),
        (lambda: setattr(X, "requires_grad", "no"), "requires_grad: bool str"),
        (lambda: nn.Parameter(np.eye(2)), "Parameter: data from_numpy"),
        (lambda: nn.Linear(2, 2)(np.eye(2)), "Linear: input from_numpy"),
        (lambda: nn.ReLU()(np.eye(2)), "ReLU: input from_numpy"),
        (lambda: nn.Flatten()([1.0]), "Flatten: input list"),
        (lambda: nn.Linear(2.5, 2), "Linear: in_features float"),
        (lambda: nn.Linear(2, 2, dtype="float32"), "Linear: dtype str"),
        (lambda: sg.io.read_edges("unread", nodes=np.float32(2.5)), "read_edges: nodes float32"),
        (lambda: nn.Conv2d(1, 1, 1, strides=2), "Conv2d: strides"),
        (lambda: nn.MSELoss(size_average=True), "MSELoss: size_average"),
    ],
)
def test_the_error_names_the_function_and_the_argument(call, words):
    error = complaint(call)
    assert isinstance(error, sg.Error)
    assert [word for word in words.split() if word not in str(error)] == []


def test_every_public_function_and_method_names_an_unknown_keyword():
    spaces = sg, sg.sparse, sg.linalg, sg.masked, sg.io, sg.cuda, F, nn.init, nn.attention
    functions = {name: getattr(space, name) for space in spaces for name in space.__all__}
    functions |= {name: getattr(X, name) for name in vars(sg.Tensor) if not name.startswith("_")}
    for function in filter(inspect.isroutine, functions.values()):
        if inspect.isfunction(function) and "**" in str(inspect.signature(function)):
            continue  # It misses its other arguments first.
        assert "colour" in str(complaint(lambda: function(colour=1))), function  # noqa: B023


def test_an_integer_that_is_too_large_is_not_blamed_on_its_type():
    with pytest.raises(sg.ValueError, match=f"dim is {2**70}, which is out of range"):
        X.softmax(2**70)
    with pytest.raises(sg.ValueError, match=f"max_bytes is {2**70}, which is out of range"):
        sg.io.set_limits(max_bytes=2**70)


def test_an_operator_leaves_unknown_operands_their_turn():
    class Unit:
        def __rmul__(self, other):
            return "scaled"

    assert X * Unit() == "scaled" and (X == "eye") is False


def test_an_error_in_the_users_own_function_passes_unchanged():
    def broken(x):
        raise AttributeError("mine")

    with pytest.raises(AttributeError, match="mine"):
        sg.export.export(broken, (X,))


def test_wrapped_functions_keep_their_signatures_and_can_be_pickled():
    assert list(inspect.signature(sg.tensor).parameters)[:2] == ["data", "dtype"]
    assert pickle.loads(pickle.dumps(sg.tensor)) is sg.tensor
