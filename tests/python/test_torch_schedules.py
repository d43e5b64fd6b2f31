"""Schedules give PyTorch's rates, and PyTorch's optimizer state is used or refused."""

import copy
import itertools

import pytest
import torch

import sievegrad as sg

pytestmark = pytest.mark.filterwarnings("ignore:.*lr_scheduler.step")


class Decay:
    def __init__(self):
        self.factor = 0.9

    def __call__(self, steps):
        return self.factor**steps


SINGLE = {
    "step": lambda k, o, **more: k.StepLR(o, 3, 0.5, **more),
    "milestones": lambda k, o, **more: k.MultiStepLR(o, [5, 0, 2, 5], 0.5, **more),
    "linear": lambda k, o, **more: k.LinearLR(o, 0.1, 0.8, 7, **more),
    "cosine": lambda k, o, **more: k.CosineAnnealingLR(o, 4, 0.01, **more),
    "lambda": lambda k, o, **more: k.LambdaLR(o, [Decay(), lambda n: 1 / (n + 2)], **more),
    "exponential": lambda k, o, **more: k.ExponentialLR(o, 0.8, **more),
    "constant": lambda k, o, **more: k.ConstantLR(o, 0.4, 5, **more),
    "polynomial": lambda k, o, **more: k.PolynomialLR(o, 11, 1.5, **more),
}


def sequence(first, second, milestone=3):
    return lambda k, o, **more: k.SequentialLR(
        o, [SINGLE[first](k, o), SINGLE[second](k, o)], [milestone], **more
    )


def chain(first, second):
    return lambda k, o: k.ChainedScheduler([SINGLE[first](k, o), SINGLE[second](k, o)])


PAIRS = list(itertools.product(SINGLE, SINGLE))
PROGRAMS = (
    {name: [make] for name, make in SINGLE.items()}
    | {f"{a} and {b}": [SINGLE[a], SINGLE[b]] for a, b in PAIRS}
    | {f"{a} then {b}": [sequence(a, b, 6)] for a, b in PAIRS}
    | {
        "restarts": [lambda k, o: k.CosineAnnealingWarmRestarts(o, 2, 2, 0.01)],
        "even restarts": [lambda k, o: k.CosineAnnealingWarmRestarts(o, 3)],
        "cycle": [lambda k, o: k.OneCycleLR(o, [2, 0.5], 20)],
        "three phases": [
            lambda k, o: k.OneCycleLR(o, 2, 21, None, None, 0.2, "linear", three_phase=True)
        ],
        "chain": [chain("linear", "cosine")],
        "empty phase": [sequence("step", "linear", 0)],
        "sequence and step": [sequence("linear", "cosine"), SINGLE["step"]],
    }
)


def optimizer_of(lib):
    groups = [{"params": [lib.ones(1, requires_grad=True)], "lr": rate} for rate in (1.0, 0.3)]
    return lib.optim.SGD(groups)


def schedules_of(lib, optimizer, program, **more):
    return [make(lib.optim.lr_scheduler, optimizer, **more) for make in PROGRAMS[program]]


def rates(optimizer, schedules, steps):
    seen = []
    for step in range(steps):
        seen += [group["lr"] for group in optimizer.param_groups] + schedules[0].get_last_lr()
        seen += [group["momentum"] for group in optimizer.param_groups]
        if step == 1:
            optimizer.param_groups[0]["lr"] *= 0.7
        for schedule in schedules:
            schedule.step()
    return seen


