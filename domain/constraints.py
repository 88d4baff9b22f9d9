"""Conditions on a node's attributes: how they are written, checked and matched."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from msgspec import Struct

from . import limits
from .errors import bad_value, quote, suggest
from .text import check_range, check_text, check_word
from .versions import is_in_range, parse_range

DISTINCT_HOSTS = "distinct_hosts"
DISTINCT_PROPERTY = "distinct_property"
SAME_PROPERTY = "same_property"
NODE_NAME = "node.name"

_GANG_OPERATORS = (DISTINCT_HOSTS, DISTINCT_PROPERTY, SAME_PROPERTY)
_WITHOUT_VALUE = ("is_set", "is_not_set", DISTINCT_HOSTS, SAME_PROPERTY)
_ALIASES = {"==": "=", "is": "=", "not": "!=", "set_contains_all": "set_contains"}

# What each operator asks of an attribute that is set, given its text and the constraint's value.
_TESTS: dict[str, Callable[[str, str], bool]] = {
    "=": eq,
    "!=": ne,
    "<": lambda actual, value: _compare(lt, actual, value),
    "<=": lambda actual, value: _compare(le, actual, value),
    ">": lambda actual, value: _compare(gt, actual, value),
    ">=": lambda actual, value: _compare(ge, actual, value),
    "regexp": lambda actual, value: _search(value, actual),
    "version": lambda actual, value: is_in_range(actual, value, semver=False),
    "semver": lambda actual, value: is_in_range(actual, value, semver=True),
    "set_contains": lambda actual, value: _members(actual) >= _members(value),
    "set_contains_any": lambda actual, value: not _members(actual).isdisjoint(_members(value)),
    "is_set": lambda actual, value: True,
    "is_not_set": lambda actual, value: False,
    **dict.fromkeys(_GANG_OPERATORS, lambda actual, value: True),
}
OPERATORS = tuple(_TESTS)

_PATTERN_BYTES = 1 << 19
# The exponent's length is what Decimal can hold. It compares such numbers without writing them out.
_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,17})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

# A backslash means nothing inside quotes, so patterns are written as they are. A quote is doubled.
_QUOTED = re.compile(r""" "(?:[^"]|"")*+" | '(?:[^']|'')*+' """, re.VERBOSE)
_BARE = r"""[^\s"'=!<>~]++"""
_ATTRIBUTE = rf"(?P<attribute>{_QUOTED.pattern}|{_BARE})"
_VALUE = r"\s*(?P<value>.*)"
_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE
_FORMS = (
    re.compile(rf"(?P<operator>{'|'.join(_GANG_OPERATORS)}) (?:\s+{_ATTRIBUTE}{_VALUE})?", _FLAGS),
    re.compile(rf"{_ATTRIBUTE} \s*+ (?P<operator>[=!<>~]+|(?<=\s){_BARE}) {_VALUE}", _FLAGS),
)
_SECOND_CONDITION = re.compile(r"\s[<>]\s|[,\s][^,\s=]*+=")
_ENGLISH = re.compile(r"(?:not|in)\s.*|set", re.IGNORECASE)


class Constraint(Struct, frozen=True, omit_defaults=True):
    attribute: str
    operator: str
    value: str | None = None

    @property
    def is_for_gang(self) -> bool:
        """Whether it concerns where a job's allocations lie relative to one another."""
        return self.operator in _GANG_OPERATORS

    @property
    def escapes_class(self) -> bool:
        """Whether two nodes of one computed class can differ on it."""
        return self.attribute == NODE_NAME or self.attribute.startswith("unique.")

    def matches(self, actual: str | None) -> bool:
        """Whether a node passes, given its value of the attribute, or None if it has none."""
        if actual is None:
            return self.operator in ("!=", "is_not_set", DISTINCT_HOSTS)
        test = _TESTS.get(self.operator)
        return test is not None and test(actual, self.value or "")

    def __str__(self) -> str:
        """The text that `parse_constraint` reads back."""
        if self.operator == DISTINCT_HOSTS:
            return self.operator
        is_plain = re.fullmatch(_BARE, self.attribute) and self.attribute.lower() not in _GANG_OPERATORS
        attribute = self.attribute if is_plain else _in_quotes(self.attribute)
        words = [self.operator, attribute] if self.is_for_gang else [attribute, self.operator]
        if self.value is not None:
            words.append(self.value if re.fullmatch(_BARE, self.value) else _in_quotes(self.value))
        return " ".join(words)


def make_constraint(attribute: str, operator: str, value: str | None, field: str) -> Constraint:
    operator = _check_operator(operator, f"{field}.operator")
    _check_attribute(attribute, operator, f"{field}.attribute")
    return Constraint(attribute, operator, _check_value(value, operator, f"{field}.value"))


