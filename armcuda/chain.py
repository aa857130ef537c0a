"""From a user's array or tensor to its result: each pass through a network, then the reduction."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from armcuda.engines.engine import patch_grid
from armcuda.engines.placement import Placement, bring_back
from armcuda.images import views as images
from armcuda.images.lanczos import Taps, reduce_in_torch, reduce_natively, taps_between
from armcuda.images.sizing import Sizing
from armcuda.images.views import Image, Pixels
from armcuda.models.model import UNCALIBRATED_PATCH
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan
from armcuda.runner import Painter, Runner

# A still picture that would take more memory than this before its reduction goes in bands.
BAND_BYTES = 2**28


@dataclass(frozen=True)
class Chain:
    """For pictures of one size. Where the sizing has scales but no runners, pixels are repeated."""

    sizing: Sizing
    runners: tuple[Runner, ...]
    placement: Placement
    wrap: bool = False
    bgr: bool = False

    def painters(self, dial: Dial) -> list[Painter]:
        return [runner.painter(dial) for runner in self.runners]

    def enlarge(
        self,
        pixels: Pixels,
        painters: Sequence[Painter],
        out: Pixels | None = None,
        check: bool = True,
    ) -> Pixels:
        """`pixels` have passed `check_input`. There is one painter for each runner."""
        size = self.sizing.result
        if out is not None:
            images.check_output(out, pixels, size)
        self.placement.refuse_gradients(pixels, out)
        placed = self.placement.place(pixels)
        sources = self.checked_images(placed, check)
        direct = out is not None and placed is pixels and not images.may_overlap(pixels, out)
        result = out if direct else images.new_output(placed, size)
        for index, source in enumerate(sources):
            target = images.image_at(result, index, self.bgr)
            self._enlarge_one(source, target, painters, images.device_of(pixels) == "cpu")
        if direct and images.is_tensor(out):
            # Autograd must learn that the tensor changed behind its back.
            sys.modules["torch"].autograd.graph.increment_version(out)
        return out if direct else bring_back(result, pixels, out)

    def plan(self, pixels: Pixels, dial: Dial, check: bool = True) -> Plan:
        """Of the first pass."""
        shape = self.sizing.source[::-1]
        patch = self.runners[0].model.patch if self.runners else UNCALIBRATED_PATCH
        sources = self.checked_images(self.placement.place(pixels), check)
        branches = np.zeros((len(sources), *patch_grid(shape, patch)), np.int64)
        costs = np.zeros(len(sources))
        for runner in self.runners[:1]:
            for index, source in enumerate(sources):
                branches[index] = runner.planned(source, dial)
                costs[index] = runner.planner.cost(branches[index].astype(np.uint8), shape)
        if pixels.ndim == 4:
            return Plan(branches, patch, costs)
        return Plan(branches[0], patch, float(costs[0]))

    def checked_images(self, placed: Pixels, check: bool) -> list[Image]:
        count = len(placed) if placed.ndim == 4 else 1
        views = [images.image_at(placed, index, self.bgr) for index in range(count)]
        for view in views if check else []:
            if view.holds_floats and self.runners:
                images.check_range(*self.runners[0].engine(view).value_range(view))
            elif view.holds_floats and images.allows_shortcuts(view.pixels):
                images.check_range(float(view.pixels.min()), float(view.pixels.max()))
        return views

    def _enlarge_one(
        self, image: Image, target: Image, painters: Sequence[Painter], from_host: bool
    ) -> None:
        passes = partial(self._passes, painters=painters, from_host=from_host)
        if self.sizing.scales and self.sizing.enlarged == self.sizing.result:
            passes(image, target)
            return
        threads = self.placement.thread_count
        if self.placement.backend != "native" or images.device_of(image.pixels) != "cpu":
            reduce_in_torch(passes(image, None), target, self.wrap)
        elif self.wrap or not self.runners or painters[0].remembers:
            reduce_natively(passes(image, None), target, self.wrap, threads)
        else:
            for source_rows, result_rows, taps in self._bands(image):
                band = Image(image.pixels[source_rows], self.bgr)
                part = Image(target.pixels[result_rows], self.bgr)
                reduce_natively(passes(band, None), part, False, threads, taps)

    def _passes(
        self, image: Image, target: Image | None, painters: Sequence[Painter], from_host: bool
    ) -> Image:
        """Without a target, the last pass too gets new memory."""
        for index, scale in enumerate(self.sizing.scales):
            larger = target
            if larger is None or index < len(self.sizing.scales) - 1:
                height, width = (side * scale for side in image.shape)
                larger = Image(images.empty_like(image.pixels, height, width), self.bgr)
            if self.runners:
                self.runners[index].run(image, larger, painters[index], self.wrap, from_host)
            else:
                _repeat(image, larger, scale)
            image = larger
        return image

    def _bands(self, image: Image) -> Iterator[tuple[slice, slice, Taps]]:
        """Rows of the source, the rows of the result that they give, and the filter between."""
        sizing, patch = self.sizing, self.runners[0].model.patch
        scale, height = math.prod(sizing.scales), sizing.result[1]
        first, weights = taps_between(sizing.enlarged[1], height)
        margin = sum(runner.margin(image) for runner in self.runners)
        size = math.prod(sizing.enlarged) * image.pixels.shape[2] * image.pixels.itemsize
        count = max(min(-(-size // BAND_BYTES), image.shape[0] // (2 * margin), height), 1)
        for top, bottom in pairwise(height * index // count for index in range(count + 1)):
            # Whole patches, so that a band's routing is that of the whole picture.
            start = max(int(first[top]) // scale - margin, 0) // patch * patch
            end = (int(first[bottom - 1]) + weights.shape[1]) // scale + margin
            taps = first[top:bottom] - start * scale, weights[top:bottom]
            yield slice(start, (end // patch + 1) * patch), slice(top, bottom), taps


def _repeat(source: Image, target: Image, scale: int) -> None:
    pixels = source.pixels.clip(0, 1) if source.holds_floats else source.pixels
    wide = images.widened(pixels, scale)
    for phase in range(scale):
        images.gatherable(target.pixels)[phase::scale] = wide
