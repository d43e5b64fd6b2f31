"""Backward gives the gradient of what forward read, or raises, whoever writes in between."""

import numpy as np
import pytest

import sievegrad as sg
from sievegrad.nn import functional


def test_a_reused_buffer_is_noticed():
    w, batch = sg.ones(100, requires_grad=True), np.arange(100, dtype="f4")
    loss = (w * sg.from_numpy(batch)).sum()
    batch[[3, 11]] = batch[[11, 3]]
    with pytest.raises(sg.Error, match="changed in place"):
        loss.backward()
    assert w.grad is None


@pytest.mark.parametrize("lend", [sg.Tensor.numpy, np.from_dlpack])
@pytest.mark.parametrize("before_forward", [True, False])
@pytest.mark.parametrize("kept", [True, False])
def test_a_write_to_what_we_lent_is_noticed(lend, before_forward, kept):
    w, x = sg.ones(3, requires_grad=True), sg.ones(3)
    array = lend(x) if before_forward else None
    loss = (w * x).sum()
    array = array if before_forward else lend(x)
    array[1] = 5
    if not kept:
        del array
    with pytest.raises(sg.Error, match="changed in place"):
        loss.backward()


@pytest.mark.parametrize("writer", ["hook", "function", "preconditioner"])
def test_a_write_during_backward_is_noticed(writer):
    w, batch = sg.ones(3, requires_grad=True), np.ones(3, "f4")

    def spoil(grad):
        batch[1] = 5
        return grad

    class Spoiling(sg.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.clone())
        backward = staticmethod(lambda ctx, grad: spoil(grad))

    y = (w * sg.from_numpy(batch)).exp()
    if writer == "hook":
        y.register_hook(spoil)
    elif writer == "function":
        y = Spoiling.apply(y)
    else:
        steps = [lambda r: r]
        a = sg.eye(3).to_sparse_csr()
        y = sg.linalg.solve(a, y, method="cg", preconditioner=lambda r: steps[-1](r))
        steps.append(spoil)
    with pytest.raises(sg.Error, match="changed in place"):
        y.sum().backward()


@pytest.mark.parametrize("change", ["one element", "two halves swapped"])
def test_a_change_to_a_large_operand_is_noticed(change):
    batch = np.arange(1 << 20, dtype="f4").reshape(2, -1)
    loss = (sg.ones(1, requires_grad=True) * sg.from_numpy(batch)).sum()
    loss.backward(retain_graph=True)
    if change == "one element":
        batch[-1, -1] = 0
    else:
        batch[:] = batch[::-1].copy()
    with pytest.raises(sg.Error, match="changed in place"):
        loss.backward()


def test_reads_and_writes_elsewhere_are_no_error():
    w, table, x = sg.ones(3, requires_grad=True), np.ones((3, 2), "f4"), sg.ones(3)
    earlier = (w * x).sum()
    lent = x.numpy()
    earlier.backward(retain_graph=True)
    lent += 1
    y = (w * x * sg.from_numpy(table[:, 0]).expand(2, 3)).exp()
    table[:, 1] = y.detach().numpy().sum()
    del lent
    y.log().sum().backward()
    assert w.grad.tolist() == pytest.approx([5, 5, 5])


USES = {
    "index": lambda w, i, x: w[i],
    "index_select": lambda w, i, x: w.index_select(1, i),
    "gather": lambda w, i, x: w.gather(1, i[:, None]),
    "index_add": lambda w, i, x: x.index_add(0, i, w),
    "embedding": lambda w, i, x: functional.embedding(i, w),
    "cross_entropy": lambda w, i, x: functional.cross_entropy(w, i, weight=x[0]),
    "mse_loss": lambda w, i, x: functional.mse_loss(w, x),
    "logits": lambda w, i, x: functional.binary_cross_entropy_with_logits(w, x),
    "linear": lambda w, i, x: functional.linear(x, w.to_sparse_csr()),
    "layer_norm": lambda w, i, x: functional.layer_norm(w, (3,), x[0]),
    "attention": lambda w, i, x: functional.scaled_dot_product_attention(w, x, x),
    "solve": lambda w, i, x: sg.linalg.solve(x, w),
}


@pytest.mark.parametrize("name", USES)
def test_no_operation_reads_a_changed_operand(name):
    def gradient(changes):
        random = np.random.default_rng(0)
        w, i, x = sg.tensor(random.random((3, 3))), np.array([0, 2, 2]), random.random((3, 3))
        loss = USES[name](w.requires_grad_(), sg.from_numpy(i), sg.from_numpy(x)).sin().sum()
        if changes:
            i[:], x[:] = [1, 1, 0], random.random((3, 3))
        return sg.autograd.grad(loss, w)[0].tolist()

    want = gradient(False)
    try:
        assert gradient(True) == want
    except sg.Error as error:
        assert "changed in place" in str(error)
