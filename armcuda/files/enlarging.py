"""The models of one run, and what passes a file's frames through them."""

from __future__ import annotations

import hashlib
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from fractions import Fraction
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from armcuda.files.branch_map import tinted
from armcuda.files.settings import Settings
from armcuda.inference.defaults import Content
from armcuda.inference.images import Pixels
from armcuda.inference.sizing import Size, Sizing, show_size
from armcuda.inference.upscaler import Upscaler
from armcuda.models.catalogue import DEFAULT_MODEL, DEFAULT_SCALE, open_model, shipped_models
from armcuda.models.model import Model

LOSSY_MODEL = "plain-lossy"
SAMPLE_SIDE, DEADLINE_AIM = 256, 0.8
Enlarge = Callable[..., Pixels]  # (pixels, out=None)


class Models:
    """Opens the models that the settings allow, so that a wrong one fails before any file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        chosen = settings.model
        self._sources = (DEFAULT_MODEL, LOSSY_MODEL) if chosen is None else (chosen, chosen)
        shipped = shipped_models().get(name) if isinstance(name := self._sources[0], str) else None
        scales: list[int | None] = [settings.scale and int(settings.scale)]
        if shipped and settings.scale is None:
            scales = [*shipped] if settings.size else [DEFAULT_SCALE]
        self._upscalers: dict[tuple[bool, int], Upscaler] = {}
        for lossy, source in enumerate(self._sources):
            for scale in scales:
                model = open_model(source, scale)
                self._upscalers[bool(lossy), model.scale] = Upscaler(
                    model, rule=settings.rule, device=settings.device, threads=settings.threads
                )
        for upscaler in self._upscalers.values():  # does each take this dial?
            upscaler.planner.route(settings.dial, (1, 1), lambda: np.zeros((1, 1), np.int32))
        self.scales = sorted({scale for _, scale in self._upscalers})
        self._speeds: dict[Upscaler, tuple[float, float]] = {}
        self.turn = threading.Lock()  # one picture at a time has the cores or the GPU
        self.stopping = threading.Event()

    @property
    def tag(self) -> str:
        """What sets a result's name apart from its input's."""
        return show_size(self.settings.size) if self.settings.size else f"x{self.scales[0]}"

    @cached_property
    def digest(self) -> str:
        """Changes when any weight or table does."""
        digest = hashlib.sha256()
        for upscaler in self._upscalers.values():
            model = upscaler.model
            tables = vars(model.tables) if model.tables else {}
            routing = {name: value for name, value in tables.items() if name != "quality"}
            digest.update(repr((model.graph.to_dict(), model.context, routing)).encode())
            for _, array in sorted((model.weights | tables.get("quality", {})).items()):
                digest.update(array.tobytes())
        return digest.hexdigest()

    def sizing(
        self,
        source: Size,
        content: Content,
        aspect: Fraction = Fraction(1),
        multiple: int = 1,
        on_its_side: bool = False,
    ) -> Sizing:
        return self.settings.target.sizing(source, self.scales, aspect, multiple, on_its_side)

    def passes(self, sizing: Sizing, lossy: bool | Content) -> list[Upscaler]:
        """Only the first pass sees the marks of compression."""
        return [
            self._upscalers[lossy not in (False, Content.CLEAN) and not n, scale]
            for n, scale in enumerate(sizing.scales)
        ]

    def still_in_time(
        self, upscaler: Upscaler, deadline_ms: float, pixels: Pixels, out: Pixels | None
    ) -> Pixels:
        """A stream learns from earlier frames. A still has none, so a small sample is timed."""
        if upscaler not in self._speeds:
            self._speeds[upscaler] = _fastest_ms(upscaler, 0), _fastest_ms(upscaler, -1)
        samples = pixels.shape[0] * pixels.shape[1] / SAMPLE_SIDE**2
        least, most = (samples * time for time in self._speeds[upscaler])
        if least > deadline_ms:
            warnings.warn("not even interpolation meets the deadline: interpolating", stacklevel=1)
        budget = (DEADLINE_AIM * deadline_ms - least) / max(most - least, 1e-9)
        return upscaler(pixels, budget=min(max(budget, 0), 1), out=out)

    def describe(self, sizing: Sizing, lossy: bool | Content) -> str:
        steps = []
        for number, scale in enumerate(sizing.scales):
            source = self._sources[lossy not in (False, Content.CLEAN) and not number]
            steps.append(
                f"{source.graph.backbone if isinstance(source, Model) else source} x{scale}"
            )
        if not steps:
            return "no model, as it is large enough"
        return ", then ".join([*steps, *["reduced"] * (sizing.result != sizing.enlarged)])


class Enlarger:
    """Serves one file. It keeps the map of the first pixels that it sees, if one is wanted."""

    def __init__(
        self, models: Models, lossy: bool | Content, on_frame: Callable[[], object]
    ) -> None:
        self._models, self._lossy, self._on_frame = models, lossy, on_frame
        self.branch_map: Pixels | None = None

    def frame_done(self) -> None:
        self._on_frame()
        self.check_stop()

    def check_stop(self) -> None:
        if self._models.stopping.is_set():
            raise CancelledError

    def start(self, sizing: Sizing, moving: bool) -> Enlarge:
        """A function from pixels to their enlargement. If `moving`, it remembers the last."""
        dial = self._models.settings.dial
        fixed: dict[str, Any] = {"eta": dial.eta, "budget": dial.budget, "branch": dial.branch}
        upscalers = self._models.passes(sizing, self._lossy)
        areas = [1]
        for scale in sizing.scales[:-1]:
            areas.append(areas[-1] * scale**2)
        steps: list[Enlarge] = []
        for upscaler, area in zip(upscalers, areas, strict=False):
            if dial.deadline_ms is not None:
                allowed = dial.deadline_ms * area / sum(areas)
                still = partial(self._models.still_in_time, upscaler, allowed)
                steps.append(upscaler.stream(deadline_ms=allowed) if moving else still)
            else:
                steps.append(upscaler.stream(**fixed) if moving else partial(upscaler, **fixed))

        def enlarge(pixels: Pixels, out: Pixels | None = None) -> Pixels:
            result = pixels
            with self._models.turn:
                for step in steps:
                    self.check_stop()
                    result = step(result, out=out if step is steps[-1] else None)
            if self._models.settings.map and self.branch_map is None:
                self.branch_map = tinted(pixels, result, upscalers[:1], fixed)
            return result

        return enlarge


def _fastest_ms(upscaler: Upscaler, branch: int) -> float:
    sample, times = np.full((SAMPLE_SIDE, SAMPLE_SIDE, 3), 128, np.uint8), []
    for _ in range(3):
        start = perf_counter()
        upscaler(sample, branch=branch)
        times.append(perf_counter() - start)
    return 1000 * min(times)
