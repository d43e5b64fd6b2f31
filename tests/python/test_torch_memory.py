"""Nothing that PyTorch does to its own tensors spoils ours."""

import gc
import weakref

import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse .* beta state", "ignore:Sparse invariant", "ignore:.*prototype"
)

ROUTES = {
    "from_torch": sg.from_torch,
    "from_dlpack": sg.from_dlpack,
    "from_numpy": lambda t: sg.from_numpy(t.numpy()),
}
MOVES = {
    "share_memory_": lambda t: t.share_memory_(),
    "set_": lambda t: t.set_(torch.zeros(1)),
    "data": lambda t: setattr(t, "data", torch.zeros(1)),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("route", ROUTES)
def test_memory_outlives_a_move_of_its_source(route, move):
    source = torch.zeros(1000)
    x, again = ROUTES[route](source[1:]), ROUTES[route](source)
    source += 1
    MOVES[move](source)
    litter = [torch.full((1000,), 7.0) for _ in range(20)]
    assert x.sum() == 999 and again.sum() == 1000 and litter


def test_the_source_outlives_our_tensor_and_is_then_freed():
    source = torch.ones(1000)
    sg.from_torch(source).mul_(2)
    owner = weakref.ref(source.untyped_storage()._sievegrad_owner)
    view = source[1:]
    del source
    gc.collect()
    assert view.sum() == 1998 and owner() is not None
    del view
    assert owner() is None


def test_memory_that_processes_share_stays_so():
    source = torch.zeros(3).share_memory_()
    sg.from_torch(source).add_(1)
    assert source.is_shared() and source.sum() == 3


@pytest.mark.parametrize("route", ["from_torch", "from_dlpack"])
def test_awkward_memory_is_read_rightly(route):
    plain = torch.tensor([1.0, 2, 3])
    odd = torch.frombuffer(bytearray(1) + plain.numpy().tobytes(), dtype=plain.dtype, offset=1)
    negated = torch.complex(plain, -plain).conj().imag
    for source in odd, negated, plain.expand(2, 3), plain.unfold(0, 2, 1), plain[:0]:
        assert (2 * ROUTES[route](source)).tolist() == (2 * source).tolist()


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_pytorch_may_change_the_pattern_of_what_it_shares(layout):
    source, other = (x.to_sparse(layout=layout) for x in (torch.eye(2), 5 - 5 * torch.eye(2)))
    x = sg.from_torch(source)
    for theirs in source, x.to_torch():
        theirs.copy_(other)
        theirs.add_(torch.ones(2, 2).to_sparse(layout=layout))
        assert theirs.to_dense().tolist() == [[1, 6], [6, 1]]
    assert x.to_dense().tolist() == [[1, 0], [0, 1]]


def test_pytorch_gets_contiguous_values():
    a = sg.ones(2, 2).to_sparse_csr().with_values(sg.arange(8.0)[::2])
    assert a.to_torch().sum(1, keepdim=True).to_dense().tolist() == [[2], [10]]


@pytest.mark.parametrize("layout", [torch.strided, torch.sparse_coo, torch.sparse_csr])
def test_a_masked_tensor_keeps_its_mask(layout):
    parts = torch.tensor([[1.0, 0], [2, 3]]), torch.tensor([[True, False], [True, True]])
    if layout != torch.strided:
        parts = [x.to_sparse(layout=layout) for x in parts]
    x = sg.from_torch(torch.masked.masked_tensor(*parts))
    assert x.to_dense().tolist() == [[1, None], [2, 3]]


def test_tensors_without_plain_memory_are_refused():
    freed = torch.ones(3)
    freed.untyped_storage().resize_(0)
    for source in freed, torch.ones(1, device="meta"), torch.nested.nested_tensor([torch.ones(1)]):
        with pytest.raises(sg.Error, match="from_torch"):
            sg.from_torch(source)
