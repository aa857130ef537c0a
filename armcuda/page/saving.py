"""Saving from the page, which runs what `armcuda upscale` would, and words that command."""

from __future__ import annotations

import re
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_downloads_path

from armcuda import progress
from armcuda.files.batch import Batch
from armcuda.files.ranks import Rank
from armcuda.files.report import Report, explain
from armcuda.files.settings import Settings
from armcuda.options import flag_of
from armcuda.page.library import Entry, Library, Words, parsed
from armcuda.page.shell import command_line, path_word, users_shell


class Run(NamedTuple):
    """One command's inputs, and the folder for their results if they do not go beside them."""

    inputs: list[Entry]
    folder: str | None


class Order:
    """One file, or with None all that were named and dropped."""

    def __init__(self, library: Library, file: object, words: Words) -> None:
        named = [Entry(path, is_dropped=False) for path in library.named]
        dropped = [entry for entry in library.entries if entry.is_dropped]
        if file is not None:
            entry = library.entry(file)
            named, dropped = ([], [entry]) if entry.is_dropped else ([entry], [])
        runs = Run(named, None), Run(dropped, _download_folder(words))
        self._runs = [run for run in runs if run.inputs]
        self._words, self._settings = words, Settings(**parsed(words))

    @property
    def command(self) -> str:
        options = [word for name, value in self._words for word in (flag_of(name), value)]
        lines = [
            [*(path_word(entry.name) for entry in inputs), *(["-o", folder] if folder else [])]
            for inputs, folder in self._runs
        ]
        shell = users_shell()
        return "\n".join(command_line(["armcuda", "upscale", *w, *options], shell) for w in lines)

    @property
    def where(self) -> str:
        places = [
            f"what was dropped in {folder}" if folder else "beside the original, under a new name"
            for _, folder in self._runs
        ]
        return f"Saves {', and '.join(places)}."

    def run(self, report: Lines) -> None:
        try:
            for index, (inputs, folder) in enumerate(self._runs):
                with progress.part(index / len(self._runs), (index + 1) / len(self._runs)):
                    Batch(
                        [each.path for each in inputs], folder, self._settings, report, Rank()
                    ).run()
        except CancelledError:
            report.say("Cancelled.")
        except Exception as error:  # there is no caller to tell
            report.add(str(error) or type(error).__name__, is_error=True)
        else:
            if not any(line["isError"] for line in report.lines):
                report.say("Done.")


def _download_folder(words: Words) -> str:
    """Results cannot go beside a dropped file, as the private folder is removed at the end.

    Each setting has its own folder, so that a second try does not replace the first.
    """
    parts = [Path(value).name if name == "model" else name + value for name, value in words]
    name = re.sub(r"[^\w.]+", "-", " ".join(parts)) or "default"
    return f"{user_downloads_path() / 'armcuda' / name}/"


class Lines(Report):
    """Keeps what the command would print."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        self.lines: list[dict[str, object]] = []
        self._clean = clean

    def add(self, text: str, is_error: bool) -> None:
        self.lines.append({"text": self._clean(text), "isError": is_error})

    def say(self, text: str) -> None:
        self.add(text, is_error=False)

    def note(self, source: Path, text: str) -> None:
        self.say(f"{source}: note: {text}")

    def fail(self, source: Path, error: BaseException) -> None:
        self.add(explain(source, error), is_error=True)
