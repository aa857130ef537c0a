"""The first frame of a picture file as plain pixels, for showing it and for data sets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from armcuda.files import formats
from armcuda.files.pictures import profiles
from armcuda.files.pictures.picture import Page, Picture, Raster, Source
from armcuda.files.pictures.reading import content_of, read_picture
from armcuda.images.channels import CMYK, Channels
from armcuda.images.views import check_output_size
from armcuda.models.defaults import Content

# `upscale` refuses these, as Pillow reads their deep colour as 8 bits. That suffices here.
_SHALLOW_SUFFIXES = (".ppm", ".pgm", ".jp2")


@dataclass(frozen=True)
class Still:
    pixels: Raster  # upright (H, W, C) of uint8 or uint16: grey or RGB, then any straight alpha
    header: Picture  # without its frames
    profile: bytes | None  # ICC, of `pixels`; None is sRGB
    stretched: bool  # its samples were floats outside [0, 1], signed or 32-bit

    @property
    def page(self) -> Page:
        return self.header.pages[0]

    @property
    def frames(self) -> int:
        """Or pages."""
        return len(self.header.pages)

    @cached_property
    def content(self) -> Content:
        """What decides the default model."""
        return content_of(self.header, self.pixels)

    def shown(self, pixels: Raster) -> NDArray[np.uint8]:
        """Any part or enlargement of `pixels` as 8-bit sRGB: `(H, W, 3)`, or 4 with alpha."""
        colours = min(self.page.colours, 3)
        if self.profile:
            pixels = profiles.to_srgb(pixels, replace(self.page, colours=colours), self.profile)
        elif colours == 1:
            pixels = pixels[:, :, [0, 0, 0, 1][: 3 + self.page.alpha]]
        return to_bytes(pixels)


def read_still(source: Source, max_pixels: int | None = None) -> Still:
    """A bad file, or a video, is a ValueError or an OSError."""
    shallow = isinstance(source, Path) and source.suffix.lower() in _SHALLOW_SUFFIXES
    kind = "shallow" if shallow else formats.identify(source)
    if kind == formats.VIDEO:
        raise ValueError("it is a video")
    picture = read_picture(source, kind)
    page, profile = picture.pages[0], profiles.profile_of(picture.pages[0])
    check_output_size(*page.size[::-1])
    if max_pixels and page.size.area > max_pixels:
        raise ValueError(f"it is {page.size}, beyond the {max_pixels:,} pixels of max_pixels")
    pixels = page.upright(next(picture.frames()))[:, :, : page.colours + page.alpha]
    stretched = page.bits > 16 and not -0.5 <= pixels.min() <= pixels.max() <= 1.5
    if page.bits > 16:
        levels = Channels(pixels, page.colours, page.alpha).values if stretched else pixels
        pixels = (levels.clip(0, 1) * 65535 + 0.5).astype(np.uint16)
        inverted = CMYK if page.colours == CMYK and stretched else page.white_is_zero
        pixels[:, :, :inverted] = ~pixels[:, :, :inverted]
    if page.colours == CMYK:
        pixels, profile = profiles.to_srgb(pixels, page, profile), None
    pixels = np.ascontiguousarray(pixels)
    return Still(pixels, replace(picture, frames=lambda: iter(())), profile, stretched)


def to_bytes(pixels: Raster) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint16:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    return np.ascontiguousarray(pixels)
