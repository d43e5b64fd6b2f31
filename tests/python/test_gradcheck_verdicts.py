"""A wrong gradient never passes and a right one never fails, at any scale and in either mode."""

import re

import numpy as np
import pytest

import sievegrad as sg

V = np.array([0.6, 0.85, 1.2, 1.55, 2.3, 2.9])
FACTORS = 0, 2, 1.05, -1
both_modes = pytest.mark.parametrize("fast", [False, True], ids=["full", "fast"])


def check(f, x, factor=1, entries=slice(None), **options):
    class Scaled(sg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            values = grad.numpy().copy()
            values[entries] *= factor
            return sg.tensor(values)

    leaf = sg.tensor(np.asarray(x), requires_grad=True)
    return sg.autograd.gradcheck(
        lambda x: f(Scaled.apply(x)), leaf, raise_exception=False, **options
    )


def wrong_entries(report):
    return {failure.index[0] for failure in report.failures}


def springs(k):
    """The displacements of a chain of springs that is fixed at one end."""
    stretch = sg.tensor(np.eye(len(k)) - np.eye(len(k), k=-1))
    a = stretch.t() @ (k[:, None] * stretch)
    return sg.linalg.solve(a, sg.ones(len(k), dtype=k.dtype))


DECIDED = {
    "springs of unlike stiffness": (springs, V * [1, 1e5, 1, 1e3, 1, 1]),
    "a steep power in metres": (lambda r: (2e-10 / r) ** 12, 2e-10 * V),
    "beside a distant pole": (lambda x: 1 / (x - 1e7), 1e7 + V),
    "beside a kink": (lambda x: (x - 3).abs(), 3 + 1e-9 * V),
    "a ripple on a large value": (lambda x: x + x.sin(), 1e6 + V),
    "rounded inside": (lambda x: (x + 1e8).sin() + x * 3, V),
    "float32 inside": (lambda x: x.float().exp().double(), V),
    "cancelled inside": (lambda x: x.exp() - 1 + x, 1e-14 * V),
    "tiny outputs": (lambda x: 1e-30 * x.sin().sum(), V),
    "huge units": (lambda x: (x / 1e15).tanh(), 1e15 * V),
    "outputs of all sizes": (lambda x: x * x, V * np.logspace(-10, 10, 6)),
    "near a kink, under an offset": (lambda x: 1e7 + x.clamp(max=1).square().sum(), 1 - 1e-4 * V),
    "a curve far from zero in float32": (lambda x: (x - 1e3).tanh(), np.float32(1e3 + V / 2)),
    "float32": (lambda x: x.log() * x, np.float32(V)),
}
BLURRED = {
    "a huge offset": (lambda x: 1e20 + x * x, V),
    "an offset that is taken away": (lambda x: (1e15 + x * x) - 1e15, V),
    "an offset on the steepest output": (lambda x: sg.cat([1e24 + x, 1e-3 * x]), V),
    "a sum of unlike terms": (lambda x: (x * x).sum(), V * np.logspace(0, 15, 6)),
    "a float32 offset": (lambda x: 1e7 + x.sin(), np.float32(V)),
}


@both_modes
@pytest.mark.parametrize("name", DECIDED)
def test_clear_slopes_are_decided(name, fast):
    report = check(*DECIDED[name], fast_mode=fast)
    assert report.verdict == "passed", report
    for factor in FACTORS:
        for entries in [1], [0, 2, 3, 5]:
            report = check(*DECIDED[name], factor, entries, fast_mode=fast)
            assert wrong_entries(report) == set(entries), (factor, report)


@both_modes
@pytest.mark.parametrize("name", BLURRED)
def test_blurred_slopes_neither_fail_if_right_nor_pass_if_wrong(name, fast):
    report = check(*BLURRED[name], fast_mode=fast)
    assert report.verdict == "undecided", report
    for factor in FACTORS:
        report = check(*BLURRED[name], factor, [1], fast_mode=fast)
        assert not report and wrong_entries(report) <= {1}, (factor, report)


@both_modes
@pytest.mark.parametrize("dtype, offsets", [(np.float32, range(3, 8)), (np.float64, range(11, 16))])
def test_a_function_that_bends_within_a_few_roundings_is_not_taken_for_flat(dtype, offsets, fast):
    for offset in offsets:
        x = dtype(10.0**offset + 7 * V)
        for f in sg.sin, lambda x: x.softmax(0), lambda x: (x - x.mean()) / x.std():
            assert check(f, x, fast_mode=fast).failures == [], offset
            assert not check(f, x, 0, fast_mode=fast), offset


@both_modes
def test_a_slope_that_no_step_sees_counts_as_zero(fast):
    assert check(lambda x: 1 + 1e-20 * x, V, fast_mode=fast)
    assert check(lambda x: (x - x.mean()).sum() + 1, V, fast_mode=fast)
    assert check(lambda x: x / x.square().sqrt() * 3 - x / x * 3, V, fast_mode=fast)
    assert check(lambda x: x.softmax(0).sum() - 1, V, fast_mode=fast)
    assert check(lambda x: x**3, 0 * V, fast_mode=fast)
    assert check(sg.floor, V, fast_mode=fast)


@both_modes
def test_a_gradient_where_the_function_is_flat_fails(fast):
    leaky = check(lambda x: x.relu() + (x - x.detach()) / 100, -V, fast_mode=fast)
    assert wrong_entries(leaky) == set(range(6))


@both_modes
def test_a_jump_is_no_kink(fast):
    report = check(lambda x: x.floor() + x, [0.5, 1, 0, 2.5], fast_mode=fast)
    assert sorted((d.index, d.cause) for d in report.doubts) == [((1,), "jump"), ((2,), "jump")]


@both_modes
def test_a_tie_of_three_passes_and_a_near_tie_is_judged_by_its_own_slope(fast):
    assert check(lambda x: x.median(), [2.0, 2, 2, 1, 3], fast_mode=fast)
    assert check(lambda x: (x / 1e-6).median(), [0.0, 0, 0, -1e-6, 3e-6], fast_mode=fast)
    assert check(lambda x: x.sort().values, [2.0, 2, 2, 1, 3], fast_mode=fast)
    assert wrong_entries(check(lambda x: x.amax(), [2, 2 + 1e-8], 0, fast_mode=fast)) == {1}


def test_a_wrong_small_slope_fails_beside_a_right_large_one():
    def f(x):
        return sg.cat([x * 3000, x.detach().sin() + x * 0])

    for fast in False, True:
        assert check(f, V[:3], fast_mode=fast).verdict == "failed"


def test_failures_show_the_values_at_the_given_point():
    x = np.arange(3000.0) % 3
    report = check(lambda x: x.abs() + x * x, x, 2, [1001])
    (failure,) = report.failures
    assert report.fast_mode and (failure.analytical, failure.numerical) == pytest.approx((10, 5))


def test_fast_mode_passes_many_kinks_and_flat_entries_in_few_calls():
    calls = []
    x = np.random.default_rng(0).normal(size=20_000) * (np.arange(20_000) % 3 > 0)
    report = check(lambda x: calls.append(0) or x.relu() * 3, x)
    assert report.verdict == "passed" and len(calls) < 1000


def test_half_a_gradient_of_a_long_float32_mean_fails():
    x = np.float32(np.random.default_rng(0).normal(size=300_000))
    assert check(lambda x: x.square().mean(), x, 0, slice(0, None, 2)).verdict == "failed"


def test_the_page_shows_how_far_a_fault_extends():
    report = check(sg.sin, np.linspace(-1, 1, 5000), 2, slice(1000, None))
    sampled, wrong = map(
        int, re.search(r"sample of (\d+) input entries, (\d+)", str(report)).groups()
    )
    assert len(report.failures) == 10 and wrong / sampled == pytest.approx(0.8, abs=0.01)
    assert report.to_html().count("<circle") > 100
