import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def numbers_printed(name, *arguments):
    output = subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", output)]


def test_the_growth_rule_is_short_and_finds_the_teacher():
    loss, found, stored = numbers_printed("growth_rule.py")
    assert loss < 1e-3 and found > 0.9 * stored
    assert len((EXAMPLES / "growth_rule.py").read_text().splitlines()) < 30


def test_the_transformer_learns_a_repeated_sentence(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("only stored entries are variables. " * 20)
    _, first, *_, last = numbers_printed("char_transformer.py", text, "--steps=80", "--width=32")
    assert last < first / 2


def test_the_graph_network_finds_the_kind_of_edge_that_matters():
    *_, loss, first, second, third = numbers_printed("graph_batches.py")
    assert loss < 0.01 and abs(first) > 5 * max(abs(second), abs(third))
