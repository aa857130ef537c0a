"""One pass of one model over one image: plan each of its layers, and run the engine on it."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from armcuda import progress
from armcuda.engines.engine import UNCHANGED, ByPatch, Engine, Route, patch_grid
from armcuda.engines.placement import Placement
from armcuda.images.alpha import Alpha
from armcuda.images.copying import copy_pixels
from armcuda.images.layers import COLOUR, Layer, split_layers
from armcuda.images.tiles import Window, read_window
from armcuda.images.views import INTERPOLATION_RADIUS, Image, device_of, image_at
from armcuda.models.any_model import AnyModel
from armcuda.routing.deadline import start_timer
from armcuda.routing.dial import Dial
from armcuda.routing.history import LayerHistory
from armcuda.routing.planner import Branches, Planner
from armcuda.routing.reuse import with_surroundings

# A timed sample takes the network about this many multiply-adds, within these sides.
SAMPLE_WORK, SAMPLE_SIDES, TIMINGS = 4e9, (32, 256), 3


@dataclass(frozen=True)
class Routing:
    """All that decides the branches of one pass."""

    dial: Dial
    branches: Branches | None = None  # for the colour, in place of the dial's
    history: dict[str, LayerHistory] | None = None  # of a stream, by layer
    reuse: bool = False  # whether what has not changed is taken from the history
    needed: Window | None = None  # the input pixels whose result is used, if not all


class Runner:
    """A model, its planner, and its engine for each device that has been used."""

    def __init__(
        self,
        name: str,
        model: AnyModel,
        placement: Placement,
        rule: str | None,
        strength: float,
        most_branches: int = 0,
    ) -> None:
        self.name, self.model, self.placement, self.strength = name, model, placement, strength
        self.planner = Planner(model, rule, most_branches, placement.threads)
        self.engines: dict[str, Engine] = {}

    def describe(self) -> str:
        model, runtime = self.model, self.placement.runtime()
        if runtime == "native":
            return f"{self.name} x{model.scale}"
        network = "" if model.architecture == self.name else f"{model.architecture} "
        return f"{self.name} x{model.scale} ({network}on {model.runtime_name(runtime)})"

    def engine(self, image: Image) -> Engine:
        device = device_of(image.pixels)
        if device not in self.engines:
            made = self.placement.new_engine(self.model, device, self.strength)
            self.engines.setdefault(device, made)  # another thread may have been quicker
        return self.engines[device]

    def halo(self, image: Image) -> int:
        """The context that a part of such an image needs, in whole patches to keep its routing."""
        reach, patch = self.model.reach, self.model.patch
        # A hidden pixel in reach takes its colour from a visible one, further away again.
        reach = 2 * reach + 2 * INTERPOLATION_RADIUS if image.has_alpha else reach
        return -(-reach // patch) * patch

    def routed_part(self, image: Image) -> Image:
        """What the colour's edge scores are taken from."""
        return Alpha(image).visible_colour(self.model.reach) if image.has_alpha else image

    def run(
        self, source: Image, target: Image, routing: Routing, wrap: bool, detect_grey: bool
    ) -> None:
        model, engine, threads = self.model, self.engine(source), self.placement.thread_count
        halo, result = self.halo(source) if wrap else 0, target
        if wrap:
            source = read_window(source, *(range(-halo, side + halo) for side in source.shape))
            target = source.blank(source.size.scaled(model.scale))
        with split_layers(source, target, model.patch, model.reach, detect_grey, threads) as layers:
            for index, layer in enumerate(layers):
                history = self._history(routing, layer)
                route = self._route(layer, routing, history, halo)
                work = nullcontext((layer.target, route))
                with (
                    history.frame(layer, route, routing.reuse) if history else work as (out, left),
                    progress.part(index / len(layers), (index + 1) / len(layers)),
                ):
                    if not isinstance(left, ByPatch) or left.branches.min() != UNCHANGED:
                        engine.upscale(layer.source, out, left)
        if wrap:
            copy_pixels(_without_border(target, halo * model.scale), result, threads)

    @cached_property
    def ms_per_pixel(self) -> tuple[float, float]:
        """Of interpolation and of the widest branch, timed once on a small sample."""
        work = self.model.multiply_adds(self.model.branches - 1)
        side = int(np.clip(math.sqrt(SAMPLE_WORK / max(work, 1)), *SAMPLE_SIDES))
        sample = np.tile(np.array([100, 128, 150], np.uint8), (side, side, 1))
        source = image_at(self.placement.place(sample), 0, bgr=False)
        target = source.blank(source.size.scaled(self.model.scale))

        def timed(branch: int) -> float:
            elapsed_ms = start_timer(device_of(source.pixels))
            with progress.part(0, 0):
                self.run(source, target, Routing(Dial(branch=branch)), False, False)
            return elapsed_ms() / side**2

        return min(map(timed, [0] * TIMINGS)), min(map(timed, [-1] * TIMINGS))

    def _history(self, routing: Routing, layer: Layer) -> LayerHistory | None:
        if routing.history is None:
            return None
        if layer.name not in routing.history:
            routing.history[layer.name] = LayerHistory(self.planner, self.placement.thread_count)
        return routing.history[layer.name]

    def _route(
        self, layer: Layer, routing: Routing, history: LayerHistory | None, halo: int
    ) -> Route:
        """`halo` pixels around the layer are only context."""
        inner, patch = _without_border(layer.source, halo), self.model.patch
        if routing.branches is not None and layer.name == COLOUR:
            branches = routing.branches
        elif history:
            branches = history.steady.branches(routing.dial, inner)
        elif halo or layer.needed is not None or routing.needed:
            branches = self.planner.branches(routing.dial, inner)
        else:
            return self.planner.route(routing.dial, inner)
        if halo:
            branches = np.pad(branches, halo // patch, constant_values=UNCHANGED)
        if layer.needed is not None:
            branches = np.where(layer.needed, branches, np.uint8(UNCHANGED))
        if routing.needed:
            used = np.zeros(patch_grid(inner.shape, patch), np.bool_)
            used[*(slice(s.start // patch, -(-s.stop // patch)) for s in routing.needed)] = True
            branches = np.where(with_surroundings(used, self.model), branches, np.uint8(UNCHANGED))
        return ByPatch(branches)


def _without_border(image: Image, border: int) -> Image:
    return Image(image.pixels[border:-border, border:-border], image.bgr) if border else image
