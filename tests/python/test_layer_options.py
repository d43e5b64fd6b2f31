"""Masks, `inplace` and collation mean what they do in PyTorch."""

from collections import namedtuple

import numpy as np
import pytest

import sievegrad as sg
from sievegrad import nn
from sievegrad.utils.data import DataLoader, TensorDataset

FORMS = {
    "strided": lambda mask: mask,
    "coo": lambda mask: mask.to_sparse(),
    "csr": lambda mask: mask.to_sparse_csr(),
    "blocks": lambda mask: mask.to_sparse_bsr((2, 2)),
    "masked": lambda mask: sg.masked.as_masked_tensor(sg.ones_like(mask), mask),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(4, 4), (6, 4, 4)])
def test_attend_means_the_same_in_every_layout_and_joins_the_other_masks(form, shape, device):
    attention = nn.MultiheadAttention(4, 2, device=device)
    x = sg.randn(4, 3, 4, device=device)
    seen = sg.rand(shape, device=device) < 0.7
    excluded, padding = sg.rand(4, 4, device=device) < 0.2, sg.rand(3, 4, device=device) < 0.2
    added = sg.randn(4, 4, device=device)
    for mask, whole in [
        (None, ~seen),
        (excluded, ~seen | excluded),
        (added, sg.where(seen, added, -float("inf"))),
    ]:
        for causal in False, True:
            options = {"key_padding_mask": padding, "is_causal": causal}
            found = attention(x, x, x, attn_mask=mask, attend=FORMS[form](seen), **options)
            expected = attention(x, x, x, attn_mask=whole, **options)
            for ours, theirs in zip(found, expected, strict=True):
                assert ours.to_dense().allclose(theirs, atol=1e-5)


@pytest.mark.parametrize("form", ["coo", "csr", "masked"])
@pytest.mark.parametrize("name", ["src_mask", "src_key_padding_mask"])
def test_masks_that_exclude_must_be_plain_and_strided(form, name):
    layer, mask = nn.TransformerEncoderLayer(4, 2, 4), sg.ones(4, 4, dtype=sg.bool).tril()
    with pytest.raises(sg.LayoutError, match="attend="):
        layer(sg.randn(4, 4, 4), **{name: FORMS[form](mask)})
    with pytest.raises(sg.DTypeError, match="attend"):
        layer(sg.randn(4, 4, 4), attend=FORMS[form](mask).float())


@pytest.mark.parametrize("form", ["strided", "csr", "masked"])
@pytest.mark.parametrize("kind", [nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.Dropout])
def test_inplace_writes_the_same_values_and_keeps_the_gradient(kind, form):
    start, present = sg.randn(4, 4), sg.rand(4, 4) < 0.7
    results = []
    for inplace in False, True:
        sg.manual_seed(1)
        leaf = start.clone().requires_grad_()
        x = leaf * 2
        if form != "strided":
            x = x.to_sparse_csr() if form == "csr" else sg.masked.as_masked_tensor(x, present)
        y = kind(inplace=inplace)(x)
        assert (y is x) == inplace
        y.square().sum().backward()
        results.append((y.to_dense().tolist(), leaf.grad.tolist()))
    assert results[0] == results[1]


def test_dropout_in_place_leaves_its_input_in_evaluation():
    x = sg.ones(3, requires_grad=True)
    assert nn.Dropout(inplace=True).eval()(x) is x


def batch_of(examples):
    return next(iter(DataLoader(examples, len(examples))))


@pytest.mark.parametrize(
    "numbers, dtype",
    [
        ([0.1, 1700000000.5], sg.float64),
        ([1, 0.1], sg.float64),
        ([2**62 + 1, -1], sg.int64),
        ([True, False], sg.bool),
        ([np.float32(0.5), np.float32(2)], sg.float32),
        ([np.float32(0.5), 2**24 + 1], sg.float64),
        ([sg.tensor(0.5), 0.1], sg.float64),
    ],
)
def test_numbers_are_collated_exactly(numbers, dtype):
    batch = batch_of([{"x": [number]} for number in numbers])["x"][0]
    assert (batch.dtype, batch.tolist()) == (dtype, numbers)


def test_text_and_named_tuples_are_collated_as_they_are():
    pair = namedtuple("Pair", "name size")
    batch = batch_of([pair("a", 1), pair("b", 2)])
    assert (batch.name, batch.size.tolist()) == (["a", "b"], [1, 2])


def test_examples_that_would_lose_something_are_refused():
    for examples in [2**53 + 1, 0.5], [2**63, 1], [2**70], [{"a": 1}, {"a": 1, "b": 2}]:
        with pytest.raises(sg.Error, match="collate_fn"):
            batch_of(examples)
    with pytest.raises(sg.Error, match="lengths"):
        TensorDataset(sg.ones(2), sg.ones(3))
