import gc
from dataclasses import astuple

import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional as F


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_stored_figures_stand_beside_dense_ones(device):
    model = nn.Sequential(
        nn.SparseLinear(100, 20, sparsity=0.9), nn.ReLU(), nn.Linear(20, 3, bias=False)
    ).to(device)
    found = sg.summary(model, sg.ones(5, 100, device=device))
    stored_bytes = 4 * (200 + 200 + 21 + 20)
    assert list(map(astuple, found.layers)) == [
        ("0", 220, 2020, stored_bytes, 8080, 2 * 5 * 200, 2 * 5 * 2000, [(5, 20)]),
        ("2", 60, 60, 240, 240, 600, 600, [(5, 3)]),
    ]
    assert astuple(found.total) == ("", 280, 2080, stored_bytes + 240, 8320, 2600, 20600, [(5, 3)])
    assert str(found).splitlines() == [
        "layer  output   parameters   dense    bytes    dense  FLOPs   dense",
        "0      [5, 20]         220  2.02 k  1.76 kB  8.08 kB    2 k    20 k",
        "2      [5, 3]           60      60    240 B    240 B    600     600",
        "total  [5, 3]          280  2.08 k     2 kB  8.32 kB  2.6 k  20.6 k",
    ]


def quarter(*shape):
    return sg.sparse.random(shape, 0.25, layout=sg.sparse_coo, device="meta")


def ones(*shape):
    return sg.ones(shape, device="meta")


def attend(**options):
    return F.scaled_dot_product_attention(ones(3, 4, 2), ones(3, 4, 2), ones(3, 4, 5), **options)


@pytest.mark.parametrize(
    "function, stored, dense",
    [
        (lambda: quarter(3, 4, 8) @ ones(8, 5), 120, 480),
        (lambda: sg.addmm(ones(5), quarter(4, 8), ones(8, 5)), 40, 160),
        (lambda: sg.sparse.mm(quarter(4, 8), ones(8, 5), "mean"), 40, 160),
        (lambda: sg.sparse.sampled_addmm(quarter(4, 8), ones(4, 5), ones(5, 8)), 40, 160),
        (lambda: sg.einsum("ij,jk->ik", ones(4, 8), ones(8, 5)), 160, 160),
        (lambda: F.conv2d(ones(1, 4, 5, 5), quarter(6, 2, 3, 3), groups=2), 243, 972),
        (lambda: sg.sparse.scatter_mm(ones(2, 4, 4), ones(3, 4, 5), [[0, 1, 2]], 7), 80, 80),
        (attend, 3 * 16 * 7, 3 * 16 * 7),
        (lambda: attend(is_causal=True), 3 * 10 * 7, 3 * 16 * 7),
    ],
)
def test_multiply_adds_of_each_product(function, stored, dense):
    total = sg.summary(Calling(function), ()).total
    assert (total.flops, total.dense_flops) == (2 * stored, 2 * dense)


def test_an_unknown_count_is_not_guessed():
    found = sg.summary(nn.Linear.from_weight(ones(4, 8).to_sparse_csr()), ones(2, 8))
    assert astuple(found.total)[1:7] == (None, 32, None, 128, None, 128) and "?" in str(found)


def test_work_on_an_unknown_count_of_edges_is_unknown():
    found = sg.summary(
        Calling(lambda a: ones(4, 8)[a.indices()[0]] @ ones(8, 2)), ones(4, 4).to_sparse()
    )
    assert found.total.flops is found.total.dense_flops is None


def test_work_after_the_edges_are_summed_is_known_again():
    edges = Calling(lambda a: ones(4, 8)[a.indices()[0]].sum(0) @ ones(8, 2))
    assert sg.summary(edges, ones(4, 4).to_sparse()).total.flops == 2 * 16


def test_a_tied_weight_is_stored_once_and_used_twice():
    table = nn.Embedding(10, 4)
    found = sg.summary(nn.Sequential(table, nn.Linear.from_weight(table.weight)), sg.tensor([1]))
    assert [(row.parameters, row.flops) for row in found.layers] == [(40, 0), (0, 80)]


def test_the_model_is_left_as_it_was():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout().eval())
    found = sg.summary(model, {"input": sg.randn(4, 3)})
    assert found.total.parameters == 6 and found.total.bytes >= 4 * 12
    with pytest.raises(sg.ShapeError):
        sg.summary(model, sg.randn(4, 5))
    assert [m.training for m in model.modules()] == [True, True, False]
    assert model[0].running_mean.tolist() == [0] * 3 and "forward" not in vars(model)


def test_a_trillion_parameters_take_no_memory():
    gc.collect()  # What earlier tests left would otherwise be freed on the way.
    sg.reset_peak_memory_stats()
    width, options = 25_600, {"sparsity": 0.9, "batch_first": True, "device": "meta"}
    layers = (nn.TransformerEncoderLayer(width, 200, 4 * width, **options) for _ in range(128))
    total = sg.summary(nn.Sequential(*layers), ones(8, 2048, width)).total
    assert total.dense_parameters == 128 * (12 * width**2 + 13 * width) > 10**12
    assert total.parameters == 128 * (12 * width**2 // 10 + 13 * width)
    assert sg.memory_stats()["peak"] == sg.memory_stats()["allocated"]
