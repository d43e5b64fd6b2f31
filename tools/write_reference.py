"""Prints docs/python-reference.md, from the stubs and the typed source of the package."""

import ast
import importlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGES = Path(__file__).resolve().parent.parent / "python"
NAMESPACES = [
    "", ".autograd", ".autograd.functional", ".sparse", ".masked", ".linalg",
    ".nn", ".nn.functional", ".nn.attention", ".nn.init", ".nn.utils",
    ".nn.utils.parametrizations", ".nn.utils.parametrize", ".nn.utils.rnn",
    ".optim", ".optim.lr_scheduler", ".sparsity", ".utils.data", ".io", ".export", ".cuda",
    ".distributed", ".torch",
]  # fmt: skip
# Only the library makes these, so their constructors are not public.
RESULTS = {"ExportedProgram", "GradcheckReport", "SparsifyReport", "SymInt"}

Definition = ast.FunctionDef | ast.ClassDef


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


def call(name: str, function: ast.FunctionDef | None, *, is_method: bool = False) -> str:
    if function is None or "property" in map(ast.unparse, function.decorator_list):
        return name
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments = ast.unparse(function.args).replace("_types.layout.", "")
    if is_method and "staticmethod" not in map(ast.unparse, function.decorator_list):
        arguments = re.sub(r"^\w+(, /)?(, )?", "", arguments)
    return f"{name}({arguments})"


def fields(node: Definition) -> list[str]:
    """Those of a record, unless its docstring names them all."""
    if not isinstance(node, ast.ClassDef):
        return []
    names = [ast.unparse(item.target) for item in node.body if isinstance(item, ast.AnnAssign)]
    public = [f"`{name}`" for name in names if not name.startswith("_")]
    return [] if all(name in str(ast.get_docstring(node)) for name in public) else public


def row(spelling: str, node: Definition) -> str:
    doc = " ".join((ast.get_docstring(node) or "").split())
    if doc and (listed := fields(node)):
        doc += f" Fields: {', '.join(listed)}."
    return f"| `{spelling}` | {doc.replace('|', '&#124;').replace('*', '&#42;')} |"


def public_names(namespace: str) -> list[str]:
    """From the source where it lists them, so that PyTorch need not be installed."""
    for node in parsed(namespace).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return sorted(ast.literal_eval(node.value))
    return sorted(importlib.import_module(namespace).__all__)


def rows(namespace: str) -> Iterator[str]:
    constants: list[str] = []
    for name in public_names(namespace):
        match find(namespace, name):
            case (_, ast.FunctionDef() as function):
                yield row(call(name, function), function)
            case (module, ast.ClassDef() as kind):
                own = methods(module, kind)
                constructor = None if name in RESULTS else own.get("__init__")
                yield row(call(name, constructor, is_method=True), kind)
                for member, function in own.items():
                    if not member.startswith("_"):
                        yield row(call(f"{name}.{member}", function, is_method=True), function)
            case None if not is_module(f"{namespace}.{name}"):
                constants.append(f"`{name}`")
    if constants:
        yield f"| {', '.join(constants)} | Constants. |"


def reference() -> str:
    lines = [
        "# Python reference",
        "",
        "Written from the package's stubs by `make python-reference`.",
    ]
    for suffix in NAMESPACES:
        namespace = f"sievegrad{suffix}"
        lines += ["", f"## `{namespace}`", "", str(ast.get_docstring(parsed(namespace))), ""]
        lines += ["| Name | Meaning |", "|---|---|", *rows(namespace)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
