"""Logs to check, copy and replay."""

from contextlib import closing

import msgspec
import sqlalchemy as sql

from support.random_cluster import RandomCluster
from tenure.projections.audit import START
from tenure.service.log import Log
from tenure.service.recorder import EVENTS, link
from tenure.service.storage import Storage
from tenure.simulation.stores import new_log


def random_log(folder, seed, steps):
    """Each step has an instant of its own, as on a real clock. Returns the counts of its events."""
    with new_log(folder) as store:
        cluster = RandomCluster(seed, store)
        for _ in range(steps):
            cluster.advance(1001)
            cluster.step()
        store.flush()
    return cluster.seen


def rows_of(storage):
    with closing(Log(storage)) as log:
        return list(log.rows(0, None))


def place_of(storage):
    """The options that name a log."""
    return "--data", storage.data, "--db", storage.url.render_as_string(hide_password=False)


def rewrite(folder, edit):
    """Has `edit` change each event's topic and stored fields in place, and then mends the chain."""
    storage, previous = Storage.locate(folder), START.hash
    for file in storage.audit_files():
        file.unlink(missing_ok=True)
    with closing(Log(storage)) as log, log.recorder.engine.begin() as connection:
        for row in list(log.rows(0, None)):
            edit(row.topic.rpartition(".")[0], stored := msgspec.json.decode(row.state))
            state = msgspec.json.encode(stored)
            previous = link(previous, *row[:4], state)
            connection.execute(
                sql.update(EVENTS).filter_by(position=row.position).values(state=state, hash=previous)
            )
