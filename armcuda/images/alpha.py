"""Images with an alpha channel.

Premultiplying and dividing darkens a sprite's rim. Instead each hidden pixel takes the colour of
the nearest visible one, so the network sees no edge where the alpha has its own. Away from that
rim the hidden colour is put back afterwards, since a texture may keep data there.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armcuda.images.copying import clamped, copy_pixels
from armcuda.images.interpolation import interpolate
from armcuda.images.views import (
    INTERPOLATION_RADIUS,
    Image,
    Pixels,
    allows_shortcuts,
    array_library,
    bits_of,
    gatherable,
    is_tensor,
    spread,
    to_host,
)

# Hidden colour is interpolated in bands of about this many result pixels, to bound its memory.
BAND_PIXELS, HIDDEN_PATCH = 2**21, 32


class Alpha:
    """The alpha of one image, and what it says about the colour."""

    def __init__(self, image: Image) -> None:
        self._image, self._xp = image, array_library(image.pixels)
        self.plane = Image(image.pixels[:, :, -1:])
        self._levels = image.pixels[:, :, -1]
        self._shortcuts = allows_shortcuts(image.pixels)
        bits = bits_of(self._levels)
        self.is_uniform = self._shortcuts and bool((bits == bits[0, 0]).all())
        self._visible = self._levels > 0 if image.holds_floats else bits != 0
        self._hides_nothing = self._shortcuts and bool(self._visible.all())

    @cached_property
    def _varies(self) -> Pixels:
        return _varies(self._xp, bits_of(self._levels))

    @cached_property
    def _in_view(self) -> Pixels:
        """What is visible, and its rim."""
        return spread(self._visible, INTERPOLATION_RADIUS, INTERPOLATION_RADIUS)

    def visible_colour(self, reach: int) -> Image:
        """The colour channels, with nothing left of what lay under an alpha of zero."""
        image, xp = self._image, self._xp
        if self._hides_nothing:
            return Image(image.pixels[:, :, :-1], image.bgr)
        # Alpha spreads by the interpolation's radius, and there the network looks further still.
        nearest = _nearest_visible(xp, self._visible, reach + 2 * INTERPOLATION_RADIUS)
        rows = gatherable(image.pixels).reshape(-1, image.pixels.shape[2])
        filled = rows.index_select(0, nearest) if is_tensor(rows) else rows.take(nearest, axis=0)
        if filled.dtype != image.pixels.dtype:
            filled = filled.view(image.pixels.dtype)
        return Image(filled.reshape(image.pixels.shape)[:, :, :-1], image.bgr)

    def patches_with_edges(self, patch: int) -> NDArray[np.bool_] | None:
        """Elsewhere `keep_flat_areas` writes all the alpha. None if shortcuts are not allowed."""
        return _patches_with(self._varies, patch) if self._shortcuts else None

    def patches_in_view(self, patch: int) -> NDArray[np.bool_] | None:
        """Elsewhere `put_back_hidden_colour` writes all the colour. None stands for every patch."""
        if self._hides_nothing or not self._shortcuts:
            return None
        return _patches_with(self._in_view, patch)

    def keep_flat_areas(self, out: Image, threads: int) -> None:
        """Makes clear stay exactly clear and opaque exactly opaque, whatever the network did."""
        flat, scale = (
            None if self.is_uniform else ~self._varies,
            len(out.pixels) // len(self._levels),
        )
        copy_pixels(clamped(self.plane), Image(out.pixels[:, :, -1:]), threads, flat, scale)

    def put_back_hidden_colour(self, out: Image, threads: int) -> None:
        """Interpolates it where the result's alpha is zero for certain."""
        if self._hides_nothing:
            return
        image, hidden = self._image, ~self._in_view
        (height, width), scale = image.shape, out.shape[0] // image.shape[0]
        step = max(BAND_PIXELS // (width * scale**2), 32)
        for top in range(0, height, step):
            start = max(top - INTERPOLATION_RADIUS, 0)
            rows = slice(start, top + step + INTERPOLATION_RADIUS)
            patches = _patches_with(hidden[rows], HIDDEN_PATCH) if self._shortcuts else None
            band = Image(image.pixels[rows, :, :-1])
            large = band.blank(band.size.scaled(scale))
            interpolate(band, large, threads, mask=patches, patch=HIDDEN_PATCH)
            target = Image(out.pixels[top * scale : (top + step) * scale, :, :-1])
            values = Image(large.pixels[(top - start) * scale :][: target.shape[0]])
            copy_pixels(values, target, threads, hidden[top : top + step], scale)


def _patches_with(mask: Pixels, patch: int) -> NDArray[np.bool_]:
    padded = np.pad(to_host(mask), [(0, -side % patch) for side in mask.shape])
    return np.asarray(padded.reshape(len(padded) // patch, patch, -1, patch).any(1).any(-1))


def _varies(xp: Any, levels: Pixels) -> Pixels:
    """Whether the pixels that interpolation mixes around each one differ."""
    # They do if two neighbours among them differ. Both pixels of such a pair are marked, so the
    # marks need to spread one step less in the pair's own direction.
    across, down = levels[:, 1:] != levels[:, :-1], levels[1:] != levels[:-1]
    beside, above = (xp.zeros_like(levels, dtype=xp.bool) for _ in range(2))
    beside[:, 1:] |= across
    beside[:, :-1] |= across
    above[1:] |= down
    above[:-1] |= down
    far, near = INTERPOLATION_RADIUS, INTERPOLATION_RADIUS - 1
    return spread(beside, far, near) | spread(above, near, far)


def _nearest_visible(xp: Any, visible: Pixels, reach: int) -> Pixels:
    """For each pixel the flat index of the nearest visible one, or of any if none is in reach.

    Each pixel holds one number: a distance in the high bits, and the index of the visible pixel at
    that distance in the low bits. So a minimum picks the nearest and remembers which it is. Steps
    of 1, 2, 4... pixels along each axis spread the numbers, whatever the picture holds.
    """
    height, width = visible.shape
    unit = 1 << (height * width).bit_length()
    kind = xp.int32 if (2 * reach + 2) * unit < 2**31 else xp.int64
    index = xp.arange(height * width, dtype=kind, device=visible.device).reshape(height, width)
    keys = xp.where(visible, index, (index * visible).max() + (reach + 1) * unit)
    for lines in (keys, keys.T):
        for step in (1 << power for power in range(reach.bit_length())):
            moved = lines + step * unit
            xp.minimum(lines[step:], moved[:-step], out=lines[step:])
            xp.minimum(lines[:-step], moved[step:], out=lines[:-step])
    return keys.reshape(-1) & (unit - 1)
