"""The service's SQLite database. What a method has written when it returns survives a kill or a power cut."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from roadcast.core.arrays import Arrays
from roadcast.core.errors import InputError
from roadcast.core.progress import with_progress
from roadcast.evaluation.record import Record
from roadcast.service.parts import in_parts, joined

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"road")
# `sensor` is a position in the run's sensors, and `channel` in its quantities.
ROW = np.dtype([("time", "i8"), ("sensor", "i4"), ("channel", "i4"), ("value", "f4")])
_ROWS_AT_ONCE = 50_000

# Sensors go by their ids, and forecasts by their run, so that a refreshed run can take over the file.
# `whole` marks a reading that came from a file, and is already binned into its step.
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE sensors (number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL);
CREATE TABLE runs (number INTEGER PRIMARY KEY, sha256 TEXT UNIQUE NOT NULL, sensors TEXT NOT NULL);
CREATE TABLE readings (
    time INTEGER, sensor INTEGER REFERENCES sensors, channel INTEGER, whole INTEGER, value REAL,
    PRIMARY KEY (time, sensor, channel, whole, value)
) WITHOUT ROWID;
CREATE TABLE forecasts (
    time INTEGER, run INTEGER REFERENCES runs, lead INTEGER, floats BLOB, PRIMARY KEY (time, run, lead)
);
CREATE TABLE scores (
    time INTEGER, run INTEGER REFERENCES runs, lead INTEGER,
    count INTEGER, error REAL, last_value_error REAL, covered INTEGER, PRIMARY KEY (time, run, lead)
) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A run's profiles and ranges, as safetensors in parts. A store that was made without this table gains it.
_STATES = "CREATE TABLE IF NOT EXISTS states (run INTEGER REFERENCES runs, part INTEGER, bytes BLOB)"
# Inputs that are known in advance, likewise. `sensor` is an id, or empty for all.
_KNOWN = (
    """CREATE TABLE IF NOT EXISTS known_values (
        name TEXT, sensor TEXT, time INTEGER, value REAL, PRIMARY KEY (name, sensor, time)) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS known_periods (
        name TEXT, sensor TEXT, start INTEGER, end INTEGER, PRIMARY KEY (name, sensor, start, end)) WITHOUT ROWID""",
)
# On macOS only `fullfsync` empties the drive's cache. With scratch tables in memory, a full disk can still be read.
_SETTINGS = """
PRAGMA fullfsync = ON; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 0;
PRAGMA temp_store = MEMORY;
"""


def rows_of(values: NDArray[np.float32], first: int, interval: int) -> NDArray[np.void]:
    """A `ROW` for each of the `values[step, sensor, channel]` that is not missing. Their first step is at `first`."""
    steps, sensors, channels = np.nonzero(is_read := ~np.isnan(values))
    rows = np.empty(len(steps), ROW)
    rows["time"], rows["value"] = first + steps * interval, values[is_read]
    rows["sensor"], rows["channel"] = sensors, channels
    return rows


class Store:
    """One run's view of the file, or of memory if `path` is None. The caller keeps threads apart."""

    def __init__(self, path: Path | None, record: Record) -> None:
        self._path, self._lock = path, None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(f"{path.resolve()}.lock", thread_local=False)
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            if path and self._lock:
                self._lock.acquire(timeout=0)
                self._db.close()
                self._db = sqlite3.connect(path.resolve(), check_same_thread=False)
            self._open()
            with self._db:
                for statement in (_STATES, *_KNOWN):
                    self._db.execute(statement)
                self._enrol(record)
        except (Timeout, sqlite3.Error, InputError) as error:
            self.close()
            cause = "another service is using it" if isinstance(error, Timeout) else str(error)
            raise InputError(f"The store {path} cannot be used: {cause}.", "Give another file with --store.") from None

    def close(self) -> None:
        self._db.close()
        if self._lock:
            self._lock.release()

    def _value(self, query: str, *arguments: Any) -> Any:
        return next(self._db.execute(query, arguments), (None,))[0]

    def _open(self) -> None:
        if not self._value("SELECT count(*) FROM sqlite_master"):
            self._db.executescript(_SCHEMA)
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise InputError("it is another program's database")
        if (version := self._value("PRAGMA user_version")) != FORMAT:
            raise InputError(f"it has format {version}, and this roadcast reads format {FORMAT}")
        self._db.executescript(_SETTINGS)

    def _enrol(self, record: Record) -> None:
        schema = record.read_schema.model_dump(mode="json")
        named = ", ".join(" ".join(filter(None, (q.kind or q.name, q.unit))) for q in record.read_schema.quantities)
        feed = f"{named} every {schema['interval']} in {schema['zone'] or 'local time'}"
        if (held := self.fact("feed") or feed) != feed:
            raise InputError(f"it holds {held}, but the run takes {feed}")
        self.set_fact("feed", feed)
        known = {sensor for (sensor,) in self._db.execute("SELECT id FROM sensors")}
        if known and known.isdisjoint(record.sensors):
            raise InputError("it belongs to a network that has none of this run's sensors")
        self._db.executemany("INSERT OR IGNORE INTO sensors (id) VALUES (?)", zip(record.sensors))
        numbers = dict(self._db.execute("SELECT id, number FROM sensors"))
        self._numbers = np.array([numbers[sensor] for sensor in record.sensors])
        self._positions = np.full(max(numbers.values()) + 1, -1)
        self._positions[self._numbers] = np.arange(len(record.sensors))
        self._others = ", ".join(map(str, np.flatnonzero(self._positions < 0)))
        run = (record.id, json.dumps(record.sensors))
        self._db.execute("INSERT OR IGNORE INTO runs (sha256, sensors) VALUES (?, ?)", run)
        self._run = self._value("SELECT number FROM runs WHERE sha256 = ?", record.id)

    def fact(self, name: str) -> Any:
        return json.loads(self._value("SELECT json FROM facts WHERE name = ?", name) or "null")

    def set_fact(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))

    def transaction(self) -> AbstractContextManager[object]:
        """What `put`, `expire` and `set_fact` write inside it is stored all or nothing."""
        return self._db

    def put(self, rows: NDArray[np.void], binned: bool) -> None:
        """Store readings in place of earlier ones of their kind. NaN withdraws both a posted and a primed one."""
        times, is_null = np.unique(rows["time"]).tolist(), np.isnan(rows["value"])
        known = [time for time in times if self._value("SELECT 1 FROM readings WHERE time = ? LIMIT 1", time)]
        is_known, where = np.isin(rows["time"], known), "WHERE time = ? AND sensor = ? AND channel = ?"
        self._write(f"DELETE FROM readings {where}", rows[is_known & is_null])
        self._write(f"DELETE FROM readings {where} AND whole = {int(binned)}", rows[is_known & ~is_null])
        self._write(f"INSERT OR IGNORE INTO readings VALUES (?, ?, ?, {int(binned)}, ?)", rows[~is_null])

    def _write(self, statement: str, rows: NDArray[np.void]) -> None:
        for first in with_progress("Storing the readings", range(0, len(rows), _ROWS_AT_ONCE)):
            part = rows[first : first + _ROWS_AT_ONCE]
            columns = [part["time"], self._numbers[part["sensor"]], part["channel"], part["value"]]
            lists = [column.tolist() for column in columns[: statement.count("?")]]
            self._db.executemany(statement, zip(*lists, strict=True))

    def expire(self, steps: list[int], interval: int, shift: int) -> None:
        """Delete these steps' readings and scores, and the forecasts that were issued from them."""
        spans = [(step - shift, step - shift + interval) for step in steps]
        self._db.executemany("DELETE FROM readings WHERE time >= ? AND time < ?", spans)
        self._db.executemany("DELETE FROM scores WHERE time = ?", zip(steps))
        issued = "DELETE FROM forecasts WHERE time - lead * ? IN (SELECT value FROM json_each(?))"
        self._db.execute(issued, (interval, json.dumps(steps)))
        for table in ("forecasts", "scores"):
            self._db.execute(f"DELETE FROM {table} WHERE time < (SELECT min(time) FROM readings)")

    def reporting(self, first: int, stop: int) -> int:
        """How many of the run's sensors have a reading of the forecast quantity in that time."""
        query = f"""SELECT count(DISTINCT sensor) FROM readings
            WHERE time >= ? AND time < ? AND channel = 0 AND sensor NOT IN ({self._others})"""
        return int(self._value(query, first, stop))

    def readings(self, first: int, stop: int, binned: bool | None = None, most: int = -1) -> NDArray[np.void]:
        """The run's readings from `first` up to `stop`. A posted one hides a primed one; rivals are averaged."""
        which = "" if binned is None else f"AND whole = {int(binned)}"
        value = "coalesce(avg(CASE whole WHEN 0 THEN value END), avg(value))" if binned is None else "avg(value)"
        query = f"""SELECT time, sensor, channel, {value} FROM readings
            WHERE time >= ? AND time < ? {which} GROUP BY time, sensor, channel LIMIT ?"""
        return self._rows(self._db.execute(query, (first, stop, most)))

    def newest_posted(self, first: int, stop: int, count: int, every: int) -> NDArray[np.void]:
        """The last `count` posted readings of the forecast quantity in that time, of one sensor in `every`."""
        query = """SELECT time, sensor, channel, value FROM readings
            WHERE time >= ? AND time < ? AND sensor % ? = 0 AND whole = 0 AND channel = 0 ORDER BY time DESC LIMIT ?"""
        return self._rows(self._db.execute(query, (first, stop, every, count)))

    def oldest_from(self, first: int) -> int | None:
        return self._value("SELECT min(time) FROM readings WHERE time >= ?", first)

    def _rows(self, cursor: sqlite3.Cursor) -> NDArray[np.void]:
        rows = np.fromiter(cursor, ROW)
        rows["sensor"] = self._positions[rows["sensor"]]
        return rows[rows["sensor"] >= 0]

    def known(self) -> tuple[list[tuple[object, ...]], list[tuple[object, ...]]]:
        """The rows of values and of periods; see `core.known`."""
        values, periods = (self._db.execute(f"SELECT * FROM known_{kind}").fetchall() for kind in ("values", "periods"))
        return values, periods

    def put_known(self, values: list[list[object]], periods: list[list[object]], oldest: int) -> int:
        """Store such rows, and drop those from before `oldest`. Returns how many there then are."""
        for table, rows, last in (("known_values", values, "time"), ("known_periods", periods, "end")):
            self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?, ?, ?)", rows)
            self._db.execute(f"DELETE FROM {table} WHERE {last} < ?", (oldest,))
        return int(self._value("SELECT (SELECT count(*) FROM known_values) + (SELECT count(*) FROM known_periods)"))

    def remove_known(self, name: str, first: int, stop: int) -> int:
        query = "DELETE FROM {0} WHERE name = ? AND {1} >= ? AND {1} < ?"
        tables = ("known_values", "time"), ("known_periods", "start")
        return sum(self._db.execute(query.format(*table), (name, first, stop)).rowcount for table in tables)

    def state(self) -> Arrays:
        """What `set_state` last stored for this run, or nothing."""
        parts = self._db.execute("SELECT bytes FROM states WHERE run = ? ORDER BY part", (self._run,))
        return joined(part for (part,) in parts)

    def set_state(self, arrays: Arrays) -> None:
        """In place of any run's earlier one."""
        parts = ((self._run, number, part) for number, part in enumerate(in_parts(arrays)))
        with self._db:
            self._db.execute("DELETE FROM states")
            self._db.executemany("INSERT INTO states VALUES (?, ?, ?)", parts)

    def add_forecast(self, times: list[int], floats: NDArray[np.float32]) -> None:
        """`[lead, (forecast, lower, upper, last value), sensor]`, in place of any issued at the same step."""
        rows = [(time, self._run, lead + 1, floats[lead].astype("<f4").tobytes()) for lead, time in enumerate(times)]
        with self._db:
            self._db.executemany("REPLACE INTO forecasts VALUES (?, ?, ?, ?)", rows)

    def forecast_times(self, first: int, stop: int) -> set[int]:
        query = "SELECT DISTINCT time FROM forecasts WHERE time >= ? AND time < ? AND run = ?"
        return {time for (time,) in self._db.execute(query, (first, stop, self._run))}

    def forecasts_of(self, time: int) -> Iterator[tuple[int, NDArray[np.float32]]]:
        """The lead and the floats of each forecast that was issued for this step."""
        query = "SELECT lead, floats FROM forecasts WHERE time = ? AND run = ?"
        for lead, floats in self._db.execute(query, (time, self._run)):
            yield lead, np.frombuffer(floats, "<f4").reshape(4, -1)

    def add_scores(self, rows: list[tuple[int, int, int, float, float, int]]) -> None:
        """Time, lead, and sums over the sensors: readings, the errors of forecast and last value, readings covered."""
        with self._db:
            self._db.executemany(f"REPLACE INTO scores VALUES (?, {self._run}, ?, ?, ?, ?, ?)", rows)

    def scores(self, first: int, stop: int) -> list[tuple[int, int, int, float, float, int]]:
        query = """SELECT time, lead, count, error, last_value_error, covered FROM scores
            WHERE time >= ? AND time < ? AND run = ? AND count > 0"""
        return self._db.execute(query, (first, stop, self._run)).fetchall()
