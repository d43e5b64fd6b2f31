"""Runs repeat, and the processes of one run draw different numbers."""

import subprocess
import sys

import pytest

import sievegrad as sg
from sievegrad.distributed import Communicator, DataParallel
from sievegrad.nn import functional as F

FORKS = """
    import os
    def in_child(work):
        if not (child := os.fork()):
            work()
            os._exit(0)
        os.waitpid(child, 0)
    def draw():
        print(sg.randint(2**62, ()).item(), flush=True)
"""


def test_children_and_grandchildren_differ_and_repeat(run_python):
    code = f"""{FORKS}
    for _ in range(2):
        for _ in range(2):
            in_child(lambda: (in_child(draw), in_child(draw), draw(), in_child(draw)))
        draw()
    """
    draws = run_python(code).split()
    assert len(draws) == len(set(draws)) == 18
    assert run_python(code).split() == draws


def test_a_fork_spares_the_parents_numbers_and_follows_its_seed(run_python):
    code = f"""{FORKS}
    for seed in 1, 1, 2:
        sg.manual_seed(seed)
        in_child(draw)
    draw()
    in_child(lambda: (sg.manual_seed(2), draw()))
    """
    first, again, other, parent, seeded = map(int, run_python(code).split())
    sg.manual_seed(2)
    assert first == again != other and parent == seeded == sg.randint(2**62, ()).item()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("first", ["import sievegrad", ""])
def test_the_workers_of_a_pool_differ_and_repeat(tmp_path, method, first):
    (script := tmp_path / "pool.py").write_text(f"""
import multiprocessing
{first}
def draw(results):
    import sievegrad as sg
    results.put(sg.randint(2**62, ()).item())
if __name__ == "__main__":
    context = multiprocessing.get_context("{method}")
    results = context.Queue()
    with context.Pool(2, draw, [results]):
        print(*sorted(results.get(timeout=100) for _ in range(2)))
""")
    draws, again = (subprocess.check_output([sys.executable, script]).split() for _ in range(2))
    assert len(set(draws)) == 2 and draws == again


class Alike(Communicator):
    """One of three ranks that all send the same."""

    size = 3

    def __init__(self, rank):
        self.rank = rank

    def start_sum(self, own):
        return lambda: own * 3

    def broadcast(self, data):
        return data

    def gather(self, data, counts):
        return sg.cat([data] * 3)


class Noise(sg.nn.Module):
    def forward(self, x):
        return x + sg.randn_like(x)


def attend(x, mask=None):
    return F.scaled_dot_product_attention(x[None], x[None], x[None], mask, dropout_p=0.5)


def on_each_rank(work):
    """The results without ranks, and then on each. They are seeded alike after the start."""
    results = []
    for rank in None, 0, 1, 2:
        parallel = rank is not None and DataParallel(sg.nn.Linear(2, 2), Alike(rank))
        sg.manual_seed(5)
        results.append(str(work(sg.eye(8) + 1).to_dense().tolist()))
        del parallel
    return results


@pytest.mark.parametrize(
    "work",
    [
        F.dropout,
        lambda x: F.dropout(x.to_sparse_csr()),
        attend,
        lambda x: attend(x, (x > 0).to_sparse_csr()),
        Noise(),
    ],
)
def test_ranks_draw_their_own_noise(work):
    alone, *ranks = on_each_rank(work)
    assert alone == ranks[0] and len(set(ranks)) == 3
    assert on_each_rank(work) == [alone, *ranks]


def test_ranks_that_are_seeded_alike_make_the_same_data_and_layers():
    assert len(set(on_each_rank(lambda x: sg.randn(8)[sg.randperm(8)]))) == 1
    assert len(set(on_each_rank(lambda x: sg.nn.SparseLinear(8, 8, sparsity=0.5).weight))) == 1
