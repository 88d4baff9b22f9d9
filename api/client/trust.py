"""Which certificate authorities a caller believes."""

import os
import ssl

from .errors import NotConfigured

CA_VARIABLE = "TENURE_CA"

CaFile = str | os.PathLike[str] | None


def trusting(ca: CaFile = None) -> ssl.SSLContext:
    """Only those in the PEM file `ca`, or else in TENURE_CA. With neither, the system's."""
    path = os.path.expanduser(ca or os.environ.get(CA_VARIABLE, "").strip())
    try:
        return ssl.create_default_context(cafile=path or None)
    except ssl.SSLError:
        raise NotConfigured("bad_ca", f"The CA file {path} holds no certificate in PEM form.") from None
    except OSError as error:
        raise NotConfigured("bad_ca", f"Cannot read the CA file {path}: {error.strerror}.") from None
