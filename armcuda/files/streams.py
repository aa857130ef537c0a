"""One picture or Y4M film, where an end is an open file or a pipe and not a name."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from armcuda.atomic import protecting, refuse_input, remove_leftovers, written_atomically
from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.jobs import format_of_target
from armcuda.files.report import PrintedReport, Report, explain
from armcuda.files.settings import Settings
from armcuda.files.tasks import Task, announce, open_task, open_video, pass_on_notes

PIPE = "-"
_Y4M = b"YUV4MPEG2"


def upscale_piped(inputs: Sequence[str], output: str | None, settings: Settings) -> None:
    """For a command line that has "-" as its input, its output or both."""
    if len(inputs) > 1:
        raise ValueError(f"{PIPE} takes one picture or film at a time")
    if output and output.endswith(os.sep):
        raise ValueError(f"{PIPE} has no name to give its result in {output}: name a file")
    source = sys.stdin.buffer if inputs[0] == PIPE else Path(inputs[0])
    target = sys.stdout.buffer if output in (None, PIPE) else Path(output)
    if any(not isinstance(end, Path) and end.isatty() for end in (source, target)):
        raise ValueError(f"{PIPE} is a terminal here: give it a pipe or a file")
    upscale_stream(source, target, settings, PrintedReport(stdout_is_taken=True))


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
            task = _open(source, wanted, isinstance(target, Path), settings)
            announce(task, name, _name(target), report)
            with report.progress(task.frames, "frame") as advance:
                _write(task, target, Enlarger(settings, advance))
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
    if not to_file and wanted not in (None, "y4m"):
        raise ValueError("a film goes to a pipe or an open file only as Y4M")
    if not isinstance(source, Path):
        if not head.startswith(_Y4M):
            raise ValueError("a film comes from a pipe or an open file only as Y4M: name its file")
        source = io.BufferedReader(_Rejoined(head, source))
    return open_video(source, wanted or "y4m", settings)


def _first_bytes(source: BinaryIO) -> bytes:
    head = b""
    while more := source.read(formats.HEAD_BYTES - len(head)):
        head += more
    return head


def _write(task: Task, target: Path | BinaryIO, enlarger: Enlarger) -> None:
    if not isinstance(target, Path):
        task.run(target, enlarger)
        target.flush()
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_leftovers(target.parent)
    with written_atomically(target.resolve()) as partial:
        task.run(partial, enlarger)


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were read from it put back."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._read = getattr(rest, "read1", rest.read)  # read1 does not wait for a full buffer

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._head.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
