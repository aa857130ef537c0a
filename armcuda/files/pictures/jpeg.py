"""JPEG. Of a camera's MPO, the first picture is the picture."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyvips
from PIL.JpegImagePlugin import JpegImageFile

from armcuda.files.pictures import exif, pillow, vips, xmp
from armcuda.files.pictures.picture import Picture, Raster, Resolution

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
_ZEROED = re.compile(rb"\0{256}(?![\0\xff])")  # and not padding before a marker


def read(data: bytes) -> Picture:
    header, file = vips.load("jpeg", data, unlimited=True), io.BytesIO(data)
    metadata, listed = vips.metadata_of(header), JpegImageFile(file)  # it reads up to the scan

    def contents(marker: str, prefix: bytes) -> list[bytes]:
        found = (content for name, content in listed.applist if name == marker)
        return [content[len(prefix) :] for content in found if content.startswith(prefix)]

    stated, unit = metadata.resolution, listed.info.get("jfif_unit", 0)
    if stated is None or (unit and stated.dpi == (72, 72)):  # 72 is EXIF for "unknown"
        across, down = listed.info.get("jfif_density", (0, 0))
        stated = Resolution.stated(across, down, {1: "inch", 2: "cm"}.get(unit)) or stated
    photoshop = b"".join(contents("APP13", _PHOTOSHOP))
    iptc = photoshop.partition(_IPTC_RESOURCE)[2]
    metadata = replace(
        metadata,
        resolution=stated,
        photoshop=photoshop or None,
        iptc=iptc[4 : 4 + int.from_bytes(iptc[:4])] or None,
        comments=tuple(contents("COM", b"")),
        extended_xmp=tuple(contents("APP1", _EXTENDED_XMP)),
    )
    pages = [vips.page_of(header, metadata)]
    return Picture(
        pages, lambda: _frames(data, file.tell()), True, notes=xmp.attachment_notes(data)
    )


def write(picture: Picture, file: BinaryIO, quality: int | None) -> None:
    page = picture.pages[0]
    metadata, quality = page.metadata, quality or DEFAULT_QUALITY
    resources = metadata.photoshop or b""
    if metadata.iptc and _IPTC_RESOURCE not in resources:
        size = len(metadata.iptc)
        resources += _IPTC_RESOURCE + size.to_bytes(4) + metadata.iptc + bytes(size % 2)
    options = pillow.metadata_options(replace(metadata, xmp=None), metadata.exif)
    segments = _segments(_APP1, _XMP, metadata.xmp or b"")  # Pillow would put it last
    segments += b"".join(_segments(_APP1, _EXTENDED_XMP, part) for part in metadata.extended_xmp)
    segments += _segments(_APP13, _PHOTOSHOP, resources)
    segments += b"".join(_segments(_COMMENT, b"", comment) for comment in metadata.comments)
    if (stated := metadata.resolution) and (stated.physical or stated.aspect != 1):
        options["dpi"] = stated.whole("inch", 65535)
    halved = quality < FULL_CHROMA_FROM and page.colours == 3
    options["subsampling"] = "4:2:0" if halved else "4:4:4"
    image = pillow.from_raster(*picture.frames(), cmyk=page.colours == 4)
    pillow.save(image, file, "JPEG", quality=quality, extra=segments, **options)


def _frames(data: bytes, scan_at: int) -> Iterator[Raster]:
    end = data.find(b"\xff\xd9", scan_at) % (len(data) + 1)
    zeroed = data.find(bytes(256), scan_at, end) > 0 and _ZEROED.search(data, scan_at, end + 1)
    # Zeros decode as pixels. If they are damage and not a flat area, the last data go unread.
    if zeroed and isinstance(_strictly(data[: end - 8]), np.ndarray):
        raise SyntaxError("a stretch of it is zeroed")
    if not isinstance(result := _strictly(data), pyvips.Error):
        yield result
    elif zeroed or not all(map(_HARMLESS.search, re.findall("VipsJpeg.*", str(result)))):
        raise result
    else:
        yield vips.decode("jpeg", data, unlimited=True)


def _strictly(data: bytes) -> Any:
    try:
        return vips.decode("jpeg", data, unlimited=True, fail_on="warning")
    except pyvips.Error as error:
        return error


def _segments(marker: int, prefix: bytes, data: bytes) -> bytes:
    room = MOST_IN_SEGMENT - len(prefix)
    parts = (prefix + data[at : at + room] for at in range(0, len(data), room))
    return b"".join(struct.pack(">BBH", 0xFF, marker, len(part) + 2) + part for part in parts)
