"""One pass of one model over one image, with all that lies around the engine's call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from armcuda.inference.alpha import Alpha
from armcuda.inference.dial import Dial
from armcuda.inference.engine import ByPatch, Engine, Route, branch_of_patch
from armcuda.inference.images import (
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
from armcuda.inference.placement import Placement
from armcuda.inference.planning import Branches, Planner, Scores
from armcuda.models.model import Model
from armcuda.networks.costs import receptive_radius

Router = Callable[[Shape, Callable[[], Scores]], Route]


class Painter:
    """Routes the patches of an image and has an engine make them. A stream's has a memory."""

    def __init__(self, route: Router) -> None:
        self.route = route

    @property
    def for_alpha(self) -> Painter:
        return self

    def paint(self, engine: Engine, source: Image, target: Image, route: Route) -> None:
        engine.upscale(source, target, route)


class Runner:
    """A model, its planner, and its engine for each device that has been used."""

    def __init__(
        self, model: Model, placement: Placement, rule: str | None, strength: float
    ) -> None:
        self.model, self.placement, self.strength = model, placement, strength
        self.planner = Planner(model, rule)
        self.engines: dict[str, Engine] = {}

    @cached_property
    def reach(self) -> int:
        """How many input pixels beyond a patch its result depends on."""
        return max(receptive_radius(self.model.graph), INTERPOLATION_RADIUS)

    def engine(self, image: Image) -> Engine:
        device = device_of(image.pixels)
        if device not in self.engines:
            made = self.placement.new_engine(self.model, device, self.strength)
            self.engines.setdefault(device, made)  # another thread may have been quicker
        return self.engines[device]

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
            self._run(source, target, painter, 0, find_grey)
            return
        # A hidden pixel in reach takes its colour from a visible one, further away again.
        reach = 2 * self.reach + 2 * INTERPOLATION_RADIUS if source.has_alpha else self.reach
        # Whole patches, so that the routing is that of the image alone.
        margin, scale = -(-reach // self.model.patch) * self.model.patch, self.model.scale
        padded = _wrapped(source, margin)
        height, width = padded.shape
        large = Image(empty_like(padded.pixels, height * scale, width * scale), target.bgr)
        self._run(padded, large, painter, margin, find_grey)
        target.pixels[...] = _inner(large, margin * scale).pixels

    def _run(
        self, source: Image, target: Image, painter: Painter, margin: int, find_grey: bool
    ) -> None:
        if not source.has_alpha:
            self._run_colour(source, target, painter, margin, find_grey)
            return
        alpha, engine = Alpha(source), self.engine(source)
        colour = Image(target.pixels[:, :, :-1], target.bgr)
        self._run_colour(alpha.visible_colour(self.reach), colour, painter, margin, find_grey)
        alpha.put_back_hidden_colour(engine, target)
        if not alpha.is_uniform:
            route = self._route(painter.for_alpha, alpha.plane, margin)
            if (edges := alpha.patches_with_edges(self.model.patch)) is not None:
                route = ByPatch(self._branches(route, alpha.plane) * edges)
            painter.for_alpha.paint(engine, alpha.plane, Image(target.pixels[:, :, -1:]), route)
        alpha.keep_flat_areas(target)

    def _run_colour(
        self, source: Image, target: Image, painter: Painter, margin: int, find_grey: bool
    ) -> None:
        if find_grey and allows_shortcuts(source.pixels) and has_equal_channels(source):
            grey = target.pixels[:, :, :1]
            self._run_colour(Image(source.pixels[:, :, :1]), Image(grey), painter, margin, False)
            for channel in (1, 2):
                target.pixels[:, :, channel] = grey[:, :, 0]
        else:
            painter.paint(self.engine(source), source, target, self._route(painter, source, margin))

    def _route(self, painter: Painter, image: Image, margin: int) -> Route:
        """A margin is only context, so it gets the cheapest branch."""
        inner = _inner(image, margin) if margin else image
        route = painter.route(inner.shape, partial(self.scores, inner))
        if margin:
            return ByPatch(np.pad(self._branches(route, inner), margin // self.model.patch))
        return route

    def _branches(self, route: Route, image: Image) -> Branches:
        return branch_of_patch(route, self.model, image.shape, lambda *_: self.scores(image))


def _wrapped(image: Image, margin: int) -> Image:
    pixels, xp = gatherable(image.pixels), array_library(image.pixels)
    rows, columns = (
        xp.arange(-margin, side + margin, device=pixels.device) % side for side in image.shape
    )
    padded = pixels[rows][:, columns]
    same_type = padded.dtype == image.pixels.dtype
    return Image(padded if same_type else padded.view(image.pixels.dtype), image.bgr)


def _inner(image: Image, margin: int) -> Image:
    return Image(image.pixels[margin:-margin, margin:-margin], image.bgr)
