"""Passes one file's frames through a pipeline."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from armcuda import progress
from armcuda.files.branch_map import tinted
from armcuda.files.settings import Settings
from armcuda.images.adapters import is_frame
from armcuda.images.views import Pixels
from armcuda.pipeline import Pipeline
from armcuda.stream import Stream

LARGE_NETWORK = 2_000_000  # parameters
Enlarge = Callable[[Any], Any]  # takes an array or an av.VideoFrame


def engine_lock(settings: Settings) -> AbstractContextManager[Any]:
    """Pictures share the CPU engine's threads, but take turns where that would not work.

    That is on a GPU, under a deadline, and in a network whose scratch memory is large.
    """
    models = [runner.model for runner in settings.upscaler.runners]
    small = all(each.runtime == "native" and each.parameters < LARGE_NETWORK for each in models)
    on_cpu = settings.device in (None, "cpu") and settings.backend in (None, "native")
    return nullcontext() if small and on_cpu and settings.deadline_ms is None else threading.Lock()


class Enlarger:
    """Serves one file. It keeps the map of the first pixels that it sees, if one is wanted."""

    def __init__(
        self,
        settings: Settings,
        on_frame: Callable[[], object],
        check_stop: Callable[[], object] = lambda: None,
        lock: AbstractContextManager[Any] | None = None,
    ) -> None:
        self._settings, self._on_frame, self._lock = settings, on_frame, lock or nullcontext()
        self.check_stop = check_stop
        self.branch_map: Pixels | None = None

    def frame_done(self) -> None:
        self._on_frame()
        self.check_stop()

    def bands(self, pipeline: Pipeline, pixels: Pixels) -> Generator[Pixels, None, None]:
        """A still picture's result from top to bottom. It makes no map."""
        with self._lock:
            yield from pipeline.bands(pixels, self._settings.dial)

    def start(self, pipeline: Pipeline, moving: bool) -> Enlarge:
        """If `moving`, the function remembers the last frame, and progress counts whole frames."""
        dial = self._settings.dial
        stream = Stream(lambda _frame: pipeline, dial)

        def enlarge(pixels: Any) -> Any:
            with self._lock:
                self.check_stop()
                if moving:
                    with progress.observed(lambda _share: self.check_stop()):
                        result = stream(pixels)
                else:
                    result = pipeline(pixels, dial)
            if self._settings.map and self.branch_map is None:
                plan = stream.plan or pipeline.plan(pixels, dial)
                branches = pipeline.runners[0].model.branches if pipeline.runners else 0
                shown = result.to_ndarray(format="rgb24") if is_frame(result) else result
                self.branch_map = tinted(shown, plan, pipeline.sizing.source, branches)
            return result

        return enlarge
