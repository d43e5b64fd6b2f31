import functools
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


@pytest.mark.parametrize("language", ["python", "cpp"])
def test_the_reference_is_current(language, tmp_path):
    subprocess.check_call([sys.executable, ROOT / f"tools/write_{language}_reference.py", tmp_path])
    fresh, kept = (
        {
            page.name: page.read_text()
            for page in [docs / f"{language}-reference.md", *docs.glob(f"reference/{language}/*")]
        }
        for docs in (tmp_path, ROOT / "docs")
    )
    assert len(fresh) > 10 and fresh == kept, f"run `make {language}-reference`"


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@functools.cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings_that_exist():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
