"""Prunes a pretrained encoder gradually, while it learns to match its dense self on a text file.

It needs `transformers`, and downloads the default model (90 MB) unless --model names another
encoder or a folder. It prunes in six stages over the first half of the steps, while the model
learns to match the dense one's hidden states and embeddings. CSR and BSR rise to --sparsity along a
cubic, and 2:4 takes more layers at each stage. The default run recovers much of what pruning at
once loses, but not the dense model. Any long text will do:

    cat README.md docs/*.md > manual.txt
    python examples/prune_encoder.py manual.txt

The table is measured on the last tenth of the text, which is not trained on:

    cosine      The mean similarity of a passage's embedding to the dense model's.
    found       The share of passages whose nearest dense embedding is their own.
    layers MB   The size of the state_dict without the embedding tables.
    model MB    The size with them.
    passages/s  The speed of inference. The dense row uses PyTorch's default layers. The timing is
                brief, and the two rows of a layout do the same work, so their gap is noise.
"""

import argparse
import copy
import timeit
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

import sievegrad as sg
from sievegrad.torch import sparsify

WORDS, TOKENS, STAGES = 20, 32, 6
Batch = dict[str, torch.Tensor]


def read_passages(path: Path, tokenizer: Any) -> tuple[Batch, Batch]:
    """To train on, and from the last tenth of the text to test on."""
    words = path.read_text(errors="replace").split()
    passages = [" ".join(words[i : i + WORDS]) for i in range(0, len(words), WORDS)]
    if len(passages) < 20:
        raise SystemExit(f"{path} has {len(words)} words. Give a text of at least {20 * WORDS}.")
    coded = tokenizer(
        passages, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt"
    )
    held_out = min(len(passages) // 10, 256)
    return pick(coded, slice(-held_out)), pick(coded, slice(-held_out, None))


def pick(passages: Batch, rows: slice | torch.Tensor) -> Batch:
    return {name: passages[name][rows] for name in ("input_ids", "attention_mask")}


def embed(model: Any, batch: Batch) -> torch.Tensor:
    """The direction of the mean of each passage's tokens."""
    with torch.inference_mode():
        tokens = model(**batch).last_hidden_state * batch["attention_mask"][..., None]
        return functional.normalize(tokens.sum(1))


def hidden_states(model: Any, batch: Batch) -> torch.Tensor:
    layers = model(**batch, output_hidden_states=True).hidden_states[1:]
    return torch.stack(layers) * batch["attention_mask"][..., None]


def mismatch(states: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Of every layer's tokens, which guides the early layers, and of the embeddings."""
    cosines = functional.cosine_similarity(states[-1].sum(1), target[-1].sum(1))
    return functional.mse_loss(states, target) + (1 - cosines).mean()


def prune(model: Any, layout: str, stage: int, options: argparse.Namespace, **more: Any) -> None:
    if layout == "2:4":
        # This layout always stores half, so it comes gradually by taking more layers each time.
        names = [name for name, m in model.named_modules() if hasattr(m, "in_features")]
        later = names[max(len(names) * stage // STAGES, 1) :]
        sparsify(model, 0.5, layout=sg.sparse_semi_structured, exclude=later, **more)
        return
    if layout == "BSR":
        more |= {"layout": sg.sparse_bsr, "blocksize": (options.block, options.block)}
    sparsify(model, options.sparsity * (1 - (1 - stage / STAGES) ** 3), **more)


def distil(dense: Any, layout: str, passages: Batch, options: argparse.Namespace) -> Any:
    """Prunes in stages over the first half of the steps, and recovers in the second."""
    torch.manual_seed(0)
    model = copy.deepcopy(dense)
    model.embeddings.requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), options.lr, fused=True)
    rate = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 10, 1, 2 - 2 * step / options.steps)
    )
    stage = 0
    for step in range(options.steps):
        if stage < (due := min(2 * STAGES * step // options.steps + 1, STAGES)):
            stage = due
            prune(model, layout, stage, options, optimizer=optimizer)
        batch = pick(passages, torch.randint(len(passages["input_ids"]), (options.batch,)))
        with torch.no_grad():
            target = hidden_states(dense, batch)
        optimizer.zero_grad()
        torch.autograd.backward(mismatch(hidden_states(model, batch), target))
        optimizer.step()
        rate.step()
    return model


def describe(name: str, model: Any, test: Batch, wanted: torch.Tensor) -> str:
    similarity = embed(model, test) @ wanted.T
    found = (similarity.argmax(1) == torch.arange(len(wanted))).float().mean()
    sizes = {key: tensor.nbytes / 1e6 for key, tensor in model.state_dict().items()}
    layers = sum(size for key, size in sizes.items() if not key.startswith("embeddings."))
    batch = pick(test, slice(32))
    seconds = min(timeit.repeat(lambda: embed(model, batch), number=1, repeat=5))
    return (
        f"{name:<16}{similarity.diagonal().mean():>7.3f}{found:>7.0%}{layers:>11.1f}"
        f"{sum(sizes.values()):>10.1f}{len(batch['input_ids']) / seconds:>12.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    layouts = ["CSR", "BSR", "2:4"]
    parser.add_argument("--layouts", nargs="+", choices=layouts, default=layouts)
    parser.add_argument("--sparsity", type=float, default=0.9, help="of CSR and BSR")
    parser.add_argument("--block", type=int, default=16, help="the side of BSR's blocks")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--lr", type=float, default=1e-3)
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is not a file")
    if options.steps < 2 * STAGES or options.batch < 1:
        parser.error(f"--steps must be at least {2 * STAGES}, and --batch at least 1")

    training, test = read_passages(options.text, AutoTokenizer.from_pretrained(options.model))
    dense = AutoModel.from_pretrained(options.model).eval()  # Matching is easier without dropout.
    wanted = embed(dense, test)
    print(f"{'':<16} cosine  found  layers MB  model MB  passages/s")
    print(describe("dense", dense, test, wanted))
    for layout in options.layouts:
        at_once = copy.deepcopy(dense)
        prune(at_once, layout, STAGES, options)
        print(describe(f"{layout}, at once", at_once, test, wanted))
        trained = distil(dense, layout, training, options)
        print(describe(f"{layout}, gradual", trained, test, wanted), flush=True)


if __name__ == "__main__":
    main()
