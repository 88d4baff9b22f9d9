"""A short history in which every type of event happens, all through the API."""

from support.cluster import DAY, HOUR, at
from support.scripted_agent import ScriptedAgent
from support.server_process import eventually
from tenure.service.cloud.driver import Fault, Machine, Phase


def live_through(cluster, cloud):
    """It ends with some work running and some waiting."""
    for chapter in (_settle_in, _steer_jobs, _run_commands, _reserve):
        chapter(cluster)
    _rent(cluster, cloud)
    cluster.submit("vision", gpu=1.0, cpu=1, name="naïve ✓", labels={"run": "17"}, key="last-lease")
    cluster.submit("vision", gpu=1, tier="private", time_limit="1h")


def _settle_in(cluster):
    cluster.node("gpu-01", cpu=8, memory="64GiB", gpu=2, attributes={"gpu.model": "A100"})
    cluster.project("vision", private={"cpu": 4, "memory": "16GiB", "gpu": 1}, lend=True, members=["ada"])
    cluster.project("speech", shared_limit={"cpu": "unlimited"}, share=1.5, max_lifetime="2d")
    cluster.patch("/v1/pool", {"overcommit": {"memory": 1.5}})
    cluster.patch("/v1/scheduler?reason=deeper+plans", {"backfill": "conservative"})
    cluster.put("/v1/queues/long", {"priority": -1, "max_time_limit": "7d"})
    cluster.put("/v1/rates/list", {"start": at(0), "shared": {"cpu": 0.02, "gpu": 1.25}})
    issued = cluster.post("/v1/tokens", {"user": "ada", "projects": ["vision"], "role": "member"})
    cluster.delete(f"/v1/tokens/{issued['id']}")


def _steer_jobs(cluster):
    first = cluster.submit("vision", cpu=1, gpu=0.5, ttl="1m")
    second = cluster.submit("vision", cpu=1, after=[first["id"]], queue="long", time_limit="1m")
    for verb in ("hold", "resume"):
        cluster.post(f"/v1/jobs/{second['id']}/{verb}")
    cluster.patch(f"/v1/jobs/{second['id']}", {"priority": 10})
    cluster.release(first)
    job = {"project": "speech", "resources": {"cpu": 1}, "time_limit": "1m"}
    cluster.post("/v1/arrays", {"job": job, "indexes": "0,2", "max_running": 1})
    cluster.post("/v1/adoptions", job | {"nodes": ["gpu-01"], "external_id": "vm-1"})
    cluster.advance(HOUR)
    borrower = cluster.submit("speech", cpu=8, preemptible=True, grace="30s", requeue=True)
    for _ in range(2):
        owner = cluster.submit("vision", cpu=4)
        cluster.patch("/v1/queues/default", {"state": "paused"})
        cluster.post(f"/v1/jobs/{owner['id']}/cancel")
        cluster.patch("/v1/queues/default", {"state": "running"})
        cluster.advance(60)
    cluster.release(borrower)


def _run_commands(cluster):
    agent = ScriptedAgent(cluster, "cpu-01", token=cluster.token("agents", "node"))
    place = [{"attribute": "node.name", "operator": "=", "value": "cpu-01"}]
    job = cluster.submit("vision", cpu=1, command=["train"], constraints=place, retries=1, directory="/")
    for exit_code in (1, 0):
        agent.start_all()
        cluster.advance(10)
        agent.exit(job, exit_code)
    cluster.post("/v1/nodes/cpu-01/drain?deadline=1h")
    cluster.advance(2 * HOUR)


def _reserve(cluster):
    booking = {"nodes": ["gpu-01"], "start": at(DAY), "duration": "1h", "projects": ["vision"]}
    cluster.put("/v1/reservations/course", booking | {"repeat": {"every": "day", "zone": "Europe/Paris"}})
    cluster.submit("vision", cpu=1, reservation="course", time_limit="10m")
    cluster.advance_to(DAY + 2 * HOUR)
    cluster.post("/v1/reservations/course/defer")
    cluster.post("/v1/reservations/course/release")


def _rent(cluster, cloud):
    types = {"big": {"resources": {"cpu": 32}, "price": 1.5}, "fpga": {"resources": {"fpga": 1}, "price": 2}}
    cluster.put("/v1/providers/rented", {"driver": "local", "types": types, "max_instances": 1})
    cluster.patch("/v1/cloud", {"retry_after": "1h"})
    cluster.patch("/v1/queues/default", {"cloud": True})
    cluster.patch("/v1/scheduler", {"enabled": False})
    jobs = [cluster.submit("speech", resources=wanted) for wanted in ({"cpu": 32}, {"fpga": 1})]
    cluster.patch("/v1/scheduler", {"enabled": True})
    eventually(lambda: cluster.events("instance.booting"))
    ((name, launch),) = cloud.launches.items()
    ScriptedAgent(cluster, name, token=launch.agent_environment["TENURE_TOKEN"], cpu=32, fpga=1)
    for verb in ("hold", "resume"):
        cluster.post(f"/v1/instances/1/{verb}")
    served, starved = sorted(jobs, key=lambda job: cluster.states(job) != ["running"])
    cluster.post(f"/v1/jobs/{starved['id']}/hold")
    cluster.release(served)
    cluster.advance(10)
    again = cluster.submit("speech", resources=served["resources"])
    cluster.post("/v1/instances/1/drain")
    cluster.release(again)
    cluster.post(f"/v1/jobs/{starved['id']}/resume")
    eventually(lambda: len(cluster.events("instance.booting")) == 2)
    name = list(cloud.launches)[-1]
    cloud.listed[name] = Machine(name, name, Phase.FAILED, Fault.AT_CAPACITY, "No capacity.")
    cloud.listed["stray"] = Machine("stray", "rented@99", Phase.ALIVE)
    eventually(lambda: len(cluster.events("instance.gone")) == 2)
    cluster.patch("/v1/queues/default", {"cloud": False})
