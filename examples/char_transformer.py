"""A character-level Transformer with sparse weights and windowed attention, on a text file."""

import argparse
from pathlib import Path

import sievegrad as sg
from sievegrad import nn

WIDTH, LAYERS, HEADS, CONTEXT, WINDOW, BATCH, RATE = 256, 4, 4, 256, 32, 8, 2e-3


class CharModel(nn.Module):
    def __init__(self, symbols: int, sparsity: float, width: int = WIDTH) -> None:
        super().__init__()
        self.embed = nn.Embedding(symbols, width)
        self.positions = nn.Parameter(sg.randn(CONTEXT, width) * 0.1)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, HEADS, 4 * width, 0.0, batch_first=True, norm_first=True, sparsity=sparsity
            )
            for _ in range(LAYERS)
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, symbols)
        mask = nn.attention.sliding_window_mask(CONTEXT, WINDOW, causal=True)
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, text: sg.Tensor) -> sg.Tensor:
        """The loss of predicting each character of [batch, CONTEXT + 1] from those before it."""
        x = self.embed(text[:, :-1]) + self.positions
        for block in self.blocks:
            x = block(x, attend=self.mask)
        logits = self.head(self.norm(x))
        return nn.functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())


def encode(text: bytes) -> tuple[int, sg.Tensor]:
    """The count of distinct bytes, and the text as their numbers."""
    symbols, numbers = sg.tensor(list(text)).unique(return_inverse=True)
    return len(symbols), numbers


def sample(numbers: sg.Tensor) -> sg.Tensor:
    starts = sg.randint(0, len(numbers) - CONTEXT, (BATCH, 1))
    return numbers[starts + sg.arange(CONTEXT + 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--width", type=int, default=WIDTH)
    parser.add_argument("--sparsity", type=float, default=0.9)
    arguments = parser.parse_args()
    text = arguments.text.read_bytes()
    if len(text) <= CONTEXT:
        parser.error(f"the text must be longer than {CONTEXT} bytes")
    sg.manual_seed(0)
    symbols, numbers = encode(text)
    model = CharModel(symbols, arguments.sparsity, arguments.width)
    optimizer = sg.optim.AdamW(model.parameters(), lr=RATE)
    warm_up = sg.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=10)
    for step in range(arguments.steps):
        optimizer.zero_grad()
        loss = model(sample(numbers))
        loss.backward()
        optimizer.step()
        warm_up.step()
        if step % 50 == 0 or step == arguments.steps - 1:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
