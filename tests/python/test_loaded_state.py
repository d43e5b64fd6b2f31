"""State and group options take effect whole, or are refused before anything changes."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import sievegrad as sg
from sievegrad import nn, optim
from sievegrad.optim import lr_scheduler


def stepped(kind, *sizes, **options):
    params = [sg.ones(size, requires_grad=True) for size in sizes]
    optimizer = kind(params, **options)
    sum(param.sum() for param in params).backward()
    optimizer.step()
    return optimizer


def edited(edit):
    state = stepped(optim.Adam, 2, 3).state_dict()
    edit(state)
    return state


MISFITS = {
    "same order": lambda: stepped(optim.Adam, 2, 4).state_dict(),
    "lacks 'exp_avg'": lambda: stepped(optim.SGD, 2, 3).state_dict(),
    "momentum=0.9": lambda: stepped(optim.SGD, 2, 3, momentum=0.9).state_dict(),
    "lacks 'step'": lambda: edited(lambda s: s["state"][1].pop("step")),
    "-1 steps": lambda: edited(lambda s: s["state"][1].update(step=-1)),
    "not a plain tensor": lambda: edited(lambda s: s["state"][1].update(exp_avg=[0, 0, 0])),
    "in no group": lambda: edited(lambda s: s["state"].update({7: {}})),
    "twice": lambda: edited(lambda s: s["param_groups"][0].update(params=[0, 0])),
    "lr is -1": lambda: edited(lambda s: s["param_groups"][0].update(lr=-1)),
    "'param_groups'": lambda: {"weight": sg.ones(2)},
}


@pytest.mark.parametrize("text", MISFITS)
def test_optimizer_state_that_does_not_fit_changes_nothing(text):
    optimizer = stepped(optim.Adam, 2, 3, lr=0.5)
    before = pickle.dumps(optimizer.state_dict())
    with pytest.raises(sg.Error, match=text):
        optimizer.load_state_dict(MISFITS[text]())
    assert pickle.dumps(optimizer.state_dict()) == before


def test_state_of_another_shape_is_refused_at_the_step():
    optimizer = stepped(optim.Adam, 2)
    next(iter(optimizer.state.values()))["exp_avg"] = sg.zeros(3)
    with pytest.raises(sg.Error, match="exp_avg"):
        optimizer.step()


def test_parameters_before_a_refused_one_keep_the_state_of_their_step():
    moved = sg.ones(2, requires_grad=True)
    refused = sg.ones(1).expand(2).requires_grad_()
    optimizer = optim.Adam([moved, refused])
    (moved + refused).sum().backward()
    with pytest.raises(sg.Error, match="share elements"):
        optimizer.step()
    assert moved[0] < 1 and optimizer.state[moved]["step"] == 1 and not optimizer.state[refused]


@pytest.mark.parametrize(
    "key", ["maximize", "centered", "nesterov", "momentum", "weight_deacy", "learning_rate", "LR"]
)
def test_a_group_option_that_would_be_ignored_is_refused(key):
    with pytest.raises(sg.Error, match=key):
        optim.Adam([{"params": [sg.ones(1)], key: True}])
    optimizer = stepped(optim.Adam, 2)
    optimizer.param_groups[0][key] = True
    with pytest.raises(sg.Error, match=key):
        optimizer.step()


def test_labels_records_and_options_that_are_off_are_kept():
    with pytest.raises(sg.Error, match="boost"):
        optim.SGD([{"params": [sg.ones(1)], "boost": 2}])
    first = optim.SGD([{"params": [sg.ones(1)], "name": "head", "maximize": False}])
    first.param_groups[0]["lr_scale"] = 0.1
    second = optim.SGD([sg.ones(1)])
    second.load_state_dict(first.state_dict())
    second.step()
    assert (second.param_groups[0]["name"], second.param_groups[0]["lr_scale"]) == ("head", 0.1)


def test_parameters_without_an_order_are_refused():
    with pytest.raises(TypeError, match="set"):
        optim.SGD({sg.ones(1), sg.ones(1)})


def test_schedule_state_that_does_not_fit_changes_nothing():
    def sequence(second):
        optimizer = optim.SGD([sg.ones(1)])
        parts = [lr_scheduler.LinearLR(optimizer), second(optimizer, 4)]
        return lr_scheduler.SequentialLR(optimizer, parts, [2])

    saved, other = sequence(lr_scheduler.StepLR), sequence(lr_scheduler.CosineAnnealingLR)
    saved.step()
    before = other.state_dict()
    with pytest.raises(sg.Error, match="another schedule"):
        other.load_state_dict(saved.state_dict())
    assert other.state_dict() == before
    with pytest.raises(sg.Error, match="T_max is 0"):
        lr_scheduler.CosineAnnealingLR(optim.SGD([sg.ones(1)]), 2).load_state_dict({"T_max": 0})
    with pytest.raises(sg.Error, match="initial_lr"):
        lr_scheduler.StepLR(optim.SGD([sg.ones(1)]), 2, last_epoch=5)


def test_a_nested_sequence_gives_the_rates_of_the_flat_one():
    def rates(arrange):
        optimizer = optim.SGD([sg.ones(1)], lr=1)
        parts = [lr_scheduler.LinearLR(optimizer, start, 1, 2) for start in (0.1, 0.2, 0.3, 0.4)]
        schedule = arrange(lambda *both: lr_scheduler.SequentialLR(optimizer, *both), parts)
        return [(schedule.get_last_lr(), schedule.step())[0] for _ in range(12)]

    nested = rates(lambda join, p: join([join(p[:2], [3]), join(p[2:], [3])], [6]))
    assert nested == rates(lambda join, p: join(p, [3, 6, 9]))


def test_schedules_and_layers_stored_in_format_1_go_on():
    """Each case holds an optimizer and its schedule, their states, and the rates that came next."""
    stored = pickle.loads((Path(__file__).parent / "format_1_schedules.pickle").read_bytes())
    for optimizer, schedule, states, expected in stored["cases"]:
        for _ in "as pickled", "from the states":
            seen = [(schedule.step(), schedule.get_last_lr()[0])[1] for _ in expected]
            assert seen == pytest.approx(expected)
            schedule.load_state_dict(states[1])
            optimizer.load_state_dict(states[0])
    x = sg.tensor([-1.0, 2.0])
    assert stored["layers"](x)[0] < 2 and x.tolist() == [-1, 2]


def test_a_module_refuses_values_that_would_be_lost():
    model = nn.Module()
    model.first = nn.Parameter(sg.zeros(2))
    model.a = model.b = nn.Parameter(sg.zeros(2))
    model.register_buffer("count", sg.zeros(2, dtype=sg.int64))
    nan = sg.tensor([float("nan"), 1])
    good = {"first": sg.ones(2), "a": nan, "b": nan.clone(), "count": sg.ones(2)}
    for text, change in {
        "tied": {"b": sg.ones(2)},
        "cannot hold": {"count": sg.full((2,), 0.5)},
        "meta": {"count": sg.ones(2, device="meta")},
    }.items():
        with pytest.raises(sg.Error, match=text):
            model.load_state_dict(good | change)
    model.register_buffer("wide", sg.zeros(1).expand(2))
    with pytest.raises(sg.Error, match="expanded"):
        model.load_state_dict(good | {"wide": sg.ones(2)})
    assert model.first.tolist() == [0, 0]
    model.load_state_dict(good, strict=False)
    assert model.count.tolist() == model.first.tolist() == [1, 1]
    with pytest.raises(sg.Error, match="meta"):
        nn.Linear(2, 2, device="meta").load_state_dict(nn.Linear(2, 2).state_dict())


def test_a_finished_run_of_the_command_learns_on_along_a_longer_cosine(tmp_path):
    (tmp_path / "data").write_text("".join(f"{i % 2} {1 + i % 2}:1\n" for i in range(20)))

    def train(epochs):
        flags = f"train --model linear --data data --checkpoint run --resume --epochs {epochs}"
        command = [sys.executable, "-m", "sievegrad", *flags.split()]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
        return sg.load(tmp_path / "run")

    first, second = train(2), train(4)
    assert first["optimizer"]["param_groups"][0]["lr"] == 0
    assert second["lr_scheduler"]["last_epoch"] == second["lr_scheduler"]["T_max"] == 4
    # Adam moves by about the rate: 0.05 at first, and then 0.854, 0.5 and 0.146 of that.
    moved = (second["model"]["weight"] - first["model"]["weight"]).abs().max().item()
    assert moved == pytest.approx(0.05 * (0.5 + 0.146), rel=0.05)
    optimizer = optim.SparseAdam(second["model"].values())
    schedule = lr_scheduler.CosineAnnealingLR(optimizer, 1)
    schedule.load_state_dict(second["lr_scheduler"])
    assert (schedule.last_epoch, schedule.T_max) == (4, 4)
