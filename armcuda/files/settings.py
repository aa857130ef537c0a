"""What a user asked for, checked once."""

from __future__ import annotations

import hashlib
import math
import re
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from armcuda import __version__
from armcuda.files.formats import named_format
from armcuda.images.sizing import Target
from armcuda.options import (
    FILE_OPTIONS,
    PICTURES,
    VIDEO,
    ModelOptions,
    RunOptions,
    checked,
    declared,
)
from armcuda.routing.dial import Dial
from armcuda.upscaler import Upscaler


class Settings(SimpleNamespace):
    """Has an attribute for each of `FileOptions`. `start` and `duration` are in seconds."""

    def __init__(self, **given: Any) -> None:
        times = {name: _seconds(given[name]) for name in ("start", "duration") if name in given}
        super().__init__(**checked(given | times, FILE_OPTIONS, "upscale_file"))
        self.dial = Dial(self.eta, self.budget, self.branch, self.deadline_ms)
        self.target = Target.parse(self.scale, self.size)
        if self.quality is not None and self.crf is not None:
            raise ValueError("give quality or crf, not both")
        if self.map and self.deadline_ms is not None:
            raise ValueError("a map needs a fixed dial: give eta, budget or branch, not a deadline")
        self.format: str | None = self.format and named_format(self.format)
        self.preset: str | None = None if self.preset is None else str(self.preset)

    def replace(self, **changes: Any) -> Settings:
        return Settings(**{name: getattr(self, name) for name in FILE_OPTIONS} | changes)

    @cached_property
    def upscaler(self) -> Upscaler:
        """Ask for it before any file, so that a wrong model or dial fails first."""
        options = {name: getattr(self, name) for name in declared(ModelOptions, RunOptions)}
        upscaler = Upscaler(**options)
        for runner in upscaler.runners:
            runner.planner.needs_scores(self.dial)
        return upscaler

    @property
    def is_preview(self) -> bool:
        return self.start is not None or self.duration is not None

    def key(self, video: bool) -> str:
        """Changes with anything that changes this kind of result, apart from its format."""
        kind, upscaler = VIDEO if video else PICTURES, self.upscaler
        values = [
            getattr(self, name) for name, each in FILE_OPTIONS.items() if kind in each.changes
        ]
        values = [float(value) if isinstance(value, int) else value for value in values]
        described = [__version__, upscaler.models.digest, upscaler.target.tag, *map(str, values)]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _seconds(time: float | str | None) -> float | None:
    if not isinstance(time, str):
        return time
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", time.strip()):
        raise ValueError(f"a time is seconds or [H:]M:S, such as 90 or 1:30, not {time!r}")
    return math.fsum(float(part) * 60**place for place, part in enumerate(time.split(":")[::-1]))
