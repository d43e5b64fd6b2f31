"""What one thread sets, draws or borrows for a while does not reach the others."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sievegrad as sg
from sievegrad.sparse import check_sparse_tensor_invariants


@pytest.fixture
def elsewhere():
    """Calls a function on another thread, which is the same one each time."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def test_a_block_turns_index_checks_off_for_its_own_thread(elsewhere):
    unchecked = check_sparse_tensor_invariants(False)
    with unchecked:
        with pytest.raises(IndexError):
            elsewhere(sg.sparse_coo_tensor, [[3]], [1.0], (2,))
        elsewhere(unchecked.__enter__)
    assert unchecked.is_enabled() and not elsewhere(unchecked.is_enabled)
    elsewhere(unchecked.__exit__)
    assert unchecked.is_enabled() and elsewhere(unchecked.is_enabled)


def test_threads_may_share_one_no_grad(elsewhere):
    block = sg.no_grad()
    elsewhere(sg.set_grad_enabled, False)
    with block:
        elsewhere(block.__enter__)
    elsewhere(block.__exit__)
    assert sg.is_grad_enabled() and not elsewhere(sg.is_grad_enabled)


def test_gradcheck_repeats_its_own_draws_and_nobody_elses(elsewhere):
    theirs = []

    def dropped(x):
        theirs.append(elsewhere(sg.rand, 4).tolist())
        return sg.nn.functional.dropout(x, 0.5)

    assert sg.autograd.gradcheck(dropped, sg.ones(8, dtype=sg.float64, requires_grad=True))
    assert len(theirs) > 2 and len(set(map(tuple, theirs))) == len(theirs)


def test_overlapping_functional_calls_are_refused_and_leave_the_module_whole(elsewhere):
    layer, x = sg.nn.Linear(2, 2), sg.ones(2)
    before = layer(x)

    def call(value):
        return sg.func.functional_call(layer, {"weight": sg.full((2, 2), value)}, x)

    with (
        layer.register_forward_hook(lambda *_: elsewhere(call, 2.0)),
        pytest.raises(sg.Error, match="another thread is in a functional_call"),
    ):
        call(1.0)
    assert sg.equal(layer(x), before) and layer.weight.requires_grad
    assert sg.equal(elsewhere(call, 0.0), layer.bias)


def test_overlapping_summaries_are_right_and_leave_the_model_whole():
    first_entered, second_entered, first_ended = (threading.Event() for _ in range(3))

    class Waiting(sg.nn.Linear):
        def forward(self, x):
            if first_entered.is_set():
                second_entered.set()
                first_ended.wait()
            else:
                first_entered.set()
                second_entered.wait(0.2)  # It would come in now, were it let in.
            return super().forward(x)

    model = Waiting(4, 2)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(sg.summary, model, sg.ones(1, 4))]
        first_entered.wait()
        runs.append(pool.submit(sg.summary, model, sg.ones(1, 4)))
        runs[0].add_done_callback(lambda _: first_ended.set())
    assert [run.result().total.flops for run in runs] == [16, 16]
    assert model.training and "forward" not in vars(model)