def parse_constraint(text: str, field: str) -> Constraint:
    """Reads `gpu.model = A100`, `driver version ">= 1.2, < 2"`, `rack is_set` or `same_property rack`."""
    # Long enough for the longest attribute and value, made of nothing but doubled quotes.
    check_text(text, field, 3 * limits.TEXT_CHARACTERS)
    match = next(filter(None, (form.fullmatch(text.strip()) for form in _FORMS)), None)
    if match is None or (match["attribute"] or "").lower() in _GANG_OPERATORS:
        mend = "is not a constraint. Write it like 'gpu.model = A100', 'rack is_set' or 'distinct_hosts'."
        raise bad_value(field, text, mend)
    operator, value = match["operator"].lower(), match["value"]
    if _lacks_operator(operator):
        rest = text.strip()[match.start("operator") :]
        meant = Constraint(_unquote(match["attribute"]), "=", rest)
        raise bad_value(
            field, text, f"has no operator, such as = or regexp. Did you mean {quote(str(meant))}?"
        )
    if value and value[0] in "\"'":
        if not _QUOTED.fullmatch(value):
            raise bad_value(
                field, text, "has a stray quote. Quote the whole value, and double a quote in it."
            )
    elif value and operator in ("is", "not") and _ENGLISH.fullmatch(value):
        raise bad_value(field, text, "is ambiguous. Use =, !=, is_set or is_not_set, or quote the value.")
    elif value and operator not in ("regexp", "version", "semver") and _SECOND_CONDITION.search(value):
        raise bad_value(field, text, "looks like two constraints. Give each alone, or quote the value.")
    attribute = _unquote(match["attribute"] or "")
    return make_constraint(attribute, operator, _unquote(value) if value else None, field)


def _lacks_operator(word: str) -> bool:
    """Whether what stands in the operator's place is neither one nor a slip for one."""
    is_known = word in _TESTS or word in _ALIASES
    return (
        word[0].isalnum()
        and not is_known
        and word not in ("in", "contains", "like")
        and not suggest(word, OPERATORS)
    )


def _in_quotes(text: str) -> str:
    mark = "'" if '"' in text and "'" not in text else '"'
    return mark + text.replace(mark, mark * 2) + mark


def _unquote(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if _QUOTED.fullmatch(text) else text


def _check_operator(operator: str, field: str) -> str:
    folded = operator.strip().lower()
    if (canonical := _ALIASES.get(folded, folded)) in _TESTS:
        return canonical
    hint = suggest(operator, OPERATORS) if operator[:1].isalpha() else ""
    raise bad_value(field, operator, f"is not an operator. Use one of {', '.join(OPERATORS)}.{hint}")


def _check_attribute(attribute: str, operator: str, field: str) -> None:
    if operator == DISTINCT_HOSTS:
        if attribute:
            mend = f"is needless: {operator} takes no attribute. Remove it, or use {DISTINCT_PROPERTY}."
            raise bad_value(field, attribute, mend)
    elif not attribute:
        raise bad_value(
            field, attribute, f"is empty, but {operator} needs an attribute. Name one, like rack."
        )
    else:
        check_word(attribute, field)


def _check_value(value: str | None, operator: str, field: str) -> str | None:
    if operator in _WITHOUT_VALUE:
        if value:
            raise bad_value(field, value, f"is needless: {operator} takes no value. Remove it.")
        return None
    if operator == DISTINCT_PROPERTY:
        return _check_count(value, field) if value else None
    if value is None:
        raise bad_value(field, operator, "needs a value. Give one, or use is_set to ask for any value.")
    if _CONTROL.search(check_text(value, field)):
        raise bad_value(field, value, "holds a control character. Remove it.")
    if operator == "regexp" and isinstance(fault := _compile(value), str):
        mend = f"is not a pattern: {quote(fault)}. Use RE2 syntax, which has no lookaround or backreferences."
        raise bad_value(field, value, mend)
    if operator in ("version", "semver") and parse_range(value, semver=operator == "semver") is None:
        examples = (
            "'>= 1.2, < 2' or '~> 1.2'" if operator == "version" else "'>= 1.2.0-rc.1, < 2', with no ~>"
        )
        raise bad_value(field, value, f"is not a range of versions. Write it like {examples}.")
    return value


def _check_count(value: str, field: str) -> str:
    if not re.fullmatch(r"[0-9]{1,18}", value.strip()):
        raise bad_value(field, value, "is not a count. Give the most allocations for each value, like 2.")
    return str(check_range(int(value.strip()), field, 1, limits.GANG_SIZE))


def _compare(order: Callable[[Any, Any], bool], actual: str, value: str) -> bool:
    if _NUMBER.fullmatch(actual) and _NUMBER.fullmatch(value):
        return order(Decimal(actual), Decimal(value))
    return order(actual, value)


def _members(text: str) -> set[str]:
    return {member.strip() for member in text.split(",")}


def _search(pattern: str, actual: str) -> bool:
    search = _compile(pattern)
    return not isinstance(search, str) and search(actual.encode(errors="replace")) is not None


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Callable[[bytes], object] | str:
    """The pattern's search function, or else what is wrong with the pattern."""
    # Imported late, since the command line loads this module and seldom meets a pattern.
    import re2  # pyright: ignore[reportMissingTypeStubs]

    engine: Any = re2
    options = engine.Options()
    options.max_mem = _PATTERN_BYTES
    options.log_errors = False
    options.never_capture = True
    try:
        return engine.compile(pattern.encode(errors="replace"), options).search
    except engine.error as error:
        fault = error.args[0]
        return fault.decode(errors="replace") if isinstance(fault, bytes) else str(fault)
