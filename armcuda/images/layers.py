"""Splits an image into what a network takes: its colour or its grey, and its alpha."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.images.alpha import Alpha
from armcuda.images.copying import copy_pixels
from armcuda.images.views import Image, allows_shortcuts, has_equal_channels

COLOUR, ALPHA = "colour", "alpha"
Patches = NDArray[np.bool_]  # [rows, columns]


class Layer(NamedTuple):
    name: str
    source: Image
    target: Image
    needed: Patches | None  # the patches that a network must make; None stands for all


@contextmanager
def split_layers(
    source: Image, target: Image, patch: int, reach: int, detect_grey: bool, threads: int
) -> Iterator[list[Layer]]:
    """Yields the layers to enlarge, and afterwards completes `target` from them."""
    alpha, colour, others = None, Layer(COLOUR, source, target, None), []
    if source.has_alpha:
        alpha, large_colour = Alpha(source), Image(target.pixels[:, :, :-1], target.bgr)
        visible, in_view = alpha.visible_colour(reach), alpha.patches_in_view(patch)
        colour = Layer(COLOUR, visible, large_colour, in_view)
        if not alpha.is_uniform:
            edges = alpha.patches_with_edges(patch)
            others.append(Layer(ALPHA, alpha.plane, Image(target.pixels[:, :, -1:]), edges))
    # Three equal channels run as one, so that a grey picture gains no colour.
    is_grey = detect_grey and allows_shortcuts(source.pixels) and has_equal_channels(colour.source)
    if is_grey:
        colour = colour._replace(source=_channel(colour.source, 0), target=_channel(target, 0))
    yield [colour, *others]
    for channel in (1, 2) if is_grey else ():
        copy_pixels(colour.target, _channel(target, channel), threads)
    if alpha:
        alpha.put_back_hidden_colour(target, threads)
        alpha.keep_flat_areas(target, threads)


def _channel(image: Image, index: int) -> Image:
    return Image(image.pixels[:, :, index : index + 1])
