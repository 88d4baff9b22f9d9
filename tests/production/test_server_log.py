"""The server's own log holds no secret, and no user can forge a line of it."""

import json
import logging
import re

import pytest

from tenure.cli.server_log import LogFormatter
from tenure.service.commands.tokens import new_secret

FORGERY = 'a"}\n2027-03-01T00:00:00.000Z Error: forged\x1b[2J\u2028\udcff'
# Shaped like a real one, but fixed, since it is part of a test's name.
SECRET = re.sub(r"(?<=tenure_).*", lambda random: "x" * len(random[0]), new_secret(), count=1)


def logged(log_format, text):
    """As the message, and in an exception."""
    error = ValueError, ValueError(text), None
    record = logging.LogRecord("tenure.test", logging.ERROR, __file__, 1, "%s", (text,), error)
    return LogFormatter(log_format, ["the-first-admin", None]).format(record)


def test_a_users_text_stays_text():
    line = logged("json", FORGERY)
    assert line.isprintable()
    assert json.loads(line)["message"] == FORGERY
    first, *rest = logged("text", FORGERY).split("\n")
    assert first.isprintable()
    assert all(line.startswith("    ") and line.isprintable() for line in rest)


@pytest.mark.parametrize("log_format", ["text", "json"])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("no such token {}", SECRET),
        ("no such token {}", "the-first-admin"),
        ("bad header b'authorization: bearer {}'", "hunter2"),
        ("cannot reach postgresql://tenure:{}@db/tenure", "hunt@er2"),
        ("cannot reach postgresql://db/tenure?password={}", "hunter2"),
        ("[SQL: INSERT]\n[parameters: (1, b'KEY={}')]", "hunter2"),
    ],
)
def test_secrets_are_hidden(log_format, text, secret):
    line = logged(log_format, text.format(secret))
    assert secret[-3:] + "@" not in line
    assert secret not in line
    assert line.count("[hidden]") == 2
