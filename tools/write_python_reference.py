"""Writes the Python reference into a folder of docs, from the stubs and the source."""

import ast
import importlib
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PACKAGES = Path(__file__).resolve().parent.parent / "python"
NAMESPACES = [
    "", ".autograd", ".autograd.functional", ".func", ".sparse", ".masked", ".linalg",
    ".nn", ".nn.functional", ".nn.attention", ".nn.init", ".nn.utils",
    ".nn.utils.parametrizations", ".nn.utils.parametrize", ".nn.utils.rnn",
    ".optim", ".optim.lr_scheduler", ".sparsity", ".utils.checkpoint", ".utils.data", ".io",
    ".export", ".cuda", ".distributed", ".torch",
]  # fmt: skip
# Only the library makes these, so their constructors are not public.
RESULTS = {"ExportedProgram", "GradcheckReport", "SparsifyReport", "SymInt"}

SECTION = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Note|Example):\n", re.MULTILINE)

Definition = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Entry:
    """A public function, class, method or property."""

    name: str
    node: Definition
    # The function itself, or the constructor of a class that users make.
    function: ast.FunctionDef | None
    is_bound: bool = False

    @property
    def is_called(self) -> bool:
        return self.function is not None and not has_decorator(self.function, "property")

    @property
    def spelling(self) -> str:
        if self.function is None or not self.is_called:
            return self.name
        for argument in ast.walk(self.function.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        arguments = ast.unparse(self.function.args).replace("_types.layout.", "")
        if self.is_bound and not has_decorator(self.function, "staticmethod"):
            arguments = re.sub(r"^\w+(, /)?(, )?", "", arguments)
        return f"{self.name}({arguments})"

    @property
    def sections(self) -> dict[str, str]:
        """The parts of the docstring, by heading. The opening text has the empty one."""
        parts = ["", *SECTION.split(ast.get_docstring(self.node) or "")]
        bodies = (textwrap.dedent(body).strip() for body in parts[1::2])
        return dict(zip(parts[::2], bodies, strict=True))


def has_decorator(function: ast.FunctionDef, name: str) -> bool:
    return name in map(ast.unparse, function.decorator_list)


@cache
def parsed(module: str) -> ast.Module:
    stem = PACKAGES / module.replace(".", "/")
    candidates = stem.with_suffix(".pyi"), stem.with_suffix(".py"), *stem.glob("__init__.py*")
    return ast.parse(next(filter(Path.exists, candidates)).read_text())


def is_module(name: str) -> bool:
    stem = PACKAGES / name.replace(".", "/")
    return stem.is_dir() or stem.with_suffix(".py").exists()


def offers(module: str, name: str) -> bool:
    """Whether a star brings in `name` from that module."""
    if module.startswith("sievegrad._core"):
        return name in public_names(module)
    return any(isinstance(node, Definition) and node.name == name for node in parsed(module).body)


def find(module: str, name: str) -> tuple[str, Definition] | None:
    """Follows imports to the last definition, which comes after any overloads."""
    for node in reversed(parsed(module).body):
        if isinstance(node, Definition) and node.name == name:
            return module, node
        if isinstance(node, ast.Assign) and ast.unparse(node).startswith(f"{name} = linalg."):
            return find("sievegrad.linalg", ast.unparse(node.value).partition(".")[2])
        if isinstance(node, ast.ImportFrom):
            source = str(node.module)
            is_ours = source.startswith("sievegrad.") and source != module
            for alias in node.names:
                if alias.name == "*" and is_ours and offers(source, name):
                    return find(source, name)
                if name == (alias.asname or alias.name):
                    return find(source, alias.name) if is_ours else None
    return None


def methods(module: str, kind: ast.ClassDef) -> dict[str, ast.FunctionDef]:
    """A class's own methods, and those of its private bases, or a public base's constructor."""
    found: dict[str, ast.FunctionDef] = {}
    for base in kind.bases:
        name = ast.unparse(base).partition("[")[0]
        if (parent := find(module, name)) and isinstance(parent[1], ast.ClassDef):
            inherited = methods(parent[0], parent[1]).items()
            found |= {k: v for k, v in inherited if name.startswith("_") or k == "__init__"}
    for node in kind.body:
        if (isinstance(node, ast.FunctionDef) and ast.get_docstring(node)) or (
            isinstance(node, ast.FunctionDef) and node.name == "__init__"
        ):
            found[node.name] = node
        elif isinstance(node, ast.Assign) and kind.name == "Tensor":
            source, _, name = ast.unparse(node.value).partition(".")
            if (target := find(f"sievegrad.{source}", name)) and isinstance(
                target[1], ast.FunctionDef
            ):
                found[ast.unparse(node.targets[0])] = target[1]
    return found


def fields(node: Definition) -> list[str]:
    """Those of a record, unless its docstring names them all."""
    if not isinstance(node, ast.ClassDef):
        return []
    names = [ast.unparse(item.target) for item in node.body if isinstance(item, ast.AnnAssign)]
    public = [f"`{name}`" for name in names if not name.startswith("_")]
    return [] if all(name.strip("`") in str(ast.get_docstring(node)) for name in public) else public


def public_names(namespace: str) -> list[str]:
    """From the source where it lists them, so that PyTorch need not be installed."""
    for node in parsed(namespace).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value))
    return sorted(importlib.import_module(namespace).__all__)


