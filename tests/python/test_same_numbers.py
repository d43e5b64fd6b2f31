"""The optimizers and schedules of C++ and of Python give the same bits.

Each case trains one model twice: here, and in cpp_training.cpp, which `make test` builds.
"""

import inspect
import itertools
import re
import subprocess
from pathlib import Path

import pytest

import sievegrad as sg
from sievegrad import nn, optim, sparsity
from sievegrad.optim import lr_scheduler

ROOT = Path(__file__).parents[2]
STEPS = 12


def spec(kind, **options):
    return {"kind": kind, **options}


ADAM = {"lr": 0.02, "betas": (0.8, 0.9), "eps": 1e-3}
OPTIMIZERS = [
    *map(spec, ["SGD", "Adam", "AdamW", "SparseAdam", "Adagrad", "RMSprop"]),
    spec("SGD", lr=0.1, momentum=0.5, dampening=0.25, weight_decay=0.1),
    spec("SGD", lr=0.1, momentum=0.9, nesterov=True),
    spec("Adam", **ADAM, weight_decay=0.1),
    spec("AdamW", **ADAM, weight_decay=0.2),
    spec("Adam", **ADAM, weight_decay=0.1, amsgrad=True),
    spec("AdamW", **ADAM, amsgrad=True),
    spec("SparseAdam", **ADAM),
    spec("Adagrad", lr=0.1, lr_decay=0.2, initial_accumulator_value=0.5, eps=1e-2),
    spec("Adagrad", weight_decay=0.1),
    spec("RMSprop", lr=0.02, alpha=0.8, eps=1e-3, weight_decay=0.1, momentum=0.5, centered=True),
]

# A function is given as the list of its values.
DECAY, RAMP = [0.9**n for n in range(STEPS + 1)], [(n + 1) / 8 for n in range(STEPS + 1)]
PARTS = [
    spec("StepLR", step_size=3, gamma=0.5),
    spec("MultiStepLR", milestones=[5, 0, 2, 5], gamma=0.5),
    spec("LinearLR", start_factor=0.1, end_factor=0.8, total_iters=7),
    spec("CosineAnnealingLR", T_max=4, eta_min=1e-4),
    spec("LambdaLR", lr_lambda=[DECAY, RAMP]),
]
PAIRS = [list(pair) for pair in itertools.product(PARTS, PARTS)]
WARM_UP = spec("SequentialLR", schedulers=PARTS[2:4], milestones=[3])
CHAIN = spec("ChainedScheduler", schedulers=PARTS[1:3])
CYCLE = spec("OneCycleLR", max_lr=0.3, total_steps=STEPS)
RATES = [
    *PARTS,
    spec("StepLR", step_size=4),
    spec("MultiStepLR", milestones=[3]),
    spec("LinearLR"),
    spec("LinearLR", start_factor=0, end_factor=1, total_iters=4),
    spec("CosineAnnealingLR", T_max=5),
    spec("LambdaLR", lr_lambda=[DECAY]),
    spec("ExponentialLR", gamma=0.9),
    spec("ConstantLR"),
    spec("ConstantLR", factor=0.7, total_iters=3),
    spec("PolynomialLR"),
    spec("PolynomialLR", total_iters=9, power=1.5),
    spec("CosineAnnealingWarmRestarts", T_0=5),
    spec("CosineAnnealingWarmRestarts", T_0=2, T_mult=3, eta_min=0.01),
    CYCLE,
    CYCLE | {"base_momentum": 0.5, "max_momentum": 0.7, "div_factor": 3, "final_div_factor": 7},
    CYCLE | {"pct_start": 0.4, "anneal_strategy": "linear", "three_phase": True},
    spec("OneCycleLR", max_lr=0.1, epochs=4, steps_per_epoch=5, cycle_momentum=False),
    spec("SequentialLR", schedulers=[CYCLE, PARTS[0]], milestones=[5]),
    spec("ReduceLROnPlateau"),
    spec("ReduceLROnPlateau", factor=0.5, patience=1, cooldown=1, min_lr=[0.03, 0.02], eps=1e-3),
    spec("ReduceLROnPlateau", mode="max", patience=0, threshold=3, threshold_mode="abs"),
    *(spec("SequentialLR", schedulers=pair, milestones=[5]) for pair in PAIRS),
    *(spec("ChainedScheduler", schedulers=pair) for pair in PAIRS),
    spec("SequentialLR", schedulers=[PARTS[0], PARTS[2]], milestones=[0]),
    spec("SequentialLR", schedulers=[PARTS[0], WARM_UP], milestones=[4]),
    spec("SequentialLR", schedulers=[CHAIN, CHAIN], milestones=[6]),
    spec("ChainedScheduler", schedulers=[WARM_UP, PARTS[0]]),
]

