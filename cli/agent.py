"""`tenure agent`: runs this machine's agent in this process."""

import logging
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..agent.accounts import Accounts, own_account, read_accounts, read_text
from ..agent.agent import Agent
from ..agent.cgroups import Cgroups, use_cgroup, use_own_cgroup
from ..agent.errors import AgentError, Dismissed
from ..agent.gpus import find_gpus
from ..agent.launcher import Launcher
from ..agent.link import Link
from ..agent.machine import found_attributes, offered_resources, own_address
from ..agent.records import Records
from ..agent.supervisor.processes import end_with, hide_memory
from ..api.client.discovery import find_server, state_folder
from ..api.schemas.agents import JoinBody, JoinedView
from ..domain import amounts
from ..domain.errors import bad_value
from ..domain.text import check_name
from .options import Ca, Cpu, Disk, Json, Memory, Resource, text_option, trust
from .output import complain, fail, note, print_fields, print_json, say, warn
from .values import read_list, read_pairs, read_resources

app = typer.Typer()

# A service manager should not restart a dismissed agent, which would add its node again.
EXIT_DISMISSED = 4


@app.command()
def agent(
    name: Annotated[
        str | None, text_option("--name", "NAME", "The node's name. Default: the host's.")
    ] = None,
    data: Annotated[
        Path | None, text_option("--data", "DIR", "Its records. Default: agents/NAME in your state folder.")
    ] = None,
    token_file: Annotated[
        Path | None, text_option("--token-file", "FILE", "Read the token here, not from TENURE_TOKEN.")
    ] = None,
    ca: Ca = None,
    address: Annotated[str | None, text_option("--address", "HOST", "Where other nodes reach it.")] = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Annotated[str | None, text_option("--gpu", "N", "GPUs, such as 2 or A100:2.")] = None,
    disk: Disk = None,
    resource: Resource = None,
    attribute: Annotated[
        list[str] | None, text_option("--attribute", "NAME=VALUE", "An attribute of the node. Repeatable.")
    ] = None,
    hold_back: Annotated[
        list[str] | None, text_option("--hold-back", "NAME=N", "Keep from jobs, such as cpu=2,memory=8GiB.")
    ] = None,
    hold_back_gpu: Annotated[
        list[str] | None, text_option("--hold-back-gpu", "INDEX", "Keep a GPU, as nvidia-smi numbers them.")
    ] = None,
    account: Annotated[
        list[str] | None, text_option("--account", "USER=ACCOUNT", "A user's Unix account. Repeatable.")
    ] = None,
    accounts_file: Annotated[
        Path | None, text_option("--accounts-file", "FILE", "Lines of USER = ACCOUNT.")
    ] = None,
    default_account: Annotated[
        str | None, text_option("--default-account", "ACCOUNT", "For users who have no account here.")
    ] = None,
    allow_root: Annotated[
        bool, typer.Option("--allow-root", help="Run the jobs of users whose account is root.")
    ] = False,
    run_as_self: Annotated[
        bool, typer.Option("--run-as-self", help="Run every job as the agent's account, even if it is root.")
    ] = False,
    cgroup: Annotated[
        str | None, text_option("--cgroup", "DIR", "The cgroup v2 for jobs, or none. Default: the agent's.")
    ] = None,
    parent: Annotated[
        int | None, typer.Option(hidden=True, help="Stop when this parent process ends.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Join this machine as a node, and run its jobs. Stopping the agent leaves them running.

    It needs a token with the role `node`. CPUs, memory, disk and GPUs are detected unless they are given.
    """
    if sys.platform != "linux":
        fail("The agent runs only on Linux.")
    name = check_name(socket.gethostname() if name is None else name, "--name")
    folder = (data.expanduser() if data else state_folder() / "agents" / name).absolute()
    declared, of_model = _read_declared(cpu, memory, gpu, disk, resource)
    held_back, attributes = _read_held_back(hold_back), of_model | read_pairs(attribute, "--attribute")
    trust(ca)
    logging.basicConfig(level=logging.INFO, handlers=[_Messages()])
    try:
        hide_memory()
        if parent is not None:
            end_with(parent)
        url, token = find_server(None, token_file and _read_token(token_file))
        mapped = (read_accounts(accounts_file) if accounts_file else {}) | read_pairs(account, "--account")
        accounts = _check(Accounts(run_as_self or os.geteuid() != 0, mapped, default_account, allow_root))
        gpus = find_gpus(_read_indexes(hold_back_gpu), os.environ.get("CUDA_VISIBLE_DEVICES"))
        records = Records(folder, name)
        body = JoinBody(
            agent_id=records.identity.agent_id,
            resources=offered_resources(folder, gpus, declared, held_back),
            attributes=found_attributes(gpus) | attributes,
            address=address or own_address(url.partition(",")[0]),
        )
        launcher = Launcher(accounts, gpus, _find_cgroups(cgroup))
        running = Agent(Link(url, token, name, body.agent_id), records, launcher)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda _number, _frame: running.leave())
        running.run(body, lambda joined: _announce(joined, name, url, folder, body, launcher, as_json))
    except Dismissed as error:
        complain(str(error))
        raise typer.Exit(EXIT_DISMISSED) from None
    except AgentError as error:
        fail(str(error))
    except OSError as error:
        fail(f"Cannot use {error.filename or folder}: {error.strerror}.")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            if record.levelno >= logging.WARNING:
                warn([record.getMessage()])
            else:
                note(record.getMessage())
        except OSError:
            self.handleError(record)


def _read_declared(
    cpu: str | None, memory: str | None, gpu: str | None, disk: str | None, others: list[str] | None
) -> tuple[dict[str, int], dict[str, str]]:
    """The amounts, and the attribute that `--gpu MODEL:N` implies."""
    model, _, count = (gpu or "").rpartition(":")
    given = read_resources(cpu, memory, None if gpu is None else [count], disk, others)
    declared = {name: amounts.parse_amount(name, amount, name) for name, amount in given.items()}
    return declared, {amounts.MODEL_ATTRIBUTE: model} if model else {}


def _read_held_back(texts: list[str] | None) -> dict[str, int]:
    pairs = read_pairs(read_list(texts), "--hold-back")
    if amounts.GPU in pairs:
        raise bad_value("--hold-back", amounts.GPU, "does not say which devices. Use --hold-back-gpu INDEX.")
    return {name: amounts.parse_amount(name, text, f"--hold-back {name}") for name, text in pairs.items()}


def _read_indexes(texts: list[str] | None) -> set[int]:
    for word in (words := read_list(texts)):
        if not (word.isdecimal() and len(word) < 5):
            raise bad_value("--hold-back-gpu", word, "is not the index of a GPU. Write it like 0 or 0,1.")
    return set(map(int, words))


def _read_token(path: Path) -> str:
    if not (token := read_text(path).strip()):
        raise AgentError(f"{path} is empty. Put a token from `tenure token create` in it.")
    if path.stat().st_mode & 0o044:
        raise AgentError(f"Other accounts, and so jobs, can read {path}. Run `chmod 600` on it.")
    return token


def _check(accounts: Accounts) -> Accounts:
    if accounts.as_self and (accounts.mapped or accounts.default):
        raise AgentError(
            "Only an agent that runs as root, and without --run-as-self, can use other accounts."
        )
    warn(f"This machine has no account {name}, so jobs for it will fail." for name in accounts.missing())
    return accounts


def _find_cgroups(choice: str | None) -> Cgroups | None:
    if choice == "none":
        return None
    try:
        cgroups = use_cgroup(Path(choice).absolute()) if choice else use_own_cgroup()
    except AgentError as error:
        if choice:
            raise
        warn([f"CPU and memory limits are not enforced. {error}"])
        return None
    for resource in {amounts.CPU, amounts.MEMORY}.difference(cgroups.controllers):
        warn([f"Limits on {resource} are not enforced, since {cgroups.folder} lacks that controller."])
    return cgroups


def _announce(
    joined: JoinedView, name: str, url: str, folder: Path, body: JoinBody, launcher: Launcher, as_json: bool
) -> None:
    warn(joined.warnings)
    account = own_account().name if launcher.accounts.as_self else None
    cgroup = launcher.cgroups and str(launcher.cgroups.folder)
    if as_json:
        facts = {"node": name, "url": url, "data": str(folder), "account": account, "cgroup": cgroup}
        print_json(facts | {"resources": body.resources, "attributes": body.attributes})
        return
    offers = {key: amounts.parse_amount(key, amount, key) for key, amount in body.resources.items()}
    say(f"Node {name} has joined {url}")
    print_fields(
        [
            ("offers", amounts.describe_amounts(offers)),
            ("jobs run as", account or "the Unix accounts of their users"),
            ("limits", f"enforced in {cgroup}" if cgroup else "not enforced"),
            ("data", folder),
        ]
    )
