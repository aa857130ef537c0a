"""`armcuda.upscale_file`."""

from __future__ import annotations

from io import TextIOBase
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeVar, Unpack, overload

from armcuda.files.batch import Batch
from armcuda.files.ranks import Rank
from armcuda.files.report import PrintedReport, Report, explain
from armcuda.files.settings import Settings
from armcuda.files.streams import upscale_stream
from armcuda.options import FileOptions

Location = str | PathLike[str]
OpenFile = TypeVar("OpenFile", bound=IO[bytes])


class FolderError(ValueError):
    """Some files of a folder failed. All the others were written."""

    failures: dict[Path, Exception]


@overload
def upscale_file(
    source: Location | IO[bytes],
    output: Location | None = None,
    *,
    verbose: bool = False,
    share: bool = False,
    **options: Unpack[FileOptions],
) -> Path: ...
@overload
def upscale_file(
    source: Location | IO[bytes],
    output: OpenFile,
    *,
    verbose: bool = False,
    **options: Unpack[FileOptions],
) -> OpenFile: ...
def upscale_file(
    source: Any, output: Any = None, *, verbose: bool = False, share: bool = False, **options: Any
) -> Any:
    """Enlarges a picture, a video or a folder of them, and returns where the result is.

    source: a path or, for a picture, a binary file object.
    output: a file, a folder or, for a picture, a binary file object. By default the result goes
        beside the input under a new name.
    verbose: print what the command prints, with its progress bars.
    share: under `torchrun`, where every rank makes this call, do only this rank's files.
    options: those of `armcuda upscale`, as `armcuda.options.FileOptions` declares them.
    """
    settings = Settings(**options)
    rank = Rank.from_environment() if share else Rank()
    report = PrintedReport(bars=rank.index == 0) if verbose else Report()
    reader, writer = _is_open(source, "source", "read"), _is_open(output, "output", "write")
    if not reader and not writer:
        return _run(Batch([source], output, settings, report, rank), source)
    if output is None:
        raise TypeError("upscale_file() needs an output for a file object: a path, or a BytesIO")
    output = output if writer else Path(output)
    upscale_stream(source if reader else Path(source), output, settings, report)
    return output


def _is_open(file: object, name: str, method: str) -> bool:
    if isinstance(file, str | PathLike) or (file is None and name == "output"):
        return False
    if isinstance(file, TextIOBase) or not hasattr(file, method):
        cure = ": wrap it in io.BytesIO" if isinstance(file, bytes | bytearray) else ""
        raise TypeError(
            f"the {name} of upscale_file() is a path or a file opened in binary mode, "
            f"not {type(file).__name__}{cure}"
        )
    return True


def _run(batch: Batch, source: Location) -> Path:
    batch.run()
    listing = batch.listing
    if not listing.folders:
        for path, error in [*listing.problems, *batch.failures.items()]:
            if isinstance(error, OSError | MemoryError):
                raise error
            raise ValueError(explain(path, error)) from error
        return listing.jobs[0].target
    if lines := [explain(path, error) for path, error in batch.failures.items()]:
        failed = FolderError("\n".join([f"{len(lines)} of the files in {source} failed:", *lines]))
        failed.failures = batch.failures
        raise failed
    return listing.folders[0]
