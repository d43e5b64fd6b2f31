import re
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import sievegrad as sg

EXAMPLES = Path(__file__).parents[2] / "examples"


def numbers_printed(name, *arguments):
    output = subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", output)]


def test_the_growth_rule_is_short_and_finds_the_teacher():
    loss, found, stored = numbers_printed("growth_rule.py")
    assert loss < 1e-3 and found > 0.9 * stored
    assert len((EXAMPLES / "growth_rule.py").read_text().splitlines()) < 30


def test_the_transformer_learns_a_repeated_sentence(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("only stored entries are variables. " * 20)
    _, first, *_, last = numbers_printed("char_transformer.py", text, "--steps=80", "--width=32")
    assert last < first / 2


def test_the_classifier_learns_from_padded_sentences_without_a_mask(tmp_path):
    assert numbers_printed("classify_sentences.py", "--epochs=2")[-1] > 95
    lines = [f"{n % 2}\t{'so ' * n}{['cold', 'hot'][n % 2]}\r\n" for n in range(10)] * 20
    (tmp_path / "sentences").write_text("".join(lines), "utf-8-sig")
    assert numbers_printed("classify_sentences.py", tmp_path / "sentences")[-1] > 95


def test_the_autoencoder_explains_sparse_mixtures_and_a_models_activations(tmp_path):
    random = np.random.default_rng(0)
    mixtures = random.standard_normal((40, 24))[random.integers(40, size=(3000, 2))].sum(1)
    np.save(tmp_path / "activations.npy", mixtures)
    (tmp_path / "text").write_text("only stored entries are variables. " * 20)
    options = "--features=128", "--k=3", "--steps=300", "--model-steps=5"
    for name in "activations.npy", "text":
        _, first, *_, last, _ = numbers_printed("topk_autoencoder.py", tmp_path / name, *options)
        assert last < 0.7 * first


def test_the_graph_network_finds_the_kind_of_edge_that_matters():
    *_, loss, first, second, third = numbers_printed("graph_batches.py")
    assert loss < 0.01 and abs(first) > 5 * max(abs(second), abs(third))


def test_the_beam_grows_stiffer_within_its_volume(tmp_path):
    options = "--width=18", "--height=6", "--radius=1.5", "--steps=25"
    _, first, *_, last, volume = numbers_printed("mbb_beam.py", tmp_path / "beam.svg", *options)
    assert last < first / 2 and volume == pytest.approx(0.5, abs=0.005)
    drawing = ElementTree.parse(tmp_path / "beam.svg").getroot()
    inked = sum(float(square.get("opacity", 0)) for square in drawing)
    assert inked == pytest.approx(0.5 * 36 * 6, rel=0.02)


def test_a_model_saved_in_python_has_the_same_values_and_gradients_in_cpp(tmp_path):
    runner = Path(sg.__file__).parents[2] / "bin/run_program"
    if not runner.exists():
        pytest.skip("`make test` builds the C++ example")
    model = runpy.run_path(EXAMPLES / "save_program.py")["save_model"](tmp_path / "model")
    for nodes, density in (30, 0.2), (5, 0.6):
        a = sg.sparse.random((nodes, nodes), density).requires_grad_()
        x = sg.randn(nodes, 8)
        sg.save({"a": a, "x": x}, tmp_path / "graph")
        files = [tmp_path / name for name in ("model", "graph", "results")]
        subprocess.run([runner, *files], check=True, timeout=120)
        model.zero_grad()
        scores = model(a, x)
        scores.square().mean().backward()
        wanted = {f"grad.{name}": p.grad for name, p in model.named_parameters()}
        wanted |= {"scores": scores, "grad.a": a.grad}
        got = sg.load(tmp_path / "results")
        assert got.keys() == wanted.keys()
        for name, want in wanted.items():
            assert (got[name].layout, got[name].nnz) == (want.layout, want.nnz)
            pair = [y.to_dense().numpy(force=True) for y in (got[name], want)]
            assert np.abs(pair[1]).max() > 0
            np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-8, err_msg=name)
