"""Refusals: the ways in which Tenure says no. Each has a stable code and a sentence for people."""

from collections.abc import Generator, Iterable
from contextlib import contextmanager
from difflib import get_close_matches


class Refusal(Exception):
    """A request that changed nothing. `facts` are the numbers behind `detail`, in the API's units."""

    def __init__(self, code: str, detail: str, facts: dict[str, object] | None = None) -> None:
        super().__init__(code, detail, facts)
        self.code = code
        self.detail = detail
        self.facts = facts or {}

    def __str__(self) -> str:
        return self.detail


class Invalid(Refusal):
    """Bad input, or something that can never be granted."""


class Conflict(Refusal):
    """Something that cannot be granted now, or that clashes with what exists."""


class NotFound(Refusal):
    pass


class Unauthenticated(Refusal):
    pass


class Forbidden(Refusal):
    pass


class Unavailable(Refusal):
    """The service cannot answer now. A write may or may not have been stored: retry it with the same key."""


def bad_value(field: str, value: object, mend: str) -> Invalid:
    return Invalid("invalid_value", f"{field}: {quote(value)} {mend}", {"field": field})


def not_found(kind: str, name: object, known: Iterable[str] = ()) -> NotFound:
    return NotFound(f"{kind}_not_found", f"There is no {kind} {quote(name)}.{suggest(str(name), known)}")


def unknown(kind: str, name: object, known: Iterable[str] = ()) -> Invalid:
    """For a name inside a request's body, where a 404 would seem to speak of the route."""
    return Invalid(f"unknown_{kind}", not_found(kind, name, known).detail)


def quote(value: object) -> str:
    """A user's value, short and with its control characters escaped."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def suggest(word: str, known: Iterable[str]) -> str:
    by_folded = {name.lower(): name for name in known}
    nearest = get_close_matches(word[:100].lower(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


@contextmanager
def about(subject: str) -> Generator[None]:
    """Says which part of a larger request a refusal concerns."""
    try:
        yield
    except Refusal as refusal:
        raise type(refusal)(refusal.code, f"{subject}: {refusal.detail}", refusal.facts) from None
