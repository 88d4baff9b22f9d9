"""The `tenure` command on a slower disk: each commit to the log takes so many milliseconds more.

python delayed_commits.py MILLISECONDS serve ...
"""

import sys
import time
from collections.abc import Sequence

from eventsourcing.persistence import StoredEvent

from tenure.cli.main import main
from tenure.service.recorder import Recorder


def delay_commits(seconds: float) -> None:
    insert = Recorder.insert_events

    def insert_slowly(recorder: Recorder, events: Sequence[StoredEvent], **options: object) -> Sequence[int]:
        positions = insert(recorder, events, **options)
        time.sleep(seconds)
        return positions

    Recorder.insert_events = insert_slowly


if __name__ == "__main__":
    delay_commits(float(sys.argv[1]) / 1000)
    main(sys.argv[2:])
