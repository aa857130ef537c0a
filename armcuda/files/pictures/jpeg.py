"""JPEG. Of a camera's MPO, the first picture is the picture."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import pyvips
from PIL.JpegImagePlugin import JpegImageFile

from armcuda.files.pictures import exif, pillow, vips, xmp
from armcuda.files.pictures.picture import CM_PER_INCH, Picture, Raster, stated_resolution

DEFAULT_QUALITY = 95
FULL_CHROMA_FROM = 90
MOST_IN_SEGMENT = 65533
_APP1, _APP13, _COMMENT = 0xE1, 0xED, 0xFE
_PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04\0\0"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
MOST_EXIF, MOST_XMP = MOST_IN_SEGMENT - len(exif.PREFIX), MOST_IN_SEGMENT - len(_XMP)
# libjpeg only warns of lost picture data, as it does of these, which cameras write.
_HARMLESS = re.compile("extraneous bytes|Invalid SOS parameters|unknown JFIF|Unknown Adobe")


def read(data: bytes) -> Picture:
    header, listed = vips.load("jpeg", data, unlimited=True), JpegImageFile(io.BytesIO(data))
    metadata = vips.metadata_of(header)

    def contents(marker: str, prefix: bytes) -> list[bytes]:
        found = (content for name, content in listed.applist if name == marker)
        return [content[len(prefix) :] for content in found if content.startswith(prefix)]

    stated, unit = metadata.resolution, listed.info.get("jfif_unit", 0)
    if stated is None or (unit and stated.dpi == (72, 72)):  # 72 is EXIF for "unknown"
        across, down = listed.info.get("jfif_density", (0, 0))
        stated = stated_resolution(across, down, {1: 1, 2: CM_PER_INCH}.get(unit)) or stated
    photoshop = b"".join(contents("APP13", _PHOTOSHOP))
    iptc = photoshop.partition(_IPTC_RESOURCE)[2]
    metadata = replace(
        metadata,
        resolution=stated,
        photoshop=photoshop or None,
        iptc=iptc[4 : 4 + int.from_bytes(iptc[:4])] or None,
        comments=tuple(contents("COM", b"")),
        jpeg_segments=tuple(
            _segment(_APP1, _EXTENDED_XMP + part) for part in contents("APP1", _EXTENDED_XMP)
        ),
    )
    pages = [vips.page_of(header, metadata)]
    return Picture(pages, lambda: _frames(data), True, notes=xmp.attachment_notes(data))


def write(picture: Picture, file: BinaryIO, quality: int | None) -> None:
    page = picture.pages[0]
    metadata, quality = page.metadata, quality or DEFAULT_QUALITY
    resources = metadata.photoshop or b""
    if metadata.iptc and _IPTC_RESOURCE not in resources:
        size = len(metadata.iptc)
        resources += _IPTC_RESOURCE + size.to_bytes(4) + metadata.iptc + bytes(size % 2)
    segments = [*metadata.jpeg_segments, *_split(_APP13, _PHOTOSHOP, resources)]
    for comment in metadata.comments:
        segments += _split(_COMMENT, b"", comment)
    options = pillow.metadata_options(metadata, metadata.exif)
    if metadata.xmp:  # Pillow would put it after its extension
        segments.insert(0, _segment(_APP1, _XMP + options.pop("xmp")))
    if (stated := metadata.resolution) and (stated.physical or stated.aspect != 1):
        options["dpi"] = tuple(min(max(round(n), 1), 65535) for n in stated.dpi)
    (frame,) = picture.frames()
    pillow.save(
        pillow.from_raster(frame, cmyk=page.colours == 4),
        file,
        "JPEG",
        quality=quality,
        subsampling="4:4:4" if quality >= FULL_CHROMA_FROM or page.colours != 3 else "4:2:0",
        extra=b"".join(segments),
        **options,
    )


def _frames(data: bytes) -> Iterator[Raster]:
    try:
        yield vips.decode("jpeg", data, unlimited=True, fail_on="warning")
    except pyvips.Error as error:
        # Zeros decode as pixels, so after a zeroed stretch the true data seem extraneous.
        zeroed = re.search(rb"\0{256}[^\0\xff]", data[data.rfind(b"\xff\xda") :])
        if zeroed or not _HARMLESS.search(str(error).strip().splitlines()[-1]):
            raise
        yield vips.decode("jpeg", data, unlimited=True)


def _segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def _split(marker: int, prefix: bytes, data: bytes) -> list[bytes]:
    room = MOST_IN_SEGMENT - len(prefix)
    return [_segment(marker, prefix + data[at : at + room]) for at in range(0, len(data), room)]