REWIRINGS = [
    spec("SET", interval=3),
    spec("SET", interval=2, drop_fraction=0.5, end_step=9),
    spec("RigL", interval=3),
    spec("RigL", interval=2, drop_fraction=0.5, end_step=9, candidates_per_entry=2),
    spec("GradualPruning", end_step=10, interval=2),
    spec("GradualPruning", final_sparsity=0.7, begin_step=2, end_step=8, distribution="global"),
]

CASES = {
    f"{number} {' with '.join(part['kind'] for part in case.values())}": case
    for number, case in enumerate(
        [{"optimizer": each} for each in OPTIMIZERS]
        + [{"optimizer": each, "rewiring": REWIRINGS[0]} for each in OPTIMIZERS[6:]]
        + [{"optimizer": spec("SGD", lr=0.2), "rates": each} for each in RATES]
        + [{"optimizer": spec("Adam", **ADAM), "rates": CYCLE}]
        + [{"optimizer": spec("Adam", **ADAM), "rewiring": each} for each in REWIRINGS]
    )
}


@pytest.fixture(scope="module")
def inputs():
    sg.manual_seed(0)
    parameters = {
        "table": sg.randn(10, 8),  # Its gradient holds some rows.
        "csr": sparsity.prune(sg.randn(8, 8), 0.5),
        "idle": sparsity.prune(sg.randn(8, 8), 0.5, layout=sg.sparse_coo),  # It has no gradient.
        "dense": sg.randn(8, 8) / 3,
        "bsr": sparsity.prune(sg.randn(8, 8), 0.5, layout=sg.sparse_bsr, blocksize=(2, 2)),
        "halves": sg.randn(8).to(sg.bfloat16),
    }
    return {"parameters": parameters, "batches": [sg.randint(0, 10, (4,)) for _ in range(STEPS)]}


@pytest.fixture(scope="module")
def from_cpp(inputs, tmp_path_factory):
    program = Path(sg._core.__file__).parents[2] / "bin" / "cpp_training"
    assert program.exists(), "Build the target cpp_training, as `make test-python` does."
    folder = tmp_path_factory.mktemp("same_numbers")
    sg.save(inputs | {"cases": CASES}, folder / "cases")
    subprocess.run([program, folder / "cases", folder / "results"], check=True)
    return sg.load(folder / "results")


def make(module, given, *arguments, **more):
    options = {name: value for name, value in given.items() if name != "kind"}
    return getattr(module, given["kind"])(*arguments, **(options | more))


def make_rates(given, optimizer):
    more = {"optimizer": optimizer}
    if "schedulers" in given:
        more["schedulers"] = [make_rates(part, optimizer) for part in given["schedulers"]]
    if "lr_lambda" in given:
        functions = [table.__getitem__ for table in given["lr_lambda"]]
        more["lr_lambda"] = functions if len(functions) > 1 else functions[0]
    return make(lr_scheduler, given, **more)


