"""Calls on tokens."""

from collections.abc import Iterator
from typing import Unpack

from ..schemas.common import Page
from ..schemas.tokens import IssuedTokenView, TokenBody, TokenView
from .calls import Calls
from .transport import At, WriteOptions, route


class Tokens(Calls):
    def create(self, body: TokenBody, **options: Unpack[WriteOptions]) -> IssuedTokenView:
        """The secret is sent once: `token` is None if the first reply was lost and this one is a repeat."""
        return self._transport.write("POST", "/tokens", IssuedTokenView, body, **options)

    def get(self, token_id: int, *, at: At = None) -> TokenView:
        return self._transport.read(route("tokens", token_id), TokenView, {"at": at})

    def list(self, *, at: At = None) -> Iterator[TokenView]:
        return self._transport.pages("/tokens", Page[TokenView], {"at": at})

    def revoke(self, token_id: int, **options: Unpack[WriteOptions]) -> TokenView:
        return self._transport.write("DELETE", route("tokens", token_id), TokenView, **options)
