"""The files and models that the page may use. A request picks among them, and names no path."""

from __future__ import annotations

import re
import shutil
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from armcuda.files import formats
from armcuda.files.jobs import JobList
from armcuda.files.report import explain, printable
from armcuda.files.settings import Settings
from armcuda.models.catalogue import model_files
from armcuda.models.description import describe_file
from armcuda.models.fetching import FETCHED
from armcuda.options import FILE_OPTIONS
from armcuda.page.named_models import SUITS
from armcuda.page.shell import path_word

DROP_LIMIT = 4 * 10**9  # bytes, in all
PAGE_OPTIONS = ("model", "scale", "size", "strength", "eta", "budget", "branch", "format")

Words = tuple[tuple[str, str], ...]  # options and their values, as on a command line


class Entry(NamedTuple):
    path: Path
    is_dropped: bool

    @property
    def name(self) -> Path:
        """As the user knows it. A browser does not tell where a dropped file came from."""
        return Path(self.path.name) if self.is_dropped else self.path


class Library:
    """`private` is an empty folder for dropped files. `fixed` are options for every request."""

    def __init__(
        self, named: Sequence[Path], model_folder: Path | None, private: Path, fixed: Words = ()
    ) -> None:
        self.named, self.private, self._fixed = named, private, fixed
        self.entries: list[Entry] = []
        self.problems: list[str] = []
        if named:
            listing = JobList(named, None, Settings())
            self.entries = [Entry(path, is_dropped=False) for path in listing.inputs]
            self.problems = [printable(explain(*problem)) for problem in listing.problems]
        if named and not self.entries:
            nothing = f"no pictures or videos in {', '.join(map(str, named))}"
            raise ValueError("; ".join(self.problems) or nothing)
        files = model_files(model_folder) if model_folder else []
        self._model_files = {f"file-{index}": path for index, path in enumerate(files)}
        self.room, self._dropping = DROP_LIMIT, threading.Lock()

    def entry(self, index: object) -> Entry:
        if type(index) is not int or not 0 <= index < len(self.entries):
            raise ValueError("there is no such file on this page")
        return self.entries[index]

    def listed(self, index: int) -> dict[str, Any]:
        path = self.entries[index].path
        kind = "film" if formats.is_video_name(path) else "picture"
        return {"id": index, "name": printable(path.name), "kind": kind}

    def listed_models(self) -> list[dict[str, str]]:
        listed = [(name, name, SUITS[name], "Built in") for name in SUITS if name not in FETCHED]
        files = self._model_files.items()
        listed += [(key, printable(path.name), "", "Your files") for key, path in files]
        listed += [(name, name, SUITS[name], "Downloaded on first use") for name in FETCHED]
        return [dict(zip(("id", "name", "suits", "group"), each, strict=True)) for each in listed]

    def describe_model(self, key: str) -> str:
        """Apart from the list, as it reads the whole file."""
        return printable(describe_file(self._model_files[key]))

    def words(self, settings: Mapping[str, object]) -> Words:
        """Refuses any other option: some, such as a filter, could name a file."""
        if others := settings.keys() - PAGE_OPTIONS:
            raise ValueError(f"the page cannot set {', '.join(sorted(others))}")
        words = {name: str(settings[name]) for name in PAGE_OPTIONS if name in settings}
        if words.get("model") in self._model_files:
            words["model"] = path_word(self._model_files[words["model"]])
        elif "model" in words and words["model"] not in SUITS:
            raise ValueError("there is no such model on this page")
        return (*words.items(), *self._fixed)

    def drop(self, name: str, content: IO[bytes], length: int) -> int:
        """Keeps an upload under its own name, less what could lead out of its folder."""
        name = re.sub(r"[\\/:\0-\x1f]|^\.*$", "_", name)
        with self._dropping:
            path = Path(tempfile.mkdtemp(dir=self.private), name)
            try:
                if length > self.room:
                    raise ValueError(self.why_full)
                path.touch(0o600)  # a result is as private as its input, whose mode is unknown
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                formats.identify(path)
            except Exception as error:
                shutil.rmtree(path.parent)
                raise ValueError(self.public(explain(path, error))) from error
            self.room -= length
            self.entries.append(Entry(path, is_dropped=True))
            return len(self.entries) - 1

    @property
    def why_full(self) -> str:
        limit = f"dropped files may take {DROP_LIMIT / 1e9:g} GB in all"
        return f"{limit}: name it after `armcuda view` instead"

    def public(self, text: str) -> str:
        """A message with dropped files under the names that the user knows."""
        return printable(re.sub(re.escape(str(self.private)) + r"[\\/]\w+[\\/]", "", text))


def parsed(words: Words) -> dict[str, Any]:
    """Reads them as the command does, so that the command on the page gives the same result."""
    return {name: FILE_OPTIONS[name].kind(word) for name, word in words}