def train(case, inputs):
    p = nn.Module()
    for name, start in inputs["parameters"].items():
        setattr(p, name, nn.Parameter(start.clone()))
    sg.manual_seed(1)
    optimizer = make(optim, case["optimizer"], [p.table, p.csr, p.idle])
    optimizer.add_param_group({"params": [p.dense, p.bsr, p.halves], "lr": 0.03})
    rates = make_rates(case["rates"], optimizer) if "rates" in case else None
    rewiring = make(sparsity, case["rewiring"], p, optimizer) if "rewiring" in case else None

    seen = []
    for rows in inputs["batches"]:
        optimizer.zero_grad()
        x = nn.functional.embedding(rows, p.table, sparse=True)
        for weight in p.csr, p.dense, p.bsr:
            x = nn.functional.linear(x, weight).tanh()
        (x - p.halves.to(sg.float32)).square().mean().backward()
        optimizer.step()
        if rewiring:
            rewiring.step()
        seen += [group["lr"] for group in optimizer.param_groups]
        if len(seen) == 4:
            optimizer.param_groups[0]["lr"] *= 0.75
        if isinstance(rates, lr_scheduler.ReduceLROnPlateau):
            rates.step(len(seen) % 10)
        elif rates:
            rates.step()
    return p, optimizer, rewiring, seen


def plain(state):
    """A dict of tensors and counts, in a form that == compares with the patterns."""

    def described(x):
        pattern = sg.ones_like(x).to_dense().tolist()
        return x.layout, x.dtype, pattern, x.to_dense().tolist()

    return {name: described(x) if isinstance(x, sg.Tensor) else x for name, x in state.items()}


def stepped_states(optimizer_state):
    return {n: plain(state) for n, state in optimizer_state["state"].items() if state["step"]}


@pytest.mark.parametrize("name", CASES)
def test_both_languages_train_to_the_same_bits(name, inputs, from_cpp):
    model, optimizer, rewiring, rates = train(CASES[name], inputs)
    theirs = from_cpp[name]
    assert rates == theirs["rates"]
    trained, start = plain(model.state_dict()), plain(inputs["parameters"])
    assert trained == plain(theirs["model"])
    assert all(trained[each] != start[each] for each in ("table", "csr", "dense", "bsr"))
    states = stepped_states(optimizer.state_dict())
    assert len(states) == 5 and states == stepped_states(theirs["optimizer"])
    if rewiring:
        assert rewiring.state_dict() == theirs["rewiring"]
        assert trained["csr"][2] != start["csr"][2]
    # The options that C++ saves, its defaults among them, are those that Python holds.
    groups = [dict(group) for group in optimizer.state_dict()["param_groups"]]
    optimizer.load_state_dict(theirs["optimizer"])
    for before, after in zip(groups, optimizer.state_dict()["param_groups"], strict=True):
        assert before.items() <= after.items()


FAMILIES = {
    "optim/include/sievegrad/optim/optimizer.h": (optim, OPTIMIZERS),
    "optim/include/sievegrad/optim/lr_scheduler.h": (lr_scheduler, RATES),
    "sparsity/include/sievegrad/sparsity/schedules.h": (sparsity, REWIRINGS),
}


@pytest.mark.parametrize("header", FAMILIES)
def test_the_cases_leave_out_no_class_and_no_option(header):
    module, cases = FAMILIES[header]
    text = (ROOT / header).read_text()
    in_cpp = set(re.findall(r"^class (?!BuiltIn)(\w+) : public", text, re.M))
    in_python = {name for name in module.__all__ if hasattr(getattr(module, name), "step")}
    in_python -= {"Optimizer", "LRScheduler", "LBFGS"}  # The last has a header of its own.
    assert {case["kind"] for case in cases} == in_cpp == in_python
    for kind in in_cpp:
        given = {option for case in cases if case["kind"] == kind for option in case} - {"kind"}
        arguments = set(inspect.signature(getattr(module, kind)).parameters)
        idle = {"foreach", "fused"}  # They choose among PyTorch's kernels.
        assert given == arguments - {"params", "model", "optimizer", "last_epoch"} - idle, kind
        if module is not lr_scheduler:
            (fields,) = re.findall(rf"^struct {kind}Options {{(.*?)^}};", text, re.M | re.S)
            assert given == set(re.findall(r"^  [\w:<>]+ (\w+)(?: =|{)", fields, re.M)), kind
