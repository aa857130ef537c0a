"""A film's finished pieces, kept on disk so that a killed run resumes and several can share it.

The piece N holds the frames of the Nth `SECONDS` of the film, encoded. Its file is named N-M, where
M is the next piece that has frames, or END. A process claims a piece by locking N.lock.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from armcuda.atomic import locked, publish
from armcuda.files.video.encoding import Coded

SECONDS = 8  # with the frames under way, a kill then loses less than ten
END = -1


class Pieces:
    def __init__(self, target: Path, identity: str, check_stop: Callable[[], None]) -> None:
        """`identity` changes with the input, and with any setting that affects the frames."""
        self._stem = f".armcuda-{_digest(os.fsencode(target.name))}"
        self._target, self._check_stop = target, check_stop
        key = _digest(f"{identity} {marshal.version}".encode(errors="surrogateescape"))
        self._folder = target.with_name(f"{self._stem}-{key}.pieces")
        self._claims: dict[int, ExitStack] = {}
        # It tells this folder from one of the same name that a later run has made.
        self._mark = self._folder / f"mark-{secrets.token_hex(6)}"
        with self._alone():
            self._target_before = _stamp(target)
            for outdated in set(target.parent.glob(f"{self._stem}-*.pieces")) - {self._folder}:
                shutil.rmtree(outdated)
            self._folder.mkdir(0o700, exist_ok=True)
            self._mark.touch()

    def claim(self, first: int) -> int:
        """Claims the first piece from `first` on that nobody has made or is making, or END."""
        number = first
        while number != END:
            finished = self._finished()
            while number in finished:
                number = finished[number]
            if number == END:
                break
            claim = ExitStack()
            try:
                claim.enter_context(locked(self._folder / f"{number}.lock", wait=False))
            except TimeoutError:
                number += 1
                continue
            self._claims[number] = claim
            if number not in self._finished():
                break
            self.release(number)
        return number

    def release(self, *numbers: int) -> None:
        """Without numbers, every claim."""
        for number in numbers or list(self._claims):
            self._claims.pop(number).close()

    def write(self, number: int, frames: Iterable[Coded]) -> None:
        with (self._folder / f"{number}.partial").open("wb") as file:
            for frame in frames:
                marshal.dump(tuple(frame), file)

    def finish(self, number: int, following: int) -> None:
        publish(self._folder / f"{number}.partial", self._folder / f"{number}-{following}.piece")
        self.release(number)

    def await_others(self) -> bool:
        """Waits for the pieces that others are making. False if one is left for us to make."""
        while True:
            finished, number = self._finished(), 0
            while number in finished:
                number = finished[number]
            if number == END:
                return True
            with suppress(TimeoutError), locked(self._folder / f"{number}.lock", wait=False):
                if number not in self._finished():
                    return False
            self._pause()

    def frames(self) -> Iterator[Coded]:
        finished, number = self._finished(), 0
        while number != END:
            with (self._folder / f"{number}-{finished[number]}.piece").open("rb") as file:
                while file.peek(1):
                    yield Coded(*marshal.load(file))
            number = finished[number]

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
            if not self._finished() and len(self._marks()) == 1:
                self.remove()

    def _marks(self) -> list[Path]:
        return list(self._folder.glob("mark-*"))

    def _finished(self) -> dict[int, int]:
        """For each finished piece, the one that follows it."""
        names = [path.stem.partition("-") for path in self._folder.glob("*.piece")]
        self._mark.stat()  # raises if another process has removed the pieces meanwhile
        return {int(number): int(following) for number, _, following in names}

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
        self._check_stop()
        time.sleep(0.05)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns
    return None
