"""A cloud that exists only as a dictionary, and stands in for every driver."""

from tenure.service.cloud.driver import Machine, Phase


class PaperCloud:
    visibility_seconds = 0

    def __init__(self):
        self.listed, self.launches = {}, {}

    def load(self, _driver, _account):
        return self

    def launch(self, launch):
        self.launches[launch.name] = launch
        self.listed[launch.name] = Machine(launch.name, launch.name, Phase.ALIVE)
        return launch.name

    def machines(self):
        return list(self.listed.values())

    def terminate(self, external_id):
        self.listed.pop(external_id, None)
