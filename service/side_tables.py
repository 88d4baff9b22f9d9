"""The two things that live beside the log, because they must be erasable: environments and output."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sql
from msgspec import json

_KEYS_IN_A_STATEMENT = 500
_BYTES_IN_A_PAGE = 4 << 20
_ROWS_IN_A_COPY = 100

_metadata = sql.MetaData()
_environments = sql.Table(
    "tenure_environments",
    _metadata,
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("variables", sql.LargeBinary, nullable=False),
)
_output = sql.Table(
    "tenure_output",
    _metadata,
    sql.Column("job_id", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("number", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("attempt", sql.Integer, nullable=False),
    sql.Column("rank", sql.Integer, nullable=False),
    sql.Column("stream", sql.Text, nullable=False),
    sql.Column("end", sql.BigInteger, nullable=False),
    sql.Column("size", sql.BigInteger, nullable=False),
    sql.Column("time", sql.BigInteger, nullable=False),
    sql.Column("data", sql.LargeBinary, nullable=False),
    sql.Index("tenure_output_by_stream", "job_id", "attempt", "rank", "stream", "end"),
    sql.Index("tenure_output_by_time", "time", "job_id"),
)


class Chunk(NamedTuple):
    job_id: int
    attempt: int
    rank: int
    stream: str
    offset: int
    data: bytes


class StoredChunk(NamedTuple):
    number: int
    attempt: int
    rank: int
    stream: str
    data: bytes


class SideTables:
    """Only one thread may write, so that a job's chunks become visible in the order of their numbers."""

    def __init__(self, engine: sql.Engine) -> None:
        self.engine = engine

    def create(self) -> None:
        _metadata.create_all(self.engine)

    def put_environment(self, key: str, variables: dict[str, str]) -> None:
        with self.engine.begin() as connection:
            connection.execute(sql.insert(_environments).values(key=key, variables=json.encode(variables)))

    def environment(self, key: str) -> dict[str, str] | None:
        with self.engine.connect() as connection:
            data = connection.scalar(sql.select(_environments.c.variables).where(_environments.c.key == key))
        return None if data is None else json.decode(data, type=dict[str, str])

    def environment_keys(self) -> list[str]:
        with self.engine.connect() as connection:
            return list(connection.scalars(sql.select(_environments.c.key)))

    def erase_environments(self, keys: Collection[str]) -> None:
        self._erase(_environments, _environments.c.key, sorted(keys))

    def add_output(self, chunks: Iterable[Chunk], limit: int, now: int) -> None:
        """Keeps what is new of each chunk, up to `limit` bytes of a stream."""
        with self.engine.begin() as connection:
            for job_id, attempt, rank, stream, offset, data in chunks:
                member = {"job_id": job_id, "attempt": attempt, "rank": rank, "stream": stream}
                stored = connection.scalar(sql.select(sql.func.max(_output.c.end)).filter_by(**member)) or 0
                start = max(offset, stored)
                if new := data[start - offset : max(0, limit - offset)]:
                    last = connection.scalar(
                        sql.select(sql.func.max(_output.c.number)).filter_by(job_id=job_id)
                    )
                    row = {"number": (last or 0) + 1, "end": start + len(new), "size": len(new), "time": now}
                    connection.execute(sql.insert(_output).values(data=new, **member, **row))

    def output(
        self, job_id: int, after: int, limit: int, wanted: dict[str, int]
    ) -> tuple[list[StoredChunk], bool]:
        """A page of chunks, of the `wanted` attempt and rank, and whether there are more."""
        columns = _output.c
        sizes = sql.select(columns.number, columns.size).filter_by(job_id=job_id, **wanted)
        sizes = sizes.where(columns.number > after).order_by(columns.number)
        with self.engine.connect() as connection:
            found, total, count = connection.execute(sizes.limit(limit + 1)).all(), 0, 0
            while count < min(limit, len(found)) and total < _BYTES_IN_A_PAGE:
                total, count = total + found[count].size, count + 1
            whole = sizes.with_only_columns(*(columns[name] for name in StoredChunk._fields)).limit(count)
            return [StoredChunk(*row) for row in connection.execute(whole)], count < len(found)

    def jobs_with_output(self, before: int) -> list[int]:
        with self.engine.connect() as connection:
            return list(
                connection.scalars(sql.select(_output.c.job_id).where(_output.c.time < before).distinct())
            )

    def erase_output(self, job_ids: Sequence[int]) -> None:
        self._erase(_output, _output.c.job_id, job_ids)

    def copy_into(self, target: sql.Connection, last_job_id: int) -> None:
        """Replaces the target's rows. Output of later jobs is left out: their ids will be used again."""
        with self.engine.connect() as connection:
            for table, is_wanted in ((_environments, sql.true()), (_output, _output.c.job_id <= last_job_id)):
                target.execute(sql.delete(table))
                if sql.inspect(connection).has_table(table.name):
                    query = sql.select(table).where(is_wanted).execution_options(yield_per=_ROWS_IN_A_COPY)
                    for rows in connection.execute(query).mappings().partitions():
                        target.execute(sql.insert(table), [dict(row) for row in rows])

    def _erase(self, table: sql.Table, column: sql.ColumnElement[object], keys: Sequence[object]) -> None:
        for start in range(0, len(keys), _KEYS_IN_A_STATEMENT):
            with self.engine.begin() as connection:
                connection.execute(
                    sql.delete(table).where(column.in_(keys[start : start + _KEYS_IN_A_STATEMENT]))
                )
        if keys and self.engine.dialect.name == "sqlite":
            # Deleted rows are overwritten in the file, but would linger in its write-ahead log.
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
