"""Who is signed in. A session only names a token, so it has that token's rights and ends with it."""

import secrets
from collections import OrderedDict

from ...domain.times import MINUTE, WEEK
from ...domain.token import digest_of

LINK_LIFETIME = 5 * MINUTE
SESSION_LIFETIME = WEEK

# For each token, so that nobody's sign-ins push out another's.
_TICKETS_OF_A_TOKEN = 32


class Tickets:
    """Random secrets that stand for tokens for a while. They live in memory, so a restart voids them."""

    def __init__(self, lifetime: int) -> None:
        self._lifetime = lifetime
        # The token and the expiry of each digest, oldest first.
        self._issued: OrderedDict[str, tuple[int, int]] = OrderedDict()

    def issue(self, token_id: int, now: int) -> str:
        while self._issued and next(iter(self._issued.values()))[1] <= now:
            self._issued.popitem(last=False)
        own = [digest for digest, (owner, _) in self._issued.items() if owner == token_id]
        if len(own) >= _TICKETS_OF_A_TOKEN:
            del self._issued[own[0]]
        secret = secrets.token_urlsafe(32)
        self._issued[digest_of(secret)] = token_id, now + self._lifetime
        return secret

    def token_id(self, secret: str, now: int) -> int | None:
        token_id, expiry = self._issued.get(digest_of(secret), (None, now))
        return token_id if now < expiry else None

    def take(self, secret: str, now: int) -> int | None:
        """Uses it up."""
        token_id = self.token_id(secret, now)
        self._issued.pop(digest_of(secret), None)
        return token_id
