import ast
import doctest
import importlib
import importlib.util
import re
import runpy
from functools import reduce
from pathlib import Path

import pytest

import sievegrad as sg

REFERENCE = runpy.run_path(str(Path(__file__).parents[2] / "tools/write_python_reference.py"))
ENTRIES = {
    f"sievegrad{suffix}.{entry.name}": (suffix, entry)
    for suffix in REFERENCE["NAMESPACES"]
    for entry in REFERENCE["entries"](f"sievegrad{suffix}")
}
# A function that is a method too, or is in two namespaces, has one example.
EXAMPLES = {
    entry.sections["Example"]: name
    for name, (_, entry) in ENTRIES.items()
    if "Example" in entry.sections
}


@pytest.mark.parametrize(("example", "name"), EXAMPLES.items(), ids=EXAMPLES.values())
def test_examples_print_what_they_show(example, name, tmp_path, monkeypatch):
    if "torch" in example:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    sg.manual_seed(0)
    test = doctest.DocTestParser().get_doctest(example, {"sg": sg}, name, name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(test)
    assert result.failed == 0 and any(line.want for line in test.examples)


def test_every_public_name_has_a_docstring():
    assert len(ENTRIES) > 300
    assert [name for name, (_, entry) in ENTRIES.items() if not entry.sections[""]] == []


def parameters(entry):
    if not entry.is_called:
        return []
    listed = ast.parse(f"def f({entry.spelling.partition('(')[2]}: ...").body[0].args
    return [node.arg for node in ast.walk(listed) if isinstance(node, ast.arg)]


def described(entry):
    return re.findall(r"^\**(\w+):", entry.sections.get("Args", ""), re.MULTILINE)


def test_the_arguments_that_a_docstring_lists_exist():
    wrong = {}
    for name, (_, entry) in ENTRIES.items():
        # A function's first argument is its method's `self`.
        listed = described(entry)[1:] if entry.name.startswith("Tensor.") else described(entry)
        takes_any = entry.is_called and entry.function.args.kwarg
        if not takes_any and (unknown := set(listed) - set(parameters(entry))):
            wrong[name] = unknown
    assert wrong == {}


def is_in_pytorch(suffix, name):
    if importlib.util.find_spec(f"torch{suffix}") is None:
        return False
    namespace = importlib.import_module(f"torch{suffix}")
    owner = name if name.startswith("Tensor.") else name.partition(".")[0]
    return reduce(lambda x, part: getattr(x, part, None), owner.split("."), namespace) is not None


def gaps(entry):
    yield from (name for name in parameters(entry) if name not in described(entry))
    is_class = isinstance(entry.node, ast.ClassDef)
    gives = not is_class and entry.is_called and ast.unparse(entry.node.returns) != "None"
    if gives and not {"Returns", "Yields"} & set(entry.sections):
        yield "Returns"
    # The example of a class covers its methods. Errors and records need none.
    is_covered = "." in entry.name and not entry.name.startswith("Tensor.")
    is_data = is_class and (entry.name.endswith("Error") or "Attributes" in entry.sections)
    if not (is_covered or is_data or "Example" in entry.sections):
        yield "Example"


def test_names_that_pytorch_lacks_give_arguments_result_and_example():
    pytest.importorskip("torch")
    ours = {
        name: list(gaps(entry))
        for name, (suffix, entry) in ENTRIES.items()
        # A twin that works in place points to its function.
        if not is_in_pytorch(suffix, entry.name) and not entry.sections[""].endswith(", in place.")
    }
    assert len(ours) > 100 and {name: lacks for name, lacks in ours.items() if lacks} == {}
