"""What each picture format can hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from armcuda.files.pictures.picture import Animation, Page

OPAQUE, ON_OR_OFF, GRADED = range(3)  # kinds of transparency
# Browsers show a GIF frame of less than this for 100 ms. Up to 10 ms they do so in every format.
_SHORTEST_GIF_FRAME, _CUSTOMARY_ZERO = Fraction(2, 100), Fraction(1, 100)


@dataclass(frozen=True)
class Capabilities:
    side: int = 2**31
    pixels: int = 2**62
    bits: int = 8
    transparency: int = GRADED
    animates: bool = False
    pages: bool = False
    cmyk: bool = False
    profiles: tuple[int, ...] = (1, 3)  # the numbers of colours whose ICC profile it can carry
    code_points: bool = False
    metadata: tuple[str, ...] = ("exif", "xmp")


CAPABILITIES = {
    "png": Capabilities(
        bits=16, animates=True, code_points=True, metadata=("exif", "xmp", "comments", "text")
    ),
    "tiff": Capabilities(
        bits=32,
        pages=True,
        cmyk=True,
        profiles=(1, 3, 4),
        metadata=("exif", "xmp", "iptc", "calibration"),
    ),
    "webp": Capabilities(side=16383, animates=True, profiles=(3,)),
    # Larger ones are written without complaint, and then do not open.
    "avif": Capabilities(side=16384, bits=12, animates=True, profiles=(3,), code_points=True),
    "jpeg": Capabilities(
        side=65500,
        transparency=OPAQUE,
        cmyk=True,
        profiles=(1, 3, 4),
        metadata=("exif", "xmp", "iptc", "comments"),
    ),
    "gif": Capabilities(
        side=65535, transparency=ON_OR_OFF, animates=True, profiles=(), metadata=("comments",)
    ),
    # Its file size is a 32-bit number, and few viewers read its profiles.
    "bmp": Capabilities(pixels=2**30 - 2**20, profiles=(), metadata=()),
}


def obstacle(
    name: str, pages: list[Page], animation: Animation | None, transparency: Callable[[], int]
) -> str | None:
    """What of this result the format cannot hold. `transparency` may have to decode it."""
    can = CAPABILITIES[name]
    if animation and not can.animates:
        return f"an animation of {len(animation.delays)} frames"
    if not animation and len(pages) > 1 and not can.pages:
        return f"{len(pages)} pages"
    delays = animation.delays if animation and name == "gif" else []
    if any(_CUSTOMARY_ZERO < delay < _SHORTEST_GIF_FRAME for delay in delays):
        return "frames shorter than 20 ms"
    for page in pages[:1] if animation else pages:
        width, height = page.size
        if max(page.size) > can.side or width * height > can.pixels:
            limit = f"{can.side:,} a side" if max(page.size) > can.side else f"{can.pixels:,}"
            return f"{width}x{height} pixels (its limit is {limit})"
        if page.bits > can.bits:
            return f"{'float, signed or 32' if page.bits > 16 else page.bits}-bit samples"
        if page.extra_channels and not can.pages:
            return "channels besides colour and alpha"
        if page.metadata.is_hdr and not can.code_points:
            return "HDR colour"
        if page.alpha and can.transparency < GRADED and transparency() > can.transparency:
            return "transparency" if can.transparency == OPAQUE else "partial transparency"
    return None
