"""One stream of a member's output on disk, within its limit."""

from contextlib import suppress

_LONGEST_TAIL_BYTES = 1 << 20
_MARKER = "\n[tenure: {:,} bytes of output were dropped here]\n"
_MARKER_BYTES = len(_MARKER.format(2**64))


class Spool:
    """The head is written as it comes. The rest waits for the end, when it is known whether it all fits."""

    def __init__(self, path: str, limit: int) -> None:
        self._file = open(path, "ab", buffering=0)  # noqa: SIM115
        self._tail_bytes = min(limit // 4, _LONGEST_TAIL_BYTES)
        self._head_room = limit - self._tail_bytes - _MARKER_BYTES
        self._rest = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        if self._head_room:
            head = data[: self._head_room]
            written = self._write(head)
            # A full disk ends the head early, and does not stop the job.
            self._head_room = self._head_room - written if written == len(head) else 0
            data = data[written:]
        self._rest += data
        if len(self._rest) > self._tail_bytes + _MARKER_BYTES:
            self._dropped += len(self._rest) - self._tail_bytes
            del self._rest[: -self._tail_bytes]

    def close(self) -> None:
        if self._dropped:
            dropped = self._dropped + len(self._rest) - self._tail_bytes
            self._rest[: -self._tail_bytes] = _MARKER.format(dropped).encode()
        self._write(bytes(self._rest))
        self._file.close()

    def _write(self, data: bytes) -> int:
        with suppress(OSError):
            return self._file.write(data) or 0
        return 0
