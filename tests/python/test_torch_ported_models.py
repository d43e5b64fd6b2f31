"""Models that were written for PyTorch train and generate with only their imports changed."""

import re
import types
from pathlib import Path

import pytest

import sievegrad as sg

SOURCE = Path(__file__).with_name("ported_models.py").read_text()
STEPS = 60


def loaded(source):
    module = types.ModuleType("ported_models")
    exec(compile(source, "ported_models.py", "exec"), vars(module))
    return module


THEIRS = loaded(SOURCE)
OURS = loaded(
    re.sub(r"(?m)^(import|from) torch\b", r"\1 sievegrad", SOURCE).replace(
        "import sievegrad\n", "import sievegrad as torch\n"
    )
)


@pytest.fixture(scope="module", params=["GPT", "Llama"])
def trained(request):
    """For each library: its module, and the model and losses of a run from the same weights."""
    assert OURS.torch is sg and OURS.nn is sg.nn and OURS.F is sg.nn.functional
    sg.manual_seed(0)
    ours, theirs = (getattr(module, request.param)() for module in (OURS, THEIRS))
    theirs.load_state_dict({name: x.to_torch() for name, x in ours.state_dict().items()})
    pairs = (OURS, ours), (THEIRS, theirs)
    return [(module, model, module.train(model, STEPS)) for module, model in pairs]


def test_the_losses_are_pytorchs_and_fall(trained):
    (_, _, ours), (_, _, theirs) = trained
    assert ours[:10] == pytest.approx(theirs[:10], rel=1e-4)
    assert ours == pytest.approx(theirs, rel=0.02)  # Rounding errors grow as training goes on.
    assert ours[-1] < ours[0] / 8


def test_both_go_on_with_the_text(trained):
    for module, model, _ in trained:
        prompts = module.torch.stack([module.encode("the quic"), module.encode("fox jump")])
        generator = module.torch.Generator().manual_seed(1)
        tokens = model.generate(prompts, 7, temperature=0.05, generator=generator)
        assert list(map(module.decode, tokens)) == ["the quick brown", "fox jumps over "]


def test_top_k_keeps_a_hot_sample_among_the_likeliest():
    model, prompts = OURS.GPT().eval(), OURS.encode("the").expand(200, 3)
    likeliest = model(prompts[:1])[0].flatten().topk(3).indices
    drawn = model.generate(prompts, 1, temperature=9, top_k=3)[:, -1]
    assert set(drawn.tolist()) == set(likeliest.tolist())


def test_tied_weights_stay_one_parameter():
    ours, theirs = OURS.GPT(), THEIRS.GPT()
    ours.load_state_dict(theirs.state_dict())
    assert ours.double().head.weight is ours.body.tokens.weight
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))


def test_the_cache_gives_the_logits_of_a_whole_pass():
    model, tokens = OURS.Llama(), OURS.encode("the lazy dog")[None]
    with sg.inference_mode():
        pieces = [model(tokens[:, a:b], start=a)[0] for a, b in ((0, 5), (5, 6), (6, 12))]
        assert sg.allclose(sg.cat(pieces, 1), model(tokens)[0], atol=1e-5)
