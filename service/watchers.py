"""Those who wait for news of a stream."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager


class Watchers(dict[str, set[asyncio.Future[None]]]):
    @contextmanager
    def watching(self, stream: str) -> Generator[asyncio.Future[None]]:
        """The future is done at the stream's next durable event, or `notify`. Look only after taking it."""
        changed = asyncio.get_running_loop().create_future()
        watchers = self.setdefault(stream, set())
        watchers.add(changed)
        try:
            yield changed
        finally:
            watchers.discard(changed)
            if not watchers and self.get(stream) is watchers:
                del self[stream]

    def notify(self, stream: str) -> None:
        for changed in self.pop(stream, ()):
            if not changed.done():
                changed.set_result(None)

    def notify_all(self) -> None:
        for stream in list(self):
            self.notify(stream)
