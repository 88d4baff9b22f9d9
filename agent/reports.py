"""What goes into a report, and when one is due."""

import time
from collections.abc import Collection

from ..api.schemas.agents import ChunkBody, MemberBody, Stream
from .link import Link
from .member import Key, Member
from .orders import Orders
from .records import Records
from .supervisor.protocol import STREAMS

# In Base64 this is still under the 1 MB that proxies often allow.
_OUTPUT_BYTES = 512 << 10
_OUTPUT_EVERY_SECONDS = 0.2
_RETRY_SECONDS = 0.5


class Reporter:
    def __init__(self, link: Link, records: Records, orders: Orders) -> None:
        self._link, self._records, self._orders = link, records, orders
        self._sent_at = 0.0
        self._told: list[MemberBody] | None = None
        self._has_failed = False

    def due_at(self) -> float:
        """On the monotonic clock."""
        work = self._orders.latest
        every = work.view.report_every if work else _RETRY_SECONDS
        if self._has_failed:
            return self._sent_at + min(every, _RETRY_SECONDS)
        unsent = self._unsent()
        if self._states(unsent) != self._told or sum(unsent.values()) >= _OUTPUT_BYTES:
            return self._sent_at
        if any(self._records.members[key].exit for key, _ in unsent):
            return self._sent_at
        return self._sent_at + (min(every, _OUTPUT_EVERY_SECONDS) if unsent else every)

    def send(self) -> None:
        """Drops the records of the exits that the server has taken."""
        members, unsent = self._records.members, self._unsent()
        # After a failure the heartbeat goes alone, lest output that cannot be stored take the node down.
        output = [] if self._has_failed else self._take_output(unsent)
        taken = {(_key_of(chunk), chunk.stream): len(chunk.data) for chunk in output}
        states = self._states([stream for stream, size in unsent.items() if taken.get(stream, 0) < size])
        self._sent_at, self._has_failed = time.monotonic(), True
        view = self._link.report(states, output)
        self._orders.take(view, self._sent_at)
        self._has_failed = False
        for chunk in output:
            members[_key_of(chunk)].note_sent(chunk.stream, chunk.offset + len(chunk.data))
        self._told = [state for state in states if not state.exit]
        for state in states:
            if state.exit:
                self._records.drop(_key_of(state))

    def _unsent(self) -> dict[tuple[Key, Stream], int]:
        """The server would not keep the output of a stale member."""
        work = self._orders.latest
        return {
            (key, stream): size
            for key, member in self._records.members.items()
            if work is None or key in work.orders
            for stream in STREAMS
            if (size := member.unsent_bytes(stream))
        }

    def _take_output(self, unsent: dict[tuple[Key, Stream], int]) -> list[ChunkBody]:
        """Each stream gets an equal share, and what the quiet ones leave goes to the rest."""
        chunks: list[ChunkBody] = []
        room = _OUTPUT_BYTES
        for (key, stream), size in sorted(unsent.items(), key=lambda item: item[1]):
            member, (job, attempt, rank) = self._records.members[key], key
            data = member.read_unsent(stream, min(size, room // (len(unsent) - len(chunks))))
            offset, room = member.sent[stream], room - len(data)
            chunks.append(
                ChunkBody(job=job, attempt=attempt, rank=rank, stream=stream, offset=offset, data=data)
            )
        return chunks

    def _states(self, unsent: Collection[tuple[Key, Stream]]) -> list[MemberBody]:
        """An exit waits for the last of its member's output."""
        printing = {key for key, _ in unsent}
        return [_state_of(member, member.key in printing) for member in self._records.members.values()]


def _state_of(member: Member, is_printing: bool) -> MemberBody:
    job, attempt, rank = member.key
    return MemberBody(job=job, attempt=attempt, rank=rank, exit=None if is_printing else member.exit)


def _key_of(body: ChunkBody | MemberBody) -> Key:
    return Key(body.job, body.attempt, body.rank)
