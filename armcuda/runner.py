"""One pass of one model over one image, with all that lies around the engine's call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from armcuda import _cpu
from armcuda.engines.engine import UNCHANGED, ByPatch, Engine, Route, branch_of_patch
from armcuda.engines.placement import Placement
from armcuda.images.alpha import Alpha
from armcuda.images.views import (
    INTERPOLATION_RADIUS,
    Image,
    Shape,
    allows_shortcuts,
    array_library,
    device_of,
    empty_like,
    gatherable,
    has_equal_channels,
)
from armcuda.models.model import Model
from armcuda.networks.costs import receptive_radius
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Branches, Planner, Scores

FAINT_REACH = 16  # pixels beyond its context in which ESRGAN still moves a result by a level

Router = Callable[[Shape, Callable[[], Scores]], Route]
Patches = NDArray[np.bool_]  # [rows, columns]


class Painter:
    """Routes the patches of an image and has an engine make them. A stream's has a memory."""

    remembers = False

    def __init__(self, router: Router) -> None:
        self.route = router

    @property
    def for_alpha(self) -> Painter:
        return self

    def paint(self, engine: Engine, source: Image, target: Image, route: Route) -> None:
        engine.upscale(source, target, route)


class Runner:
    """A model, its planner, and its engine for each device that has been used."""

    def __init__(
        self,
        model: Model,
        placement: Placement,
        rule: str | None,
        strength: float,
        most_branches: int = 0,
    ) -> None:
        self.model, self.placement, self.strength = model, placement, strength
        self.planner = Planner(model, rule, most_branches)
        self.engines: dict[str, Engine] = {}
        radius = receptive_radius(model.graph)
        self.cuts_context = model.context < radius
        # How many input pixels beyond a patch its result depends on. Inside a region a deep
        # network sees further than its context, though ever more faintly.
        self.reach = max(min(radius, model.context + FAINT_REACH), INTERPOLATION_RADIUS)

    def engine(self, image: Image) -> Engine:
        device = device_of(image.pixels)
        if device not in self.engines:
            made = self.placement.new_engine(self.model, device, self.strength)
            self.engines.setdefault(device, made)  # another thread may have been quicker
        return self.engines[device]

    def margin(self, image: Image) -> int:
        """The context that a part of such an image needs, in whole patches to keep its routing."""
        # A hidden pixel in reach takes its colour from a visible one, further away again.
        reach = 2 * self.reach + 2 * INTERPOLATION_RADIUS if image.has_alpha else self.reach
        return -(-reach // self.model.patch) * self.model.patch

    def painter(self, dial: Dial) -> Painter:
        return Painter(partial(self.planner.route, dial))

    def scores(self, image: Image) -> Scores:
        colour = Alpha(image).visible_colour(self.reach) if image.has_alpha else image
        tables = self.planner.tables
        return self.engine(image).edge_scores(colour, tables.patch, tables.operator)

    def planned(self, image: Image, dial: Dial) -> Branches:
        return self.planner.branches(dial, image.shape, partial(self.scores, image))

    def run(
        self, source: Image, target: Image, painter: Painter, wrap: bool, find_grey: bool
    ) -> None:
        """`find_grey` allows a look at the values, for which a GPU would have to be waited for."""
        if not wrap:
            _Pass(self, painter, 0, find_grey).run(source, target)
            return
        margin, scale = self.margin(source), self.model.scale
        padded = _wrapped(source, margin)
        height, width = padded.shape
        large = Image(empty_like(padded.pixels, height * scale, width * scale), target.bgr)
        _Pass(self, painter, margin, find_grey).run(padded, large)
        self.copy(_inner(large, margin * scale), target)

    def copy(self, source: Image, target: Image) -> None:
        if self.placement.backend == "native" and device_of(target.pixels) == "cpu":
            _cpu.copy_image(source.unordered(), target.unordered(), self.placement.thread_count)
        else:
            target.pixels.copy_(source.pixels)


@dataclass(frozen=True)
class _Pass:
    runner: Runner
    painter: Painter
    margin: int  # pixels around the image that are only context
    find_grey: bool

    def run(self, source: Image, target: Image) -> None:
        if not source.has_alpha:
            self._paint_colour(source, target, None)
            return
        runner, alpha = self.runner, Alpha(source)
        visible, colour = alpha.visible_colour(runner.reach), target.pixels[:, :, :-1]
        in_view = alpha.patches_in_view(runner.model.patch)
        self._paint_colour(visible, Image(colour, target.bgr), in_view)
        alpha.put_back_hidden_colour(runner.engine(source), target)
        if not alpha.is_uniform:
            edges = alpha.patches_with_edges(runner.model.patch)
            self._paint(self.painter.for_alpha, alpha.plane, Image(target.pixels[:, :, -1:]), edges)
        alpha.keep_flat_areas(target)

    def _paint_colour(self, source: Image, target: Image, needed: Patches | None) -> None:
        if not (self.find_grey and allows_shortcuts(source.pixels) and has_equal_channels(source)):
            self._paint(self.painter, source, target, needed)
            return
        grey, *others = (Image(target.pixels[:, :, index : index + 1]) for index in range(3))
        self._paint(self.painter, Image(source.pixels[:, :, :1]), grey, needed)
        for channel in others:
            self.runner.copy(grey, channel)

    def _paint(
        self, painter: Painter, source: Image, target: Image, needed: Patches | None
    ) -> None:
        model, inner = self.runner.model, _inner(source, self.margin) if self.margin else source
        scores = partial(self.runner.scores, inner)
        route = painter.route(inner.shape, scores)
        if self.margin or needed is not None:
            branches = branch_of_patch(route, model, inner.shape, lambda *_: scores())
            branches = np.pad(branches, self.margin // model.patch, constant_values=UNCHANGED)
            if needed is not None:
                branches[~needed] = UNCHANGED
            route = ByPatch(branches)
        painter.paint(self.runner.engine(source), source, target, route)


def _wrapped(image: Image, margin: int) -> Image:
    pixels, xp = gatherable(image.pixels), array_library(image.pixels)
    rows, columns = (
        xp.arange(-margin, side + margin, device=pixels.device) % side for side in image.shape
    )
    padded = pixels[rows[:, None], columns]
    same_type = padded.dtype == image.pixels.dtype
    return Image(padded if same_type else padded.view(image.pixels.dtype), image.bgr)


def _inner(image: Image, margin: int) -> Image:
    return Image(image.pixels[margin:-margin, margin:-margin], image.bgr)
