"""Fills the tables of docs/performance.md from records.json."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import records
from records import Record
from report import THREAD_COLUMNS, figure, table

PAGE = Path(__file__).resolve().parent.parent / "docs/performance.md"


class Row(NamedTuple):
    label: str
    section: str
    title: str
    unit: str = "x"


def layer(sparsity: int) -> Row:
    title = f"{sparsity} % sparse, against the fastest dense"
    return Row(f"CSR, {sparsity} % sparse", "layer", title)


def small_batch(sparsity: int) -> Row:
    return Row(f"Batch 32, {sparsity} % sparse", "shapes", f"Batch 32, {sparsity} % sparse")


def blocks(sparsity: int) -> Row:
    title = f"16 x 16 blocks, {sparsity} % sparse"
    return Row(title, "blocks", title)


# fmt: off
EPOCH = Row("An epoch of the demo", "epoch", "Against PyTorch with masks")
AUTOCAST = Row("A dense GPT in bfloat16, against our float32", "autocast",
               "In bfloat16, against float32")
GRAPH = Row("A graph times 64 features, with both gradients", "graph",
            "SpMM with both gradients, against PyTorch")

# By mark: the headings, and the rows.
TABLES: dict[str, tuple[Sequence[str], Sequence[Row]]] = {
    "layer": (["Speed against the fastest dense", *THREAD_COLUMNS], [
        *map(layer, (50, 80, 90, 95, 99)),
        Row("CSR, the worst case from 1 to 40 % sparse", "shapes",
            "Batch 256, the worst from 1 to 40 % sparse"),
        Row("Batch 32, the worst case from 1 to 40 % sparse", "shapes",
            "Batch 32, the worst from 1 to 40 % sparse"),
        *map(small_batch, (70, 90)),
        *map(blocks, (50, 90)),
        Row("2:4", "blocks", "2:4"),
        Row("*The fastest dense step takes*", "layer", "Fastest dense step", " ms"),
    ]),
    "sparse peers": (["The step at 90 %, against other sparse code", *THREAD_COLUMNS], [
        Row("PyTorch's CSR autograd", "layer", "90 % sparse, against PyTorch's CSR autograd"),
        Row("The faster of MKL and Eigen", "layer",
            "90 % sparse, against the better of MKL and Eigen"),
    ]),
    "training": (["Speed against dense PyTorch, at 90 % sparsity", *THREAD_COLUMNS], [
        EPOCH,
        Row("A 3 x 3 convolution of 256 channels", "models",
            "Convolution at 90 %, against PyTorch's dense"),
        Row("A step of a small Transformer", "models",
            "Transformer step at 90 %, against its dense twin"),
        Row("The layer step, inside PyTorch", "python",
            "`sievegrad.torch.SparseLinear` at 90 %, against PyTorch's fastest dense"),
        Row("A step of a pretrained encoder, inside PyTorch", "encoder",
            "CSR at 90 %, with dropout"),
        Row("One token of a GPT, inside PyTorch", "bridge",
            "One token of a GPT at 90 %, against dense"),
    ]),
    "graphs": (["Speed against the fastest equivalent in PyTorch", *THREAD_COLUMNS], [
        GRAPH,
        Row("The same on NumPy's arrays", "graph", "The same on NumPy's memory, against PyTorch"),
        Row("Training a GCN on Cora", "gcn", "Speed against PyTorch"),
        Row("A GAT layer on PubMed, inside PyTorch", "bridge",
            "A GAT layer of 8 heads, against gather and add"),
        Row("Softmax with half of the entries masked", "masked", "Softmax, against `masked_fill`"),
        Row("Attention in a window of 511, on 8,192 tokens", "masked",
            "Attention, against PyTorch's fastest"),
        Row("Causal attention on 4,096 tokens", "padding", "Causal attention"),
        Row("An encoder layer with 70 % padding", "padding",
            "Encoder layer, against `key_padding_mask`"),
        Row("An autoencoder that keeps 32 of 16,384 features", "activations", "Autoencoder"),
        Row("`embedding_bag` on a million rows, with SGD", "activations",
            "`embedding_bag` with SGD"),
        Row("An operation on 8 elements, from Python", "python",
            "A small operation, against PyTorch"),
    ]),
    "solvers": (["Speed against the peer", "1 thread"], [
        Row("Cholesky in 2D, 60,000 unknowns, against CHOLMOD", "factorisations",
            "Factors, solve and adjoint: 2D elasticity, 60,000 unknowns, against CHOLMOD"),
        Row("Cholesky on a grid of 30³, against CHOLMOD", "factorisations",
            "Factors, solve and adjoint: Poisson on 30³, against CHOLMOD"),
        Row("CG with multigrid on a grid of 50³, against PyAMG", "iterations", "The same on 50^3"),
        Row("10 eigenpairs of 100,000 rows, against SciPy", "iterations",
            "The 10 smallest eigenpairs on 316 x 317"),
        Row("The first Jacobian of 100,000 unknowns, against CasADi", "derivatives",
            "The first Jacobian, against CasADi's"),
        Row("Each later Jacobian, against CasADi", "derivatives",
            "Each later Jacobian, against CasADi's"),
        Row("The graph above times a vector, against SciPy, MKL and Eigen", "vectors",
            "The power-law graph"),
        Row("Reading 10 million entries of Matrix Market, against SciPy", "files",
            "Entries shuffled: speed against SciPy"),
    ]),
    "gradcheck": (["Checking gradients", "Measured"], [
        Row("Time to find one wrong entry among a million", "gradcheck",
            "One wrong entry, with a matrix result", " s"),
        Row("Faults planted", "mutations", "Faults planted", ""),
        Row("Faults that our checker passes", "mutations", "Faults that pass", ""),
        Row("Faults that it leaves undecided", "mutations", "Faults undecided", ""),
        Row("Right gradients checked", "mutations", "Right gradients", ""),
        Row("Right gradients that it fails", "mutations", "Right gradients that fail", ""),
        Row("Right gradients that it leaves undecided", "mutations",
            "Right gradients undecided", ""),
        Row("Share of the faults that PyTorch's checker passes", "mutations",
            "Faults that pass PyTorch's checker", " %"),
    ]),
    "memory": (["The process's peak memory", "Measured"], [
        Row("Adam on a layer of 1,000,000 x 1,000,000, with 10 million entries", "memory",
            "Huge layer", " GB"),
        Row("Attention in a window of 511, on 131,072 tokens", "masked",
            "Peak memory of attention over 131,072 tokens", " GB"),
    ]),
}
# fmt: on
ACROSS_PROCESSORS = layer(50), layer(90), blocks(90), EPOCH, GRAPH, AUTOCAST
SECTIONS = {row.section for _, rows in TABLES.values() for row in rows} | {AUTOCAST.section}


def cells(record: Record, row: Row) -> list[str]:
    figures = record.figures[row.section][row.title]
    return [figure(x) + row.unit if row.unit else f"{x:,.0f}" for x in figures]


def parts(known: Sequence[Record]) -> dict[str, str]:
    """The newest run gives every table. The last one sets the other processors beside it."""
    newest = known[0]
    written = {
        mark: table(headings, ([row.label, *cells(newest, row)][: len(headings)] for row in rows))
        for mark, (headings, rows) in TABLES.items()
    }
    written["machine"] = (
        f"The figures are from one run on two cores of {newest.name}, against PyTorch "
        f"{newest.pytorch}."
    )
    written["processors"] = table(
        ["Speed on one thread", *(record.name for record in known)],
        ([row.label, *(cells(record, row)[0] for record in known)] for row in ACROSS_PROCESSORS),
    )
    return written


def filled(page: str, known: Sequence[Record]) -> str:
    for mark, text in parts(known).items():
        pattern = f"(<!-- {mark} -->\n).*?(<!-- /{mark} -->)"
        page, count = re.subn(pattern, rf"\g<1>{text}\n\2", page, flags=re.DOTALL)
        if count != 1:
            raise SystemExit(f"{PAGE} has lost <!-- {mark} --> or <!-- /{mark} -->. Restore them.")
    return page


def write() -> None:
    PAGE.write_text(filled(PAGE.read_text(), records.load()))
