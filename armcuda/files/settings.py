"""What a user asked for, checked once."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from armcuda.files.formats import named_format
from armcuda.images.sizing import Box, Target
from armcuda.models.catalogue import ModelSource
from armcuda.routing.dial import Dial, checked_strength

FIELDS = ("auto", "progressive", "interlaced", "telecine")


@dataclass
class Settings:
    """The command's options. `upscale_file` describes them."""

    eta: float | None = None
    budget: float | None = None
    branch: int | None = None
    deadline_ms: float | None = None
    scale: float | None = None
    size: Box | str | None = None
    model: ModelSource | None = None
    strength: float = 1.0
    wrap: bool = False
    rule: str | None = None
    precision: str = "auto"
    format: str | None = None
    quality: int | None = None
    dpi: float | None = None
    codec: str | None = None
    crf: int | None = None
    preset: str | None = None
    fields: str = "auto"
    filter: str | None = None
    start: float | None = None
    duration: float | None = None
    drop_tracks: bool = False
    map: bool = False
    max_pixels: int | None = None
    strip: bool = False
    salvage: bool = False
    device: str | None = None
    threads: int | None = None

    @staticmethod
    def among(values: Mapping[str, Any]) -> Settings:
        """From a command's or a function's arguments, which may hold other things too."""
        return Settings(**{field.name: values[field.name] for field in fields(Settings)})

    def __post_init__(self) -> None:
        self.dial = Dial(self.eta, self.budget, self.branch, self.deadline_ms)
        self.target = Target.parse(self.scale, self.size)
        if self.quality is not None and self.crf is not None:
            raise ValueError("give quality or crf, not both")
        if self.fields not in FIELDS:
            raise ValueError(f"fields must be one of {', '.join(FIELDS)}, not {self.fields!r}")
        if self.map and self.deadline_ms is not None:
            raise ValueError("a map needs a fixed dial: give eta, budget or branch, not a deadline")
        self.format = None if self.format is None else named_format(self.format)
        self.strength = checked_strength(self.strength)
        self.preset = None if self.preset is None else str(self.preset)
        self.start, self.duration = _seconds(self.start), _seconds(self.duration)
        _check("quality", self.quality, Integral, 1, 100)
        _check("crf", self.crf, Integral, 0, 255)
        _check("dpi", self.dpi, Real, 1, 65535)
        _check("start", self.start, Real, 0, 10**7)
        _check("duration", self.duration, Real, 0.001, 10**7)

    @property
    def is_preview(self) -> bool:
        return self.start is not None or self.duration is not None

    def affecting(self, video: bool) -> list[object]:
        """What changes one kind of result, apart from the format and `Models.digest`."""
        for_video = [self.codec, self.crf, self.start, self.duration, self.drop_tracks]
        numbers = [*vars(self.dial).values(), self.quality, *(for_video if video else [self.dpi])]
        values = [float(number) if isinstance(number, Real) else number for number in numbers]
        # These count only when set, so that a record from before they existed still matches.
        names = ["strength", "wrap", "precision", *(["fields", "filter", "preset"] * video)]
        changed = [(n, getattr(self, n)) for n in names if getattr(self, n) != getattr(Settings, n)]
        return [self.target.box, self.rule, *values, *changed]


def _check(name: str, value: float | None, kind: type, lowest: float, highest: float) -> None:
    if value is not None and not (isinstance(value, kind) and lowest <= value <= highest):
        wanted = "a whole number" if kind is Integral else "a number"
        raise ValueError(f"{name} must be {wanted} from {lowest} to {highest}, not {value!r}")


def _seconds(time: float | str | None) -> float | None:
    if not isinstance(time, str):
        return time
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", time.strip()):
        raise ValueError(f"a time is seconds or [H:]M:S, such as 90 or 1:30, not {time!r}")
    return math.fsum(float(part) * 60**place for place, part in enumerate(time.split(":")[::-1]))
