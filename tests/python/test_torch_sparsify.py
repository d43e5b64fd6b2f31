import copy
import io
import runpy
import sys
from pathlib import Path

import pytest

import sievegrad as sg

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("sievegrad.torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* beta state", "ignore:Sparse invariant")

CSR = {"sparsity": 0.75}
BSR = {"sparsity": 0.75, "layout": sg.sparse_bsr, "blocksize": (2, 4)}
SEMI = {"sparsity": 0.5, "layout": sg.sparse_semi_structured}
every_layout = pytest.mark.parametrize("options", [CSR, BSR, SEMI], ids=["csr", "bsr", "2:4"])


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


def perceptron(device="cpu"):
    layers = nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4, bias=False)
    return nn.Sequential(*layers).to(device, torch.float64)


def dense_weight(layer):
    return layer.weight.detach().to_dense()


def with_masked_gradients(model):
    """A dense copy that trains as the sparse model does."""
    twin = copy.deepcopy(model)
    bridge.densify(twin)
    for name, layer in model.named_modules():
        if isinstance(layer, bridge.SparseLinear):
            weight = twin.get_submodule(name).weight
            weight.register_hook(lambda grad, mask=weight != 0: grad * mask)
    return twin


def train(model, optimizer, x, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        model(x).sin().sum().backward()
        optimizer.step()


@every_layout
def test_the_model_trains_as_its_masked_dense_twin(options, device):
    model, x = perceptron(device), torch.randn(2, 3, 8, dtype=torch.float64, device=device)
    want = sg.sparsity.prune(sg.from_torch(model[0].weight), **options)
    bridge.sparsify(model, **options)
    assert model[0].layout == want.layout and sg.from_torch(model[0].weight).equal(want)
    twin = with_masked_gradients(model)
    for each in (model, twin):
        train(each, torch.optim.Adam(each.parameters(), lr=0.1), x)
    torch.testing.assert_close(model(x), twin(x))


@every_layout
def test_the_layers_differentiate_twice(options):
    model = perceptron()
    bridge.sparsify(model, **options)
    x, values = torch.randn(2, 8, dtype=torch.float64), model[0].values.detach().clone()
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(
            lambda x, values: torch.func.functional_call(model[0], {"values": values}, x),
            (x.requires_grad_(), values.requires_grad_()),
        )


def test_the_report_says_what_each_layer_gained():
    model = nn.Sequential(nn.Linear(4, 1), nn.Linear(1, 4))
    model[0].weight.data = torch.tensor([[1.0, -4.0, 2.0, 2.0]])
    random_state = torch.get_rng_state()
    report = bridge.sparsify(model, 0.75, exclude="1", timed_batch=2)
    (layer,) = report.layers
    assert (layer.name, layer.shape, layer.stored) == ("0", (1, 4), 1)
    assert (layer.dense_bytes, layer.sparse_bytes, layer.kept_norm) == (16, 16, pytest.approx(0.8))
    assert layer.speedup > 0 and report.skipped == {"1": "it is excluded"}
    assert "25.0%" in str(report) and "1 stays: it is excluded" in str(report)
    assert model[0].values.grad is None and torch.get_rng_state().equal(random_state)


def test_undo_restores_the_layers_after_any_count_of_rounds():
    model, x = perceptron(), torch.randn(3, 8, dtype=torch.float64)
    before, output = list(model), model(x)
    first = bridge.sparsify(model, 0.5)
    bridge.sparsify(model.eval(), **BSR)
    first.undo()
    assert list(model) == before and model(x).equal(output) and not model[0].training


@every_layout
def test_an_optimizer_follows_with_its_state(options):
    model, x = perceptron(), torch.randn(3, 8, dtype=torch.float64)
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, x)
    moment = optimizer.state[model[0].weight]["exp_avg"]
    for settings in ({"sparsity": 0}, options):
        bridge.sparsify(model, **settings, optimizer=optimizer)
    assert set(optimizer.param_groups[0]["params"]) == set(model.parameters()) == {*optimizer.state}
    state, probe = optimizer.state[model[0].values], copy.deepcopy(model[0])
    probe.values.data = state["exp_avg"]
    assert dense_weight(probe).equal(moment * (dense_weight(model[0]) != 0))
    train(model, optimizer, x, 1)
    assert state["step"] == 4


@every_layout
def test_a_saved_model_loads_into_any_layout(options):
    source, x = perceptron(), torch.randn(3, 8, dtype=torch.float64)
    bridge.sparsify(source, **options)
    file = io.BytesIO()
    torch.save(source.state_dict(), file)
    for other in (CSR, SEMI, BSR | {"blocksize": (4, 4)}):
        model = perceptron()
        bridge.sparsify(model, **other)
        model(x)
        model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
        assert model[0].layout == source[0].layout and model(x).equal(source(x))


def test_layers_that_cannot_be_swapped_stay():
    class Scaled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    shared = nn.Linear(4, 4).requires_grad_(False).eval()
    model = nn.ModuleDict(
        {"table": nn.Embedding(4, 4), "head": nn.Linear(4, 4), "first": shared, "again": shared}
        | {"odd": nn.Linear(3, 4), "scaled": Scaled(4, 4), "hooked": nn.Linear(4, 4)}
        | {"normed": nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))}
        | {"attention": nn.MultiheadAttention(4, 1), "empty": nn.Linear(4, 4, device="meta")}
    )
    model["head"].weight = model["table"].weight
    model["hooked"].register_forward_hook(lambda *_: None)
    report = bridge.sparsify(model, 0.5, layout=torch.sparse_bsr, blocksize=(2, 2))
    assert [layer.name for layer in report.layers] == ["first"]
    swapped = model["first"]
    assert swapped is model["again"] and swapped.bias is shared.bias
    assert not swapped.values.requires_grad and not swapped.training
    reasons = {
        "head": "tied to table.weight",
        "odd": "not a multiple of (2, 2)",
        "scaled": "forward of its own",
        "hooked": "hooks",
        "normed": "not a plain parameter",
        "attention": "not a known linear layer",
        "attention.out_proj": "MultiheadAttention reads",
        "empty": "on meta",
    }
    assert list(report.skipped) == list(reasons)
    assert all(text in report.skipped[name] for name, text in reasons.items())


