"""Finds the inputs and gives each an output that harms nothing."""

from __future__ import annotations

import glob
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

from armcuda.atomic import folder_mode, identity, is_too_long, refuse_bad_name
from armcuda.files import formats
from armcuda.files.ledger import Ledger, folded, real_path
from armcuda.files.settings import Settings


@dataclass(frozen=True, slots=True)
class _Input:
    path: Path
    folder: Path | None  # where its result goes, if not beside it
    in_folder: bool  # found in a folder, and not named itself


@dataclass(slots=True)
class Job:
    """One input and the names of its results."""

    entry: _Input
    target: Path
    map_target: Path | None
    named: bool  # the user gave this very name, so it is written whatever is there

    @property
    def source(self) -> Path:
        return self.entry.path

    @property
    def is_video(self) -> bool:
        return _is_video_suffix(self.target.suffix)


def format_of_target(target: Path, asked: str | None) -> str:
    """Checks a file's name that the user gave. `asked` is the format option."""
    refuse_bad_name(target)
    if target.exists() and not target.is_file():
        raise ValueError(f"{target} is not an ordinary file")
    if not target.suffix:
        raise ValueError(f"{target} has no suffix: add one, or end a folder's name with /")
    given = formats.named_format(target.suffix)
    if asked not in (None, given):
        raise ValueError(f"{target} is not a name for the format {asked}")
    return given


def names_a_folder(output: str | Path) -> bool:
    return os.fspath(output).endswith((os.sep, "/"))


def expand_wildcards(sources: Sequence[str | Path]) -> Iterator[Path]:
    """Windows's shells leave `*` and `?` to the program, and no name there holds them."""
    for source in (os.fspath(each) for each in sources):
        drive, rest = os.path.splitdrive(source)
        if sys.platform != "win32" or not {"*", "?"} & set(rest):
            yield Path(source)
        elif found := sorted(glob.glob(drive + rest.replace("[", "[[]"))):  # noqa: PTH207
            yield from map(Path, found)
        else:
            raise FileNotFoundError(f"nothing matches {source}")


