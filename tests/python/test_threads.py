"""What one thread sets, draws or borrows for a while does not reach the others."""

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
