"""The agent's data folder: who the agent is, and a record of each member."""

import fcntl
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

import msgspec

from .errors import AgentError
from .member import Key, Member
from .supervisor.protocol import write_durably

_RECORD = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)")


class Identity(msgspec.Struct):
    """Job ids mean something only within one cluster, so the records are all of `cluster_id`."""

    agent_id: str
    node: str
    cluster_id: str | None = None


class Records:
    """Holds the folder's lock for as long as the process lives."""

    def __init__(self, data: Path, node: str) -> None:
        self._folder, self._identity_file = data / "members", data / "agent.json"
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if {data.stat().st_uid, self._folder.lstat().st_uid} - {0, os.geteuid()}:
            raise AgentError(f"{data} belongs to another account. Choose another folder with --data.")
        self._folder.chmod(0o700)
        self._descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AgentError(f"Another agent is using {data}. Stop it, or choose another --data.") from None
        self.members: dict[Key, Member] = {}
        for folder in self._folder.iterdir():
            if match := _RECORD.fullmatch(folder.name):
                key = Key(*map(int, match.groups()))
                self.members[key] = Member(key, folder)
        self.identity = self._read_identity(node)
        if self.identity.node != node and self.members:
            mend = "Start the agent under that name, or choose another --data."
            raise AgentError(f"{data} holds jobs of node {self.identity.node}. {mend}")
        self.identity.node = node
        self.save_identity()

    def save_identity(self) -> None:
        write_durably(str(self._identity_file), msgspec.to_builtins(self.identity))
        descriptor = os.open(self._identity_file.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def add(self, key: Key) -> Member:
        """The record is on disk before anything starts, so that no crash lets an attempt start twice.

        If it cannot be stored, the member is still listed, so that it can be reported as failed.
        """
        folder = self._folder / ".".join(map(str, key))
        member = self.members[key] = Member(key, folder)
        folder.mkdir()
        os.fsync(self._descriptor)
        return member

    def drop(self, key: Key) -> None:
        self.members.pop(key).erase()

    def running(self) -> list[Member]:
        return [member for member in self.members.values() if not member.exit]

    def _read_identity(self, node: str) -> Identity:
        with suppress(FileNotFoundError):
            try:
                return msgspec.json.decode(self._identity_file.read_bytes(), type=Identity)
            except msgspec.DecodeError as error:
                mend = "Delete it to join as a new agent, which ends this node's jobs."
                raise AgentError(f"{self._identity_file} is damaged ({error}). {mend}") from None
        return Identity(secrets.token_hex(16), node)
