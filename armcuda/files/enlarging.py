"""The models of one run, and what passes a file's frames through them."""

from __future__ import annotations

import hashlib
import operator
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import nullcontext
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from armcuda import kinds
from armcuda.chain import Chain
from armcuda.engines.placement import Placement
from armcuda.files.branch_map import tinted
from armcuda.files.settings import Settings
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.images.views import Pixels
from armcuda.model_set import ModelSet
from armcuda.models.defaults import Content
from armcuda.networks.costs import parameter_count
from armcuda.routing.dial import Dial
from armcuda.still_deadline import StillDeadline
from armcuda.stream import Stream

LARGE_NETWORK = 2_000_000  # parameters
Enlarge = Callable[..., Any]  # (an array or an av.VideoFrame, out=None)


class Models:
    """Opens the models that the settings allow, so that a wrong one fails before any file."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        placement = Placement("native", settings.device, settings.threads, settings.precision)
        self._set = ModelSet(settings.model, placement, settings.rule, settings.strength)
        self._target = self._set.with_default_scale(settings.target)
        self._runners = self._set.runners(self._target, list(Content))
        for runner in self._set.runners(self._target, [Content.CLEAN]):  # do they take this dial?
            runner.planner.route(settings.dial, (1, 1), lambda: np.zeros((1, 1), np.int32))
        # Pictures share the CPU engine's threads. They take turns on a GPU, under a deadline, which
        # counts on the whole machine, and in a network whose scratch memory is large.
        small = all(parameter_count(each.model.graph) < LARGE_NETWORK for each in self._runners)
        shared = small and settings.deadline_ms is None and settings.device in (None, "cpu")
        self.engine_lock = nullcontext() if shared else threading.Lock()
        deadline = settings.deadline_ms
        self._still_deadline = None if deadline is None else StillDeadline(deadline)
        self.stopping = threading.Event()

    @property
    def tag(self) -> str:
        """What sets a result's name apart from its input's."""
        return self._target.tag

    @cached_property
    def digest(self) -> str:
        """Changes when the scale or any weight or table does."""
        models_tell = {runner.model.scale for runner in self._runners} == {self._target.scale}
        digest = hashlib.sha256(b"" if models_tell else self.tag.encode())
        for runner in self._runners:
            model = runner.model
            tables = vars(model.tables) if model.tables else {}
            routing = {name: value for name, value in tables.items() if name != "quality"}
            digest.update(repr((model.graph.to_dict(), model.context, routing)).encode())
            for _, array in sorted((model.weights | tables.get("quality", {})).items()):
                digest.update(array.tobytes())
            digest.update(b"" if model.peaks is None else model.peaks.tobytes())
        return digest.hexdigest()

    def sizing(
        self,
        source: Size,
        content: Content,
        aspect: Fraction = Fraction(1),
        multiple: int = 1,
        on_its_side: bool = False,
    ) -> Sizing:
        """The last three arguments are those of `Target.sizing`."""
        return self._set.sizing(source, content, self._target, aspect, multiple, on_its_side)

    def chain(self, sizing: Sizing, content: Content) -> Chain:
        return self._set.chain(sizing, content, self.settings.wrap)

    def dial_for_still(self, chain: Chain) -> Dial:
        return self._still_deadline.dial(chain) if self._still_deadline else self.settings.dial

    def describe(self, sizing: Sizing, content: Content) -> str:
        passes = zip(self._set.names(sizing, content), sizing.scales, strict=True)
        steps = [f"{name} x{scale}" for name, scale in passes]
        if not steps:
            return "no model, as it is large enough"
        reduced = any(map(operator.lt, sizing.result, sizing.enlarged))
        return ", then ".join([*steps, *["reduced"] * reduced])


class Enlarger:
    """Serves one file. It keeps the map of the first pixels that it sees, if one is wanted."""

    def __init__(self, models: Models, content: Content, on_frame: Callable[[], object]) -> None:
        self._models, self._content, self._on_frame = models, content, on_frame
        self.branch_map: Pixels | None = None

    def frame_done(self) -> None:
        self._on_frame()
        self.check_stop()

    def check_stop(self) -> None:
        if self._models.stopping.is_set():
            raise CancelledError

    def start(self, sizing: Sizing, moving: bool) -> Enlarge:
        """A function that takes pixels to `sizing.result`. If `moving`, it remembers the last."""
        chain, settings = self._models.chain(sizing, self._content), self._models.settings
        stream = Stream(lambda *_: chain, settings.dial)

        def enlarge(pixels: Any, out: Pixels | None = None) -> Any:
            with self._models.engine_lock:
                self.check_stop()
                if moving:
                    result = stream(pixels, out=out)
                else:
                    painters = chain.painters(self._models.dial_for_still(chain))
                    result = kinds.enlarge(pixels, chain, painters, out)
            if settings.map and self.branch_map is None:
                plan = stream.plan or kinds.plan(pixels, chain, settings.dial)
                branches = chain.runners[0].model.graph.branches if chain.runners else 0
                shown = result.to_ndarray(format="rgb24") if kinds.is_frame(result) else result
                self.branch_map = tinted(shown, plan, sizing.source, branches)
            return result

        return enlarge