class JobList:
    """The same on every rank, even while other ranks are already writing."""

    def __init__(
        self, sources: Sequence[str | Path], output: str | Path | None, settings: Settings
    ) -> None:
        self._settings, self._tag = settings, f"-{settings.upscaler.target.tag}"
        self.key: Callable[[bool], str] = cache(settings.key)
        self.ledger: Callable[[Path], Ledger] = cache(Ledger)
        self.problems: list[tuple[Path, Exception]] = []
        self.passed_over = 0
        self.folders: list[Path] = []  # where the results of each input folder go
        self.earlier_results: list[Path] = []  # named by the user, but left out
        self._mirrored: dict[Path, Path] = {}  # from a folder of results to that of their inputs
        self._claimed: set[str] = set()
        unique = {Path(os.path.abspath(path)): path for path in expand_wildcards(sources)}  # noqa: PTH100
        paths = list(unique.values())
        if output is not None:
            refuse_bad_name(Path(output))
        named = self._named_file(paths, output)
        folder = None if output is None or named else Path(output)
        if output is not None and folder is not None and not folder.is_dir():
            meant_as_file = formats.is_media_name(folder) and not names_a_folder(output)
            if meant_as_file or folder.exists():
                raise ValueError(f"{folder} names a file, but these results need a folder")
        found = [each for path in paths for each in self._expand(path, folder, len(paths) > 1)]
        inputs = self._without_our_results(found, paths)
        self.inputs = [each.path for each in inputs]
        self._identities = {identity(path) for path in self.inputs}
        self.jobs = [self._job(each, named) for each in inputs]

    def may_write(self, path: Path, entry: _Input, video: bool) -> bool:
        """Whether the name is free, or holds an unedited result of this input to be replaced."""
        if not os.path.lexists(path):
            return True
        ledger = self.ledger(path.parent)
        record = ledger.record_of(path.name)
        if record is None or identity(path) in self._identities:
            return False
        # Beside its input, a result with other settings is another try, which may have taken hours.
        is_other_try = entry.folder is None and record.settings != self.key(video)
        return not is_other_try and ledger.was_made_from(record, entry.path)

    def rename(self, job: Job) -> None:
        """Gives the job the next free names, as another run has taken its own."""
        renamed = self._job(job.entry, None)
        job.target, job.map_target = renamed.target, renamed.map_target

    def make_folder(self, folder: Path) -> None:
        """A folder that mirrors a private one is as private."""
        if not folder.is_dir():
            self.make_folder(folder.parent)
            original = self._mirrored.get(folder)
            folder.mkdir(folder_mode(original) if original else 0o777, exist_ok=True)

    def _named_file(self, paths: list[Path], output: str | Path | None) -> Path | None:
        if output is None or len(paths) > 1 or paths[0].is_dir():
            return None
        if names_a_folder(output) or Path(output).is_dir():
            return None
        format_of_target(Path(output), self._settings.format)
        return Path(output)

    def _expand(self, path: Path, output: Path | None, several: bool) -> Iterator[_Input]:
        if not path.is_dir():
            if self._is_file(path):
                yield _Input(path, output, in_folder=False)
            return
        whole = path if path.name not in ("", "..") else path.resolve()
        if output is None:
            output = whole.parent / _shortened(whole.name, self._tag)
        elif several:
            output = output / whole.name
        self.folders.append(output)
        yield from self._walk(path, output, os.path.realpath(output), ())

    def _walk(
        self, folder: Path, output: Path, results: str, parents: tuple[str, ...]
    ) -> Iterator[_Input]:
        real = os.path.realpath(folder)
        if real in parents or (parents and real == results):
            return
        self._mirrored[output] = folder
        try:
            paths = sorted(path for path in folder.iterdir() if not _is_hidden(path))
        except OSError as error:
            self.problems.append((folder, error))
            return
        for path in paths:
            if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises without permission)
                yield from self._walk(path, output / path.name, results, (*parents, real))
            elif not formats.is_media_name(path):
                self.passed_over += 1
            elif self._is_file(path):
                yield _Input(path, output, in_folder=True)

    def _is_file(self, path: Path) -> bool:
        try:
            path.stat()
            if not path.is_file():
                raise ValueError("it is not an ordinary file")
        except (OSError, ValueError) as error:
            self.problems.append((path, error))
            return False
        return True

    def _without_our_results(self, found: list[_Input], paths: list[Path]) -> list[_Input]:
        """Leaves out what an earlier run made from these same inputs."""
        files = {real_path(each.path) for each in found}
        folders = {path.resolve() for path in paths if path.is_dir()}

        def is_our_result(entry: _Input) -> bool:
            path, ledger = entry.path, self.ledger(entry.path.parent)
            # A named file is left out only where results go, as a repeated wildcard picks them up.
            goes_elsewhere = Path(os.path.realpath(entry.folder or path.parent)) != ledger.folder
            if goes_elsewhere and not entry.in_folder:
                return False
            record = ledger.record_of(path.name)
            if record is None:
                return False
            source = ledger.source_of(record)
            return source in files or not folders.isdisjoint(source.parents)

        ours = {each: None for each in found if is_our_result(each)}
        self.earlier_results = [each.path for each in ours if not each.in_folder]
        return [each for each in found if each not in ours]

    def _job(self, entry: _Input, named: Path | None) -> Job:
        source, suffix = entry.path, named.suffix if named else self._suffix(entry)
        folder, tag, video = entry.folder or source.parent, "", _is_video_suffix(suffix)
        if os.path.realpath(folder) == os.path.realpath(source.parent):
            tag = self._tag
        if self._settings.is_preview and video:
            tag += "-preview"
        stem = source.stem if formats.is_media_name(source) else source.name
        target = named or self._free_name(entry, video, folder, stem, tag, suffix)
        tinted = None
        if self._settings.map:
            tinted = self._free_name(entry, video, target.parent, target.stem, "-map", ".png")
        return Job(entry, target, tinted, named is not None)

    def _suffix(self, entry: _Input) -> str:
        source, wanted = entry.path, self._settings.format
        own = kind = formats.format_of_suffix(source.suffix)
        with suppress(OSError, ValueError):  # its job will report that
            kind = formats.result_format(source, formats.identify(source))
        kind = kind or ("png" if formats.is_picture_name(source) else "mkv")
        # In a folder, a picture format leaves the videos alone, and the other way round.
        same_family = (wanted in formats.VIDEO_SUFFIXES) == (kind in formats.VIDEO_SUFFIXES)
        if wanted and (same_family or not entry.in_folder):
            kind = wanted
        keep = kind == own and source.suffix.lower() != ".mpo"
        return source.suffix if keep else formats.SUFFIXES[kind][0]

    def _free_name(
        self, entry: _Input, video: bool, folder: Path, stem: str, tag: str, suffix: str
    ) -> Path:
        source, real_folder = entry.path, self.ledger(folder).folder
        is_converted = stem + tag == source.stem and source.suffix.lower() != suffix.lower()
        for number in count(1):
            mark = {1: "", 2: source.suffix if is_converted else "-2"}.get(number, f"-{number}")
            name = _shortened(stem, tag + mark + suffix)
            key = folded(real_folder / name)
            if key not in self._claimed and self.may_write(real_folder / name, entry, video):
                self._claimed.add(key)
                break
        return folder / name


def _shortened(stem: str, ending: str) -> str:
    while is_too_long(stem + ending):
        stem = stem[:-1]
    return stem + ending


def _is_video_suffix(suffix: str) -> bool:
    return formats.format_of_suffix(suffix) in formats.VIDEO_SUFFIXES


def _is_hidden(path: Path) -> bool:
    if sys.platform == "win32":
        with suppress(OSError):
            if path.lstat().st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN:
                return True
    return path.name.startswith(".")
