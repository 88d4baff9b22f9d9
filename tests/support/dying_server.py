"""`python dying_server.py FOLDER serve ...` is killed at the step of a launch that a file in FOLDER names."""

import os
import signal
import sys

from tenure.cli.main import main
from tenure.service.cloud.local import LocalDriver
from tenure.service.cloud.reconciler import Reconciler
from tenure.service.side_tables import SideTables

# Each step comes just before a method, or just after it.
STEPS = {
    "requested": (Reconciler, "_record_intent", False),
    "token stored": (SideTables, "put_environment", True),
    "intent recorded": (LocalDriver, "launch", False),
    "machine tagged": (LocalDriver, "_start", False),
    "machine started": (LocalDriver, "launch", True),
    "confirmed": (Reconciler, "_launch", True),
}


def _arm(owner, name, is_after, fuse):
    method = getattr(owner, name)

    def blow(now):
        if now and os.path.exists(fuse):
            os.kill(os.getpid(), signal.SIGKILL)

    def plain(*arguments):
        blow(not is_after)
        result = method(*arguments)
        blow(is_after)
        return result

    async def awaited(*arguments):
        blow(not is_after)
        result = await method(*arguments)
        blow(is_after)
        return result

    setattr(owner, name, awaited if owner is Reconciler else plain)


if __name__ == "__main__":
    for step, place in STEPS.items():
        _arm(*place, os.path.join(sys.argv[1], step))
    main(sys.argv[2:])
