import subprocess
import sys
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenure.domain.constraints import OPERATORS, Constraint, make_constraint, parse_constraint
from tenure.domain.errors import Invalid

ROW = ("actual", "operator", "value", "passes")


def matches(actual, operator, value):
    return make_constraint("x", operator, value, "constraint").matches(actual)


@pytest.mark.parametrize(
    ROW,
    [
        ("foo", "=", "foo", True),
        ("foo", "is", "foo", True),
        (None, "==", "foo", False),
        ("foo", "!=", "foo", False),
        ("foo", "!=", "bar", True),
        ("foo", "not", "bar", True),
        ("foo", "is_set", None, True),
        (None, "is_set", None, False),
        ("foo", "is_not_set", None, False),
        ("1.0", "=", "1", False),
        ("Linux", "=", "linux", False),
        ("", "is_set", None, True),
        (None, "!=", "foo", True),
        (None, "is_not_set", None, True),
        ("", "=", "", True),
    ],
)
def test_equality_is_exact_and_a_missing_attribute_equals_nothing(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


@pytest.mark.parametrize(
    ROW,
    [
        ("foo", "<", "bar", False),
        (None, "<", "bar", False),
        ("bar", "<", "foo", True),
        ("foo", "<=", "foo", True),
        ("bar", ">=", "bar", True),
        ("1", ">", "foo", False),
        ("10", "<", "1", False),
        ("1", "<", "10", True),
        ("1.5", "<", "10.5", True),
        ("10", ">", "9", True),
        ("2.5", ">=", "10.0", False),
        ("1.0", "<=", "1", True),
        ("Z", "<", "a", True),
        (None, ">", "a", False),
        (None, ">=", "a", False),
        ("9007199254740993", ">", "9007199254740992", True),
        ("0.30000000000000001", ">", "0.3", True),
        ("1e999999", ">", "9", True),
        ("1e-999999", ">", "0", True),
        ("-10", "<", "-9", True),
        ("1_000", ">", "9", False),
        ("nan", ">=", "nan", True),
        ("-inf", "<", "-5", False),
    ],
)
def test_numbers_are_ordered_exactly_and_anything_else_as_text(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


@pytest.mark.parametrize(
    ROW,
    [
        (None, "regexp", "[\\w]+", False),
        ("foobar", "regexp", "bar", True),
        ("foobar", "regexp", "^bar", False),
        ("zipzap", "regexp", "foo", False),
        ("ABC", "regexp", "abc", False),
        ("Zürich", "regexp", "^Z.rich$", True),
        ("aaab", "regexp", "^(a+)+$", False),
    ],
)
def test_a_pattern_is_searched_for_anywhere_in_the_attribute(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


@pytest.mark.parametrize(
    ROW,
    [
        ("foo,bar,baz", "set_contains", "foo,bam", False),
        ("a", "set_contains_any", "a", True),
        ("  a,b  ", "set_contains_any", "a ", True),
        ("b", "set_contains_any", "a", False),
        ("a,b", "set_contains", "b,a", True),
        ("a,b", "set_contains", "a,", False),
        (None, "set_contains", "a", False),
        ("a,b,c", "set_contains_all", "a,c", True),
        ("a,b", "set_contains_any", "c,d", False),
        (None, "set_contains_any", "a", False),
    ],
)
def test_sets_are_split_on_commas_and_trimmed(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


@pytest.mark.parametrize(
    ROW,
    [
        ("1.2.3", "version", "~> 1.0", True),
        (None, "version", "~> 1.0", False),
        ("1.2.3", "version", ">= 1.0, < 1.4", True),
        ("2.0.1", "version", "~> 1.0", False),
        ("1.3.0-beta1", "version", ">= 0.6.1", False),
        ("1.7.0-alpha1", "version", ">= 1.6.0-beta1", False),
        ("1.3.0-beta1+ent", "version", "= 1.3.0-beta1", True),
        ("1.6.0-beta", "version", ">= 1.0", False),
        ("1.2.9", "version", "~> 1.2.3", True),
        ("1.3.0", "version", "~> 1.2.3", False),
        ("1.2.2", "version", "~> 1.2.3", False),
        ("5.0", "version", "~> 1", True),
        ("v1.2.0", "version", "= 1.2", True),
        ("1.10", "version", "> 1.9", True),
        ("4.15.0-20-generic", "version", "> 3.19", False),
        ("1.0.0-beta", "version", "< 2.0", False),
        ("1.0.0-beta", "version", "!= 2.0", True),
        ("1.6.0", "version", ">= 1.6.0-beta1", True),
        ("1.6.0", "version", "~> 1.6.0-beta1", False),
        ("1.0beta1", "version", "= 1.0-beta1", True),
        ("535.104.05", "version", ">= 535.104.5", True),
        ("unknown", "version", "!= 1", False),
        ("1.9", "version", "~> 1.0", True),
        ("1.1", "version", "~> 1.0.0", False),
    ],
)
def test_a_version_range_admits_only_the_prereleases_that_it_names(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


@pytest.mark.parametrize(
    ROW,
    [
        ("1.2.3", "semver", ">= 1.0, < 1.4", True),
        ("1.4", "semver", ">= 1.0, < 1.4", False),
        ("1.7.0-alpha1", "semver", ">= 1.6.0-beta1", True),
        ("1.3.0-beta1+ent", "semver", "= 1.3.0-beta1", True),
        ("1.1.5", "semver", ">= 1.0, < 1.2", True),
        ("1.1.5", "semver", "= 1.0", False),
        ("1.0.0", "semver", "= 1.0", True),
        ("1.0.0", "semver", "1.0", True),
        ("2.1.0-beta", "semver", "> 2.0", True),
        ("2.1.0-beta", "semver", "> 2.1.0-a", True),
        ("2.1.1-beta", "semver", "> 2.1.0-a", True),
        ("2.1.1", "semver", "> 2.1.0-a", True),
        ("2.1.0", "semver", "> 2.1.0-a", True),
        ("2.0.0", "semver", "<= 2.1.0-a", True),
        ("1.3.0-beta1+ent", "semver", ">= 0.6.1", True),
        ("1.3.0-beta1+ent", "semver", ">= 1.3.0-beta1", True),
        ("1.3.0-beta1+ent", "semver", "> 1.3.0-beta1+cgo", False),
        ("1.7.0-beta", "semver", ">= 1.7.0", False),
        ("1.7.0", "semver", ">= 1.7.0-dev", True),
        ("1.7.0-rc.1", "semver", ">= 1.7.0-dev", True),
        ("1.6.0-beta", "semver", ">= 1.0", True),
        (None, "semver", ">= 1.0", False),
        ("4.15.0-20-generic", "semver", "> 3.19", True),
        ("1.0.0-beta", "semver", "< 1.0.0", True),
        ("1.0.0-rc10", "semver", "> 1.0.0-rc9", False),
        ("5.14.0-284.el9.x86_64", "semver", ">= 5.10", True),
    ],
)
def test_a_semver_range_orders_prereleases_like_any_other_version(actual, operator, value, passes):
    assert matches(actual, operator, value) is passes


def test_prereleases_sort_as_semver_says_with_the_shorter_first():
    labels = ["-alpha", "-alpha.1", "-alpha.beta", "-beta", "-beta.2", "-beta.11", "-rc.1", ""]
    for lower, higher in pairwise(f"1.0.0{label}" for label in labels):
        assert matches(lower, "semver", f"< {higher}")
        assert not matches(higher, "semver", f"<= {lower}")


@pytest.mark.parametrize("value", [">= 1.2", "1.0", ">= 1.2, < 1.0"])
def test_a_well_formed_range_is_accepted_even_if_nothing_lies_in_it(value):
    assert make_constraint("x", "semver", value, "constraint").value == value


@pytest.mark.parametrize(
    ("operator", "value", "actual"),
    [
        ("regexp", "(", "abc"),
        ("regexp", r"(a)\1", "aa"),
        ("regexp", r"\pL{1000}" * 20, "a"),
        ("version", ">= 1.x", "1.2"),
        ("version", ">= 1,", "1.2"),
        ("semver", ">= 1.x", "1.2"),
        ("semver", "~> 1.0", "2.0.1"),
        ("semver", ">= 1.0beta1", "2.0"),
        ("semver", "11387778780781445675529500000000000000000", "1"),
        ("resembles", "a", "a"),
    ],
)
def test_a_bad_operand_or_operator_is_refused_quietly_and_matches_nothing(operator, value, actual, capfd):
    with pytest.raises(Invalid, match=r"^constraint\.(value|operator): "):
        make_constraint("x", operator, value, "constraint")
    assert not Constraint("x", operator, value).matches(actual)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("text", "parts", "written"),
    [
        ("gpu.model = A100", ("gpu.model", "=", "A100"), None),
        (" gpu.model=A100\r\n", ("gpu.model", "=", "A100"), "gpu.model = A100"),
        ("gpu.model == Tesla T4", ("gpu.model", "=", "Tesla T4"), 'gpu.model = "Tesla T4"'),
        ("os NOT 'linux'", ("os", "!=", "linux"), "os != linux"),
        ("cores>=-1", ("cores", ">=", "-1"), "cores >= -1"),
        ('driver version ">= 1.2, < 2"', ("driver", "version", ">= 1.2, < 2"), None),
        ("driver version>=1.2", ("driver", "version", ">=1.2"), 'driver version ">=1.2"'),
        (r'rack regexp "^r\d+ "', ("rack", "regexp", r"^r\d+ "), None),
        ("flags set_contains_all a,b", ("flags", "set_contains", "a,b"), "flags set_contains a,b"),
        ('"disk size" = \'3.5"\'', ("disk size", "=", '3.5"'), None),
        ('note = ""', ("note", "=", ""), None),
        ("rack is_set", ("rack", "is_set"), None),
        ("distinct_hosts", ("", "distinct_hosts"), None),
        ("same_property rack", ("rack", "same_property"), None),
        ("rack same_property", ("rack", "same_property"), "same_property rack"),
        ("distinct_property rack", ("rack", "distinct_property"), None),
        ("rack distinct_property 02", ("rack", "distinct_property", "2"), "distinct_property rack 2"),
    ],
)
def test_a_constraint_is_read_as_people_type_it_and_written_back(text, parts, written):
    constraint = parse_constraint(text, "--constraint")
    assert constraint == Constraint(*parts)
    assert str(constraint) == (written or text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a constraint"),
        ("A100", "'A100' is not a constraint"),
        ("gpu.model =", "needs a value"),
        ("gpu.model => A100", "'=>' is not an operator"),
        ("rack regex r1", "Did you mean 'regexp'"),
        ("rack is_set yes", "'yes' is needless"),
        ("distinct_hosts rack", "'rack' is needless"),
        ("distinct_hosts = true", "is not a constraint"),
        ("same_property=rack", "is not a constraint"),
        ("same_property", "needs an attribute"),
        ("distinct_property rack 0", "out of range"),
        ("distinct_property rack two", "'two' is not a count"),
        ('rack = "r1', "stray quote"),
        ("gpu.model is not A100", "ambiguous"),
        ("rack is set", "ambiguous"),
        ("gpu.model = A100 and rack = r1", "two constraints"),
        ("gpu.model=A100,rack=r1", "two constraints"),
        ("rack = \x1b[2J", "control character"),
        pytest.param("rack = " + "r" * 5000, "Shorten it", id="too long"),
    ],
)
def test_a_mistyped_constraint_is_refused_with_its_cause(text, message):
    with pytest.raises(Invalid, match=f"^--constraint.*{message}"):
        parse_constraint(text, "--constraint")


def test_gang_constraints_ask_of_one_node_only_that_their_attribute_is_set():
    assert parse_constraint("distinct_hosts", "c").matches(None)
    for text in ("same_property rack", "distinct_property rack 2"):
        constraint = parse_constraint(text, "c")
        assert constraint.is_for_gang
        assert constraint.matches("r1")
        assert not constraint.matches(None)
    assert not parse_constraint("rack = r1", "c").is_for_gang


def test_only_names_and_unique_attributes_escape_a_class():
    attributes = ["node.name", "unique.serial", "uniqueness", "node.names", "rack"]
    assert [name for name in attributes if Constraint(name, "is_set").escapes_class] == attributes[:2]


def test_a_stored_constraint_comes_back_equal():
    stored = msgspec.json.encode(Constraint("rack", "is_set"))
    assert stored == b'{"attribute":"rack","operator":"is_set"}'
    assert msgspec.json.decode(stored, type=Constraint) in {Constraint("rack", "is_set")}


@pytest.mark.parametrize(
    "actual", ["\ud800", "\0", "9" * 5000, "1e" + "9" * 30, "1-" + "9" * 5000, "²"], ids=len
)
def test_any_attribute_text_gets_an_answer(actual):
    assert {matches(actual, operator, "1") for operator in ("<", ">=")} == {True, False}
    assert matches(actual, "regexp", ".")
    assert not matches(actual, "semver", "> 1")


def test_the_pattern_engine_is_not_loaded_until_it_is_needed():
    program = "import sys, tenure.domain.constraints; sys.exit('re2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


PIECES = st.sampled_from([*OPERATORS, *" \"'\\,.(~!", " ", "is", "rack", "1", "1.2", "\ud800", "ſ", "\x1c"])  # noqa: RUF001
TEXTS = st.lists(PIECES | st.text(max_size=2), max_size=6).map("".join)
SEEDED = settings(max_examples=400, derandomize=True, deadline=None, database=None)


@SEEDED
@given(TEXTS, st.sampled_from(OPERATORS), st.none() | TEXTS)
def test_whatever_is_accepted_is_read_back_from_its_text(attribute, operator, value):
    try:
        constraint = make_constraint(attribute, operator, value, "c")
    except Invalid:
        return
    assert parse_constraint(str(constraint), "c") == constraint


@SEEDED
@given(TEXTS, st.sampled_from(["", *OPERATORS]), TEXTS, st.none() | TEXTS)
def test_any_text_is_either_refused_as_invalid_or_usable(before, operator, after, actual):
    constraint = None
    with suppress(Invalid):
        constraint = parse_constraint(f"{before} {operator} {after}", "c")
    if constraint:
        assert parse_constraint(str(constraint), "c") == constraint
        assert isinstance(constraint.matches(actual), bool)
