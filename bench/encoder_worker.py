"""Training steps of a pretrained encoder in PyTorch, dense or sparsified.

A method is "<variant> <dropout>". Without a request, `gaps` compares the sparsified encoders with
their masked dense twins.
"""

import copy
import json
import sys
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import sievegrad as sg
from serving import Work, serve
from sievegrad.torch import SparseLinear, sparsify
from torch_worker import LINEAR

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ROOT = Path(__file__).resolve().parent.parent
BATCH, TOKENS = 16, 64
SPARSE: dict[str, dict[str, Any]] = {
    "csr": {"sparsity": 0.9},
    "bsr": {"sparsity": 0.9, "layout": sg.sparse_bsr, "blocksize": (16, 16)},
    "2:4": {"sparsity": 0.5, "layout": sg.sparse_semi_structured},
}


@cache
def pretrained() -> tuple[Any, torch.Tensor]:
    """The encoder with frozen embeddings, and a batch of tokens from the project's manual."""
    model = AutoModel.from_pretrained(MODEL, add_pooling_layer=False)
    model.embeddings.requires_grad_(False)
    text = " ".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    coded = AutoTokenizer.from_pretrained(MODEL)(text, truncation=True, max_length=BATCH * TOKENS)
    return model.eval(), torch.tensor(coded["input_ids"]).view(BATCH, TOKENS)


def through_mkldnn(layer: torch.nn.Linear, x: torch.Tensor) -> torch.Tensor:
    rows = LINEAR["dense mkldnn"](x.flatten(0, -2), layer.weight)
    return rows.view(*x.shape[:-1], -1) + layer.bias


def prepare(method: str, folder: Path) -> Work:
    variant, dropout = method.split()
    original, tokens = pretrained()
    model = copy.deepcopy(original).train(dropout == "dropout")
    if variant in SPARSE:
        sparsify(model, **SPARSE[variant])
    elif variant == "mkldnn":
        for layer in model.modules():
            if isinstance(layer, torch.nn.Linear):
                vars(layer)["forward"] = partial(through_mkldnn, layer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    target = torch.randn(BATCH, TOKENS, model.config.hidden_size)

    def step() -> None:
        optimizer.zero_grad()
        output = model(tokens).last_hidden_state
        torch.autograd.backward(torch.nn.functional.mse_loss(output, target))
        optimizer.step()

    return step


def largest_gap(options: dict[str, Any]) -> float:
    original, tokens = pretrained()
    sparse, masked = copy.deepcopy(original), copy.deepcopy(original)
    sparsify(sparse, **options)
    with torch.no_grad():
        for name, layer in sparse.named_modules():
            if isinstance(layer, SparseLinear):
                masked.get_submodule(name).weight *= layer.weight.to_dense() != 0
        gaps = sparse(tokens).last_hidden_state - masked(tokens).last_hidden_state
    return float(gaps.abs().max())


if __name__ == "__main__":
    if sys.argv[1:] == ["gaps"]:
        warnings.filterwarnings("ignore", "Sparse .* beta state")
        print(json.dumps({name: largest_gap(options) for name, options in SPARSE.items()}))
    else:
        serve(prepare)
