import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sievegrad as sg
from sievegrad.autograd import gradcheck, gradgradcheck

ROOT = Path(__file__).parents[2]
CASE = """
import sievegrad as sg

class Wrong(sg.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        return a * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * -2

def wrong():
    print("not for standard output")
    return Wrong.apply, sg.sparse.eye(2).double().requires_grad_()

globals()["<b>"] = wrong
"""


def command(*arguments):
    run = [sys.executable, "-m", "sievegrad", "gradcheck", *arguments]
    return subprocess.run(run, capture_output=True, text=True)


@pytest.fixture
def a():
    return sg.tensor([[0.25, 0], [0, 1]], dtype=sg.float64).to_sparse_csr().requires_grad_()


def test_a_failure_is_an_assertion_with_its_report(a):
    with pytest.raises(AssertionError, match=r"input 0 at \[0, 0\].*missing") as caught:
        gradcheck(lambda a: ("text", a.detach() * 2 + a * 0), a)
    assert isinstance(caught.value, sg.Error) and caught.value.report.failures[0].output == 1
    assert "&lt;i&gt;" in caught.value.report.to_html("<i>")


def test_a_suspect_that_cannot_be_judged_does_not_end_the_search():
    """With this seed, the first probe leads to an entry whose slope is lost in the rounding."""
    side, entries = 100_000, 1_000_000
    sg.manual_seed(0)
    a = sg.sparse.random((side, side), entries / side**2, dtype=sg.float64, requires_grad=True)
    x = 0.3 * sg.randn(side, 4, dtype=sg.float64)
    factors = sg.ones(entries, dtype=sg.float64)
    factors[wrong := int(sg.randint(entries, ()))] = 1.01

    def function(a):
        copy = a.clone()
        if copy.requires_grad:
            copy.register_hook(lambda grad: grad.with_values(grad.values() * factors))
        return (copy @ x).tanh().square().mean()

    report = sg.autograd.gradcheck(function, a, raise_exception=False)
    expected = tuple(a.to_sparse_coo().indices()[:, wrong].tolist())
    assert [failure.index for failure in report.failures] == [expected]
    assert report.doubts[0].cause == "rounding"


def test_errors_of_the_function_keep_their_type_but_a_domain_may_end(a):
    with pytest.raises(sg.LayoutError, match="would fill"):
        gradcheck(sg.exp, a)
    with pytest.raises(ZeroDivisionError):
        gradcheck(lambda a: 1 / 0, a)
    target = sg.ones(2, dtype=sg.float64)
    loss = sg.nn.functional.binary_cross_entropy
    report = gradcheck(lambda a: loss(a.values(), target), a, allow_undecided=True)
    assert [(doubt.index, doubt.cause) for doubt in report.doubts] == [((1, 1), "not finite")]


def test_pytorchs_arguments(a):
    assert gradgradcheck(sg.tanh, a, sg.ones(2, 2), check_undefined_grad=False, fast_mode=True)
    assert gradcheck(sg.tanh, a.detach().float().requires_grad_())
    with pytest.raises(sg.Error, match="check_batched_grad"):
        gradcheck(sg.tanh, a, check_batched_grad=True)
    with pytest.raises(sg.Error, match="above the limit"):
        gradcheck(sg.tanh, sg.sparse.eye(10_000).requires_grad_(), masked=False)


def test_the_round_trip_serves_a_checker_of_strided_tensors(a):
    check = sg.sparse.as_sparse_gradcheck(lambda f, inputs: f(*inputs).tolist())
    assert check(lambda a: a.t() * 2, a) == [0.5, 0, 0, 2]
    assert check(lambda a: a.t() * 2, a, masked=True) == [0.5, 2]


def test_the_command_checks_a_python_case(tmp_path):
    (tmp_path / "op.py").write_text(CASE)
    page = tmp_path / "page.html"
    done = command(f"{tmp_path}/op.py:<b>", "--json", "--layout=csc", f"--report={page}")
    failure = json.loads(done.stdout)["failures"][1]
    assert done.returncode == 1 and (failure["index"], failure["diagnosis"]) == (
        [1, 1],
        "wrong sign",
    )
    assert "&lt;b&gt;" in page.read_text() and "<b>" not in page.read_text()
    for missing in "op.py:other", "none.py:wrong":
        done = command(f"{tmp_path}/{missing}")
        assert done.returncode == 2 and len(done.stderr.splitlines()) == 1, done.stderr


def test_every_differentiable_operation_has_a_built_in_case():
    table = set(re.findall(r"^\| `(.*?)`", (ROOT / "docs/support.md").read_text(), re.MULTILINE))
    without_gradient = {
        "argmax", "argmedian", "argmin", "argsort", "count", "eq", "ge", "gt", "isinf", "le", "lt",
        "ne", "nonzero", "one_hot", "searchsorted", "unique", "unique_consecutive", "histc",
        "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
        "bitwise_xor", "isclose", "isin", "isneginf", "isposinf", "logical_xor", "tril_indices",
        "triu_indices", "bernoulli", "bernoulli_", "exponential_", "multinomial", "randint_like",
        "normal",
    }  # fmt: skip
    assert table - set(command("--list").stdout.split()) == without_gradient
