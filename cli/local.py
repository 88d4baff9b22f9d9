"""The agent that `tenure serve --local` keeps running beside itself."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ..agent.accounts import own_account
from ..domain.text import TOKEN_VARIABLES
from ..service.local import LOCAL_NODE, prepare_local_node
from ..service.runtime import Runtime
from .agent import EXIT_DISMISSED
from .output import fail
from .tls import is_loopback

_logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0
_STOP_SECONDS = 5.0


def check_exposure(host: str) -> None:
    if sys.platform != "linux":
        fail("--local needs Linux, as the agent does. Leave it out to grant only leases.")
    if is_loopback(host):
        return
    risk = f"Whoever can submit a job to {host} could run anything here as {own_account().name}."
    if os.geteuid() == 0:
        fail(f"{risk} Listen on loopback, or leave out --local and run `tenure agent`, which maps accounts.")
    _logger.warning(risk)


@asynccontextmanager
async def local_agent(
    runtime: Runtime, url: str, folder: Path, on_joined: Callable[[], None]
) -> AsyncGenerator[None]:
    """The server is not ready until the agent has joined. Its jobs go on after the block."""
    runtime.is_starting = True
    token_file = folder.absolute() / "local.token"
    await prepare_local_node(runtime, token_file)
    command = [sys.executable, "-P", "-m", "tenure.cli", "agent", "--run-as-self", "--json"]
    command += ["--name", LOCAL_NODE, "--data", str(folder.absolute() / "agent")]
    command += ["--token-file", str(token_file), "--parent", str(os.getpid())]
    inherited = {name: value for name, value in os.environ.items() if name not in TOKEN_VARIABLES}

    def note_join() -> None:
        if runtime.is_starting:
            runtime.is_starting = False
            on_joined()

    async def keep_running() -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            has_joined, status = await _run(command, inherited | {"TENURE_URL": url}, note_join)
            if has_joined and status == EXIT_DISMISSED:
                _logger.warning("The local agent was dismissed. It joins again when the server next starts.")
                return
            pause = _FIRST_PAUSE_SECONDS if has_joined else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            how = f"was killed by signal {-status}" if status < 0 else f"exited with code {status}"
            _logger.warning(f"The local agent {how}, and will be started again.")
            await asyncio.sleep(pause)

    keeping = asyncio.create_task(keep_running())
    try:
        yield
    finally:
        keeping.cancel()
        with suppress(asyncio.CancelledError):
            await keeping


async def _run(
    command: list[str], environment: dict[str, str], on_joined: Callable[[], None]
) -> tuple[bool, int]:
    """Says whether it joined, and how it ended. In a session of its own, it gets no Ctrl-C."""
    try:
        agent = await asyncio.create_subprocess_exec(
            *command,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        _logger.warning(f"Cannot start {command[0]}: {error.strerror}.")
        return False, 1
    try:
        assert agent.stdout is not None
        # It prints nothing there until it has joined.
        if has_joined := bool(await agent.stdout.readline()):
            on_joined()
        return has_joined, await agent.wait()
    finally:
        with suppress(ProcessLookupError):
            agent.terminate()
            with suppress(TimeoutError):
                await asyncio.wait_for(agent.wait(), _STOP_SECONDS)
            agent.kill()
        await agent.wait()
