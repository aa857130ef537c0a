"""What we wrote into a folder, from which input and with which settings.

A record is added before its file is moved into place, and counts only while the file's content
matches it. So neither a kill nor an edit by the user can make it lie.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import threading
import unicodedata
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from armcuda import progress
from armcuda.atomic import identity, locked, make_as_private

LEDGER_NAME = ".armcuda-done.jsonl"


class Record(NamedTuple):
    name: str
    stamp: str
    digest: str
    source: str  # relative to the folder, so that both can move together
    source_stamp: str
    source_digest: str
    settings: str


def real_path(path: Path) -> Path:
    """With its folders resolved. A link to a file is an input of its own."""
    return Path(os.path.realpath(path.parent), path.name)


def folded(name: str | Path) -> str:
    """Many file systems ignore letter case and the form of accents."""
    return unicodedata.normalize("NFD", str(name)).casefold()


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return _digest(file)


def source_stamp(path: Path) -> str:
    """Changes with the file. `cp -p` cannot fake the ctime, but on Windows that is its birth."""
    status = path.stat()
    return f"{_stamp(status)} {status.st_ctime_ns}"


def is_unchanged(source: Path, record: Record) -> bool:
    if sys.platform != "win32" and record.source_stamp == source_stamp(source):
        return True
    return record.source_digest == digest_of(source)


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self._records: dict[str, list[Record]] = {}
        self._read_to = 0
        self._reading = threading.Lock()

    def record_of(self, name: str) -> Record | None:
        """The record of the file that has this name now, if we wrote it."""
        path, name = self.folder / name, folded(name)
        with suppress(OSError):
            self._catch_up()
            if name not in self._records or not path.is_file():
                return None
            with path.open("rb") as file:
                self._catch_up()  # another rank may just have replaced it
                records, stamp = self._records[name][::-1], _stamp(os.fstat(file.fileno()))
                if found := next((each for each in records if each.stamp == stamp), None):
                    return found
                digest = _digest(file)
                return next((each for each in records if each.digest == digest), None)
        return None

    def was_made_from(self, record: Record, source: Path) -> bool:
        recorded = self.source_of(record)
        if folded(recorded) == folded(real_path(source)) and identity(recorded) == identity(source):
            return True
        with suppress(OSError):  # the input may have moved
            return not recorded.exists() and digest_of(source) == record.source_digest
        return False

    def source_of(self, record: Record) -> Path:
        return Path(os.path.normpath(self.folder / record.source))

    def locked(self) -> AbstractContextManager[None]:
        """Held while a name is checked, recorded and taken, so that no two runs take the same."""
        return locked(self.folder / ".armcuda-done.partial-lock")

    def add(
        self, name: str, partial: Path, source: Path, version: tuple[str, str], settings: str
    ) -> None:
        """Needs the lock. `version` is the source's stamp and digest from before it was read."""
        place = real_path(source)
        with suppress(ValueError):  # no relative path leads to another drive
            place = Path(os.path.relpath(place, self.folder))
        stamp = _stamp(partial.stat())
        record = Record(name, stamp, digest_of(partial), place.as_posix(), *version, settings)
        (self.folder / LEDGER_NAME).touch(partial.stat().st_mode & 0o777)
        with (self.folder / LEDGER_NAME).open("a") as file:
            make_as_private(
                self.folder / LEDGER_NAME, partial
            )  # it holds the input's path and hash
            # The first newline ends any line that a full disk cut short.
            file.write(f"\n{json.dumps(record._asdict())}\n")
            file.flush()
            os.fsync(file.fileno())

    def _catch_up(self) -> None:
        with self._reading, (self.folder / LEDGER_NAME).open("rb") as file:
            file.seek(self._read_to)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._read_to += len(line)
                with suppress(ValueError, TypeError, RecursionError):  # a bad line counts as none
                    record = Record(**json.loads(line))
                    if all(isinstance(value, str) and "\0" not in value for value in record):
                        self._records.setdefault(folded(record.name), []).append(record)


def _digest(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while block := file.read(2**22):
        progress.report(0)  # a film may take a minute
        digest.update(block)
    return digest.hexdigest()


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"
