"""Finding and reading the pictures of a data set, plain or paired as DIV2K lays them out."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from armcuda.data.pictures import read_rgb
from armcuda.data.reduction import Levels, crop_to_multiple
from armcuda.files.formats import is_picture_name

# What a training run keeps in its folder.
CHECKPOINT_FILE = "checkpoint.safetensors"
CURVES_FILE = "curves.png"
MODEL_FILE = "model.safetensors"

# Listed too, so that a picture in one of these is read or named, and never passed over.
_RARER_SUFFIXES = (".ppm", ".pgm", ".jp2", ".jxl", ".exr")
_TRUTHS = re.compile(r"(|.*_)HR", re.IGNORECASE)
_REDUCTIONS = re.compile(r"(|.*_)LR(_.*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Example:
    name: str
    truth: Levels
    given_input: Levels | None  # from a paired folder
    later_frames: tuple[Levels, ...] = ()  # where the truth is the first frame of a shot

    def square(self, top: int, left: int, side: int, scale: int) -> Example:
        """The part of it that lies in a square, which is measured in input pixels."""

        def cut(picture: Levels, zoom: int) -> Levels:
            return picture[top * zoom :, left * zoom :][: side * zoom, : side * zoom].copy()

        given = None if self.given_input is None else cut(self.given_input, 1)
        return Example(self.name, cut(self.truth, scale), given)


class PictureFolder:
    """Yields a folder's examples one at a time, naming on stderr those that it must skip.

    split: the set to take from a folder that holds several, such as DIV2K's "train" and "valid".
    truths_only: leaves a paired folder's reductions out.
    """

    def __init__(
        self,
        folder: str | Path,
        scale: int,
        smallest_input: int = 1,
        split: str = "valid",
        truths_only: bool = False,
    ) -> None:
        self.folder, self.scale, self.smallest_input = Path(folder), scale, smallest_input
        if not self.folder.is_dir():
            raise FileNotFoundError(f"{printable(folder)} is not a folder")
        self._truths, reductions = _locate(self.folder, split)
        self._inputs = None if truths_only else _inputs_at(reductions, scale)
        self.paths = _pictures_under(self._truths)
        self._partners = _by_stem(self._inputs, scale) if self._inputs else {}
        self._skipped: set[Path] = set()
        if not self.paths:
            raise ValueError(f"{printable(self._truths)} holds no pictures")

    @property
    def paired(self) -> bool:
        return self._inputs is not None

    @property
    def files(self) -> list[Path]:
        """Every picture that may be read, reductions included."""
        return [*self.paths, *self._partners.values()]

    def __iter__(self) -> Iterator[Example]:
        for path in self.paths:
            if path in self._skipped:
                continue
            try:
                example = self._read(path)
            except (OSError, ValueError) as error:
                tqdm.write(printable(f"skipping {path}: {error}"), sys.stderr)
                self._skipped.add(path)
            else:
                yield example
        if len(self._skipped) == len(self.paths):
            raise ValueError(f"{printable(self.folder)} holds no usable picture")

    def with_progress(self, action: str) -> Iterator[Example]:
        """The examples, behind a progress bar if stderr is a terminal."""
        yield from tqdm(self, action, len(self.paths), leave=False, disable=None, unit="picture")

    def _read(self, path: Path) -> Example:
        name = path.relative_to(self._truths)
        truth = crop_to_multiple(read_rgb(path), self.scale)
        height, width = (side // self.scale for side in truth.shape[:2])
        if min(height, width) < self.smallest_input:
            side = self.smallest_input * self.scale
            raise ValueError(f"too small, as {side}x{side} pixels are needed")
        if not self.paired:
            return Example(str(name), truth, None)
        stem = str(name.with_suffix(""))
        partner = self._partners.get(f"{stem}x{self.scale}") or self._partners.get(stem)
        if partner is None:
            raise ValueError(f"it has no partner in {self._inputs}")
        small = read_rgb(partner)
        if not (0 <= small.shape[0] - height <= 1 and 0 <= small.shape[1] - width <= 1):
            raise ValueError(f"{partner} is not {self.scale} times smaller")
        return Example(str(name), truth, small[:height, :width])


def printable(text: object) -> str:
    """The text with control characters, and bytes that are not UTF-8, spelled as escapes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def _pictures_under(folder: Path) -> list[Path]:
    paths, visited = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if any(map(_TRUTHS.fullmatch, folders)):
            # The reductions of a paired set further down are no true pictures.
            folders[:] = [name for name in folders if not _REDUCTIONS.fullmatch(name)]
        # A run kept among its own pictures must not learn from its plot.
        plot = CURVES_FILE if CHECKPOINT_FILE in files else None
        paths += [Path(parent, name) for name in files if not name.startswith(".") and name != plot]
    return sorted(
        path for path in paths if is_picture_name(path) or path.suffix.lower() in _RARER_SUFFIXES
    )


def _by_stem(inputs: Path, scale: int) -> dict[str, Path]:
    stems = {
        str(path.relative_to(inputs).with_suffix("")): path for path in _pictures_under(inputs)
    }
    return {
        re.sub(f"_?[xX]{scale}$", f"x{scale}", stem): path for stem, path in stems.items()
    } | stems


def _locate(folder: Path, split: str) -> tuple[Path, list[Path]]:
    """The folder of true pictures, and those of their reductions."""
    whole = Path(os.path.abspath(folder))  # noqa: PTH100 (resolving a link would lose its siblings)
    if named := _REDUCTIONS.fullmatch(whole.name):
        for truths in _children(whole.parent, _TRUTHS):
            if truths.name[:-2] == named[1]:
                return truths, [folder]
    sets = _children(folder, _TRUTHS)
    chosen = [each for each in sets if split in each.name.lower()] or sets
    reductions = _children(folder, _REDUCTIONS)
    if not sets or (not reductions and chosen == sets):
        return folder, []
    if len(chosen) > 1:
        names = ", ".join(each.name for each in chosen)
        raise ValueError(printable(f"{folder} holds several sets ({names}): name one's LR folder"))
    prefix = chosen[0].name[:-2]
    return chosen[0], [
        each for each in reductions if len(sets) == 1 or each.name.startswith(prefix)
    ]


def _inputs_at(reductions: list[Path], scale: int) -> Path | None:
    if not reductions:
        return None
    any_scale, this_scale = (re.compile(f"[xX]{digit}") for digit in (r"\d", scale))
    inputs = [
        found
        for each in reductions
        for found in (_children(each, this_scale) if _children(each, any_scale) else [each])
    ]
    if not inputs:
        raise ValueError(printable(f"{reductions[0]} has no X{scale}: name the HR folder instead"))
    if len(inputs) > 1:
        names = ", ".join(map(str, reductions))
        raise ValueError(printable(f"there are several reductions ({names}): name one of them"))
    return inputs[0]


def _children(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return sorted(
        each for each in folder.iterdir() if pattern.fullmatch(each.name) and each.is_dir()
    )
