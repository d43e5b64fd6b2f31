"""The layers are thin classes over the C++ functions, and stay ordinary Python modules."""

from pathlib import Path

import pytest

import sievegrad as sg
from sievegrad import nn

# tests/nn/layers_test.cpp builds the same layers, and checks them against the same file.
NUMBERS = Path(__file__).parents[1] / "nn/layer_numbers.txt"
LAYERS = {
    "Linear": lambda: nn.Linear(6, 3),
    "SparseLinear": lambda: nn.SparseLinear(6, 3, sparsity=0.5),
    "BlockLinear": lambda: nn.SparseLinear(
        6, 4, sparsity=0.5, layout=sg.sparse_bsr, blocksize=(2, 2), bias=False
    ),
    "Conv1d": lambda: nn.Conv1d(4, 6, 3, padding="same", groups=2),
    "Conv2d": lambda: nn.Conv2d(2, 3, (2, 3), stride=2),
    "SparseConv2d": lambda: nn.SparseConv2d(2, 3, 2, sparsity=0.5),
    "Embedding": lambda: nn.Embedding(5, 3, padding_idx=-1),
    "LayerNorm": lambda: nn.LayerNorm((4, 6), bias=False),
    "BatchNorm1d": lambda: nn.BatchNorm1d(4),
    "CumulativeBatchNorm": lambda: nn.BatchNorm1d(4, momentum=None, affine=False),
    "UntrackedBatchNorm": lambda: nn.BatchNorm1d(4, track_running_stats=False),
    "GRUCell": lambda: nn.GRUCell(6, 3),
    "SparseLSTMCell": lambda: nn.LSTMCell(6, 3, sparsity=0.7),
    "MultiheadAttention": lambda: nn.MultiheadAttention(6, 2, 0.25),
    "Encoder": lambda: nn.TransformerEncoderLayer(6, 2, 5),
    "SparseEncoder": lambda: nn.TransformerEncoderLayer(
        6, 3, 5, activation="gelu", batch_first=True, norm_first=True, bias=False, sparsity=0.5
    ),
    "TwoEncoders": lambda: nn.Sequential(
        nn.TransformerEncoder(
            nn.TransformerEncoderLayer(6, 2, 5, sparsity=0.5), 2, nn.GroupNorm(2, 4)
        ),
        nn.Linear(6, 2),
    ),
    "GRU": lambda: nn.GRU(6, 3, 2, batch_first=True, dropout=0.5),
    "SparseLSTM": lambda: nn.LSTM(6, 3, bias=False, bidirectional=True, sparsity=0.5),
    "Activations": lambda: nn.Sequential(
        nn.LeakyReLU(0.2), nn.SiLU(), nn.Softmax(1), nn.LogSoftmax(2), nn.Flatten(0, 1)
    ),
    "Pooling": lambda: nn.Sequential(
        nn.MaxPool1d(2, 1), nn.AvgPool1d(2, padding=1), nn.AdaptiveMaxPool2d((3, 2))
    ),
}


def checksum(x):
    values = x.detach().to_dense().double().flatten()
    return (values * sg.arange(values.numel()).double().cos()).sum().item()


def numbers_of(name):
    """Checksums of the state, and of the outputs of two training calls and one in eval mode."""
    sg.manual_seed(1)
    layer, outputs = LAYERS[name](), []
    for call in range(3):
        x = sg.randint(0, 5, (2, 4)) if name == "Embedding" else sg.randn(2, 4, 6)
        y = layer.train(call < 2)(*[x] * (3 if name == "MultiheadAttention" else 1))
        outputs.append(y[0] if isinstance(y, tuple) else y)
    tensors = layer.state_dict() | {"outputs": sg.stack(outputs)}
    return {key: checksum(x) for key, x in tensors.items()}


def test_one_seed_gives_the_numbers_that_it_gives_in_cpp():
    rows = [line.split() for line in NUMBERS.read_text().splitlines()]
    expected = {(name, key): float(number) for name, key, number in rows}
    found = {(name, key): x for name in LAYERS for key, x in numbers_of(name).items()}
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_encoder_calls_its_submodules_as_they_are_now(norm_first):
    layer, calls = nn.TransformerEncoderLayer(4, 2, 4, norm_first=norm_first), []
    layer.norm2, layer.activation = nn.Identity(), nn.Tanh()
    for name, child in layer.named_children():
        child.register_forward_hook(lambda *_, name=name: calls.append(name))
    layer(sg.randn(3, 4))
    first = ["self_attn", "dropout"]
    second = ["linear1", "activation", "dropout", "linear2", "dropout"]
    before, after = ["norm1", *first, "norm2", *second], [*first, "norm1", *second, "norm2"]
    assert calls == (before if norm_first else after)
    layer.linear1.register_forward_hook(lambda *_: {}["mine"])
    with pytest.raises(KeyError, match="mine"):
        layer(sg.randn(3, 4))


@pytest.mark.parametrize(
    "kind, sizes", [(nn.Linear, (2, 3)), (nn.Conv1d, (2, 3, 1)), (nn.GRUCell, (2, 3))]
)
def test_a_subclass_can_choose_the_first_values(kind, sizes):
    class Constant(kind):
        def reset_parameters(self):
            for parameter in self.parameters():
                nn.init.constant_(parameter, 7)

    assert all((parameter == 7).all() for parameter in Constant(*sizes).parameters())


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: nn.Dropout(1.5), "Dropout: p is 1.5"),
        (lambda: nn.MultiheadAttention(4, 2, -1), "dropout is -1"),
        (lambda: nn.MultiheadAttention(4, 3), "3 heads do not divide"),
        (lambda: nn.Conv2d(2, 2, (1, 2, 3)), "Conv2d: kernel_size"),
        (lambda: nn.Conv1d(2, 3, 1, groups=2), "Conv1d: 2 groups"),
        (lambda: nn.LSTMCell(2, 3, sparsity=2), "LSTMCell: the sparsity is 2"),
        (lambda: nn.Linear(2, 3, dtype=sg.int64), "Linear: the dtype must be floating"),
        (lambda: nn.SparseLinear.from_weight(sg.ones(2, 2)), "to_sparse_csr"),
        (lambda: nn.Linear.from_weight(sg.ones(2, 2), sg.ones(3)), "the bias has shape"),
    ],
)
def test_wrong_settings_are_refused_at_once(make, words):
    with pytest.raises(sg.Error, match=words):
        make()


def test_batch_norm_counts_only_the_batches_that_it_took():
    norm = nn.BatchNorm(2)
    norm(sg.randn(3, 2, 2, 2, 2))
    with pytest.raises(sg.ShapeError):
        norm(sg.randn(3, 5))
    assert norm.num_batches_tracked == 1
    nn.init.zeros_(norm.weight)
    norm.reset_parameters()
    fresh = nn.BatchNorm(2).state_dict()
    assert all(x.equal(fresh[name]) for name, x in norm.state_dict().items())


def test_the_namespace_holds_the_layers_and_nothing_else():
    assert {name for name in vars(nn) if not name.startswith("_")} == set(nn.__all__)
    assert {"Linear", "Module", "Parameter", "init"} <= set(nn.__all__)
    assert nn.GRUCell.__module__ == "sievegrad.nn"
