"""Writes the C++ reference into a folder of docs, from the public headers and their comments."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

ROOT = Path(__file__).resolve().parent.parent
PARSER = Parser(Language(tree_sitter_cpp.language()))
# A page for each folder of headers. The empty name stands for those beside the folders.
SUBJECTS = {
    "core": "Tensors, dtypes, devices and errors",
    "ops": "Operations",
    "autograd": "Grad mode",
    "gradcheck": "Checking gradients",
    "linalg": "Solvers and factorisations",
    "nn": "Modules and layers",
    "optim": "Optimizers and learning rates",
    "sparsity": "Pruning and rewiring",
    "data": "Batches of examples",
    "distributed": "Training on many machines",
    "io": "Files",
    "export": "Exported programs",
    "kernels": "Threads, seeds and CUDA",
    "": "Eigen, GoogleTest and Boost.Test",
}
CLASSES = {"class_specifier", "struct_specifier"}
NAMES = {"identifier", "type_identifier", "operator_name"}


@dataclass
class Entry:
    """A comment, and the declarations that stand under it up to the next blank line."""

    namespace: str
    comment: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def hidden_spans(node: Node) -> Iterator[tuple[int, int, bytes]]:
    """The bytes that only the compiler needs, and what stands in their place."""
    if node.type == "function_definition" and node.child_by_field_name("body"):
        parts = node.children
        inner = "field_initializer_list", "compound_statement"
        first = next(k for k, part in enumerate(parts) if part.type in inner)
        yield parts[first - 1].end_byte, node.end_byte, b";"
    elif node.type == "field_declaration_list":
        is_private = node.parent is not None and node.parent.type == "class_specifier"
        for before, member in zip(node.children, node.children[1:-1], strict=False):
            if member.type == "access_specifier":
                is_private = text_of(member) == "private"
            is_friend_class = text_of(member).startswith(("friend class", "friend struct"))
            if is_private or is_friend_class:
                yield before.end_byte, member.end_byte, b""
            else:
                yield from hidden_spans(member)
    else:
        for child in node.children:
            yield from hidden_spans(child)


def interface(node: Node) -> str:
    """A declaration without function bodies and private members."""
    source, start = node.text or b"", node.start_byte
    for begin, end, replacement in reversed(list(hidden_spans(node))):
        source = source[: begin - start] + replacement + source[end - start :]
    code = re.sub(r" *// NOLINT.*", "", source.decode()).rstrip()
    if node.type == "preproc_function_def":
        return code.partition(")")[0] + ")"
    return code if code.endswith(";") else code + ";"


def name_of(node: Node) -> str | None:
    if node.type in NAMES:
        return text_of(node)
    if node.type in ("template_declaration", "reference_declarator"):
        return name_of(node.named_children[-1])
    inner = node.child_by_field_name("name") or node.child_by_field_name("declarator")
    return name_of(inner) if inner else None


def entries(scope: Node, namespace: str = "") -> Iterator[Entry]:
    entry, last_row = Entry(namespace), -2
    for node in scope.named_children:
        is_comment, row = node.type == "comment", node.start_point.row
        if is_comment and (text_of(node).startswith(("// NOLINT", "// namespace"))):
            last_row = row
            continue
        if is_comment and row == last_row and entry.code:
            entry.code[-1] += f"  {text_of(node)}"
            continue
        if row > last_row + 1 or (is_comment and entry.code):
            yield entry
            entry = Entry(namespace)
        last_row = node.end_point.row
        body = node.child_by_field_name("body")
        if is_comment:
            entry.comment.append(re.sub(r"^/+ ?", "", text_of(node)))
        elif node.type == "namespace_definition" and body:
            inner = f"{namespace}::{text_of(node.named_children[0])}".lstrip(":")
            if "::detail" in inner:
                entry = Entry(namespace)
            else:
                yield from entries(body, inner)
        elif node.type not in ("preproc_call", "preproc_include") and (
            body or node.type not in CLASSES
        ):
            entry.code.append(interface(node))
            entry.names += filter(None, [name_of(node)])
    yield entry


def prose(lines: list[str]) -> str:
    """Indented lines are code or formulas. In the rest, Markdown's signs must stay text."""

    def escaped(paragraph: str) -> str:
        linked = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](../../\1)", paragraph)
        return re.sub(r"(`[^`]*`)|([*<])", lambda match: match[1] or f"\\{match[2]}", linked)

    runs = groupby(lines, lambda line: line.startswith("  "))
    joined = [(is_code, "\n".join(run).strip("\n")) for is_code, run in runs]
    return "\n\n".join(f"```text\n{x}\n```" if is_code else escaped(x) for is_code, x in joined)


def header_section(name: str, found: list[Entry]) -> str:
    blocks, namespace = [f"## `<sievegrad/{name}>`"], "sievegrad"
    for entry in found:
        if entry.code and entry.namespace not in (namespace, ""):
            namespace = entry.namespace
            blocks.append(f"**In `{namespace}`:**")
        if names := list(dict.fromkeys(entry.names)):
            shown = [f"`{x}`" for x in names[:6]] + (["…"] if len(names) > 6 else [])
            blocks.append(f"### {', '.join(shown)}")
        if entry.comment:
            blocks.append(prose(entry.comment))
        if entry.code:
            blocks.append("\n".join(["```cpp", *entry.code, "```"]))
    return "\n\n".join(blocks)


def public_headers() -> dict[str, Path]:
    paths = [*ROOT.glob("*/include/sievegrad/*/*.h"), *ROOT.glob("include/sievegrad/*.h")]
    named = {path.as_posix().rpartition("include/sievegrad/")[2]: path for path in paths}
    del named["sievegrad.h"]
    return dict(sorted(named.items()))


def pages() -> dict[str, str]:
    sections: dict[str, list[str]] = {folder: [] for folder in SUBJECTS}
    rows: dict[str, list[str]] = {folder: [] for folder in SUBJECTS}
    places = {folder: f"reference/cpp/{folder or 'other-libraries'}.md" for folder in SUBJECTS}
    for name, path in public_headers().items():
        folder = name.rpartition("/")[0]
        found = list(entries(PARSER.parse(path.read_bytes()).root_node))
        sections[folder].append(header_section(name, found))
        names = dict.fromkeys(x for e in found for x in e.names if not x.startswith("operator"))
        anchor = re.sub(r"\W", "", f"sievegrad{name}")
        listed = ", ".join(f"`{x}`" for x in names)
        rows[folder].append(f"| [{name}]({places[folder]}#{anchor}) | {listed} |")
    origin = "Written from the headers by `make cpp-reference`."
    index = [
        "# C++ reference",
        origin,
        "`<sievegrad/sievegrad.h>` includes all but the last group. "
        "[cpp.md](cpp.md) shows how to build and link.",
    ]
    opening = f"{origin} Each header starts in the namespace `sievegrad`."
    written = {}
    for folder, subject in SUBJECTS.items():
        index += [f"## {subject}", "\n".join(["| Header | Names |", "|---|---|", *rows[folder]])]
        written[places[folder]] = "\n\n".join([f"# {subject}", opening, *sections[folder]])
    return written | {"cpp-reference.md": "\n\n".join(index)}


if __name__ == "__main__":
    for place, page in pages().items():
        file = Path(sys.argv[1]) / place
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page + "\n", encoding="utf-8")
