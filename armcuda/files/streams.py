"""One picture or Y4M film, where an end is an open file or a pipe and not a name."""

from __future__ import annotations

import errno
import io
import queue
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from armcuda import progress
from armcuda.atomic import protecting, refuse_input, remove_leftovers, written_atomically
from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.jobs import format_of_target, names_a_folder
from armcuda.files.overlap import POLL_SECONDS, Watch, interruptibly
from armcuda.files.report import PrintedReport, Report, explain
from armcuda.files.settings import Settings
from armcuda.files.tasks import Task, announce, open_task, open_video, pass_on_notes

PIPE = "-"
_Y4M = b"YUV4MPEG2"
_BLOCK_BYTES, _BLOCKS_AHEAD = 2**20, 16


def upscale_piped(inputs: Sequence[str], output: str | None, settings: Settings) -> None:
    """For a command line that has "-" as its input, its output or both."""
    if len(inputs) > 1:
        raise ValueError(f"{PIPE} takes one picture or film at a time")
    if output and names_a_folder(output):
        raise ValueError(f"{PIPE} has no name to give its result in {output}: name a file")
    if not sys.stdin and inputs[0] == PIPE:
        raise ValueError("stdin is closed")
    # A thread that still waits in the buffered stdin would abort Python's exit.
    source = (
        getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if inputs[0] == PIPE else Path(inputs[0])
    )
    target = sys.stdout.buffer if output in (None, PIPE) else Path(output)
    if any(not isinstance(end, Path) and _is_terminal(end) for end in (source, target)):
        raise ValueError(f"{PIPE} is a terminal here: give it a pipe or a file")
    try:
        upscale_stream(source, target, settings, PrintedReport(stdout_is_taken=True))
    except OSError as error:
        is_closed = error.errno == errno.EPIPE or (
            error.errno == errno.EINVAL and not error.filename
        )
        if isinstance(target, Path) or not is_closed:  # else the reader has all that it wants
            raise


def _is_terminal(end: BinaryIO) -> bool:
    """Windows calls NUL one too, but a console is no plain file there."""
    return end.isatty() and not (sys.platform == "win32" and _on_disk(end))


def upscale_stream(
    source: Path | BinaryIO, target: Path | BinaryIO, settings: Settings, report: Report
) -> None:
    """Open files are used from where they stand, need not seek, and are left open."""
    if settings.map:
        raise ValueError("a map needs an input and a result that have names")
    settings.upscaler  # noqa: B018  # a wrong model fails before a pipe is read
    name = _name(source)
    with protecting(_on_disk(source)):
        wanted = settings.format
        if isinstance(target, Path):
            wanted = format_of_target(target, wanted)
        for place in _on_disk(target):
            refuse_input(place)
        try:
            task = interruptibly(_open, source, wanted, isinstance(target, Path), settings)
            announce(task, name, _name(target), report)
            with report.following(name, task.frames) as frame_done:
                watch = Watch()
                _write(task, target, Enlarger(settings, frame_done, watch), watch)
        except (ValueError, RuntimeError) as error:
            raise ValueError(explain(name, error)) from error
    pass_on_notes(task, name, report)


def _name(end: Path | BinaryIO) -> Path:
    if isinstance(end, Path):
        return end
    return Path(PIPE if getattr(end, "name", "") in ("<stdin>", "<stdout>") else "<open file>")


def _on_disk(end: Path | BinaryIO) -> list[Path | int]:
    if isinstance(end, Path):
        return [end]
    # Only true files are asked: fileno() would make a spooled upload write itself to a disk.
    raw = getattr(end, "raw", end)
    return [raw.fileno()] if isinstance(raw, io.FileIO) else []


def _open(source: Path | BinaryIO, wanted: str | None, to_file: bool, settings: Settings) -> Task:
    head = b"" if isinstance(source, Path) else _first_bytes(source)
    kind = formats.identify(source if isinstance(source, Path) else head)
    if kind != formats.VIDEO:
        whole = source if isinstance(source, Path) else head + source.read()
        return open_task(whole, kind, wanted or formats.result_format(whole, kind), settings)
    if not to_file and wanted not in (None, "y4m", "mkv"):
        raise ValueError("a film goes to a pipe or an open file only as Y4M or MKV")
    if not isinstance(source, Path):
        if not head.startswith(_Y4M):
            raise ValueError("a film comes from a pipe or an open file only as Y4M: name its file")
        source = io.BufferedReader(_Rejoined(head, source))
    return open_video(source, wanted or "y4m", settings, streamed=not to_file)


def _first_bytes(source: BinaryIO) -> bytes:
    head = b""
    while more := source.read(formats.HEAD_BYTES - len(head)):
        head += more
    return head


def _write(task: Task, target: Path | BinaryIO, enlarger: Enlarger, watch: Watch) -> None:
    def run(place: Path | BinaryIO) -> None:
        task.run(place, enlarger)
        if not isinstance(place, Path):
            place.flush()

    if not isinstance(target, Path):
        return interruptibly(run, target, watch=watch)
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(target.parent)
    with written_atomically(target.resolve()) as partial:
        if formats.is_video_name(target):
            interruptibly(run, partial, watch=watch)
        else:  # a picture closes its file itself when it is stopped
            run(partial)


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were read from it put back. Waiting for more can be stopped."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._block, self._ended = io.BytesIO(head), False
        self._blocks: queue.Queue[bytes | Exception] = queue.Queue(_BLOCKS_AHEAD)
        read = getattr(rest, "read1", rest.read)  # read1 does not wait for a full buffer
        threading.Thread(target=_pump, args=(read, weakref.ref(self._blocks)), daemon=True).start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not (count := self._block.readinto(buffer)) and not self._ended:
            progress.report(0)
            with suppress(queue.Empty):
                block = self._blocks.get(timeout=POLL_SECONDS)
                self._ended = not block or isinstance(block, Exception)
                if isinstance(block, Exception):
                    raise block
                self._block = io.BytesIO(block)
        return count


def _pump(read: Callable[[int], bytes], blocks: weakref.ref[queue.Queue[Any]]) -> None:
    """Ends with the stream, or once nobody wants its blocks."""
    block: bytes | Exception | None = None
    while (wanted := blocks()) is not None:
        try:
            block = read(_BLOCK_BYTES) if block is None else block
        except Exception as error:
            block = error
        with suppress(queue.Full):
            wanted.put(block, timeout=POLL_SECONDS)
            if not block or isinstance(block, Exception):
                return
            block = None
        del wanted
