import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page):
    """A page's blocks run in order, as one program."""
    scope = {"__name__": page.stem}
    for block in blocks(page, "python"):
        if "import torch" in block and importlib.util.find_spec("torch") is None:
            pytest.skip("the rest of this page needs PyTorch")
        exec(compile(block, page.name, "exec"), scope)


def test_cpp_examples_are_parts_of_programs_that_are_built():
    def squeezed(text):
        return " ".join(text.split())

    sources = [*ROOT.glob("examples/*.cpp"), *ROOT.glob("autograd/src/primitives/*.cpp")]
    sources += [ROOT / "ops/src/unary.cpp", *ROOT.glob("kernels/include/**/*.def")]
    built = " ".join(squeezed(source.read_text()) for source in sources)
    shown = [block for page in PAGES for block in blocks(page, "cpp")]
    assert shown and [block for block in shown if squeezed(block) not in built] == []


def test_the_stubs_are_current(tmp_path):
    subprocess.check_call([sys.executable, ROOT / "tools/write_stubs.py", tmp_path])
    fresh, kept = (
        {stub.name: stub.read_text() for stub in folder.iterdir()}
        for folder in (tmp_path, ROOT / "python/sievegrad/_core")
    )
    assert fresh == kept, "run `make python-reference`"


def test_the_reference_is_current():
    fresh = subprocess.check_output([sys.executable, ROOT / "tools/write_reference.py"], text=True)
    assert fresh == (ROOT / "docs/python-reference.md").read_text(), "run `make python-reference`"


def test_every_public_name_has_a_docstring():
    rows = (ROOT / "docs/python-reference.md").read_text().splitlines()
    assert len(rows) > 300 and [row for row in rows if row.endswith("|  |")] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
