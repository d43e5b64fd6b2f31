"""L-BFGS on patterns and masks, its state, and its errors."""

import math

import pytest

import sievegrad as sg
from sievegrad.optim import LBFGS

START = [-1.0, 0.5, 2.0, -0.3]


def vector(values=START, **options):
    return sg.tensor(values, dtype=sg.float64, **options)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def step(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        (value := loss()).backward()
        return value

    return optimizer.step(closure)


def searching(params, **options):
    return LBFGS(params, line_search_fn="strong_wolfe", **options)


def test_only_stored_and_present_entries_are_variables(device):
    plain = vector(device=device).requires_grad_()
    sparse = vector([[-1.0, 0], [0, 0.5]], device=device).to_sparse_csr().requires_grad_()
    data = vector([2.0, math.nan, -0.3], device=device)
    masked = sg.masked.masked_tensor(data, data == data, requires_grad=True)

    def joined():
        return sg.cat([sparse.values(), masked.get_data()[::2]])

    first, second = searching([plain], max_iter=4), searching([sparse, masked], max_iter=4)
    for _ in range(3):
        step(first, lambda: rosenbrock(plain))
        step(second, lambda: rosenbrock(joined()))
    assert sg.allclose(joined(), plain, 1e-9) and second.state[sparse]["s0"].nnz == 2


def test_a_table_with_a_sparse_gradient_and_an_unused_parameter_are_taken():
    table, idle = sg.nn.Embedding(5, 2, sparse=True), sg.ones(2, requires_grad=True)
    before = table.weight.detach().clone()
    step(searching([table.weight, idle]), lambda: (table(sg.tensor([1, 3])) - 2).square().sum())
    assert sg.allclose(table.weight[1::2], sg.tensor(2.0), 1e-4)
    assert sg.equal(table.weight[::2], before[::2]) and idle.tolist() == [1, 1]


def test_the_history_follows_a_new_pattern():
    weight = sg.sparse.random((4, 4), 0.5, dtype=sg.float64).requires_grad_()
    target, scales = sg.randn(4, 4).double(), sg.rand(4, 4).double() + 0.1
    optimizer = searching([weight], max_iter=3)

    def loss():
        return ((weight.to_dense() - target).square() * scales).sum()

    step(optimizer, loss)
    drop = sg.sparsity.smallest_entries(weight, 3)
    sg.sparsity.rewire(weight, drop, sg.sparsity.random_unstored(weight, 3))
    for _ in range(10):
        step(optimizer, loss)
    assert sg.allclose(weight, target.sparse_mask(weight), atol=1e-3)


def test_a_saved_state_goes_on_with_the_same_bits(tmp_path):
    x = vector(requires_grad=True)
    first = searching([x], max_iter=6, history_size=3)
    step(first, lambda: rosenbrock(x))
    sg.save(first.state_dict(), tmp_path / "state")
    y = x.detach().clone().requires_grad_()
    second = LBFGS([y])
    second.load_state_dict(sg.load(tmp_path / "state"))
    step(first, lambda: rosenbrock(x))
    step(second, lambda: rosenbrock(y))
    assert sg.equal(x, y) and first.state[x]["func_evals"] == second.state[y]["func_evals"]
    broken = first.state_dict()
    del broken["state"][0]["y1"]
    with pytest.raises(sg.Error, match="not whole"):
        second.load_state_dict(broken)


def test_the_search_backs_away_from_nan():
    x = vector([3.0], requires_grad=True)
    step(searching([x], lr=100), lambda: (x - x.log()).sum())
    assert x.item() == pytest.approx(1, abs=1e-3)


def test_an_error_in_the_closure_leaves_the_last_accepted_point():
    x, losses = vector(requires_grad=True), []
    optimizer = searching([x], max_iter=200)

    def loss():
        if len(losses) == 6:
            losses.append(math.inf)
            raise KeyboardInterrupt
        losses.append((value := rosenbrock(x)).item())
        return value

    with pytest.raises(KeyboardInterrupt):
        step(optimizer, loss)
    assert rosenbrock(x).item() in losses[1:] and optimizer.state[x]["n_iter"] > 1
    assert step(optimizer, loss).item() > rosenbrock(x).item()


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("one group", lambda x: LBFGS([{"params": [x]}, {"params": [vector()]}])),
        ("strong_wolfe", lambda x: LBFGS([x], line_search_fn="armijo")),
        ("history_size", lambda x: LBFGS([x], history_size=0)),
        ("whole number", lambda x: LBFGS([x], max_iter=2.5)),
        ("no effect", lambda x: LBFGS([{"params": [x], "weight_decay": 0.1}])),
        ("needs a closure", lambda x: LBFGS([x]).step()),
        ("return the loss", lambda x: LBFGS([x]).step(lambda: None)),
        ("meta", lambda x: LBFGS([x.detach().to("meta")]).step(lambda: 0)),
    ],
)
def test_bad_arguments_are_refused(message, call):
    with pytest.raises(sg.Error, match=message):
        call(vector(requires_grad=True))
