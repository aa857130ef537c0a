"""`armcuda.upscale_file`."""

from __future__ import annotations

from io import TextIOBase
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypedDict, TypeVar, Unpack, overload

from armcuda.files.batch import Batch
from armcuda.files.ranks import Rank
from armcuda.files.report import PrintedReport, Report, explain
from armcuda.files.settings import Settings
from armcuda.files.streams import upscale_stream
from armcuda.images.sizing import Box
from armcuda.models.catalogue import ModelSource

Location = str | PathLike[str]
OpenFile = TypeVar("OpenFile", bound=IO[bytes])


class FolderError(ValueError):
    """Some files of a folder failed. All the others were written."""

    failures: dict[Path, Exception]


class Options(TypedDict, total=False):
    """The keywords of `upscale_file`: the fields of `Settings`, as users may give them."""

    eta: float | None
    budget: float | None
    branch: int | None
    deadline_ms: float | None
    scale: float | None
    size: Box | str | None
    model: ModelSource | None
    strength: float
    wrap: bool
    rule: str | None
    precision: str
    format: str | None
    quality: int | None
    dpi: float | None
    codec: str | None
    crf: int | None
    preset: str | None
    fields: str
    filter: str | None
    start: float | str | None
    duration: float | str | None
    drop_tracks: bool
    map: bool
    max_pixels: int | None
    strip: bool
    salvage: bool
    device: str | None
    threads: int | None


@overload
def upscale_file(
    source: Location | IO[bytes],
    output: Location | None = None,
    *,
    verbose: bool = False,
    share: bool = False,
    **options: Unpack[Options],
) -> Path: ...
@overload
def upscale_file(
    source: Location | IO[bytes],
    output: OpenFile,
    *,
    verbose: bool = False,
    **options: Unpack[Options],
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

    eta, budget, branch, deadline_ms: the dial, at most one.
    model, scale, size, wrap, strength, rule, precision, device, threads: as for `Upscaler`.
    format, quality, dpi: of the result. Quality is 1 to 100.
    codec, crf, preset: a video's encoder, and its own quality and preset.
    fields: how a video's frames were made: "auto", "progressive", "interlaced" or "telecine".
    filter: an FFmpeg filter graph to run before the network.
    start, duration: of a preview, in seconds or as text such as "1:30".
    drop_tracks: leave out the tracks that the format cannot hold, in place of refusing.
    map: also write the result tinted by branch.
    """
    if unknown := [name for name in options if name not in Options.__annotations__]:
        raise TypeError(f"upscale_file() got an unexpected keyword argument {unknown[0]!r}")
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
