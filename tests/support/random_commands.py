"""A random cluster on which jobs are also commands, run by agents that are slow, forgetful or silent."""

from msgspec import structs

from support.random_cluster import NODES, RandomCluster
from tenure.domain.job_events import Exit, JobState
from tenure.domain.token import Role
from tenure.service.commands import agents, tokens


class RandomCommands(RandomCluster):
    """`running` is what each agent has started. The last node never has an agent."""

    def __init__(self, seed):
        self.running = {}
        super().__init__(seed)

    def step(self):
        self.report(self.pick(*NODES), is_routine=False) if self.chance(0.25) else super().step()

    def spec(self):
        spec = super().spec()
        return structs.replace(spec, command=("work",), retries=self.pick(0, 1)) if self.chance(0.7) else spec

    def change_node(self, name=None):
        super().change_node(name)
        for node in list(self.state.nodes.values()):
            if node.agent_digest is None and node.name != NODES[-1]:
                secret = f"secret-{len(self.state.tokens)}"
                token_id = self.do(tokens.issue_token, node.name, Role.NODE, secret, node=node.name)
                self.do(agents.join, token_id, node.name, "agent", node.settings)
                self.running[node.name] = []

    def wait(self):
        for _ in range(self.pick(1, 1, 3)):
            self.advance(self.seconds(1, 5, 20))
            for name in NODES:
                if self.chance(0.8):
                    self.report(name, is_routine=True)

    def report(self, name, *, is_routine):
        """A routine one ends nothing, so that stopping commands come to be overdue."""
        node = self.state.nodes.get(name)
        if node is None or node.agent_digest is None:
            return
        wanted = agents.members_on(self.state, name)
        members = dict.fromkeys([*self.running[name], *wanted])
        for member in () if is_routine else list(members):
            if member not in wanted or wanted[member].state is JobState.STOPPING:
                members[member] = Exit(143, "asked")
            elif self.chance(0.3):
                members[member] = Exit(self.pick(0, 1))
            elif self.chance(0.03):
                del members[member]
        self.do(agents.take_report, node, members)
        self.running[name] = [member for member, exit in members.items() if exit is None]
