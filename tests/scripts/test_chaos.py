"""The chaos run's clients see each kind of fault that they are there for."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def history(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    return import_module("chaos_clients").History()


def job(number, name, state="running", device=0):
    allocations = [] if state == "pending" else [SimpleNamespace(gpus=[SimpleNamespace(index=device)])]
    return SimpleNamespace(id=number, name=name, state=state, allocations=allocations)


def test_a_sound_history_has_no_faults(history):
    history.note_answer("a", job(1, "a"))
    history.note_answer("b", job(2, "b", "pending"))
    history.note_letting_go(1)
    history.note_answer("b", job(2, "b"))
    assert [*history.faults, *history.final_faults([job(1, "a", "released"), job(2, "b")])] == []


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [
        ("a", job(1, "a", "pending"), "was running [0], then pending"),
        ("a", job(1, "a", device=1), "then running [1]"),
        ("a", job(2, "a", device=1), "is now job 2"),
        ("a", job(1, "b"), "is now job 1, b"),
        ("b", job(2, "b"), "granted to job 2 while job 1 held it"),
    ],
)
def test_an_answer_that_contradicts_an_earlier_one_is_a_fault(history, name, answer, words):
    history.note_answer("a", job(1, "a"))
    history.note_answer(name, answer)
    (fault,) = history.faults
    assert words in fault


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ([], "was lost"),
        ([job(1, "a")], "was released [0], then running"),
        ([job(1, "a", "released"), job(2, "a")], "was doubled"),
        ([job(1, "a", "released"), job(2, "b")], "never acknowledged"),
    ],
)
def test_a_lost_or_doubled_write_is_a_fault(history, jobs, words):
    history.note_answer("a", job(1, "a", "released"))
    (fault,) = history.final_faults(jobs)
    assert words in fault
