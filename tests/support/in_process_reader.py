"""The reader with no process of its own, which would cost each test a start."""

from collections.abc import Callable

from tenure.service.reader import Reader
from tenure.service.reader_process import Result


class InProcessReader:
    def __init__(self, open_reader: Callable[[], Reader]) -> None:
        self._open_reader = open_reader
        self._reader: Reader | None = None

    async def call(self, function: Callable[[Reader], Result]) -> Result:
        self._reader = self._reader or self._open_reader()
        return function(self._reader)

    async def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()
