"""Calls on arrays. `Jobs.list(array=...)` gives an array's jobs."""

from collections.abc import Iterator
from typing import Literal, Unpack

from ..schemas.arrays import ArrayBody, ArrayView
from ..schemas.common import Page
from .calls import Calls
from .transport import At, WriteOptions, route
from .waiting import Span, Until, wait_for


class Arrays(Calls):
    def submit(self, body: ArrayBody, **options: Unpack[WriteOptions]) -> ArrayView:
        return self._transport.write("POST", "/arrays", ArrayView, body, **options)

    def get(self, array_id: int, *, at: At = None) -> ArrayView:
        return self._transport.read(route("arrays", array_id), ArrayView, {"at": at})

    def list(
        self,
        *,
        project: str | None = None,
        user: str | None = None,
        order: Literal["asc", "desc"] = "asc",
        limit: int | None = None,
        at: At = None,
    ) -> Iterator[ArrayView]:
        query = {"project": project, "user": user, "order": order, "at": at}
        return self._transport.pages("/arrays", Page[ArrayView], query, limit)

    def wait(self, array_id: int, *, until: Until = "finished", timeout: Span | None = None) -> ArrayView:
        """Returns the array once all its jobs have got that far, or as it is when `timeout` runs out."""
        return wait_for(self._transport, route("arrays", array_id), ArrayView, until, timeout)

    def release(self, array_id: int, **options: Unpack[WriteOptions]) -> ArrayView:
        return self._act(array_id, "release", options)

    def cancel(self, array_id: int, **options: Unpack[WriteOptions]) -> ArrayView:
        return self._act(array_id, "cancel", options)

    def hold(self, array_id: int, **options: Unpack[WriteOptions]) -> ArrayView:
        """Holds its waiting jobs. Running ones go on."""
        return self._act(array_id, "hold", options)

    def resume(self, array_id: int, **options: Unpack[WriteOptions]) -> ArrayView:
        return self._act(array_id, "resume", options)

    def _act(self, array_id: int, action: str, options: WriteOptions) -> ArrayView:
        return self._transport.write("POST", route("arrays", array_id, action), ArrayView, **options)
