"""A film's finished pieces, kept on disk so that a killed run resumes and several can share it.

The file N.piece holds the encoded frames of the film's Nth stretch of time. It ends with the number
of the next piece that has frames, or END, and a checksum. A process claims it by locking N.lock.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import secrets
import shutil
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from armcuda import progress
from armcuda.atomic import locked, publish
from armcuda.files.video.encoding import EncodedFrame

END = -1
_ENDING = struct.Struct("<qI")


class Pieces:
    def __init__(self, target: Path, identity: str) -> None:
        """`identity` changes with the input, and with any setting that affects the frames."""
        self._stem = f".armcuda-{_digest(os.fsencode(target.name))}"
        self._target = target
        key = _digest(f"{identity} {marshal.version}".encode(errors="surrogateescape"))
        self._folder = target.with_name(f"{self._stem}-{key}.pieces")
        self._claims: dict[int, ExitStack] = {}
        self._followers: dict[int, int] = {}  # of the pieces known to be whole
        # It tells this folder from one of the same name that a later run has made.
        self._mark = self._folder / f"mark-{secrets.token_hex(6)}"
        with self._alone():
            self._target_before = _stamp(target)
            for outdated in set(target.parent.glob(f"{self._stem}-*.pieces")) - {self._folder}:
                shutil.rmtree(outdated, ignore_errors=True)  # Windows keeps what is open
            self._folder.mkdir(0o700, exist_ok=True)
            self._mark.touch()

    def claim(self, first: int) -> int:
        """Claims the first piece from `first` on that nobody has made or is making, or END."""
        number = first
        while (number := self._first_unfinished(number)) != END:
            claim = ExitStack()
            try:
                claim.enter_context(locked(self._folder / f"{number}.lock", wait=False))
            except TimeoutError:
                number += 1
                continue
            self._claims[number] = claim
            if self._following(number) is None:
                break
            self.release(number)
        return number

    def release(self, *numbers: int) -> None:
        """Without numbers, every claim."""
        for number in numbers or list(self._claims):
            self._claims.pop(number).close()

    def write(self, number: int, frames: Iterable[EncodedFrame]) -> None:
        with (self._folder / f"{number}.partial").open("wb") as file:
            for frame in frames:
                marshal.dump(tuple(frame), file)

    def finish(self, number: int, following: int) -> None:
        partial = self._folder / f"{number}.partial"
        with partial.open("r+b") as file:
            checksum = _checksum(file, partial.stat().st_size, following)
            file.write(_ENDING.pack(following, checksum))
        publish(partial, self._folder / f"{number}.piece")
        self._followers[number] = following
        self.release(number)

    def await_others(self) -> bool:
        """Waits for the pieces that others are making. False if one is left for us to make."""
        number = 0
        while (number := self._first_unfinished(number)) != END:
            with suppress(TimeoutError), locked(self._folder / f"{number}.lock", wait=False):
                if self._following(number) is None:
                    return False
            self._pause()
        return True

    def frames(self) -> Iterator[EncodedFrame]:
        number = 0
        while number != END:
            path = self._folder / f"{number}.piece"
            with path.open("rb") as file:
                end = path.stat().st_size - _ENDING.size
                while file.tell() < end:
                    yield EncodedFrame(*marshal.load(file))
            number = self._followers[number]

    @contextmanager
    def joining(self) -> Iterator[bool]:
        """Whether it falls to this process to write the result. The pieces go once it has."""
        with self._alone():
            is_ours = self.exist
            if not is_ours and _stamp(self._target) == self._target_before:
                raise ValueError(f"another run has taken over {self._target}, or has failed on it")
            yield is_ours
            if is_ours or not self._marks():  # a late claim makes the folder anew
                self.remove()

    @property
    def exist(self) -> bool:
        return self._mark.exists()

    def remove(self) -> None:
        for mark in self._marks():  # first, so that nobody takes a piece for missing
            mark.unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def remove_if_unused(self) -> None:
        """After a failure: no piece is finished, and nobody else has come."""
        with suppress(OSError):
            if not any(self._folder.glob("*.piece")) and len(self._marks()) == 1:
                self.remove()

    def _marks(self) -> list[Path]:
        return list(self._folder.glob("mark-*"))

    def _first_unfinished(self, number: int) -> int:
        while number != END and (following := self._following(number)) is not None:
            number = following
        return number

    def _following(self, number: int) -> int | None:
        """The piece after this one, or None if this one is missing, cut or corrupt."""
        if number not in self._followers:
            self._mark.stat()  # raises if another process has removed the pieces meanwhile
            with suppress(FileNotFoundError), (self._folder / f"{number}.piece").open("rb") as file:
                if (size := file.seek(0, os.SEEK_END) - _ENDING.size) >= 0:
                    file.seek(size)
                    following, checksum = _ENDING.unpack(file.read())
                    file.seek(0)
                    if checksum == _checksum(file, size, following) and (
                        following == END or following > number
                    ):
                        self._followers[number] = following
        return self._followers.get(number)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        lock = self._target.with_name(f"{self._stem}.pieces-lock")
        with ExitStack() as held:
            while True:
                with suppress(TimeoutError):
                    held.enter_context(locked(lock, wait=False))
                    break
                self._pause()
            yield

    def _pause(self) -> None:
        progress.report(0)
        time.sleep(0.05)


def _checksum(file: BinaryIO, size: int, following: int) -> int:
    """Of the next `size` bytes, and of the number after them."""
    checksum = following % 2**32
    for start in range(0, size, 2**24):
        progress.report(0)
        checksum = zlib.crc32(file.read(min(size - start, 2**24)), checksum)
    return checksum


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None
