"""What a run tells its user."""

from __future__ import annotations

import sys
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO


class Report:
    """Silent, but for notes on what a result lacks, which become warnings."""

    def say(self, text: str) -> None:
        pass

    def note(self, source: Path, text: str) -> None:
        warnings.warn(f"{source}: {text}", stacklevel=2)

    def fail(self, source: Path, error: BaseException) -> None:
        pass

    @contextmanager
    def progress(self, total: int | None, unit: str) -> Iterator[Callable[[], object]]:
        """Yields what to call after each unit."""
        yield lambda: None


class PrintedReport(Report):
    """Lines on stdout, errors on stderr, and progress bars where stderr is a terminal."""

    def __init__(self, bars: bool = True, stdout_is_taken: bool = False) -> None:
        self._lines = sys.stderr if stdout_is_taken else sys.stdout
        self._tqdm: Any = None
        self._bars = bars and sys.stderr.isatty()

    def say(self, text: str) -> None:
        self._print(text, self._lines)

    def note(self, source: Path, text: str) -> None:
        self._print(f"armcuda: {source}: note: {text}", sys.stderr)

    def fail(self, source: Path, error: BaseException) -> None:
        self._print(f"armcuda: {explain(source, error)}", sys.stderr)

    @contextmanager
    def progress(self, total: int | None, unit: str) -> Iterator[Callable[[], object]]:
        if not self._bars or total in (0, 1):
            yield lambda: None
            return
        from tqdm import tqdm

        self._tqdm = tqdm
        with tqdm(total=total, unit=unit, leave=None, dynamic_ncols=True) as bar:
            yield bar.update

    def _print(self, text: str, stream: TextIO) -> None:
        # A name can hold newlines, terminal escapes, and bytes of another encoding.
        line = "".join(
            ascii(letter)[1:-1] if unicodedata.category(letter) == "Cc" else letter
            for letter in text
        )
        encoding = stream.encoding or "utf-8"
        line = line.encode(encoding, "backslashreplace").decode(encoding) + "\n"
        if self._tqdm is None:
            stream.write(line)
        else:
            self._tqdm.write(line, stream, end="")
        stream.flush()


def explain(source: Path, error: BaseException) -> str:
    """One line that starts with the file's name."""
    cause = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        other = error.filename2 or error.filename
        cause = error.strerror + ("" if other in (None, str(source)) else f": {other}")
    return f"{source}: {' '.join(cause.split())}"
