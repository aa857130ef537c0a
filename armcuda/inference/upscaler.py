"""The `Upscaler`: one model, ready to run on any image and any dial."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from armcuda.inference import images
from armcuda.inference.alpha import upscale_with_alpha, visible_colour
from armcuda.inference.compilation import never_traced
from armcuda.inference.dial import Dial
from armcuda.inference.engine import Engine, Route
from armcuda.inference.images import Image, Pixels
from armcuda.inference.placement import Placement, bring_back
from armcuda.inference.planning import Plan, Planner, Scores, Size
from armcuda.models.catalogue import DEFAULT_MODEL, ModelSource, open_model

if TYPE_CHECKING:
    from armcuda.inference.stream import Stream

Router = Callable[[Size, Callable[[], Scores]], Route]


class Upscaler:
    """Enlarges arrays and tensors. It holds no state between calls, and pickles.

    model: a shipped name, a model file, or an ARM authors' `.pth`.
    scale: 2, 3 or 4. By default 4 for a shipped name, and a file's own.
    rule: the table that routes, "mse" (the default, where the model has it) or "psnr".
    backend: "native", or "torch" for the reference, gradients and other devices.
    device: where to run. By default, where the image is.
    channels: the order of colour in and out, "rgb" or "bgr".
    threads: by default one in a DataLoader worker, else `OMP_NUM_THREADS`, else every core.
    """

    def __init__(
        self,
        model: ModelSource = DEFAULT_MODEL,
        scale: int | None = None,
        *,
        rule: str | None = None,
        backend: str = "native",
        device: Any = None,
        channels: str = "rgb",
        threads: int | None = None,
    ) -> None:
        if channels not in ("rgb", "bgr"):
            raise ValueError(f'channels must be "rgb" or "bgr", not {channels!r}')
        if threads is not None and not (isinstance(threads, Integral) and 0 < threads < 2**16):
            raise ValueError(f"threads must be a whole number from 1 to 65535, not {threads!r}")
        self.model = open_model(model, scale)
        self.planner = Planner(self.model, rule)
        self._bgr = channels == "bgr"
        self._placement = Placement(self.model, backend, device, threads)
        self._options = {
            "rule": rule,
            "backend": backend,
            "device": device,
            "channels": channels,
            "threads": threads,
        }

    @property
    def scale(self) -> int:
        return self.model.scale

    @property
    def rule(self) -> str:
        return self.planner.rule

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Upscaler, **self._options), (self.model,)

    def __repr__(self) -> str:
        return f"Upscaler({self.model.graph.backbone} x{self.scale}, rule={self.rule!r})"

    @never_traced
    def __call__(
        self,
        image: Pixels,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        out: Pixels | None = None,
        check: bool = True,
    ) -> Pixels:
        """The image enlarged, in its own kind, type and device. Give at most one dial.

        eta: how many runs of the full network one dB is worth, from 0 to `math.inf`.
        budget: the largest share of the full network's work to spend.
        branch: one branch everywhere; 0 interpolates and -1 is the widest.
        check: whether to refuse floats that are NaN or far outside [0, 1].
        """
        return self.run(image, partial(self.planner.route, Dial(eta, budget, branch)), out, check)

    @never_traced
    def plan(
        self,
        image: Pixels,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        check: bool = True,
    ) -> Plan:
        """The routing that a call with this dial would use."""
        dial = Dial(eta, budget, branch)
        images.check_input(image, self.scale)
        placed = self._placement.place(image)
        engine = self._placement.engine(placed)
        grids, costs = [], []
        for one in self._checked_images(engine, placed, check):
            colour = visible_colour(one, self.model) if one.has_alpha else one
            scores = partial(self._scores, engine, colour)
            grids.append(self.planner.branches(dial, one.size, scores))
            costs.append(self.planner.cost(grids[-1], one.size))
        if image.ndim < 4:
            return Plan(grids[0].astype(np.int64), self.model.patch, costs[0])
        shape = (len(grids), *self.planner.grid(image.shape[2:]))
        return Plan(np.array(grids, np.int64).reshape(shape), self.model.patch, np.array(costs))

    def stream(
        self,
        eta: float | None = None,
        *,
        budget: float | None = None,
        branch: int | None = None,
        deadline_ms: float | None = None,
    ) -> Stream:
        """A callable for the frames of one video, which keeps its routing steady."""
        from armcuda.inference.stream import Stream

        return Stream(self, Dial(eta, budget, branch, deadline_ms))

    def edge_scores(self, image: Pixels) -> Scores:
        """The score that routes each patch of one image."""
        images.check_input(image, self.scale)
        placed = self._placement.place(image)
        engine = self._placement.engine(placed)
        (one,) = self._checked_images(engine, placed, check=True)
        return self._scores(engine, visible_colour(one, self.model) if one.has_alpha else one)

    def device_for(self, image: Pixels) -> str:
        """Where this image would run."""
        return self._placement.device_for(image)

    def run(self, image: Pixels, router: Router, out: Pixels | None, check: bool) -> Pixels:
        """A call whose route comes from `router(size, scores)`, for streams and experiments."""
        images.check_input(image, self.scale)
        if out is not None:
            images.check_output(out, image, self.scale)
        self._placement.refuse_gradients(image, out)
        placed = self._placement.place(image)
        engine = self._placement.engine(placed)
        sources = self._checked_images(engine, placed, check)
        direct = out is not None and placed is image and not images.may_overlap(image, out)
        result = out if direct else images.new_output(placed, self.scale)
        for index, source in enumerate(sources):
            target = images.image_at(result, index, self._bgr)
            colour = visible_colour(source, self.model) if source.has_alpha else source
            route = router(source.size, partial(self._scores, engine, colour))
            if source.has_alpha:
                upscale_with_alpha(engine, source, colour, target, route)
            else:
                engine.upscale(colour, target, route)
        if direct and images.is_tensor(out):
            # Autograd must learn that the tensor changed behind its back.
            sys.modules["torch"].autograd.graph.increment_version(out)
        return out if direct else bring_back(result, image, out)

    def _checked_images(self, engine: Engine, placed: Pixels, check: bool) -> list[Image]:
        count = len(placed) if placed.ndim == 4 else 1
        views = [images.image_at(placed, index, self._bgr) for index in range(count)]
        for view in views:
            if check and view.holds_floats:
                images.check_range(*engine.value_range(view))
        return views

    def _scores(self, engine: Engine, image: Image) -> Scores:
        tables = self.planner.tables
        return engine.edge_scores(image, tables.patch, tables.operator)
