"""Why an agent stops. Each message is a sentence for the operator."""


class AgentError(Exception):
    """The agent cannot run as it was asked to. Its jobs go on."""


class Dismissed(AgentError):
    """The server no longer takes this agent's word for its node, so its jobs have been ended."""
