"""Classifies sentences of different lengths. The batch is masked once, and the model has no mask.

Each line of the file is a label, a tab and a sentence. Without a file, it makes up sentences whose
label depends on the order of their words.
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import sievegrad as sg
from sievegrad import nn

WIDTH, HEADS, BATCH, RATE, MOST_WORDS = 64, 4, 32, 2e-3, 10_000

Example = tuple[str, list[str]]


class Classifier(nn.Module):
    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, WIDTH)
        self.neighbours = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)
        layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 2 * WIDTH, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(WIDTH, classes)

    def forward(self, words: sg.Tensor) -> sg.Tensor:
        """[batch, length] to [batch, classes]."""
        x = self.embed(words)
        x = x + self.neighbours(x.mT).mT.relu()
        scores: sg.Tensor = self.head(self.encoder(x).mean(1))
        return scores


def made_up(count: int) -> list[Example]:
    """A "not" turns a verdict round only if it stands right before it."""
    filler = ["the", "film", "was", "and", "its", "plot", "is", "to", "me", "not"]
    examples = []
    for _ in range(count):
        before, after = (random.choices(filler, k=random.randint(0, 15)) for _ in range(2))
        before.append(random.choice(["not", "very"]))
        verdict = random.choice(["good", "bad"])
        is_praise = (verdict == "good") != (before[-1] == "not")
        examples.append(("praise" if is_praise else "blame", [*before, verdict, *after]))
    return examples


def read(path: Path) -> list[Example]:
    examples = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        label, _, sentence = line.strip().partition("\t")
        if label and not sentence:
            raise ValueError(f"line {number} is not a label, a tab and a sentence")
        if label:
            examples.append((label.strip(), sentence.lower().split()))
    if len(examples) < 10:
        raise ValueError("it needs at least ten sentences")
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, nargs="?")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    random.seed(0)
    try:
        examples = read(arguments.sentences) if arguments.sentences else made_up(2000)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {arguments.sentences} as UTF-8 text: {error}")
    random.shuffle(examples)
    held_out, training = examples[: len(examples) // 5], examples[len(examples) // 5 :]
    common = Counter(word for _, words in training for word in words).most_common(MOST_WORDS)
    numbers = {word: number for number, (word, _) in enumerate(common, 1)}  # 0 is any other word.
    labels = sorted({label for label, _ in examples})

    def batches(chosen: list[Example]) -> list[tuple[sg.Tensor, sg.Tensor]]:
        found = []
        for start in range(0, len(chosen), BATCH):
            part = chosen[start : start + BATCH]
            rows = [sg.tensor([numbers.get(word, 0) for word in words]) for _, words in part]
            targets = sg.tensor([labels.index(label) for label, _ in part])
            found.append((sg.masked.pad_sequence(rows), targets))
        return found

    model = Classifier(len(numbers) + 1, len(labels))
    optimizer = sg.optim.AdamW(model.parameters(), lr=RATE)
    for epoch in range(1, arguments.epochs + 1):
        random.shuffle(training)
        model.train()
        for words, targets in batches(training):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(words), targets).backward()
            optimizer.step()
        model.eval()
        with sg.no_grad():
            right = sum((model(x).argmax(1) == y).sum().item() for x, y in batches(held_out))
        print(f"epoch {epoch}: {100 * right / len(held_out):.1f} % of held-out sentences")


if __name__ == "__main__":
    main()
