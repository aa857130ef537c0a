"""A call from end to end: adapt the image, plan and run each pass, resize, and give it back."""

from __future__ import annotations

import operator
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from armcuda import progress
from armcuda.engines.engine import patch_grid
from armcuda.engines.placement import as_array, bring_back
from armcuda.images import views
from armcuda.images.adapters import Adapter, AnyImage, adapter_for
from armcuda.images.copying import check_values
from armcuda.images.lanczos import resize
from armcuda.images.tiles import Rectangle
from armcuda.images.views import Image, Part, Pixels
from armcuda.models.any_model import UNCALIBRATED_PATCH
from armcuda.passes import Passes
from armcuda.regions import band_boxes, may_be_grey, run_bands, run_tile
from armcuda.routing.deadline import affordable_budget, rate_of
from armcuda.routing.dial import Dial
from armcuda.routing.history import History
from armcuda.routing.planner import Branches, Plan
from armcuda.runner import Routing
from armcuda.side_by_side import run_side_by_side

# Threads that share an image of this size mostly wait for each other.
SMALL_IMAGE_PIXELS, PIECES_A_THREAD = 160 * 160, 8


@dataclass(frozen=True)
class Pipeline(Passes):
    """For images of one size, of any kind."""

    bgr: bool = False
    reason: str = ""  # why it has these models, if the user named none

    def __call__(
        self,
        image: AnyImage,
        dial: Dial,
        out: AnyImage | None = None,
        check: bool = True,
        *,
        branches: Branches | None = None,
        history: History | None = None,
        reuse: bool = False,
    ) -> AnyImage:
        """The image enlarged, in its own kind.

        branches: those of the first pass, in place of what the dial would choose.
        history: of a stream. With `reuse`, patches that have not changed are taken from it.
        """
        routings = self._routings(dial, branches, history, reuse)
        adapter = history.adapter if history else self.adapter(image)
        with adapter.split(image, out) as parts:
            enlarged = []
            for index, part in enumerate(parts):
                with progress.part(index / len(parts), (index + 1) / len(parts)):
                    enlarged.append(self._enlarge(part, routings, check))
        result: AnyImage = adapter.join(enlarged)
        return result

    def adapter(self, like: Any) -> Adapter:
        channels = max((runner.model.channels for runner in self.runners), default=0)
        threads = self.placement.thread_count
        return adapter_for(like, self.sizing, channels, self.bgr, self.wrap, threads)

    def plan(self, image: Any, dial: Dial, check: bool = True) -> Plan:
        """Of the first pass."""
        shape, sources = self.sizing.source.shape, self.network_inputs(image, check)
        patch = self.runners[0].model.patch if self.runners else UNCALIBRATED_PATCH
        branches = np.zeros((len(sources), *patch_grid(shape, patch)), np.int64)
        costs = np.zeros(len(sources))
        for runner in self.runners[:1]:
            for index, source in enumerate(sources):
                branches[index] = planned = runner.planner.branches(
                    dial, runner.routed_part(source)
                )
                costs[index] = runner.planner.cost(planned, shape)
        if getattr(image, "ndim", None) == 4:
            return Plan(branches, patch, costs)
        return Plan(branches[0], patch, float(costs[0]))

    def network_inputs(self, image: Any, check: bool = True) -> list[Image]:
        """What the first network gets: one image, or each of a batch."""
        part = self.adapter(image).first_part(image)
        return _checked_views(self.placement.place(part.pixels), part.bgr, check)

    def region(
        self, pixels: Pixels, box: Rectangle, dial: Dial, plan: Plan | None = None
    ) -> Pixels:
        """A rectangle of an `(H, W, C)` array's result, made from only the input that it needs.

        `plan` is the whole picture's for this dial. It saves working that out for each region.
        """
        branches = (plan or self.plan(pixels, dial)).branches.astype(np.uint8)
        source = views.image_at(self.placement.place(pixels), 0, self.bgr)
        routings = self._routings(dial, branches)
        return as_array(run_tile(self, source, box, routings, may_be_grey(source)).pixels)

    def bands(self, pixels: Pixels, dial: Dial) -> Iterator[Pixels]:
        """An `(H, W, C)` array's result from top to bottom, so that it is never held whole."""
        (source,) = self.network_inputs(pixels)
        if len(boxes := band_boxes(self, source)) == 1:
            yield self(pixels, dial)
        else:
            for band in run_bands(self, source, boxes, self._routings(dial)):
                yield as_array(band.pixels)

    def estimate_ms(self) -> tuple[float, float]:
        """The time of interpolation, and what the widest branch adds, from small timed samples."""
        floor = rate = 0.0
        for runner, area in zip(self.runners, self.sizing.input_areas, strict=False):
            interpolation, network = runner.ms_per_pixel
            floor += area * interpolation
            rate += area * rate_of(1, network, interpolation)
        return floor, rate

    def describe(self) -> str:
        sizing = self.sizing
        if not sizing.scales:
            return "no model, as it is large enough"
        steps = [runner.describe() for runner in self.runners]
        steps = steps or [f"nearest x{scale}" for scale in sizing.scales]
        if any(map(operator.lt, sizing.result, sizing.enlarged)):
            steps.append("reduced")
        elif sizing.result != sizing.enlarged:
            steps.append("Lanczos")
        return ", then ".join(steps) + (f" ({self.reason})" if self.reason else "")

    def _routings(
        self,
        dial: Dial,
        branches: Branches | None = None,
        history: History | None = None,
        reuse: bool = False,
    ) -> list[Routing]:
        dial = dial if dial.deadline_ms is None else self._dial_within(dial.deadline_ms)
        pasts = history.passes if history else [None] * len(self.runners)
        return [Routing(dial, None if i else branches, past, reuse) for i, past in enumerate(pasts)]

    def _dial_within(self, deadline_ms: float) -> Dial:
        """A still picture has no earlier frames to learn the machine's speed from."""
        floor, rate = self.estimate_ms()
        if floor > deadline_ms:
            warnings.warn("not even interpolation meets the deadline: interpolating", stacklevel=1)
        return Dial(budget=affordable_budget(floor, rate, deadline_ms) if rate else 0)

    def _enlarge(self, part: Part, routings: Sequence[Routing], check: bool) -> Pixels:
        """One array or tensor, which may be a batch."""
        pixels, size, out, bgr = part
        self.placement.refuse_gradients(pixels, out)
        placed = self.placement.place(pixels)
        sources = _checked_views(placed, bgr, check)
        direct = out is not None and placed is pixels and not views.may_overlap(pixels, out)
        result: Pixels = out if direct else views.new_output(placed, size)
        # Looking at the values of a tensor on a GPU would make the call wait for it.
        detect_grey = views.device_of(pixels) == "cpu"
        is_still = views.on_host(placed) and not any(each.history is not None for each in routings)
        is_spread = is_still and self._suits_one_thread_each(len(sources))
        for index, source in enumerate(sources[:1] if is_spread else sources):
            target = views.image_at(result, index, bgr)
            progress.report(index / len(sources))
            with progress.part(index / len(sources), (index + 1) / len(sources)):
                if target.size == self.sizing.enlarged and self.sizing.scales:
                    self.run_passes(source, target, routings, self.wrap, detect_grey)
                else:
                    self._enlarge_and_resize(source, target, routings, detect_grey, is_still)
        if is_spread:  # the first image has made the engine
            self._enlarge_side_by_side(Part(placed[1:], size, result[1:], bgr), routings)
        if direct and views.is_tensor(out):
            # Autograd must learn that the tensor changed behind its back.
            sys.modules["torch"].autograd.graph.increment_version(out)
        return out if direct else bring_back(result, pixels, out)

    def _enlarge_and_resize(
        self,
        source: Image,
        target: Image,
        routings: Sequence[Routing],
        detect_grey: bool,
        may_use_bands: bool,
    ) -> None:
        if may_use_bands and len(boxes := band_boxes(self, source)) > 1:
            for _ in run_bands(self, source, boxes, routings, target):
                pass
        else:
            large = self.run_passes(source, None, routings, self.wrap, detect_grey)
            resize(large, target, wrap=self.wrap, threads=self.placement.thread_count)

    def _suits_one_thread_each(self, images: int) -> bool:
        is_small = images > 2 and self.sizing.source.area <= SMALL_IMAGE_PIXELS
        return is_small and self.placement.thread_count > 1 and self.placement.runtime() == "native"

    def _enlarge_side_by_side(self, batch: Part, routings: Sequence[Routing]) -> None:
        pixels, size, out, bgr = batch
        assert out is not None
        threads = self.placement.thread_count
        step = -(-len(pixels) // (PIECES_A_THREAD * threads))

        def enlarge(images: slice) -> None:
            # The caller's `no_grad` does not reach other threads.
            with sys.modules["torch"].inference_mode() if views.is_tensor(out) else nullcontext():
                self._enlarge(Part(pixels[images], size, out[images], bgr), routings, False)

        starts = range(0, len(pixels), step)
        run_side_by_side([partial(enlarge, slice(at, at + step)) for at in starts], threads)


def _checked_views(placed: Pixels, bgr: bool, check: bool) -> list[Image]:
    count = len(placed) if placed.ndim == 4 else 1
    images = [views.image_at(placed, index, bgr) for index in range(count)]
    for image in images if check else []:
        check_values(image)
    return images
