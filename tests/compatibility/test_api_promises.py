"""The OpenAPI document loses nothing, and narrows nothing."""

import pytest

from support.compatibility import api_breaks, api_document, baseline

LIST, SCHEMAS = ("paths", "/v1/jobs", "get"), ("components", "schemas")
BODY, VIEW = (*SCHEMAS, "JobBody"), (*SCHEMAS, "JobView")


def breaks_after(keys, value):
    """Sets one place in the recorded document, or removes it if `value` is None."""
    changed = place = baseline("openapi.json")
    for key in keys[:-1]:
        place = place[key]
    if value is None:
        del place[keys[-1]]
    else:
        place[keys[-1]] = value
    return " ".join(api_breaks(baseline("openapi.json"), changed))


def test_all_that_was_promised_still_is():
    assert list(api_breaks(baseline("openapi.json"), api_document())) == []


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (LIST, None, "GET /v1/jobs is gone"),
        ((*LIST, "description"), "Roles: admin.", "fewer roles"),
        (("paths", "/healthz", "get", "security"), None, "fewer roles"),
        ((*LIST, "parameters", 0), None, "query.at is gone"),
        ((*LIST, "parameters", 0, "required"), True, "query.at is now required"),
        ((*LIST, "parameters", 1, "schema", "maximum"), 10, "limit has a tighter maximum"),
        ((*LIST, "responses", "200"), None, "reply 200 is gone"),
        ((*BODY, "properties", "count"), None, "body.count is gone"),
        ((*BODY, "properties", "count", "default"), 2, "count has another default"),
        ((*BODY, "properties", "tier", "enum"), ["auto"], "tier has fewer choices"),
        ((*BODY, "properties", "ttl"), {"type": "integer"}, "ttl can no longer be string"),
        ((*BODY, "properties", "project", "maxLength"), 8, "project has a tighter maxLength"),
        ((*BODY, "required"), ["project", "resources", "name"], "name is now required"),
        ((*VIEW, "properties", "user"), None, "reply.user is gone"),
        ((*VIEW, "required"), [], "reply.id is no longer promised"),
        ((*VIEW, "properties", "id"), {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "may now be null"),
    ],
)
def test_a_loss_is_caught(keys, value, words):
    assert words in breaks_after(keys, value)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (("paths", "/v1/new"), {"get": {}}),
        ((*LIST, "parameters", 1, "schema", "maximum"), 10**6),
        ((*BODY, "properties", "colour"), {"type": "string", "default": ""}),
        ((*BODY, "required"), []),
        ((*VIEW, "properties", "colour"), {"type": "string"}),
    ],
)
def test_an_addition_is_fine(keys, value):
    assert breaks_after(keys, value) == ""
