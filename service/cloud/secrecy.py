"""Keeps credentials out of what is stored in the log: options, and the messages of clouds."""

import re
from base64 import b64encode

from .driver import Launch

_NAME = r"secret|passw(?:or)?d|passphrase|token|credential|(?:access|api|private)[ _-]?key"
_CREDENTIAL = re.compile(
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\bgAAAAA[\w-]{20,}"  # A token from Keystone.
    r"|://[^/\s]*@"
    rf"|(?i:(?:{_NAME})(?:_id)?\s*=\s*[^\s,]+)"
)
# Such as encoded user data, of which a cloud may quote any part.
_OPAQUE = re.compile(r"[A-Za-z0-9+/]{80,}=*")
_HIDDEN = "[hidden]"
_LONGEST_MESSAGE = 500


def names_credential(name: str) -> bool:
    return re.search(_NAME, name, re.IGNORECASE) is not None


def holds_credential(value: str) -> bool:
    return _CREDENTIAL.search(value) is not None


def storable(message: str, launch: Launch | None = None) -> str:
    """One short, printable line without secrets. A cloud's refusal can quote the request."""
    if launch:
        secrets = [b64encode(launch.user_data.encode()).decode(), launch.user_data]
        secrets += [value for name, value in launch.agent_environment.items() if names_credential(name)]
        for secret in filter(None, secrets):
            message = message.replace(secret, _HIDDEN)
    line = " ".join(_CREDENTIAL.sub(_HIDDEN, _OPAQUE.sub(_HIDDEN, message)).split())
    return "".join(filter(str.isprintable, line[:_LONGEST_MESSAGE]))
