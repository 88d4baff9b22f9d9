"""The Unix account that a user's jobs run as."""

import codecs
import os
import pwd
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..domain.errors import quote
from .errors import AgentError
from .supervisor.spawn import CannotStart

_FILE_BYTES = 4 << 20


class Account(NamedTuple):
    """`uid` is None for the agent's own. The first of `groups` is the primary one."""

    name: str
    home: str
    shell: str
    uid: int | None
    groups: list[int]


@dataclass(frozen=True)
class Accounts:
    """A user has the account that `mapped` names, else the one of the same name, else `default`."""

    as_self: bool
    mapped: Mapping[str, str] = field(default_factory=dict[str, str])
    default: str | None = None
    allow_root: bool = False

    def of(self, user: str) -> Account:
        if self.as_self:
            return own_account()
        name = self.mapped.get(user, user)
        entry = _find(name) or (_find(self.default) if self.default and user not in self.mapped else None)
        if entry is None:
            mend = "The operator can add one, or give the agent --account or --default-account"
            raise CannotStart(f"this node has no Unix account {quote(name)} for user {user}. {mend}")
        if entry.pw_uid == 0 and not self.allow_root:
            mend = "The operator can give the agent --account, or --allow-root"
            raise CannotStart(f"the jobs of {user} would run as root on this node. {mend}")
        others = set(os.getgrouplist(entry.pw_name, entry.pw_gid)) - {entry.pw_gid}
        return Account(entry.pw_name, entry.pw_dir, entry.pw_shell, entry.pw_uid, [entry.pw_gid, *others])

    def missing(self) -> list[str]:
        """The accounts that the operator has named, and that this machine lacks."""
        return sorted(name for name in {*self.mapped.values(), self.default} if name and not _find(name))


def own_account() -> Account:
    try:
        entry = pwd.getpwuid(os.geteuid())
    except KeyError:
        # A container may run under a uid that has no name.
        return Account(str(os.geteuid()), "/", "/bin/sh", None, [])
    return Account(entry.pw_name, entry.pw_dir, entry.pw_shell, None, [])


def read_accounts(path: Path) -> dict[str, str]:
    """Reads lines of `USER = ACCOUNT`, with comments after `#`."""
    mapped: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if not (line := " ".join(line.partition("#")[0].split())):
            continue
        user, _, account = (part.strip() for part in line.rpartition("="))
        if not (user.isprintable() and account.isprintable() and user and len(account.split()) == 1):
            raise AgentError(f"{path}, line {number}: {quote(line)} is not like USER = ACCOUNT.")
        if mapped.setdefault(user, account) != account:
            raise AgentError(f"{path}, line {number}: {user} already has the account {mapped[user]}.")
    return mapped


def read_text(path: Path) -> str:
    """A small file of the operator's, however their editor saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(_FILE_BYTES + 1)
        if len(data) > _FILE_BYTES:
            raise AgentError(f"{path} is over the limit of {_FILE_BYTES >> 20} MiB.")
        return data.decode("utf-16" if data[:2] in (codecs.BOM_LE, codecs.BOM_BE) else "utf-8-sig")
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise AgentError(f"{path} is not text. Save it as UTF-8.") from None


def _find(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None
