"""The passes through networks that take pictures of one size to their enlargement."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from armcuda import progress
from armcuda.engines.placement import Placement
from armcuda.images.copying import clamped, copy_pixels
from armcuda.images.sizing import Sizing
from armcuda.images.views import Image
from armcuda.runner import Routing, Runner


@dataclass(frozen=True)
class Passes:
    """Where the sizing has scales but there are no runners, pixels are repeated."""

    sizing: Sizing
    runners: tuple[Runner, ...]
    placement: Placement
    wrap: bool = False

    def run_passes(
        self,
        image: Image,
        target: Image | None,
        routings: Sequence[Routing],
        wrap: bool,
        detect_grey: bool,
    ) -> Image:
        """Without a target, the last pass too gets new memory."""
        scales, areas, done = self.sizing.scales, self.sizing.input_areas, 0.0
        for index, scale in enumerate(scales):
            larger = target
            if larger is None or index < len(scales) - 1:
                larger = image.blank(image.size.scaled(scale))
            if self.runners:
                with progress.part(done, done := done + areas[index] / sum(areas)):
                    self.runners[index].run(image, larger, routings[index], wrap, detect_grey)
            else:
                copy_pixels(clamped(image), larger, self.placement.thread_count)
            image = larger
        return image
