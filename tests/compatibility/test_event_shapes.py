"""An event's stored shape changes only with a new version and an upcaster."""

from typing import Literal

import pytest
from msgspec import defstruct

from support.compatibility import baseline, event_breaks, event_shapes
from tenure.service.mapper import UPCASTERS

FIELDS = {
    "job": (int,),
    "place": (defstruct("Place", [("node", str)]),),
    "tier": (Literal["private", "shared"],),
    "limit": (int | None, None),
}


def shapes(topic="job.moved.v1", **changes):
    fields = [(name, *field) for name, field in (FIELDS | changes).items() if field]
    return event_shapes({topic: defstruct("Moved", fields, kw_only=True)})


def test_every_recorded_event_is_still_read_as_it_was_stored():
    assert list(event_breaks(baseline("events.json"), event_shapes(), UPCASTERS)) == []


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"job": None}, "job is gone"),
        ({"job": (str,)}, "job can no longer be"),
        ({"user": (str,)}, "user is now required"),
        ({"limit": (int | None, 60)}, "limit has another default"),
        ({"limit": (int | None,)}, "limit is now required"),
        ({"tier": (Literal["private", "pooled"],)}, "tier has fewer choices"),
        ({"place": (defstruct("Place", [("host", str, "")]),)}, "place.node is gone"),
        ({"place": (defstruct("Place", [("node", str)], array_like=True),)}, "can no longer be object"),
        ({"topic": "job.moved.v2"}, "job.moved.v1 has neither"),
    ],
)
def test_a_change_of_shape_is_caught(changes, words):
    assert words in " ".join(event_breaks(shapes(), shapes(**changes), {}))


def test_a_new_field_with_a_default_and_a_new_event_are_fine():
    assert not list(event_breaks(shapes(), shapes(user=(str, "")), {}))
    assert not list(event_breaks(event_shapes({}), shapes(), {}))


def test_a_new_version_needs_an_upcaster_for_each_step():
    third, steps = shapes("job.moved.v3", job=(str,)), {"job.moved.v1": dict, "job.moved.v2": dict}
    assert not list(event_breaks(shapes(), third, steps))
    assert "job.moved.v2 has neither" in " ".join(event_breaks(shapes(), third, {"job.moved.v1": dict}))
