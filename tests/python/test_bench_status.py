"""When `make bench` fails. Nothing here is timed."""

import importlib
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


@pytest.fixture
def holds(bench):
    records, report = bench("records"), bench("report")
    known = [
        records.Record("A", "a", "2", {"layer": {"speed": [6, 5], "share": [0.0, 0.1]}}),
        records.Record("B", "b", "2", {"layer": {"speed": [4, 4.5]}}),
    ]

    def check(processor, *target, **options):
        return records.floor(report.Target(*target, **options), "layer", processor, known).met

    return check


def test_a_missed_target_passes_near_its_record(holds):
    assert holds("a", "speed", [5.5, 4], 7, "x")


def test_a_fall_fails_even_above_its_target(holds):
    assert not holds("a", "speed", [6, 3.5], 1, "x")
    assert holds("b", "speed", [6, 3.5], 1, "x")


def test_a_rise_fails_where_less_is_better(holds):
    assert holds("a", "speed", [7.5], 9, "x", at_most=True)
    assert not holds("a", "speed", [8], 9, "x", at_most=True)


def test_another_processor_is_held_to_half_of_the_lowest_record(holds):
    assert holds("c", "speed", [2.1], 7, "x") and not holds("c", "speed", [1.9], 7, "x")


def test_a_share_near_zero_is_held_to_its_goal(holds):
    assert holds("a", "share", [0.9], 1, " %", at_most=True)
    assert not holds("a", "share", [1.1], 1, " %", at_most=True)


def test_results_and_figures_without_a_record_get_no_slack(holds):
    assert not holds("a", "speed", [5.9], 6, "", is_required=True)
    assert not holds("a", "new", [5.9], 6, "x")


def test_the_page_shows_the_records(bench):
    page = bench("page")
    text = page.PAGE.read_text()
    assert page.filled(text, bench("records").load()) == text
