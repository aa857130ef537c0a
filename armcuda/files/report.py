"""What a run tells its user."""

from __future__ import annotations

import sys
import time
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from armcuda import progress
from armcuda.files.overlap import Watch

BAR_DELAY_SECONDS = 1  # for a single picture
_PERCENT_BAR = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}<{remaining}]"
Show = Callable[[float], object]  # takes how much is done


class Report:
    """Silent, but for notes on what a result lacks, which become warnings."""

    def say(self, text: str) -> None:
        pass

    def note(self, source: Path, text: str) -> None:
        warnings.warn(f"{source}: {text}", stacklevel=2)

    def fail(self, source: Path, error: BaseException) -> None:
        pass

    @contextmanager
    def bar(self, total: int | None, unit: str, delay: float = 0, **style: str) -> Iterator[Show]:
        yield lambda _done: None

    @contextmanager
    def following(self, source: Path, frames: int | None) -> Iterator[Callable[[], object]]:
        """Shows one file's progress, and passes it on. Yields what to call after each frame."""
        if frames == 1:
            style = {"desc": printable(source.name)[-30:], "bar_format": _PERCENT_BAR}
            with self.bar(100, "%", BAR_DELAY_SECONDS, **style) as show:
                highest = Watch()

                def observe(share: float) -> None:
                    highest(share)
                    show(100 * highest.share)
                    outer(share)

                outer = progress.observer()
                with progress.observed(observe):
                    yield lambda: None
            return
        counter = count(1)

        def frame_done() -> None:
            show(done := next(counter))
            progress.report(min(done / frames, 1) if frames else 0)

        with self.bar(frames, "frame") as show:
            yield frame_done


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
    def bar(self, total: int | None, unit: str, delay: float = 0, **style: str) -> Iterator[Show]:
        """tqdm's own delay does not hold when a line is printed meanwhile."""
        due, drawn = time.monotonic() + delay, None

        def show(done: float) -> None:
            nonlocal drawn
            if drawn is not None:
                drawn.update(done - drawn.n)
            elif self._bars and total not in (0, 1) and time.monotonic() >= due:
                from tqdm import tqdm

                self._tqdm, options = tqdm, {"leave": False if delay else None, "miniters": 0}
                new = tqdm(
                    total=total, unit=unit, initial=done, dynamic_ncols=True, **options, **style
                )
                drawn = closing.enter_context(new)

        with ExitStack() as closing:
            show(0)
            yield show

    def _print(self, text: str, stream: TextIO) -> None:
        encoding = stream.encoding or "utf-8"
        line = printable(text).encode(encoding, "backslashreplace").decode(encoding) + "\n"
        if self._tqdm is None:
            stream.write(line)
        else:
            self._tqdm.write(line, stream, end="")
        stream.flush()


def printable(text: object) -> str:
    """With escapes for what a name may hold: newlines, terminal codes, and undecodable bytes."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in str(text)
    )


def explain(source: Path, error: BaseException) -> str:
    """One line that starts with the file's name."""
    cause = str(error) or type(error).__name__
    if isinstance(error, MemoryError):
        cause = "there is not enough memory for it: use a smaller scale, or close other programs"
    elif isinstance(error, OSError) and error.strerror:
        other = error.filename2 or error.filename
        cause = error.strerror + ("" if other in (None, str(source)) else f": {other}")
    return f"{source}: {' '.join(cause.split())}"
