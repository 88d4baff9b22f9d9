"""What the other schemas share."""

from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

Item = TypeVar("Item")

Number = int | float
Numbers = dict[str, Number]
Amount = Annotated[
    int | float | str,
    Meta(description='A number, or text such as "500m" or "8GiB". A number of memory or disk is bytes.'),
]
Duration = Annotated[
    int | float | str, Meta(description='Seconds, or text such as "90s", "1h30m" or "2-12:00:00".')
]
Time = Annotated[str, Meta(description="RFC 3339, such as 2027-03-01T09:00:00Z.")]


class Body(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a caller sends. A field that the server does not know is refused."""


class View(Struct, kw_only=True):
    """What the server returns. Later releases may add fields."""


class Page(Struct, Generic[Item]):
    """One page of a list. Pass `next` as `after` to get the following one."""

    items: list[Item]
    next: str | int | None


class Problem(View, kw_only=True):
    """An RFC 9457 problem document. Some codes add members that hold the numbers in `detail`."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


class ConstraintBody(Body, kw_only=True):
    """A condition on a node's attribute. The attribute `node.name` is the node's own name."""

    attribute: str = ""
    operator: str
    value: str | None = None
