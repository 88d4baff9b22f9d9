"""A server stops, whatever its providers have just heard."""

import asyncio
from types import SimpleNamespace

from tenure.domain.ledger import WriterStarted
from tenure.service.cloud.runner import CloudRunner


def test_news_that_comes_with_the_stop_does_not_keep_a_provider_tended(tmp_path):
    async def read(_):
        return ["east"]

    async def run_round(name):
        # A round after the stop ends the task, so that a failure does not hang.
        rounds.append(name)
        return False if len(rounds) == 1 else None

    async def serve():
        runtime = SimpleNamespace(observers=[], read=read)
        runner = CloudRunner(runtime, None, tmp_path, None)
        runner.run_round = run_round
        async with runner.running(str):
            for _ in range(5):
                await asyncio.sleep(0)
            (observe,) = runtime.observers
            observe(SimpleNamespace(providers=["east"]), [SimpleNamespace(event=WriterStarted(2))])
            await asyncio.sleep(0)
            return len(rounds)

    rounds = []
    assert asyncio.run(serve()) == len(rounds)
