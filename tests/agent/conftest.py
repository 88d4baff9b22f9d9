import pytest

from support.server_process import eventually
from support.site import Site


@pytest.fixture(scope="package")
def shared_site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.a = site.agent("a", "--run-as-self", "--cpu", "4", "--gpu", "2", "--attribute", "pair=yes")
        site.b = site.agent("b", "--run-as-self", "--cpu", "4", "--gpu", "0", "--attribute", "pair=yes")
        for agent in (site.a, site.b):
            agent.spawn()
        for agent in (site.a, site.b):
            agent.joined()
        yield site
    site.verify()


@pytest.fixture
def site(shared_site):
    """A server with the agents `a` and `b`. A test must leave them no record and no process."""
    site = shared_site
    yield site
    site.put("/v1/scheduler", {})
    for job in site.items("/v1/jobs?state=live"):
        site.post(f"/v1/jobs/{job['id']}/cancel")
    for agent in (site.a, site.b):
        if agent.process.poll() is not None:
            agent.start()
        eventually(lambda agent=agent: not agent.records() and not agent.supervisors())
        site.await_node(agent.name, "ready")


@pytest.fixture
def third_agent(site, request):
    """Makes agents for a node `c` of the test's own, which is removed afterwards."""
    made = []

    def make(*flags, folder="c", **options):
        made.append(site.agent("c", "--cpu", "4", *flags, folder=f"{request.node.name}/{folder}", **options))
        return made[-1]

    yield make
    for agent in made:
        agent.__exit__()
    site.send("DELETE", "/v1/nodes/c?force=true")


@pytest.fixture
def gate(tmp_path):
    """A file for a job to wait for."""

    class Gate:
        path = tmp_path / "gate"
        wait = f"until [ -e {path} ]; do sleep 0.02; done"
        open = path.touch

    return Gate
