"""What Prometheus is told."""

from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

from support.calls import ADMIN_TOKEN
from tenure.domain.errors import Unavailable


def scrape(server):
    """Each sample by its name and the values of its labels, in the order of their names."""
    request = Request(f"{server.url}/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
    with urlopen(request) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {
        " ".join([sample.name, *(value for _, value in sorted(sample.labels.items()))]): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_tell_of_queues_waits_and_quota(cluster):
    cluster.node("cpu-01", cpu=4, memory="8GiB")
    cluster.project("vision", private={"cpu": 4, "memory": "8GiB"})
    first, *_ = (cluster.submit("vision", cpu=2.5, memory="1GiB") for _ in range(4))
    cluster.advance(90)
    cluster.release(first)
    expected = {
        "tenure_standing leader": 1,
        "tenure_standing standby": 0,
        "tenure_events_total": cluster.position(),
        "tenure_jobs default pending": 2,
        "tenure_jobs default running": 1,
        "tenure_jobs default held": 0,
        "tenure_nodes ready": 1,
        "tenure_job_wait_seconds_count default": 2,
        "tenure_job_wait_seconds_sum default": 90,
        "tenure_quota_used vision cpu private": 2.5,
        "tenure_quota_used vision memory private": 1 << 30,
        "tenure_quota_limit vision cpu private": 4,
    }
    samples = scrape(cluster)
    assert {name: samples[name] for name in expected} == expected


def test_each_commit_and_pass_is_timed(cluster):
    before = scrape(cluster)
    cluster.project("vision")
    after = scrape(cluster)
    for name in ("commit_seconds_count", "commit_seconds_sum", "pass_seconds_count", "pass_seconds_sum"):
        assert after[f"tenure_{name}"] > before[f"tenure_{name}"]
    assert after["tenure_commit_seconds_count"] == before["tenure_commit_seconds_count"] + 1


def test_the_lag_is_what_the_reader_has_not_stored(cluster):
    async def fail(_):
        raise Unavailable("history_unavailable", "The reader is away.")

    cluster.catch_up()
    assert scrape(cluster)["tenure_projection_lag_events"] == 0
    cluster.runtime.reader.call = fail
    cluster.project("vision")
    cluster.project("speech")
    assert scrape(cluster)["tenure_projection_lag_events"] == 2


def test_a_server_that_cannot_read_its_state_still_tells_of_itself(cluster, monkeypatch):
    async def fail(_):
        raise Unavailable("log_unavailable", "The database is away.")

    monkeypatch.setattr(cluster.runtime, "read", fail)
    samples = scrape(cluster)
    assert "tenure_requests_queued" in samples
    assert "tenure_nodes ready" not in samples
