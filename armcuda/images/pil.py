"""PIL images of any mode. Pillow is imported only once the user has given one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from armcuda.images.channels import CMYK, Channels, Samples
from armcuda.images.size import Size
from armcuda.images.views import Part, is_instance, refuse_out

if TYPE_CHECKING:
    from PIL.Image import Image as PilImage

# These run in the mode on the right, and are converted back.
_DETOURS = {"La": "LA", "RGBa": "RGBA", "RGBX": "RGB", "YCbCr": "RGB", "HSV": "RGB"}
# LAB counts as its lightness and two other channels, since RGB would lose some of its colours.
_COLOURS = {"RGB": 3, "RGBA": 3, "CMYK": CMYK}
_KEPT_INFO = ("icc_profile", "exif", "xmp", "dpi", "gamma", "srgb", "chromaticity")
_DESCRIPTION_TAG, _GEOGRAPHIC_TAGS = 270, (33550, 33922, 34264, 34735)
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")


def is_pil_image(image: object) -> bool:
    return is_instance(image, "PIL.Image", "Image")


def was_lossy(image: PilImage) -> bool:
    """`convert` and `crop` forget the format, but keep what a JPEG's header said."""
    if image.format is None and ("jfif" in image.info or "adobe" in image.info):
        return True
    return image.format in _LOSSY_FORMATS or image.info.get("compression") in ("jpeg", "tiff_jpeg")


def holds_data(image: PilImage) -> bool:
    """Whether it is deep, or a scientific or geographic TIFF."""
    tags = getattr(image, "tag_v2", {})
    is_scientific = any(mark in str(tags.get(_DESCRIPTION_TAG)) for mark in ("<OME", "ImageJ="))
    return image.mode[0] in "IF" or is_scientific or any(tag in tags for tag in _GEOGRAPHIC_TAGS)


class PilAdapter:
    """A result keeps its mode, unless that has too few values: 1 gives L, a palette RGB or RGBA."""

    def __init__(self, size: Size) -> None:
        self._size = size

    def first_part(self, image: PilImage) -> Part:
        return self._parts(image)[0]

    def split(self, image: PilImage, out: None) -> nullcontext[list[Part]]:
        refuse_out(out, "a PIL image")
        return nullcontext(self._parts(image))

    def join(self, enlarged: Sequence[Samples]) -> PilImage:
        from PIL import Image

        image, large = self._image, self._channels.join(enlarged)
        if (mode := _working_mode(image)) == "LAB":
            result = Image.merge(mode, [Image.fromarray(large[:, :, band]) for band in range(3)])
        else:
            stored = np.ascontiguousarray(large, self._stored_type)
            result = Image.frombytes(mode, self._size, stored.data)
        if image.mode in _DETOURS:
            result = result.convert(image.mode)
        result.info = {name: image.info[name] for name in _KEPT_INFO if name in image.info}
        if mode.startswith("I") and "transparency" in image.info:  # no deep grey has alpha
            result.info["transparency"] = image.info["transparency"]
        return result

    def _parts(self, image: PilImage) -> list[Part]:
        mode = _working_mode(image)
        working = image if mode == image.mode else image.convert(mode)
        # Only as single bands do LAB's a and b count upwards from their lowest value.
        bands = [np.asarray(band) for band in (working.split() if mode == "LAB" else [working])]
        self._image, self._stored_type = image, bands[0].dtype  # I;16B is big-endian
        samples = np.dstack(bands) if mode == "LAB" else np.atleast_3d(bands[0])
        samples = samples.astype(self._stored_type.newbyteorder("="), copy=False)
        self._channels = Channels(samples, _COLOURS.get(mode, 1), mode in ("LA", "RGBA"))
        return [Part(group, self._size) for group in self._channels.groups]


def _working_mode(image: PilImage) -> str:
    if image.mode in ("1", "L"):
        return "LA" if image.has_transparency_data else "L"
    if image.mode in ("P", "PA", "RGB"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return _DETOURS.get(image.mode, image.mode)
