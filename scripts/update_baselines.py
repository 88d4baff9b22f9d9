"""Records what later releases are held to: event shapes, the OpenAPI document, and a log with its answers.

Run it for each release. It keeps the logs of other versions, and will not record a break unless told to.
"""

import argparse
import gzip
import json
import sqlite3
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import compatibility
from support.cluster import Cluster
from support.compatibility import BASELINES, baseline
from support.full_history import live_through
from support.paper_cloud import PaperCloud
from tenure.domain.catalog import EVENTS
from tenure.service.mapper import UPCASTERS, split_topic

QUESTIONS = ("jobs", "arrays", "projects", "nodes", "queues", "pool", "scheduler", "reservations")
QUESTIONS += ("providers", "instances", "cloud", "rates", "tokens", "usage")
# Wording, and what the scheduler expects to happen, may change from one release to the next.
UNSTABLE = {"message", "text", "warnings", "waiting", "next"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unreleased", action="store_true", help="record breaks too: nobody has the old one")
    arguments = parser.parse_args()
    events, api = compatibility.event_shapes(), compatibility.api_document()
    if not arguments.unreleased:
        breaks = [*compatibility.event_breaks(baseline("events.json"), events, UPCASTERS)]
        if breaks := [*breaks, *compatibility.api_breaks(baseline("openapi.json"), api)]:
            sys.exit("\n".join(["Nothing was recorded, because:", *breaks]))
    BASELINES.mkdir(exist_ok=True)
    write("events.json", compatibility.without_prose(events), depth=2)
    write("openapi.json", compatibility.without_prose(api), depth=3)
    if missing := sorted({split_topic(topic)[0] for topic in EVENTS} - record_log(version("tenure"))):
        sys.exit(f"The log lacks {', '.join(missing)}. Bring that about in tests/support/full_history.py.")
    print(f"Recorded {len(EVENTS)} event types, {len(api['paths'])} paths and a log in {BASELINES}.")


def record_log(release: str) -> set[str]:
    """Returns the types of its events."""
    with TemporaryDirectory() as folder:
        cloud, copy = PaperCloud(), Path(folder, "copy.db")
        with Cluster(Path(folder, "data"), load_driver=cloud.load) as cluster:
            live_through(cluster, cloud)
            paths = [f"/v1/{question}?at={cluster.position()}" for question in QUESTIONS]
            answers = {path: stable(cluster.get(path)) for path in paths}
            types = {event["type"] for event in cluster.events()}
        verified = cluster.verify()
        with closing(sqlite3.connect(cluster.storage.file)) as database:
            database.execute("VACUUM INTO ?", [str(copy)])
        (BASELINES / f"log-{release}.db.gz").write_bytes(gzip.compress(copy.read_bytes(), mtime=0))
    facts = {"events": verified.events, "head_hash": verified.head_hash, "seconds": cluster.now}
    write(f"log-{release}.json", facts | {"answers": answers}, depth=4)
    return types


def stable(value: object) -> object:
    if isinstance(value, dict):
        return {key: stable(item) for key, item in value.items() if key not in UNSTABLE}
    return [*map(stable, value)] if isinstance(value, list) else value


def write(name: str, value: object, depth: int) -> None:
    (BASELINES / name).write_text(spread(value, depth) + "\n")


def spread(value: object, depth: int) -> str:
    """JSON with a line for each thing at `depth`, so that a diff shows what changed."""
    if depth and value and isinstance(value, dict):
        lines = (f"{json.dumps(key)}: {spread(item, depth - 1)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + "\n}"
    return json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    main()
