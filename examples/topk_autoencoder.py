"""A top-k autoencoder of a language model's activations.

Given an .npy file of [count, width], it takes those. Given a text, it first trains the model of
char_transformer.py on it, and takes what that model's last block puts out.
"""

import argparse
from pathlib import Path

import char_transformer

import sievegrad as sg
from sievegrad import nn
from sievegrad.nn import functional

BATCH, RATE, MODEL_WIDTH, COLLECTED_BATCHES = 512, 2e-3, 64, 16


class Autoencoder(nn.Module):
    def __init__(self, centre: sg.Tensor, features: int, k: int) -> None:
        super().__init__()
        directions = functional.normalize(sg.randn(features, len(centre)))
        self.encoder, self.decoder = nn.Parameter(directions / 2), nn.Parameter(directions)
        self.bias, self.centre = nn.Parameter(sg.zeros(features)), nn.Parameter(centre)
        self.k = k

    def encode(self, x: sg.Tensor) -> sg.Tensor:
        """CSR codes, with k entries in each row."""
        return sg.sparse.linear_topk(x - self.centre, self.encoder, self.bias, self.k).relu()

    def forward(self, x: sg.Tensor) -> sg.Tensor:
        return self.encode(x) @ self.decoder + self.centre


def activations_on(text: bytes, steps: int) -> sg.Tensor:
    symbols, numbers = char_transformer.encode(text)
    model = char_transformer.CharModel(symbols, 0.5, MODEL_WIDTH)
    optimizer = sg.optim.AdamW(model.parameters(), lr=RATE)
    for _ in range(steps):
        optimizer.zero_grad()
        model(char_transformer.sample(numbers)).backward()
        optimizer.step()
    collected: list[sg.Tensor] = []
    model.blocks[-1].register_forward_hook(lambda _, __, y: collected.append(y.flatten(0, 1)))
    with sg.no_grad():
        for _ in range(COLLECTED_BATCHES):
            model(char_transformer.sample(numbers))
    return sg.cat(collected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="activations as .npy, or a text")
    parser.add_argument("--features", type=int, default=2048)
    parser.add_argument("--k", type=int, default=16)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--model-steps", type=int, default=300)
    arguments = parser.parse_args()
    if arguments.file.suffix == ".npy":
        data = sg.io.read_matrix(arguments.file, layout=sg.strided, dtype=sg.float32)
    elif len(text := arguments.file.read_bytes()) > char_transformer.CONTEXT:
        data = activations_on(text, arguments.model_steps)
    else:
        parser.error(f"the text must be longer than {char_transformer.CONTEXT} bytes")
    data = data[sg.randperm(len(data))] / data.std()
    held_out, data = data[: len(data) // 10], data[len(data) // 10 :]

    model = Autoencoder(data.mean(0), arguments.features, arguments.k)
    optimizer = sg.optim.Adam(model.parameters(), lr=RATE)
    for step in range(arguments.steps):
        x = data[sg.randint(0, len(data), (BATCH,))]
        optimizer.zero_grad()
        functional.mse_loss(model(x), x).backward()
        optimizer.step()
        with sg.no_grad():
            # Directions of unit length leave the size of a feature to its code.
            model.decoder.copy_(functional.normalize(model.decoder))
            if step % 200 == 0 or step == arguments.steps - 1:
                error = functional.mse_loss(model(held_out), held_out) / held_out.var(0).mean()
                used = (model.encode(held_out).sum(0) > 0).sum().item()
                print(
                    f"step {step}: {100 * error.item():.1f} % unexplained, {used} features in use"
                )


if __name__ == "__main__":
    main()
