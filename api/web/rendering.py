"""Templates, and the replies that carry them. Whatever a template prints is escaped."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any, cast

from aiohttp import web
from markupsafe import Markup

from . import spelling

if TYPE_CHECKING:
    from jinja2 import Environment

ASSET_TYPES = {"tenure.css": "text/css", "tenure.js": "text/javascript", "icon.svg": "image/svg+xml"}

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def render(template: str, **context: object) -> bytes:
    # A message may quote a part of the URL that is not valid Unicode.
    return _environment().get_template(template).render(context).encode(errors="replace")


def render_report(template: str, **context: object) -> bytes:
    """A page that needs no other file. Its policy allows nothing but its own style sheet."""
    style = asset("tenure.css")
    policy = f"default-src 'none'; style-src 'sha256-{b64encode(sha256(style).digest()).decode()}'"
    return render(template, style=Markup(style.decode()), policy=policy, **context)


def html_response(page: bytes, status: int = 200) -> web.Response:
    return web.Response(body=page, status=status, headers=_HEADERS, content_type="text/html", charset="utf-8")


def asset_response(name: str) -> web.Response:
    """Pages ask for an asset with its fingerprint, so browsers may keep it."""
    headers = _HEADERS | {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=asset(name), headers=headers, content_type=ASSET_TYPES[name], charset="utf-8")


@cache
def asset(name: str) -> bytes:
    return (files(__package__ or "") / "assets" / name).read_bytes()


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    cast(dict[str, Any], environment.filters).update(spelling.FILTERS)
    cast(dict[str, Any], environment.globals)["assets"] = {
        name: f"/assets/{name}?{sha256(asset(name)).hexdigest()[:8]}" for name in ASSET_TYPES
    }
    return environment
