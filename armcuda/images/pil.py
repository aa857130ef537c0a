"""PIL images of any mode. Pillow is imported only once the user has given one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from armcuda.images.channels import CMYK, Channels, Samples
from armcuda.images.views import is_instance

if TYPE_CHECKING:
    from PIL.Image import Image as PilImage

# These run in the mode on the right, and are converted back.
_DETOURS = {"La": "LA", "RGBa": "RGBA", "RGBX": "RGB", "YCbCr": "RGB", "HSV": "RGB"}
# LAB counts as its lightness and two other channels, since RGB would lose some of its colours.
_COLOURS = {"RGB": 3, "RGBA": 3, "CMYK": CMYK}
_KEPT_INFO = ("icc_profile", "exif", "xmp", "dpi", "gamma", "srgb", "chromaticity")
_LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")


def is_pil_image(image: object) -> bool:
    return is_instance(image, "PIL.Image", "Image")


def was_lossy(image: PilImage) -> bool:
    """`convert` and `crop` forget the format, but keep what a JPEG's header said."""
    if image.format is None and ("jfif" in image.info or "adobe" in image.info):
        return True
    return image.format in _LOSSY_FORMATS or image.info.get("compression") in ("jpeg", "tiff_jpeg")


def samples_of(image: PilImage) -> Samples:
    """What the first network sees, for a plan."""
    seen: list[Samples] = []

    def look(samples: Samples) -> Samples:
        seen.append(samples)
        return samples.copy()

    enlarge_pil_image(image, look)
    return seen[0]


def enlarge_pil_image(image: PilImage, enlarge: Callable[[Samples], Samples]) -> PilImage:
    """In its own mode, unless that has too few values: 1 gives L, and a palette RGB or RGBA."""
    from PIL import Image

    mode = _working_mode(image)
    working = image if mode == image.mode else image.convert(mode)
    # Only as single bands do LAB's a and b count upwards from their lowest value.
    bands = [np.asarray(band) for band in (working.split() if mode == "LAB" else [working])]
    stored_type = bands[0].dtype  # I;16B is big-endian
    native = np.dstack(bands).astype(stored_type.newbyteorder("="), copy=False)
    channels = Channels(native, _COLOURS.get(mode, 1), mode in ("LA", "RGBA"))
    large = channels.join([enlarge(group) for group in channels.groups])
    size = large.shape[1], large.shape[0]
    if mode == "LAB":
        result = Image.merge(mode, [Image.fromarray(large[:, :, band]) for band in range(3)])
    else:
        result = Image.frombytes(mode, size, np.ascontiguousarray(large, stored_type).data)
    if image.mode in _DETOURS:
        result = result.convert(image.mode)
    result.info = {name: image.info[name] for name in _KEPT_INFO if name in image.info}
    if mode.startswith("I") and "transparency" in image.info:  # Pillow has no deep grey with alpha
        result.info["transparency"] = image.info["transparency"]
    return result


def _working_mode(image: PilImage) -> str:
    if image.mode in ("1", "L"):
        return "LA" if image.has_transparency_data else "L"
    if image.mode in ("P", "PA", "RGB"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return _DETOURS.get(image.mode, image.mode)
