"""The store's file: an SQLite table of checksummed entries, each of JSON fields and arrays."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError, RunError, format_option

FORMAT = 3
_APPLICATION_ID = int.from_bytes(b"tune")
_CREATE_SCRIPT = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE records (key TEXT PRIMARY KEY, checksum INTEGER, fields TEXT, arrays BLOB);
    COMMIT;
"""


@dataclass(frozen=True)
class Entry:
    """The decoded value of a record."""

    fields: dict[str, Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


class Database:
    """A key-value store that verifies each record's checksum when it is read."""

    def __init__(self, connection: sqlite3.Connection, path: Path, format_version: int) -> None:
        self._connection, self._path, self.format_version = connection, path, format_version

    def __contains__(self, key: str) -> bool:
        query = self._connection.execute("SELECT 1 FROM records WHERE key = ?", (key,))
        return query.fetchone() is not None

    def keys(self, prefix: str) -> list[str]:
        query = "SELECT key FROM records WHERE key >= ? AND key < ? ORDER BY key"
        return [key for (key,) in self._connection.execute(query, (prefix, f"{prefix}\U0010ffff"))]

    def get(self, key: str) -> Entry:
        fields, content = self.get_bytes(key)
        return Entry(fields, np.load(io.BytesIO(content), allow_pickle=False))

    def get_bytes(self, key: str) -> tuple[dict[str, Any], bytes]:
        """Return a record's fields and its undecoded content."""
        row = self._connection.execute("SELECT * FROM records WHERE key = ?", (key,)).fetchone()
        if row is None or not _is_intact(*row):
            raise make_corruption_error(self._path, f"the record {key!r} is missing or modified")
        return json.loads(row[2]), row[3]

    def put(self, entries: Mapping[str, Entry], *, delete_prefix: str | None = None) -> None:
        """Atomically write `entries` and delete the old keys that start with `delete_prefix`."""
        with self._connection:
            if delete_prefix:
                self._connection.execute(
                    "DELETE FROM records WHERE key GLOB ?", (f"{delete_prefix}*",)
                )
            for key, entry in entries.items():
                buffer = io.BytesIO()
                _save_arrays(buffer, entry.arrays)
                self._insert_row(key, entry.fields, buffer.getvalue())

    def put_bytes(self, key: str, fields: dict[str, Any], content: bytes) -> None:
        """Write a record without NumPy's archive, which costs more than a small fit."""
        with self._connection:
            self._insert_row(key, fields, content)

    def _insert_row(self, key: str, fields: dict[str, Any], content: bytes) -> None:
        text = json.dumps(fields)
        row = (key, _compute_checksum(key, text, content), text, content)
        self._connection.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", row)


def _save_arrays(buffer: io.BytesIO, arrays: Mapping[str, Any]) -> None:
    # Before NumPy 2.2, `savez` has no `allow_pickle` parameter.
    if any(np.asarray(array).dtype.hasobject for array in arrays.values()):
        raise TypeError("Cannot store an array of dtype object.")
    np.savez(buffer, **arrays)


def make_corruption_error(path: Path, cause: str) -> InputError:
    return InputError(
        f"The store {path} is corrupt ({cause}). It was not modified. "
        f"Restore it from a backup, or run again with another {format_option('out')}."
    )


@contextmanager
def open_in_memory() -> Iterator[Database]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(_CREATE_SCRIPT)
        yield Database(connection, Path(":memory:"), FORMAT)


@contextmanager
def open_for_reading(path: Path) -> Iterator[Database]:
    with _connect(path) as connection:
        connection.execute("BEGIN")  # Blocks writers until the block ends.
        yield Database(connection, path, _read_format_version(connection, path))


@contextmanager
def open_for_writing(path: Path, *, may_create: bool) -> Iterator[Database]:
    """Open the store with an exclusive lock, which the OS releases even after a crash."""
    with _connect(path) as connection:
        connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK;")
        if may_create and not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
            connection.executescript(_CREATE_SCRIPT)
        if _read_format_version(connection, path) < FORMAT:
            raise InputError(
                f"{path.parent} was written by an earlier tunebench, whose fits this version "
                "would not reproduce, so it can be read but not resumed. "
                f"Choose another {format_option('out')}.",
                parameter="out",
            )
        _check_contents(connection, path)
        # With a write-ahead log, a commit needs no sync to be safe from a crash.
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        try:
            yield Database(connection, path, FORMAT)
        finally:
            # Without the log, the store is one file that can be copied, and read from a read-only
            # directory. On a full disk this fails, and the next run recovers the log.
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = DELETE")


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=0.5)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield connection
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise InputError(
                f"{path.parent} is in use by another run. Wait for it to finish."
            ) from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise make_corruption_error(path, str(error)) from error
        raise RunError(
            f"Cannot use {path}: {error}. Finished trials are stored. Once the disk is writable "
            "and has free space, repeat the command to resume."
        ) from error


def _read_format_version(connection: sqlite3.Connection, path: Path) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise make_corruption_error(path, "it is empty, or was not written by tunebench")
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise InputError(
            f"The store {path} has format {version}, from a newer tunebench; this version reads "
            f"formats up to {FORMAT}. It was not modified. Upgrade tunebench to open it."
        )
    return version


def _check_contents(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
        raise make_corruption_error(path, "it fails SQLite's integrity check")
    if not all(_is_intact(*row) for row in connection.execute("SELECT * FROM records")):
        raise make_corruption_error(path, "a record does not match its checksum")


def _compute_checksum(key: str, fields: str, arrays: bytes) -> int:
    return zlib.crc32(arrays, zlib.crc32(f"{key}{fields}".encode()))


def _is_intact(key: str, checksum: int, fields: str, arrays: object) -> bool:
    return isinstance(arrays, bytes) and checksum == _compute_checksum(key, fields, arrays)
