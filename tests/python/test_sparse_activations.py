"""Top-k codes, bags of embeddings, and the steps around a sparse model's training."""

import copy

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn, sparsity
from sievegrad.nn import functional


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dtype", [sg.float32, sg.float64, sg.bfloat16, sg.int32])
@pytest.mark.parametrize(("shape", "k"), [((5, 900), 7), ((3, 700), 300), ((40, 8), 2)])
def test_topk_is_the_start_of_a_stable_sort(shape, k, dtype, largest, device):
    x = (sg.randn(shape, device=device) * 20).round().to(dtype)
    if dtype != sg.int32:
        x[0, 5], x[1, 3], x[1, 2] = np.nan, np.inf, -np.inf
    wanted = x.sort(descending=largest).indices[:, :k]
    assert x.topk(k, largest=largest).indices.equal(wanted)
    assert x.t().topk(k, 0, largest).indices.equal(wanted.t())


def test_linear_topk_of_a_batch_of_sequences_decodes_as_the_dense_spelling(device):
    x, w, b = (sg.randn(s, device=device).double() for s in ((3, 50, 6), (300, 6), (300,)))
    results = []
    for is_sparse in True, False:
        leaves = [leaf.clone().requires_grad_() for leaf in (x, w, b)]
        scores = functional.linear(*leaves)
        dense = scores * (scores >= scores.topk(4).values[..., -1:])
        codes = sg.sparse.linear_topk(*leaves, 4) if is_sparse else dense
        y = codes.relu() @ leaves[1]
        results.append([y, *sg.autograd.grad(y.sin().sum(), leaves)])
    for ours, theirs in zip(*results, strict=True):
        assert ours.allclose(theirs)


def test_linear_topk_picks_alike_on_any_count_of_threads():
    x, w = sg.randn(100, 40).round(), sg.randn(5000, 40).round()
    before, picks = sg.get_num_threads(), []
    for threads in 1, 3:
        sg.set_num_threads(threads)
        picks.append(sg.sparse.linear_topk(x, w, None, 9).col_indices())
    sg.set_num_threads(before)
    assert picks[0].equal(picks[1])
    assert picks[0].equal(sg.sparse.topk(x @ w.t(), 9).col_indices())


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_padded_batch_of_bags_is_the_list_of_them(mode, device):
    bags = nn.EmbeddingBag(9, 3, mode=mode, device=device)
    words = [sg.tensor(w, dtype=sg.int64, device=device) for w in ([4, 1, 1], [], [8])]
    padded = bags(sg.masked.pad_sequence(words))
    listed = bags(sg.cat(words), sg.tensor([0, 3, 3], device=device))
    assert padded.get_mask()[:, 0].tolist() == [True, False, True]
    assert padded.to_tensor(0).allclose(listed)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_sparse_gradient_holds_the_rows_of_the_bags(mode, device):
    bags = nn.EmbeddingBag(50, 2, mode=mode, sparse=True, padding_idx=-1, device=device)
    bags(sg.tensor([[7, 49, 7], [3, 20, 49]], device=device)).sum().backward()
    assert bags.weight.grad.indices().tolist() == [[3, 7, 20]]


def test_indices_past_the_last_offset_are_in_no_bag():
    table = sg.eye(3).requires_grad_()
    y = functional.embedding_bag(
        sg.tensor([0, 1, 2]), table, sg.tensor([0, 2]), mode="sum", include_last_offset=True
    )
    y.sum().backward()
    assert y.tolist() == [[1, 1, 0]] and table.grad[:, 0].tolist() == [1, 1, 0]


def test_a_pretrained_table_is_frozen():
    bags = nn.EmbeddingBag.from_pretrained(sg.eye(3), mode="sum", padding_idx=1)
    assert bags(sg.tensor([[0, 1, 0]])).tolist() == [[2, 0, 0]] and not bags.weight.requires_grad


def test_a_mean_of_halves_does_not_overflow():
    table = sg.full((2, 1), 60000, dtype=sg.float16)
    assert functional.embedding_bag(sg.tensor([[0, 1, 0]]), table).item() == 60000


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([1, 2], "must be 0"), ([0, 3, 2], r"offsets\[2\]"), ([0, 9], r"offsets\[1\] is 9")],
)
def test_bad_offsets_are_named(offsets, message):
    with pytest.raises(sg.Error, match=message):
        functional.embedding_bag(sg.tensor([0, 1, 0]), sg.randn(2, 2), sg.tensor(offsets))


@pytest.mark.parametrize("rule", [sg.optim.SGD, sg.optim.Adagrad, sg.optim.SparseAdam])
def test_many_rows_are_stepped_as_their_dense_gradient_would_be(rule):
    start, words = sg.randn(900, 700), sg.randint(0, 900, (100, 8))
    tables = [nn.Parameter(start.clone()) for _ in range(2)]
    for table, sparse in zip(tables, (True, False), strict=True):
        optimizer = rule([table], lr=0.1)
        for _ in range(2):
            optimizer.zero_grad()
            functional.embedding_bag(words, table, mode="sum", sparse=sparse).sum().backward()
            optimizer.step()
    assert tables[0].equal(tables[1]) and not tables[0].equal(start)


def trained(model, optimizer):
    for _ in range(2):
        optimizer.zero_grad()
        model(sg.ones(2, 8)).square().sum().backward()
        optimizer.step()


def test_training_goes_on_after_densify_with_the_same_optimizer():
    model = nn.Sequential(nn.SparseLinear(8, 4, sparsity=0.75), nn.Linear(4, 2))
    optimizer = sg.optim.Adam(model.parameters())
    trained(model, optimizer)
    before = model[0].weight.detach().to_dense()
    sparsity.densify(model)
    assert model[0].weight.equal(before)
    trained(model, optimizer)
    assert model[0].weight.count_nonzero() == 32


@pytest.mark.parametrize("layout", [sg.sparse_coo, sg.sparse_csc, sg.sparse_semi_structured])
def test_rewind_keeps_the_pattern_and_changes_nothing_if_it_fails(layout):
    model = nn.Sequential(nn.Linear(8, 4), nn.Linear(4, 4))
    early = copy.deepcopy(model.state_dict())
    trained(model, sg.optim.SGD(model.parameters(), lr=0.1))
    sparsity.sparsify(model, 0.5, layout=layout)
    late = model[0].weight.detach().clone()
    with pytest.raises(sg.ShapeError, match=r"1\.weight"):
        sparsity.rewind(model, early | {"1.weight": sg.zeros(3, 4)})
    assert model[0].weight.to_dense().equal(late.to_dense())
    sparsity.rewind(model, early)
    assert model[0].weight.layout == layout
    assert model[0].weight.to_dense().equal(early["0.weight"] * (late.to_dense() != 0))
    assert model[1].bias.equal(early["1.bias"])
