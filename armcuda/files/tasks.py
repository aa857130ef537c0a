"""What pictures and videos have in common once they are open, and opening either."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

from armcuda.files import formats
from armcuda.files.enlarging import Enlarger, Models
from armcuda.files.report import Report
from armcuda.images.sizing import Sizing, show_size
from armcuda.models.defaults import Content


class Task(Protocol):
    """One file whose header has been read, and whose result is known to fit its format."""

    sizing: Sizing
    content: Content
    frames: int | None
    memory: int | None  # bytes that a result's frame takes, or None to run alone
    notes: list[str]  # what the result lacks; running may add more
    remark: str  # what is done besides enlarging, or ""

    def prepared(self, target: Path, key: str, enlarger: Enlarger) -> AbstractContextManager[bool]:
        """Does the work that outlasts a kill. Gives False if another process wrote the result."""

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None: ...


def open_task(source: Path | bytes, kind: str, wanted: str, models: Models) -> Task:
    """`kind` is from `formats.identify`. Each family's codecs are imported only when needed."""
    if kind != formats.VIDEO:
        from armcuda.files.pictures.task import PictureTask

        return PictureTask(source, kind, wanted, models)
    assert isinstance(source, Path)
    return open_video(source, wanted, models)


def open_video(source: Path | BinaryIO, wanted: str, models: Models) -> Task:
    from armcuda.files.video.task import VideoTask

    return VideoTask(source, wanted, models)


def announce(task: Task, source: Path, target: Path, models: Models, report: Report) -> None:
    sizing = task.sizing
    report.say(
        f"{source} {show_size(sizing.source)} -> {target} {show_size(sizing.result)} with "
        + ", ".join(filter(None, [models.describe(sizing, task.content), task.remark]))
    )
    pass_on_notes(task, source, report)


def pass_on_notes(task: Task, source: Path, report: Report) -> None:
    while task.notes:
        report.note(source, task.notes.pop(0))
