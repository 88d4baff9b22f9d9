"""Our recorder, held to eventsourcing's own test cases on both databases."""

from contextlib import closing
from dataclasses import astuple
from types import SimpleNamespace
from uuid import uuid4

import pytest
from eventsourcing.persistence import IntegrityError, StoredEvent
from eventsourcing.tests import persistence

from tenure.projections.audit import START
from tenure.service.log import Log
from tenure.service.storage import Storage


class Recording:
    @pytest.fixture(autouse=True)
    def _open_log(self, tmp_path, request):
        storage = Storage.locate(tmp_path, self.database(request))
        storage.create()
        with closing(Log(storage)) as self.log:
            self.log.lock()
            self.log.write_after(START)
            yield

    def create_recorder(self):
        return self.log.recorder

    def new_originator_id(self):
        return str(uuid4())


class OnSqlite(Recording):
    def database(self, request):
        return None


class OnPostgresql(Recording):
    def database(self, request):
        return request.getfixturevalue("postgresql").new_database()


class Appending:
    def test_a_batch_of_many_statements_is_stored_whole_or_not_at_all(self):
        recorder = self.create_recorder()
        events = [StoredEvent("job:1", version, "topic", b"state") for version in range(1, 7001)]
        with pytest.raises(IntegrityError):
            recorder.insert_events([*events, events[0]])
        assert recorder.max_notification_id() is None
        assert recorder.insert_events(events) == list(range(1, 7001))

    def test_a_writer_with_a_stale_head_cannot_append(self):
        self.log.recorder.insert_events([StoredEvent("job:1", 1, "topic", b"state")])
        self.log.write_after(START)
        with pytest.raises(IntegrityError):
            self.log.recorder.insert_events([StoredEvent("job:2", 1, "topic", b"state")])


class Streams:
    def create_recorder(self):
        """The library's case for streams wants no positions back, which its case for logs does want."""
        recorder = self.log.recorder

        def insert_events(events):
            recorder.insert_events(events)

        def select_events(*arguments, **options):
            return [
                StoredEvent(*astuple(event)[:4]) for event in recorder.select_events(*arguments, **options)
            ]

        return SimpleNamespace(insert_events=insert_events, select_events=select_events)


class TestStreamsOnSqlite(Streams, OnSqlite, persistence.AggregateRecorderTestCase):
    pass


class TestStreamsOnPostgresql(Streams, OnPostgresql, persistence.AggregateRecorderTestCase):
    pass


class TestApplicationOnSqlite(OnSqlite, Appending, persistence.ApplicationRecorderTestCase):
    pass


class TestApplicationOnPostgresql(OnPostgresql, Appending, persistence.ApplicationRecorderTestCase):
    pass


class TestInterleavingOnSqlite(OnSqlite, persistence.NonInterleavingNotificationIDsBaseCase):
    pass


class TestInterleavingOnPostgresql(OnPostgresql, persistence.NonInterleavingNotificationIDsBaseCase):
    pass
