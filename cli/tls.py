"""How a server is reached: its certificate, and the URL that it gives to others."""

import logging
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from ..domain.errors import Invalid, bad_value

_logger = logging.getLogger(__name__)


class Certificate:
    """With no `key`, the key is in the certificate's file."""

    def __init__(self, chain: Path, key: Path | None) -> None:
        self._chain, self._key = chain.expanduser(), (key or chain).expanduser()
        self.context = self._load(_server_context())

    def reload(self) -> None:
        """Tried on a spare context first, since a load that fails leaves a context with no key."""
        try:
            self._load(_server_context())
            self._load(self.context)
        except Invalid as error:
            _logger.error("%s The old certificate stays in use.", error.detail)
        else:
            _logger.info("The certificate was read again from %s.", self._chain)

    def _load(self, context: ssl.SSLContext) -> ssl.SSLContext:
        def refuse_passphrase() -> NoReturn:
            raise _unusable(f"The key in {self._key} has a passphrase. Remove it with `openssl pkey`.")

        try:
            for file in (self._chain, self._key):
                file.open("rb").close()
            context.load_cert_chain(self._chain, self._key, refuse_passphrase)
        except ssl.SSLError as error:
            if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise _unusable(f"The key in {self._key} is not that of {self._chain}.") from None
            detail = f"{self._chain} must hold a certificate and {self._key} its key, in PEM form"
            raise _unusable(f"{detail} ({error.reason or 'they do not'}).") from None
        except OSError as error:
            raise _unusable(f"Cannot read {error.filename}: {error.strerror}.") from None
        return context


def read_advertised(text: str, has_tls: bool) -> str:
    url = text.strip().rstrip("/")
    url = url if "://" in url else f"{'https' if has_tls else 'http'}://{url}"
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not (is_usable and url.isprintable()) or set(url) & set(" @?#"):
        raise bad_value("--advertise", text, "is not a server's URL. Write it like https://tenure-1:7460.")
    return url


def _server_context() -> ssl.SSLContext:
    return ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)


def _unusable(detail: str) -> Invalid:
    return Invalid("bad_certificate", detail)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
