"""An encoder layer on a padded batch, and attention on long sequences, against PyTorch.

The layer has width 256, 4 heads and a hidden width of 1,024. Its batch is 32 sequences of up to 256
tokens, 70 % padding, and ours is masked anew at each step. PyTorch keeps the faster of its own
layer and one with oneDNN's `linear`. Its layer cannot train on nested tensors, so that one is
spelled out. Attention has 2 heads of 64 on 4,096 tokens. The memory is the peak beyond inputs,
output and gradients.
"""

import sys
from pathlib import Path

import tournament
from report import Section

WORKER = (sys.executable, str(Path(__file__).with_name("padding_worker.py")))
OURS = "sievegrad encoder masked"
PADDED = ["torch encoder key_padding_mask", "torch encoder mkldnn"]
RACES = [
    [OURS, "sievegrad encoder key_padding_mask", *PADDED, "torch encoder nested"],
    ["sievegrad encoder unmasked"],
    *([f"{who} attention {way}" for who in ("sievegrad", "torch")] for way in ("causal", "all")),
    ["sievegrad attention blocks", "torch attention blocks"],
]
GOALS: tournament.Goals = {
    "Encoder layer, against our unmasked step": (OURS, ["sievegrad encoder unmasked"], 2.8),
    "Encoder layer, against `key_padding_mask`": (OURS, PADDED, 3),
    "Encoder layer, against nested tensors": (OURS, ["torch encoder nested"], 1),
    "Causal attention": ("sievegrad attention causal", ["torch attention causal"], 1.2),
    "Unmasked attention": ("sievegrad attention all", ["torch attention all"], 1),
    "10 % of the blocks, against unmasked": (
        "sievegrad attention blocks",
        ["torch attention all"],
        7,
    ),
}


def measure() -> Section:
    memory = tournament.memory("Further memory, causal on 32,768 tokens", [*WORKER, "32768"], 50)
    return tournament.measure("Forward and backward", WORKER, RACES, GOALS, memory)
