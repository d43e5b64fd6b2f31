"""A top-k autoencoder, topk, and bags of embeddings, against PyTorch.

The autoencoder maps 768 numbers to 16,384 features and keeps 32, for a batch of 512. PyTorch keeps
the faster of its dense spelling and one that selects without gradients and then gathers. The limit
on memory is the size of the whole product. `topk` keeps 32 of each row of 256 x 16,384. The 2,048
bags take 32 rows each from a million rows of 64, and include the optimizer's step.
"""

import sys
from pathlib import Path

import tournament
from activations_worker import BATCH, FEATURES
from report import Section

WORKER = (sys.executable, str(Path(__file__).with_name("activations_worker.py")))
OURS, AS_LINEAR = "sievegrad autoencoder product", "sievegrad autoencoder linear"
GATHERED, DENSE, BY_HAND = (f"torch autoencoder {way}" for way in ("gathered", "dense", "by_hand"))
PAIRS = {
    "`topk`, forward and backward": "topk both",
    "`topk` alone": "topk alone",
    **{f"`embedding_bag` with {rule}": f"bags {rule}" for rule in ("SGD", "Adagrad", "SparseAdam")},
}
RACES = [
    [OURS, AS_LINEAR, GATHERED, DENSE, BY_HAND],
    *([f"sievegrad {work}", f"torch {work}"] for work in PAIRS.values()),
]
GOALS: tournament.Goals = {
    "Autoencoder": (OURS, [GATHERED, DENSE], 2.7),
    "The same with the decoder in `nn.Linear`'s order": (AS_LINEAR, [GATHERED, DENSE], 1),
    "The same against a backward pass written by hand": (OURS, [BY_HAND], 1),
    **{title: (f"sievegrad {work}", [f"torch {work}"], 1.5) for title, work in PAIRS.items()},
}


def measure() -> Section:
    whole_product = 4 * BATCH * FEATURES / 1e6
    memory = tournament.memory(
        "The autoencoder's further memory", [*WORKER, "memory"], whole_product
    )
    return tournament.measure("Against PyTorch", WORKER, RACES, GOALS, memory)