def entries(namespace: str) -> Iterator[Entry]:
    for name in public_names(namespace):
        match find(namespace, name):
            case (_, ast.FunctionDef() as function):
                yield Entry(name, function, function)
            case (module, ast.ClassDef() as kind):
                own = methods(module, kind)
                yield Entry(name, kind, None if name in RESULTS else own.get("__init__"), True)
                for member, function in own.items():
                    if member == "__call__" or not member.startswith("_"):
                        yield Entry(f"{name}.{member}", function, function, True)


def prose(text: str) -> str:
    """Outside code, Markdown's signs must stay text."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda match: match[1] or f"\\{match[2]}", text)


def opening(entry: Entry) -> str:
    listed = fields(entry.node)
    return prose(entry.sections[""]) + (f" Fields: {', '.join(listed)}." if listed else "")


def row(entry: Entry) -> str:
    cells = f"`{entry.spelling}`", " ".join(opening(entry).split())
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def article(entry: Entry) -> str:
    blocks = [f"### {entry.name}", f"```text\n{entry.spelling}\n```", opening(entry)]
    for heading, body in list(entry.sections.items())[1:]:
        if heading == "Example":
            blocks.append(f"```pycon\n{body}\n```")
        elif heading in ("Args", "Attributes", "Raises"):
            items = re.sub(r"^(\S.*?):\s", r"- `\1`: ", body, flags=re.MULTILINE)
            blocks += [f"**{heading}**", prose(items)]
        else:
            blocks += [f"**{heading}**", prose(body)]
    return "\n\n".join(blocks)


def namespace_page(namespace: str) -> str:
    """A table of every name, and then the docstrings that are too long for it."""
    rows, articles = ["| Name | Meaning |", "|---|---|"], []
    for entry in entries(namespace):
        if len(entry.sections) == 1:
            rows.append(row(entry))
            continue
        summary = " ".join(opening(entry).partition("\n\n")[0].split()).replace("|", "\\|")
        rows.append(f"| [`{entry.name}`](#{entry.name.lower().replace('.', '')}) | {summary} |")
        articles.append(article(entry))
    constants = [
        f"`{name}`"
        for name in public_names(namespace)
        if find(namespace, name) is None and not is_module(f"{namespace}.{name}")
    ]
    if constants:
        rows.append(f"| {', '.join(constants)} | Constants. |")
    about = prose(str(ast.get_docstring(parsed(namespace))))
    details = ["## Details", *articles] if articles else []
    return "\n\n".join([f"# `{namespace}`", about, "\n".join(rows), *details])


def pages() -> dict[str, str]:
    index = [
        "# Python reference",
        "",
        "Written from the docstrings by `make python-reference`; `help()` shows the same text.",
        "The examples assume `import sievegrad as sg`. A name that PyTorch has too works as",
        "it does there, unless its entry or [from-pytorch.md](from-pytorch.md) says otherwise.",
        "",
        "| Namespace | Holds |",
        "|---|---|",
    ]
    written = {}
    for suffix in NAMESPACES:
        namespace = f"sievegrad{suffix}"
        place = f"reference/python/{namespace}.md"
        written[place] = namespace_page(namespace)
        summary = str(ast.get_docstring(parsed(namespace))).partition("\n\n")[0]
        index.append(f"| [`{namespace}`]({place}) | {prose(' '.join(summary.split()))} |")
    return written | {"python-reference.md": "\n".join(index)}


if __name__ == "__main__":
    for place, page in pages().items():
        file = Path(sys.argv[1]) / place
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page + "\n", encoding="utf-8")