def expect_same(run):
    assert run(sg) == pytest.approx(run(torch), rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("stop", [0, 4, 6])
def test_rates_agree_before_and_after_resuming(program, stop):
    def run(lib, order, source=None):
        first = optimizer_of(source or lib)
        saved = schedules_of(source or lib, first, program)
        seen = rates(first, saved, stop)
        optimizer = optimizer_of(lib)
        if order == "before making them":
            optimizer.load_state_dict(first.state_dict())
        schedules = schedules_of(lib, optimizer, program)
        if order == "first":
            optimizer.load_state_dict(first.state_dict())
        for schedule, old in zip(schedules, saved, strict=True):
            schedule.load_state_dict(copy.deepcopy(old.state_dict()))
        if order == "last":
            optimizer.load_state_dict(first.state_dict())
        return seen + rates(optimizer, schedules, 14)

    for order in "before making them", "first", "last", "never":
        expect_same(lambda lib, order=order: run(lib, order))
    expect_same(lambda lib: run(lib, "first", torch))


@pytest.mark.parametrize("program", [*SINGLE, "linear and cosine", "linear then cosine"])
@pytest.mark.parametrize("last_epoch", [0, 2, 4, 9])
def test_last_epoch_agrees(program, last_epoch):
    def run(lib):
        optimizer = optimizer_of(lib)
        rates(optimizer, schedules_of(lib, optimizer, program), last_epoch + 1)
        return rates(optimizer, schedules_of(lib, optimizer, program, last_epoch=last_epoch), 12)

    expect_same(run)


def test_warm_restarts_take_fractions_of_an_epoch():
    def run(lib):
        (schedule,) = schedules_of(lib, optimizer_of(lib), "restarts")
        seen = []
        for epoch in 0.5, 1.75, 2, 5.5, None, 26.25, None:
            schedule.step(epoch)
            seen += [*schedule.get_last_lr(), schedule.last_epoch]
        return seen

    expect_same(run)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
@pytest.mark.parametrize("stop", [0, 5])
def test_a_plateau_agrees_across_a_saved_file(mode, threshold_mode, stop, tmp_path):
    metrics = [3, 2.9, 3.05, 3, 2, 2.1, float("nan"), 2, 4, 3.9, 4.1, -1, -1.05, 0, 0, 0, 0]
    options = {"factor": 0.5, "patience": 1, "threshold": 0.1, "cooldown": 1, "min_lr": [0.1, 0]}

    def run(lib, source):
        def make(lib):
            kind = lib.optim.lr_scheduler.ReduceLROnPlateau
            return kind(optimizer_of(lib), mode, threshold_mode=threshold_mode, **options)

        schedule, seen = make(source), []
        for step, metric in enumerate(metrics):
            if step == stop:
                sg.save([schedule.state_dict(), schedule.optimizer.state_dict()], tmp_path / "run")
                schedule, (own, optimizers) = make(lib), sg.load(tmp_path / "run")
                schedule.load_state_dict(own)
                schedule.optimizer.load_state_dict(optimizers)
            schedule.step(lib.tensor(metric))
            seen += schedule.get_last_lr()
        return seen

    expect_same(lambda lib: run(lib, lib))
    expect_same(lambda lib: run(lib, torch))


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("total_steps", lambda k, o: k.OneCycleLR(o, 0.1)),
        ("pct_start", lambda k, o: k.OneCycleLR(o, 0.1, 9, pct_start=2)),
        ("'cos' or 'linear'", lambda k, o: k.OneCycleLR(o, 0.1, 9, anneal_strategy="sin")),
        ("3 numbers for 2 groups", lambda k, o: k.OneCycleLR(o, [1, 2, 3], 9)),
        ("step 3", lambda k, o: rates(o, [k.OneCycleLR(o, 0.1, 2)], 3)),
        ("factor", lambda k, o: k.ReduceLROnPlateau(o, factor=1)),
        ("by itself", lambda k, o: k.ChainedScheduler([k.ReduceLROnPlateau(o)])),
        ("T_mult", lambda k, o: k.CosineAnnealingWarmRestarts(o, 2, 1.5)),
    ],
)
def test_senseless_settings_are_refused(words, call):
    with pytest.raises(sg.ValueError, match=words):
        call(sg.optim.lr_scheduler, optimizer_of(sg))


def test_a_callable_objects_attributes_are_resumed():
    saved, resumed = (schedules_of(sg, optimizer_of(sg), "lambda")[0] for _ in range(2))
    saved.lr_lambda[0].factor = 0.5
    resumed.load_state_dict(saved.state_dict())
    resumed.step()
    assert resumed.get_last_lr()[0] == 0.5


def descend(optimizer, steps):
    (param,) = optimizer.param_groups[0]["params"]
    for _ in range(steps):
        optimizer.zero_grad()
        (param**3).sum().backward()
        optimizer.step()
    return param.tolist()


@pytest.mark.parametrize("kind", ["Adam", "AdamW"])
@pytest.mark.parametrize("betas", [(0.5, 0.3), (0.0, 0.0)])
def test_amsgrad_agrees(kind, betas):
    def run(lib):
        param = lib.tensor([1.0, 2], dtype=lib.float64, requires_grad=True)
        options = {"weight_decay": 0.1, "amsgrad": True, "foreach": False}
        return descend(getattr(lib.optim, kind)([param], 0.1, betas, **options), 8)

    expect_same(run)


def pair_after_two_steps(theirs, ours, **options):
    source = getattr(torch.optim, theirs)([torch.tensor([1.0, -2], requires_grad=True)], **options)
    param = sg.tensor(descend(source, 2), requires_grad=True)
    return source, getattr(sg.optim, ours)([param], lr=0.5)


@pytest.mark.parametrize(
    "theirs, ours, options",
    [
        ("SGD", "SGD", {}),
        ("SGD", "SGD", {"momentum": 0.9, "dampening": 0.5}),
        ("Adam", "Adam", {"lr": torch.tensor(0.1), "betas": (0.5, 0.6), "foreach": False}),
        ("AdamW", "AdamW", {"lr": 0.1}),
        ("Adam", "Adam", {"lr": 0.3, "betas": (0.5, 0.5), "amsgrad": True}),
        ("AdamW", "Adam", {"lr": 0.1, "weight_decay": 0.5}),
        ("Adagrad", "Adagrad", {"lr_decay": 0.5}),
        ("RMSprop", "RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_pytorchs_optimizer_state_goes_on(theirs, ours, options):
    source, optimizer = pair_after_two_steps(theirs, ours, **options)
    optimizer.load_state_dict(source.state_dict())
    assert descend(optimizer, 3) == pytest.approx(descend(source, 3), rel=1e-5)


@pytest.mark.parametrize(
    "theirs, ours, options",
    [
        ("SGD", "SGD", {"maximize": True}),
        ("NAdam", "Adam", {}),
        ("Adamax", "Adam", {}),
        ("Adadelta", "RMSprop", {}),
    ],
)
def test_pytorchs_state_for_another_rule_is_refused(theirs, ours, options):
    source, optimizer = pair_after_two_steps(theirs, ours, **options)
    with pytest.raises(sg.Error):
        optimizer.load_state_dict(source.state_dict())
    assert not optimizer.state and optimizer.param_groups[0]["lr"] == 0.5