def test_pytorchs_encoder_runs_without_its_fused_path():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    report = bridge.sparsify(model, 0.5)
    x, padding = torch.randn(2, 3, 8), torch.tensor([[False] * 3, [False, False, True]])
    want = with_masked_gradients(model)(x, src_key_padding_mask=padding)
    with torch.no_grad():
        torch.testing.assert_close(model(x, src_key_padding_mask=padding), want)
    report.undo()
    assert model.use_nested_tensor and model.layers[0].activation_relu_or_gelu


@pytest.mark.parametrize(
    "text, options",
    [
        ("from 0 to 1", {"sparsity": 1.5}),
        ("needs a blocksize", {"layout": sg.sparse_bsr}),
        ("two sizes of at least 1", BSR | {"blocksize": (0, 2)}),
        ("CSR, BSR or 2:4", {"layout": torch.strided}),
        ("no module has that name", {"exclude": ["9"]}),
        ("no linear layer .* not a multiple", BSR | {"blocksize": (3, 3)}),
        ("stores half", SEMI | {"sparsity": 0.9}),
        ("stores half", SEMI | {"distribution": "erk"}),
        ("timed_batch is 0", {"timed_batch": 0}),
    ],
)
def test_bad_requests_change_nothing(text, options):
    model = perceptron()
    before = list(model)
    with pytest.raises(sg.Error, match=text):
        bridge.sparsify(model, **CSR | options)
    assert list(model) == before


def test_kernels_start_no_threads_beside_pytorchs(run_python):
    code = """
        import os, torch, sievegrad.torch
        torch.set_num_threads(2), sg.set_num_threads(2)
        layer = sievegrad.torch.SparseLinear.from_weight(torch.eye(64).to_sparse_csr())
        x = torch.randn(8192, 64).exp()
        before = len(os.listdir("/proc/self/task"))
        assert layer(x).equal(x) and len(os.listdir("/proc/self/task")) == before
        assert (sg.from_torch(x) + 1).shape and len(os.listdir("/proc/self/task")) == before + 1
    """
    if "backend: OpenMP" not in torch.__config__.parallel_info():
        pytest.skip("this PyTorch has no OpenMP")
    run_python(code)


def test_a_lone_layer_is_refused():
    with pytest.raises(ValueError, match="Sequential"):
        bridge.sparsify(nn.Linear(2, 2), 0.5)


@every_layout
def test_gpt2_keeps_its_tied_head_and_gets_its_classes_back(options):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 12, "n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 4}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model, text = transformers.GPT2LMHeadModel(config).eval(), torch.randint(12, (2, 4))
    twin = copy.deepcopy(model)
    report = bridge.sparsify(model, **options)
    assert len(report.layers) == 4 and list(report.skipped) == ["lm_head"]
    for layer in report.layers:
        twin.get_submodule(layer.name).weight.data *= (
            dense_weight(model.get_submodule(layer.name)).T != 0
        )
    torch.testing.assert_close(model(text).logits, twin(text).logits)
    bridge.densify(model)
    assert repr(model) == repr(twin)
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=0, rtol=0)


def test_the_example_recovers_what_pruning_lost(tmp_path, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    words = [f"w{number}" for number in range(20)]
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    (tmp_path / "vocab.txt").write_text("\n".join(special + words))
    (text := tmp_path / "text").write_text(" ".join(words[i] for i in torch.randint(20, (2000,))))
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=25, num_hidden_layers=1, initializer_range=0.3, **sizes
    )
    transformers.BertModel(config).save_pretrained(tmp_path)
    flags = f"--model={tmp_path}", "--steps=40", "--block=4", "--sparsity=0.75", "--lr=0.02"
    monkeypatch.setattr(sys, "argv", ["prune_encoder.py", str(text), *flags])
    runpy.run_path(Path(__file__).parents[2] / "examples/prune_encoder.py", run_name="__main__")
    rows = capsys.readouterr().out.splitlines()[1:]
    dense, *others = (float(row.split()[-5]) for row in rows)
    assert dense == 1 and len(others) == 6
    assert all(once < gradual for once, gradual in zip(others[::2], others[1::2], strict=True))


def test_undo_restores_the_bias_the_dtype_and_the_optimizer():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    x = torch.randn(1, 8, 3).transpose(1, 2)

    def step():
        optimizer.zero_grad()
        model(x.to(model[0].bias)).view(-1).sum().backward()
        optimizer.step()

    before = model(x)
    first = bridge.sparsify(model, 0.5, layout=sg.sparse_bsr, blocksize=(2, 2), optimizer=optimizer)
    second = bridge.sparsify(model, 0.75, optimizer=optimizer)
    assert model[0].values.shape == (4, 2, 2)
    step()
    model.double()
    first.undo()
    torch.testing.assert_close(model(x.double()).float(), before)
    with pytest.raises(sg.Error, match="dense again"):
        second.undo()
    weight = model[0].weight.clone()
    step()
    assert not torch.equal(model[0].weight, weight)
