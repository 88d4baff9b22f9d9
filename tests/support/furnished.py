"""A cluster with one of everything, and a call that makes sense for each route of its OpenAPI document."""

from support.cluster import DAY, at
from support.scripted_agent import ScriptedAgent
from support.server_process import eventually

# Stands in all that only the project `vision` may see.
CONFIDENTIAL = "hunter2"

JOB = {"project": "vision", "resources": {"cpu": 1}}
# By the noun of the path or, where there is one, its verb.
BODIES = {
    "jobs": JOB,
    "dry-run": JOB,
    "arrays": {"job": JOB, "indexes": "0-1"},
    "adoptions": JOB | {"nodes": ["cpu-01"], "external_id": "vm-1"},
    "projects": {"members": ["ada", "grace"]},
    "nodes": {"resources": {"cpu": 4}},
    "join": {"agent_id": "first", "resources": {"cpu": 4}},
    "report": {"agent_id": "first"},
    "providers": {"driver": "local", "types": {"big": {"resources": {"cpu": 32}, "price": 1}}},
    "reservations": {"nodes": ["cpu-01"], "start": at(DAY), "duration": "1h", "projects": ["vision"]},
    "tokens": {"user": "alan", "role": "admin"},
    "rates": {"start": at(0), "shared": {"cpu": 0.02}},
}
NAMES = {
    **dict.fromkeys(("projects", "shares"), "vision"),
    "nodes": "cpu-01",
    "queues": "default",
    "providers": "rented",
    "reservations": "course",
    "rates": "list",
}
IDS = {"jobs": 1, "nodes": 1, "arrays": 2, "instances": 1, "tokens": 2}


def furnish(cluster):
    """All of it is Ada's, in `vision`. Returns each caller's token. The cluster needs a `PaperCloud`."""
    tokens = {"owner": cluster.token("ada")}
    agent = ScriptedAgent(cluster, "cpu-01")
    for noun in ("projects", "reservations", "rates", "providers"):
        cluster.put(f"/v1/{noun}/{NAMES[noun]}", BODIES[noun])
    cluster.project("speech", members=["alan", "ada"])
    command = {"command": ["train", CONFIDENTIAL], "environment": {"KEY": CONFIDENTIAL}, "time_limit": "1h"}
    job = cluster.post("/v1/jobs", JOB | command, token=tokens["owner"])
    cluster.post(
        "/v1/arrays", {"job": JOB | command | {"hold": True}, "indexes": "0-1"}, token=tokens["owner"]
    )
    agent.start_all()
    agent.print(job, CONFIDENTIAL.encode())
    cluster.patch("/v1/queues/default", {"cloud": True})
    cluster.submit("vision", cpu=32, token=tokens["owner"])
    eventually(lambda: cluster.events("instance.booting"))
    return tokens | {
        "colleague": cluster.token("grace"),
        "outsider": cluster.token("alan"),
        "narrowed owner": cluster.token("ada", projects=["speech"]),
        "auditor": cluster.token("audrey", "auditor"),
        "admin": cluster.token("root", "admin"),
        "node": agent.token,
        "other node": cluster.token("cpu-02", "node", node="cpu-02"),
    }


def example_path(path):
    """A route with a new noun raises KeyError until the cluster is furnished with one."""
    noun = path.split("/")[2] if "{" in path else None
    return path.format_map(
        {key: known[noun] for key, known in (("name", NAMES), ("id", IDS)) if f"{{{key}}}" in path}
    )


def example_call(method, path, operation):
    """The target and the body."""
    needs_agent = any(one["name"] == "agent_id" for one in operation.get("parameters", ()))
    target = example_path(path) + ("?agent_id=first" if needs_agent else "")
    if "requestBody" not in operation:
        return target, None
    word = next(word for word in reversed(path.split("/")) if "{" not in word)
    return target, {} if method == "PATCH" else BODIES.get(word, {})
