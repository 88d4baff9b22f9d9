"""What a server says on standard error, as text or as one JSON object a line."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from .output import harmless

LogFormat = Literal["text", "json"]

_HIDDEN = "[hidden]"
# Libraries quote what they choke on: a header, a URL, or the row that a database refused.
_SECRETS = (
    r"tenure_[\w-]{43}",
    r"(?i:(?<=bearer )).+",
    r"(?<=://)[^/\s:@]*:[^/\s]*(?=@)",
    r"(?<=password=)[^\s&]+",
    r"(?<=\[parameters: ).+",
    r"(?<=Failing row contains ).+",
)


class LogFormatter(logging.Formatter):
    """A user's text can neither start a line nor steer a terminal."""

    def __init__(self, log_format: LogFormat, secrets: Iterable[str | None] = ()) -> None:
        super().__init__()
        self._is_json = log_format == "json"
        known = (rf"(?<!\w){re.escape(secret)}(?!\w)" for secret in secrets if secret)
        self._secret = re.compile("|".join([*_SECRETS, *known]))

    def format(self, record: logging.LogRecord) -> str:
        time = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
        message = self._secret.sub(_HIDDEN, record.getMessage())
        trace = self._secret.sub(_HIDDEN, self.formatException(record.exc_info)) if record.exc_info else ""
        if self._is_json:
            entry = {"time": time, "level": record.levelname.lower(), "logger": record.name}
            return json.dumps(entry | {"message": message} | ({"exception": trace} if trace else {}))
        below = (f"    {harmless(line)}" for line in trace.splitlines())
        return "\n".join([f"{time} {record.levelname.title()}: {harmless(message)}", *below])


def start_logging(log_format: LogFormat, secrets: Iterable[str | None]) -> None:
    """Libraries are heard from warnings up, since some log their requests whole below that."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(log_format, secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)


def log_changes() -> None:
    """From the greeting on, which itself says how things began."""
    logging.getLogger("tenure").setLevel(logging.INFO)
