"""Answers the page's questions about one file at one setting, and keeps what took time to make."""

from __future__ import annotations

import base64
import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from armcuda.files import formats
from armcuda.files.ledger import source_stamp
from armcuda.files.report import explain, printable
from armcuda.images.size import Size
from armcuda.images.tiles import Rectangle
from armcuda.models.catalogue import open_model
from armcuda.models.fetching import FETCHED
from armcuda.page.file_speed import seconds_per_frame
from armcuda.page.library import Entry, Library, Words, parsed
from armcuda.page.named_models import SUITS
from armcuda.page.subjects import Bytes, Subject, open_subjects
from armcuda.pipeline import Pipeline
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan
from armcuda.upscaler import Upscaler

DIALS = ("eta", "budget", "branch")
THUMBNAIL_SIDE = 240
LARGEST_REQUEST = 2**23  # pixels

Request = dict[str, Any]
Kept = TypeVar("Kept")


def _kept(count: int, make: Callable[..., Kept]) -> Callable[..., Kept]:
    """Like `lru_cache`, but a thread waits for what another is already making."""
    slots = lru_cache(count)(lambda *_: (threading.Lock(), list[Kept]()))

    def get(*key: Hashable) -> Kept:
        lock, made = slots(*key)
        with lock:
            if not made:
                made.append(make(*key))
        return made[0]

    return get


class Previews:
    """Each public method takes a request's JSON: a file's number, a time, settings, and more."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._opened = _kept(2, lambda entry, _stamp: open_subjects(entry.path))
        self._subjects = _kept(2, lambda entry, stamp, time: self._opened(entry, stamp)(time))
        self._models = _kept(4, open_model)
        self._upscalers = _kept(8, self._new_upscaler)
        self._plans = _kept(8, self._new_plan)
        self._file_speeds = _kept(64, self._file_speed)

    def describe(self, request: Request) -> dict[str, Any]:
        subject, pipeline, _ = self._parts(*self._key(request))
        sizing, runner = pipeline.sizing, next(iter(pipeline.runners), None)
        tables = runner and runner.model.tables
        eta = tables.default_eta[runner.planner.rule] if runner and tables else None
        return {
            "source": sizing.source,
            "result": sizing.result,
            "hasAlpha": subject.pixels.shape[2] in (2, 4),
            "passes": printable(replace(pipeline, reason="").describe()),
            "default": runner and {"name": runner.name, "reason": pipeline.reason},
            "branches": runner.model.branches if runner else 0,
            "eta": "inf" if eta == math.inf else eta,
            "film": subject.rate and {"rate": float(subject.rate), "frames": subject.frames},
        }

    def region(self, request: Request) -> Bytes:
        key, (box, reduction) = self._key(request), _piece(request)
        subject, pipeline, dial = self._parts(*key)
        pixels = subject.shown(pipeline.region(subject.pixels, box, dial, self._plans(*key)))
        return pixels if reduction == 1 else np.asarray(Image.fromarray(pixels).reduce(reduction))

    def lanczos(self, request: Request) -> Bytes:
        subject = self._subject(*self._key(request)[:-1])
        return subject.lanczos(Size(*request["size"]), *_piece(request))

    def thumbnail(self, request: Request) -> Bytes:
        entry = self._library.entry(request["file"])
        try:
            at = open_subjects(entry.path)  # not kept, or it would displace the picture in view
            subject = at(0)
            subject = at(subject.frames / float(subject.rate) / 10) if subject.rate else subject
        except (ValueError, OSError) as error:
            raise ValueError(explain(entry.path, error)) from error
        size = subject.size
        return subject.lanczos(size, Rectangle(0, 0, *size), -(-max(size) // THUMBNAIL_SIDE))

    def plan(self, request: Request) -> dict[str, Any]:
        """The whole picture's work, and its branches with one byte for each patch."""
        key = self._key(request)
        (subject, pipeline, _), plan = self._parts(*key), self._plans(*key)
        if not pipeline.runners:
            return {"work": 0, "shares": []}
        counts = np.bincount(plan.branches.ravel(), minlength=pipeline.runners[0].model.branches)
        return {
            "work": plan.cost,
            "shares": (counts / counts.sum()).tolist(),
            "branches": base64.b64encode(plan.branches.astype(np.uint8).tobytes()).decode(),
            "grid": Size.of_shape(plan.branches.shape),
            "patch": plan.patch,
            "source": subject.size,
        }

    def estimate(self, request: Request) -> dict[str, Any]:
        entry, time, words = self._key(request)
        # The strength hardly changes the speed, and each new upscaler would be timed again.
        subject, pipeline, _ = self._parts(entry, time, _without(words, "strength"))
        try:
            seconds = self._file_speeds(entry, pipeline.sizing.result, request.get("format"))
        except (ValueError, OSError):  # saving will say why, and the preview goes on
            return {"seconds": None}
        # A film's sample has been through a luma network, which is much slower on RGB.
        if not subject.rate or any(runner.model.channels > 1 for runner in pipeline.runners):
            seconds += pipeline.estimate_ms()[1] * self._plans(entry, time, words).cost / 1000
        return {"seconds": seconds * subject.frames}

    def _key(self, request: Request) -> tuple[Any, ...]:
        entry = self._library.entry(request["file"])
        words = _without(self._library.words(request.get("settings", {})), "format")
        return entry, float(request.get("time", 0)), words

    def _subject(self, entry: Entry, time: float) -> Subject:
        try:
            return self._subjects(entry, source_stamp(entry.path), time)
        except (ValueError, OSError) as error:
            raise ValueError(explain(entry.path, error)) from error

    def _parts(self, entry: Entry, time: float, words: Words) -> tuple[Subject, Pipeline, Dial]:
        dial = Dial(**parsed(_without(words, *(name for name, _ in words if name not in DIALS))))
        subject = self._subject(entry, time)
        return subject, subject.pipeline(self._upscalers(_without(words, *DIALS))), dial

    def _new_plan(self, *key: Any) -> Plan:
        subject, pipeline, dial = self._parts(*key)
        return subject.plan(pipeline, dial)

    def _file_speed(self, entry: Entry, size: Size, wanted: str | None) -> float:
        wanted = wanted or formats.result_format(entry.path, formats.identify(entry.path))
        subject, folder = self._subject(entry, 0), self._library.private
        return seconds_per_frame(entry.path, subject, size, formats.named_format(wanted), folder)

    def _new_upscaler(self, words: Words) -> Upscaler:
        options = parsed(words)
        name = options.get("model")
        if name is None or (name in SUITS and name not in FETCHED):
            return Upscaler(**options)
        options["model"] = self._models(name)
        upscaler = Upscaler(**options)
        upscaler.runner.name = Path(name).name
        return upscaler


def _without(words: Words, *names: str) -> Words:
    return tuple(pair for pair in words if pair[0] not in names)


def _piece(request: Request) -> tuple[Rectangle, int]:
    box, reduction = Rectangle(*map(int, request["box"])), int(request["reduction"])
    if box.size.area > LARGEST_REQUEST or reduction < 1:
        raise ValueError(f"a piece has up to {LARGEST_REQUEST:,} pixels, reduced by 1 or more")
    return box, reduction
