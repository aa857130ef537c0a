"""What pictures and videos have in common once they are open, and opening either."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol

from armcuda.files import formats
from armcuda.files.enlarging import Enlarger
from armcuda.files.report import Report
from armcuda.files.settings import Settings
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.pipeline import Pipeline


class Task(Protocol):
    """One file whose header has been read, and whose result is known to fit its format."""

    sizing: Sizing
    pipeline: Pipeline  # of its first frame or page
    frames: int | None
    memory: int | None  # bytes that a result's frame takes, or None to run alone
    notes: list[str]  # what the result lacks; running may add more
    remark: str  # what is done besides enlarging, or ""

    def prepared(self, target: Path, key: str, enlarger: Enlarger) -> AbstractContextManager[bool]:
        """Does the work that outlasts a kill. Gives False if another process wrote the result."""

    def run(self, target: Path | BinaryIO, enlarger: Enlarger) -> None: ...


def open_task(source: Path | bytes, kind: str, wanted: str, settings: Settings) -> Task:
    """`kind` is from `formats.identify`. Each family's codecs are imported only when needed."""
    if kind != formats.VIDEO:
        from armcuda.files.pictures.task import PictureTask

        return PictureTask(source, kind, wanted, settings)
    assert isinstance(source, Path)
    return open_video(source, wanted, settings)


def open_video(
    source: Path | BinaryIO, wanted: str, settings: Settings, streamed: bool = False
) -> Task:
    from armcuda.files.video.task import VideoTask

    return VideoTask(source, wanted, settings, streamed)


def announce(task: Task, source: Path, target: Path, report: Report) -> None:
    sizing = task.sizing
    report.say(
        f"{source} {sizing.source} -> {target} {Size(*sizing.result)} with "
        + ", ".join(filter(None, [task.pipeline.describe(), task.remark]))
    )
    pass_on_notes(task, source, report)


def pass_on_notes(task: Task, source: Path, report: Report) -> None:
    while task.notes:
        report.note(source, task.notes.pop(0))
