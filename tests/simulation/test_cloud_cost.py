"""A simulation rents from a virtual cloud, with the server's own planner."""

from support.server_process import ServerProcess

CLUSTER = """
providers:
  aws:
    driver: ec2
    types: {small: {resources: {cpu: 4}, price: 3.6}}
queues: {default: {cloud: true}}
"""
# Eight CPUs for 1,000 s.
TRACE = "1 0 -1 1000 8 -1 -1 8 2000 -1 1 1 1 -1 1 -1 -1 -1\n"


def test_instances_are_paid_for_while_they_boot_work_and_idle(simulate):
    report, schedule = simulate(TRACE, CLUSTER)
    assert schedule == {"1": (0, 120, 1120)}
    assert (report["instances"], report["cloud_cost"]) == (2, 2.36)


def test_the_summary_has_the_cost_for_a_boot_time(tenure, save):
    line = "simulate", save(TRACE), "--cluster", save(CLUSTER, "cluster.yaml"), "--boot-time"
    summary = " ".join(tenure(*line, "40s").out.split())
    assert "on 2 rented instances" in summary
    assert "cloud cost 2.20" in summary
    assert "boot_timeout of aws" in tenure(*line, "11m", status=1).err


def test_a_kept_log_with_only_the_tokens_of_instances_gets_an_admin_when_served(tenure, save, tmp_path):
    tenure("simulate", save(TRACE), "--cluster", save(CLUSTER, "cluster.yaml"), "--data", tmp_path / "data")
    server = ServerProcess(tmp_path)
    del server.environment["TENURE_ADMIN_TOKEN"]
    with server:
        token = (tmp_path / "data" / "admin.token").read_text().strip()
        issued = server.items("/v1/events?type=token.issued", token=token)
        provider = server.get("/v1/providers/aws", token=token)
    assert [event["data"]["role"] for event in issued] == ["node", "node", "admin"]
    assert provider["driver"] == "virtual"
