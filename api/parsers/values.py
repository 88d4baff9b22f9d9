"""The values that several kinds of body have."""

from collections.abc import Sequence

from ...domain import limits
from ...domain.constraints import Constraint, make_constraint
from ...domain.errors import bad_value
from ...domain.text import check_size, check_word
from ...domain.times import parse_positive_duration
from ..schemas.common import ConstraintBody


def duration_or_none(value: float | str | None, field: str) -> int | None:
    return None if value is None else parse_positive_duration(value, field)


def parse_words(words: list[str], field: str, most: int = limits.MEMBERS) -> tuple[str, ...]:
    check_size(words, field, most)
    return tuple(dict.fromkeys(check_word(word, field) for word in words))


def parse_constraints(bodies: Sequence[ConstraintBody], field: str = "constraints") -> tuple[Constraint, ...]:
    check_size(bodies, field, limits.CONSTRAINTS)
    return tuple(
        make_constraint(body.attribute, body.operator, body.value, f"{field}[{index}]")
        for index, body in enumerate(bodies)
    )


def parse_node_constraints(
    bodies: Sequence[ConstraintBody], field: str = "constraints"
) -> tuple[Constraint, ...]:
    """For where each node is judged alone."""
    constraints = parse_constraints(bodies, field)
    for index, constraint in enumerate(constraints):
        if constraint.is_for_gang:
            mend = "binds the allocations of a gang, and belongs among a job's constraints."
            raise bad_value(f"{field}[{index}].operator", constraint.operator, mend)
    return constraints
