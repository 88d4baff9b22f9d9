"""A real server on a thread of its own, for tests of code that blocks: the client and the command line."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from support.in_process_reader import InProcessReader
from tenure.api.client import Client, ClusterBody, NodeBody, ProjectBody
from tenure.api.server import serving, wall_clock
from tenure.service.reader import Reader
from tenure.service.storage import Storage

ADMIN_TOKEN = "the-admin-token-of-a-test-server"
CLUSTER = ClusterBody(
    nodes={
        "gpu-01": NodeBody(
            resources={"cpu": 16, "memory": "64GiB", "gpu": 8}, attributes={"gpu.model": "A100"}
        ),
        "cpu-01": NodeBody(resources={"cpu": 16, "memory": "64GiB"}),
    },
    projects={"vision": ProjectBody(private={"gpu": 4})},
)


@contextmanager
def small_cluster(folder):
    """Yields an admin's client of a server that holds CLUSTER."""
    storage = Storage.locate(folder)
    url, stop = Future(), Future()

    async def serve():
        reader = InProcessReader(lambda: Reader(storage))
        try:
            async with serving(
                storage, reader, wall_clock, host="127.0.0.1", port=0, admin_token=ADMIN_TOKEN
            ) as server:
                url.set_result(server.url)
                await asyncio.wrap_future(stop)
        except Exception as error:
            if url.done():
                raise
            url.set_exception(error)

    with ThreadPoolExecutor(1) as thread:
        served = thread.submit(asyncio.run, serve())
        try:
            with Client(url.result(), ADMIN_TOKEN, retry_for=0) as client:
                client.apply(CLUSTER)
                yield client
        finally:
            stop.set_result(None)
        served.result()
