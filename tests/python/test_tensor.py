import numpy as np
import pytest

import sievegrad as sg

CUBE = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "key",
    [
        1, (1, -1), np.s_[:, 1:], np.s_[..., ::2], np.s_[None, 0, ..., None], np.s_[5:], (),
        [1, 0, -1], np.s_[:, np.array([[2, 0], [1, 1]])], np.s_[:, None, :, [3]], np.int64(1), [],
    ],
    ids=str,
)  # fmt: skip
def test_indexing_agrees_with_numpy(key, device):
    x = sg.tensor(CUBE, device=device, requires_grad=True)
    np.testing.assert_array_equal(x[key].numpy(force=True), CUBE[key], strict=True)
    x[key].sum().backward()
    counts = np.zeros_like(CUBE)
    np.add.at(counts, key, 1)
    assert x.grad.tolist() == counts.tolist()


@pytest.mark.parametrize(
    "key", [2, (0, 0, 0, 0), [2], [-3], 1.5, True, ([0, 1], [0, 1, 2]), (..., ...)]
)
def test_bad_indices_raise_index_error(key):
    with pytest.raises(IndexError) as caught:
        sg.tensor(CUBE)[key]
    assert isinstance(caught.value, sg.Error)


def test_assignment_and_augmented_assignment():
    x = sg.tensor([1.0, 2.0], requires_grad=True)
    y = same = sg.zeros(2, 2)
    y[0] += 5
    y[..., 1] = x
    y *= 2
    assert y is same and y.tolist() == [[10, 2], [0, 4]]
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_operators_take_numbers_and_arrays_on_either_side():
    x = sg.tensor([1.0, 4.0])
    assert (2 - x / 2).tolist() == [1.5, 0]
    assert (2**x % 3 + x // 3).tolist() == [2, 2]
    assert (np.float32(2) * x).tolist() == (np.array([2, 2]) * x).tolist() == [2, 8]
    assert ((x > 1) | ~(x == 1) & (x <= 4)).tolist() == [False, True]
    assert (x @ x).item() == 17 and 4 in x
    assert x.add(x, alpha=2).sub_(1, alpha=3).sqrt_().tolist() == [0, 3]
    with pytest.raises(TypeError):
        x + "1"


def test_python_protocols():
    x = sg.tensor([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == x.tolist() and len(x) == 2
    assert "abcde"[x[0, 1]] == "c" and float(x[1, 1]) == 4 and not sg.tensor(0)
    assert f"{sg.tensor(0.5):.2f}" == "0.50" and {x: 1}[x] == 1
    assert sg.tensor(2**62 + 1).item() == 2**62 + 1
    with pytest.raises(sg.ShapeError, match="not one element"):
        bool(x)


def test_constructors_choose_dtypes_as_pytorch_does():
    assert [sg.tensor(v).dtype for v in (1, 1.0, True, np.ones(1), [])] == [
        sg.int64, sg.float32, sg.bool, sg.float64, sg.float32,
    ]  # fmt: skip
    assert sg.tensor(0.1, dtype=sg.float64).item() == 0.1
    assert sg.zeros(2, 3).shape == sg.ones((2, 3)).shape == sg.randint(5, (2, 3)).shape == (2, 3)
    assert sg.arange(3).tolist() == sg.arange(0, 3, 1).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="not rectangular"):
        sg.tensor([[1], [2, 3]])
    with pytest.raises(ValueError, match="outside the range of int8"):
        sg.tensor([300], dtype=sg.int8)


def test_conversions_return_the_same_object_when_nothing_changes():
    x = sg.ones(2)
    assert x.to("cpu") is x.float() is x.contiguous() is x.coalesce() is x.requires_grad_() is x
    assert x.to(sg.ones(1).double()).dtype == sg.float64 and x.device == sg.device("cpu")
    assert x.to(copy=True).data_ptr() != x.data_ptr()


def test_max_along_a_dimension_sends_the_gradient_to_one_element():
    x = sg.tensor([[3.0, 1.0, 3.0], [0.0, float("-inf"), 5.0]], requires_grad=True)
    values, indices = x.max(1)
    assert (values.tolist(), indices.tolist()) == ([3, 5], [0, 2])
    assert sg.min(x, 0, keepdim=True).indices.tolist() == [[1, 1, 0]]
    values.sum().backward()
    assert x.grad.tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "amax", "amin", "argmax", "all"])
def test_reductions_agree_with_numpy(name):
    got = getattr(sg, name)(sg.tensor(CUBE), dim=1, keepdim=True)
    np.testing.assert_allclose(got.numpy(), getattr(np, name)(CUBE, 1, keepdims=True))


def test_spreads_and_norms():
    x = sg.tensor([3.0, -4.0])
    assert [x.var(), x.var(unbiased=False), x.std(correction=0)] == [24.5, 12.25, 3.5]
    assert [x.norm(), x.norm(1), x.norm(float("inf"))] == [5, 7, 4]


def test_view_refuses_to_copy():
    assert sg.ones(2, 3).view(-1).shape == (6,)
    with pytest.raises(RuntimeError, match="Use reshape"):
        sg.ones(2, 3).T.view(6)


def test_sparse_tensors_show_and_keep_their_structure(matrix):
    assert "values=[1, 2, 0]" in repr(matrix) and "nnz=3, layout=sparse_csr" in repr(matrix)
    assert (matrix.layout, matrix.T.layout, matrix.nnz) == (sg.sparse_csr, sg.sparse_csc, 3)
    assert matrix.to_sparse(layout=sg.sparse_csc).row_indices().tolist() == [0, 1, 0]
    assert sg.sparse_csc_tensor([0, 0, 1], [2], [1.0]).shape == (3, 2)
    assert sg.sparse_csr_tensor([0, 0], [], [], (1, 4)).nnz == 0
    assert sg.from_parts(*sg.to_parts(matrix)).values().tolist() == [1, 2, 0]
    with pytest.raises(RuntimeError, match=r"exp: .*to_dense\(\).*with_values\(\)"):
        matrix.exp()


def test_errors_are_also_the_builtins_that_users_expect(tmp_path):
    for builtin, call in [
        (ValueError, lambda: sg.ones(2) + sg.ones(3)),
        (RuntimeError, lambda: sg.ones(2).backward()),
        (RuntimeError, lambda: sg.zeros(2**25, 2**25)),
        (RuntimeError, lambda: sg.device("tpu")),
        (OSError, lambda: sg.io.read_idx(tmp_path / "missing\udcff")),
    ]:
        with pytest.raises(builtin) as caught:
            call()
        assert isinstance(caught.value, sg.Error)
