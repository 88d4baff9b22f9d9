"""A small seeded run of Schemathesis. scripts/fuzz_api.py makes a long one."""

from schemathesis import GenerationMode

from support.fuzzing import fuzz
from tenure.api.routes import tokens


def test_no_route_fails_or_strays_from_its_schema(tmp_path):
    failures, statuses = fuzz(tmp_path, number=1, examples=2, modes=[GenerationMode.POSITIVE])
    assert failures == []
    assert statuses.count(200) > len(statuses) / 3


def test_a_failure_and_a_mismatch_are_both_found(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "CallerView", lambda **_: {"user": 7})
    monkeypatch.setattr(tokens, "token_page", None)
    routes = ("GET /v1/me", "GET /v1/tokens")
    failures, _ = fuzz(
        tmp_path, number=1, examples=1, modes=[GenerationMode.POSITIVE], wanted=routes.__contains__
    )
    assert "violates schema" in failures[0]
    assert "Server error" in failures[1]
