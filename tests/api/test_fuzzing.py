"""A small seeded run of Schemathesis. scripts/fuzz_api.py makes a long one."""

from schemathesis import GenerationMode

from support.fuzzing import fuzz
from tenure.api.routes import tokens


def quick_run(folder, examples, **options):
    return list(fuzz(folder, number=1, examples=examples, modes=[GenerationMode.POSITIVE], **options))


def test_no_route_fails_or_strays_from_its_schema(tmp_path):
    routes = quick_run(tmp_path, examples=2)
    assert [failure for route in routes for failure in route.failures] == []
    assert sum(min(route.statuses) < 300 for route in routes) > len(routes) / 2


def test_a_failure_and_a_mismatch_are_both_found(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "CallerView", lambda **_: {"user": 7})
    monkeypatch.setattr(tokens, "token_page", None)
    me, listing = quick_run(tmp_path, examples=1, wanted={"GET /v1/me", "GET /v1/tokens"}.__contains__)
    assert "violates schema" in me.failures[0]
    assert "Server error" in listing.failures[0]
