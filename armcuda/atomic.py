"""Writing a file so that it appears whole or not at all, harms no input and leaks none."""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WINDOWS = sys.platform == "win32"
# Devices, alternate streams, wildcards, and the dots and spaces that Windows would drop.
_NOT_ON_WINDOWS = re.compile(
    r"(?i)^(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9\xb9\xb2\xb3]) *(\.|$)"
    r'|[\0-\x1f<>:"|?*]|[^.]\.+$| $'
)
_LONGEST_NAME = 255
_BUSY_SECONDS = 2  # for which a virus scanner or an indexer may hold a new file on Windows
Identity = tuple[int, int] | str
_unfinished: set[Path] = set()  # this process's partial files and locks


class _Inputs(NamedTuple):
    identities: frozenset[Identity]
    private: tuple[os.stat_result, ...]  # those that not everybody may read


_inputs: ContextVar[_Inputs | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting(inputs: Iterable[str | Path | int]) -> Iterator[None]:
    """Within it, nothing written through this module replaces one of these files, or can be read
    by somebody who may not read them all. A new thread needs `contextvars.copy_context()`."""
    found = {
        path: each for path in inputs if (each := _status(path)) and stat.S_ISREG(each.st_mode)
    }
    outer = _inputs.get() or _Inputs(frozenset(), ())
    identities = outer.identities | {_identity(*pair) for pair in found.items()}
    private = (
        *outer.private,
        *(each for each in found.values() if not each.st_mode & stat.S_IROTH),
    )
    token = _inputs.set(_Inputs(identities, private))
    try:
        yield
    finally:
        _inputs.reset(token)


def identity(path: str | Path | int) -> Identity | None:
    """What all names of a file share, whether links, another letter case or a short alias."""
    status = _status(path)
    return status and _identity(path, status)


def refuse_input(target: str | Path | int) -> None:
    """The check that every write ends with. Call it early too, to fail before long work."""
    inputs, name = _inputs.get(), "the output" if isinstance(target, int) else target
    if not isinstance(target, int):
        refuse_bad_name(Path(target))
        target = os.path.realpath(target)  # it sees through "missing/../input" too
    if inputs and identity(target) in inputs.identities:
        raise ValueError(f"{name} is an input, which is never overwritten: choose another name")


def refuse_bad_name(path: Path) -> None:
    for name in path.parts[bool(path.anchor) :]:
        if is_too_long(name):
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), str(path))
        if _WINDOWS and _NOT_ON_WINDOWS.search(name):
            raise ValueError(f"Windows does not allow the name {name!r}: choose another")


def is_too_long(name: str) -> bool:
    if sys.platform in ("win32", "darwin"):
        return len(name.encode("utf-16-le", "surrogatepass")) > 2 * _LONGEST_NAME
    return len(os.fsencode(name)) > _LONGEST_NAME


@contextmanager
def written_atomically(path: str | Path) -> Iterator[Path]:
    """Yields a hidden name with the same suffix, and moves that file to `path` on success."""
    with partial_file(Path(path)) as partial:
        yield partial
        publish(partial, Path(path))


@contextmanager
def partial_file(target: Path, source: Path | None = None) -> Iterator[Path]:
    """An empty hidden file beside `target`, deleted on leaving unless it was published.

    It is as private as the file that it will replace, and as `source` or else all the inputs.
    """
    inputs = _inputs.get()
    models = [_status(source)] if source else [*(inputs.private if inputs else ())]
    stem = f".armcuda-{os.urandom(6).hex()}"
    refuse_bad_name(target)
    partial = target.with_name(f"{stem}.partial{target.suffix[:32]}")
    with naming_a_full_disk(target), ExitStack() as cleanup:
        try:
            cleanup.enter_context(locked(_lock_of(partial)))
            cleanup.enter_context(_removed_afterwards(partial))
            group = _lock_of(partial).stat().st_gid  # what a new file in this folder gets
            partial.touch(0o666 & _allowed([*models, _status(target)], group), exist_ok=False)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(target)) from None
        yield partial


def publish(partial: Path, target: Path) -> None:
    """Gives a finished file its name. This is the one place where anything is overwritten."""
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    refuse_input(target)
    patience = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            partial.replace(target)
            return
        except PermissionError as error:
            if not _WINDOWS:
                raise
            if time.monotonic() > patience:
                cause = "its result is read-only, or open in another program"
                raise PermissionError(error.errno, cause, str(target)) from None
            time.sleep(0.05)


def make_as_private(path: Path, model: Path) -> None:
    """Takes from a file the permissions that would show it to those who cannot read `model`."""
    status = path.stat()
    allowed = _allowed([model.stat()], status.st_gid)
    if status.st_mode & 0o777 & ~allowed:
        path.chmod(status.st_mode & allowed)


@contextmanager
def naming_a_full_disk(path: str | Path) -> Iterator[None]:
    """A failed write raises an error with no file name. This adds one."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def locked(lock_file: Path, wait: bool = True) -> Iterator[None]:
    """Excludes other threads and processes. Without `wait`, a held lock is a TimeoutError.

    The lock has a file of its own, as on an SMB share a locked file cannot be opened again.
    """
    from filelock import FileLock  # it imports asyncio, which only writers should wait for

    # filelock notices that a file it waited for is gone.
    with FileLock(lock_file, blocking=wait, poll_interval=0.005), _removed_afterwards(lock_file):
        yield


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    """Makes the folder, and refuses at once if another run is using it in this way."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder / ".armcuda-run.lock", wait=False))
        except TimeoutError:
            raise ValueError(f"another run is writing to {folder}: give -o a new folder") from None
        remove_leftovers(folder)
        yield


def remove_leftovers(folder: Path) -> None:
    """Deletes the partial files of writers that were killed, and so hold their lock no more."""
    with suppress(OSError):
        for partial in list(folder.glob(".armcuda-*.partial*")):
            with suppress(OSError), locked(_lock_of(partial), wait=False):
                if partial != _lock_of(partial):
                    partial.unlink()


def remove_unfinished() -> None:
    """For a process that is about to end without unwinding."""
    for path in list(_unfinished):
        with suppress(OSError):
            path.unlink()


@contextmanager
def _removed_afterwards(path: Path) -> Iterator[None]:
    _unfinished.add(path)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps a file that is open; the next run removes it
            path.unlink()
        _unfinished.discard(path)


def folder_mode(original: Path) -> int:
    """For a new folder that is to be as private as this one."""
    return 0o777 if original.stat().st_mode & (stat.S_IXOTH | stat.S_IXGRP) == 0o011 else 0o700


def _lock_of(partial: Path) -> Path:
    return partial.with_name(partial.name.partition(".partial")[0] + ".partial-lock")


def _status(path: str | Path | int) -> os.stat_result | None:
    with suppress(OSError):
        return os.stat(path)  # noqa: PTH116 (it may be a descriptor)
    return None


def _identity(path: str | Path | int, status: os.stat_result) -> Identity:
    if status.st_ino or isinstance(path, int):
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))  # some network drives number no files


def _allowed(models: Iterable[os.stat_result | None], group: int) -> int:
    """The permissions that show a new file in `group` to nobody who cannot read these."""
    private = [each for each in models if each and not each.st_mode & stat.S_IROTH]
    if not private:
        return 0o777
    shared = all(each.st_mode & stat.S_IRGRP and each.st_gid == group for each in private)
    return 0o770 if shared else 0o700
