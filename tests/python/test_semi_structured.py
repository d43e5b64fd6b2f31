import copy
import pickle

import numpy as np
import pytest

import sievegrad as sg


def pruned(*shape, **options):
    return sg.sparsity.prune(sg.randn(*shape), 0.5, layout=sg.sparse_semi_structured, **options)


@pytest.mark.parametrize("transposed", [False, True])
def test_copies_keep_the_layout(transposed):
    w = pruned(8, 8).t() if transposed else pruned(8, 8)
    for back in pickle.loads(pickle.dumps(w)), copy.deepcopy(w), sg.from_parts(*sg.to_parts(w)):
        assert back.layout == sg.sparse_semi_structured
        assert back.to_dense().tolist() == w.to_dense().tolist()
    assert "layout=sparse_semi_structured" in repr(w)


def test_scipy_gets_csr():
    pytest.importorskip("scipy")
    w = pruned(3, 8).t()
    assert w.to_scipy().format == "csr"
    np.testing.assert_array_equal(w.to_scipy().toarray(), w.to_dense().numpy())


def test_a_transposable_pattern_has_two_of_four_both_ways():
    kept = pruned(12, 16, transposable=True).to_dense().numpy() != 0
    assert (kept.reshape(-1, 4).sum(1) == 2).all() and (kept.T.reshape(-1, 4).sum(1) == 2).all()


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_a_sparsified_model_trains_and_resumes(name):
    model = sg.nn.Sequential(sg.nn.Linear(8, 4), sg.nn.Tanh(), sg.nn.Linear(4, 1))
    weights = sg.sparsity.sparsify(model, 0.5, layout=sg.sparse_semi_structured)
    optimizer, x = getattr(sg.optim, name)(model.parameters(), lr=0.02), sg.randn(16, 8)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        (loss := (model(x) - 1).square().mean()).backward()
        sg.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        losses.append(loss.item())
        states = pickle.loads(pickle.dumps((model.state_dict(), optimizer.state_dict())))
        model.load_state_dict(states[0])
        optimizer.load_state_dict(states[1])
    assert losses[-1] < losses[0]
    assert [w.layout for w in weights] == [sg.sparse_semi_structured] * 2


def test_quantised_product():
    w, x = (pruned(5, 8) * 30).to(sg.int8), (sg.randn(3, 8) * 30).to(sg.int8)
    alpha, bias = sg.rand(5), sg.randn(5)
    y = sg.sparse.semi_structured_mm(w, x.t(), alpha=alpha, bias=bias, transpose_result=True)
    want = (x.float() @ w.float().to_dense().t()) * alpha + bias
    np.testing.assert_allclose(y.numpy(), want.numpy(), rtol=1e-6)
