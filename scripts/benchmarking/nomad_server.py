"""A Nomad server with fake nodes. It is never run as a client, which would probe cloud metadata addresses."""

import socket
import time
from pathlib import Path
from uuid import uuid4

import msgspec
import psutil
from msgspec import msgpack
from scratch_process import ScratchProcess, await_that

from .checks import NODE_CPUS, NODE_GIB, NotDone, check_allocations, expect
from .load import Clients, Reply, encode

_CONFIGURATION = """
data_dir = "{data}"
bind_addr = "127.0.0.1"
disable_update_check = true
disable_anonymous_signature = true
ports {{
  http = {http}
  rpc = {rpc}
  serf = {serf}
}}
advertise {{
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}}
client {{
  enabled = false
}}
consul {{
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}}
server {{
  enabled = true
  bootstrap_expect = 1
  min_heartbeat_ttl = "2h"
  heartbeat_grace = "2h"
  failover_heartbeat_ttl = "2h"
  client_introduction {{
    enforcement = "none"
  }}
}}
"""
_SHARES_IN_A_CPU = 1000
_EVALUATIONS_AWAITED = 32
_RECOUNT_SECONDS = 0.25


class NomadServer(ScratchProcess):
    def __init__(self, folder: Path, program: Path) -> None:
        super().__init__(folder)
        self._program = program
        self._rpc, self._serf = ScratchProcess(folder / "rpc"), ScratchProcess(folder / "serf")
        ports = {"http": self.port, "rpc": self._rpc.port, "serf": self._serf.port}
        (folder / "server.hcl").write_text(_CONFIGURATION.format(data=folder / "data", **ports))

    def launch(self) -> None:
        self._launch([self._program, "agent", "-config", self.folder / "server.hcl"], {}, lambda: True)

    def readiness_request(self) -> bytes:
        return encode("GET", "/v1/namespaces")

    def furnish(self, nodes: int, jobs: int) -> None:
        with socket.create_connection(("127.0.0.1", self._rpc.port), timeout=60) as connection:
            # This byte chooses plain RPC among the protocols of that port.
            connection.sendall(b"\x01")
            # It answers HTTP a moment before it can sign a node's identity.
            await_that(lambda: "keyring" not in _register(connection, 0), "Nomad's keyring")
            for number in range(1, nodes):
                expect("Nomad's errors", _register(connection, number) or None, None)
        expect("ready nodes", sum(node["Status"] == "ready" for node in self._read("/v1/nodes")), nodes)

    def job_request(self, number: int) -> bytes:
        return self.array_request(number, 1)

    def array_request(self, number: int, size: int) -> bytes:
        task = {
            "Name": "t",
            "Driver": "raw_exec",
            "Config": {"command": "/bin/true"},
            "Resources": {"CPU": _SHARES_IN_A_CPU, "MemoryMB": 1024},
        }
        job = {"ID": f"j{number}", "Name": f"j{number}", "Type": "batch", "Datacenters": ["dc1"]}
        groups = [{"Name": "g", "Count": size, "Tasks": [task]}]
        return encode("PUT", "/v1/jobs", {"Job": job | {"TaskGroups": groups}})

    def await_placed(self, clients: Clients, replies: list[Reply], total: int) -> float:
        """The clock stops before the slow count, unless the count then falls short."""
        ended_at = max(_await_evaluation(clients, reply) for reply in replies[-_EVALUATIONS_AWAITED:])

        def is_placed() -> bool:
            nonlocal ended_at
            asked_at, jobs = time.perf_counter(), self._read("/v1/jobs")
            if sum(job["JobSummary"]["Summary"]["g"]["Starting"] for job in jobs) >= total:
                return True
            # Rounded in Nomad's favour, with a pause so that counting does not slow it.
            ended_at = asked_at
            time.sleep(_RECOUNT_SECONDS)
            return False

        if total > 1:
            await_that(is_placed, "Nomad to place every job")
        return ended_at

    def check(self, running: int) -> None:
        taken = (
            (one["NodeID"], one["AllocatedResources"]["Tasks"]["t"])
            for one in self._read("/v1/allocations?resources=true&task_states=false")
            if one["DesiredStatus"] == "run"
        )
        check_allocations(
            (
                (node, task["Cpu"]["CpuShares"] / _SHARES_IN_A_CPU, task["Memory"]["MemoryMB"] / 1024)
                for node, task in taken
            ),
            running,
        )

    def processes(self) -> dict[str, list[psutil.Process]]:
        return {"server": [psutil.Process(self.pid)]}

    def _read(self, path: str) -> list[dict]:
        with Clients(self.port) as client:
            return client.call(encode("GET", path)).json()


def _await_evaluation(clients: Clients, submitted: Reply) -> float:
    """Blocking queries, so that neither a poll's load nor its interval counts against Nomad."""
    job = submitted.json()
    index = job["EvalCreateIndex"]
    while True:
        reply = clients.call(encode("GET", f"/v1/evaluation/{job['EvalID']}?index={index}"))
        if (evaluation := reply.json())["Status"] != "pending":
            return reply.received_at
        index = evaluation["ModifyIndex"]


def _register(connection: socket.socket, number: int) -> str:
    """Returns Nomad's error, which is empty on success."""
    header = {"ServiceMethod": "Node.Register", "Seq": number}
    connection.sendall(msgpack.encode(header) + msgpack.encode({"Region": "global", "Node": _node(number)}))
    # The reply is two values with no length before them. This byte makes them one array.
    received = b"\x92"
    while data := connection.recv(65536):
        received += data
        try:
            header, _ = msgpack.decode(received, type=tuple[dict, msgspec.Raw])
        except msgspec.DecodeError:
            continue
        return header["Error"]
    raise NotDone("Nomad closed its RPC connection")


def _node(number: int) -> dict[str, object]:
    # A node with no network looks ready, but nothing is placed on it.
    network = {"Mode": "host", "Device": "lo", "IP": "127.0.0.1", "CIDR": "127.0.0.1/32", "MBits": 1000}
    return {
        "ID": str(uuid4()),
        "SecretID": str(uuid4()),
        "Name": f"n{number}",
        "Datacenter": "dc1",
        "NodePool": "default",
        "Status": "ready",
        "Attributes": {"kernel.name": "linux", "nomad.version": "1.11.3", "driver.raw_exec": "1"},
        "Drivers": {"raw_exec": {"Detected": True, "Healthy": True}},
        "ReservedResources": {},
        "NodeResources": {
            "Cpu": {
                "CpuShares": NODE_CPUS * _SHARES_IN_A_CPU,
                "TotalCpuCores": NODE_CPUS,
                "ReservableCpuCores": list(range(NODE_CPUS)),
            },
            "Memory": {"MemoryMB": NODE_GIB * 1024},
            "Disk": {"DiskMB": 1_000_000},
            "Networks": [network],
        },
    }
