"""The real server on a fake clock, whose reconcilers take a round only when the test says so."""

import re
import shlex
from contextlib import nullcontext
from unittest.mock import patch

from support.cluster import Cluster
from support.scripted_agent import ScriptedAgent
from tenure.service.cloud.runner import CloudRunner


class RentingCluster(Cluster):
    """Has the project `lab`, and the provider `rented` on a fake cloud. Agents never fall silent."""

    def __init__(self, data, cloud):
        super().__init__(data, snapshot_every=20)
        self.cloud = cloud

    def __enter__(self):
        self.start()
        self.project("lab")
        self.patch("/v1/scheduler", {"node_timeout": "100d"})
        self.patch("/v1/queues/default", {"cloud": True})
        small = {"resources": {"cpu": 2}, "price": 3.6, "flavor": self.cloud.flavor}
        types = {"small": small, "dearer": small | {"price": 4}}
        self.put(
            "/v1/providers/rented",
            {"driver": self.cloud.driver, "options": self.cloud.options, "types": types},
        )
        return self

    def start(self):
        def stand_still(runner, urls):
            self._runner, runner._urls = runner, urls
            return nullcontext()

        with patch.object(CloudRunner, "running", stand_still):
            super().start()

    def tend(self, *, after=0):
        self.advance(after)
        while self._run(self._runner.run_round("rented")):
            pass

    def instances(self):
        return {one["id"]: one["state"] for one in self.items("/v1/instances")}

    def machine(self, instance_id):
        return self.get(f"/v1/instances/{instance_id}")["external_id"]

    def provider(self):
        return self.get("/v1/providers/rented")

    def tags(self, name):
        cluster_id = self.inspect(lambda state: state.ledger.cluster_id)
        return {"tenure:cluster": cluster_id, "tenure:provider": "rented", "tenure:name": name}

    def boot(self, external_id, **options):
        """Joins with nothing but what the machine's user data holds."""
        script = self.cloud.user_data(external_id)
        (name,) = shlex.split(re.search(r"--name (\S+)", script)[1])
        return ScriptedAgent(self, name, token=re.search(r"TENURE_TOKEN=(\S+)", script)[1], **options)
