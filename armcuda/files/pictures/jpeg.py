"""JPEG. Of a camera's MPO, the first picture is the picture."""

from __future__ import annotations

import hashlib
import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import pyvips
from PIL.JpegImagePlugin import JpegImageFile

from armcuda.files.overlap import side_by_side
from armcuda.files.pictures import exif, pillow, vips, xmp
from armcuda.files.pictures.picture import CMYK, Encoding, Metadata, Picture, Raster, Resolution

DEFAULT_QUALITY = 95
FULL_CHROMA_FROM = 90
MOST_IN_SEGMENT = 65533
_FRAME, _SCAN, _APP1, _APP13, _COMMENT = 0xC0, 0xDA, 0xE1, 0xED, 0xFE
_PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04\0\0"
_END = b"\xff\xd9"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_XMP_POINTER = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-'
    b'syntax-ns#"><rdf:Description rdf:about="" xmlns:xmpNote="http://ns.adobe.com/xmp/note/" '
    b'xmpNote:HasExtendedXMP="%s"/></rdf:RDF></x:xmpmeta>'
)
# libjpeg only warns of lost picture data, as it does of these, which cameras write.
_HARMLESS = re.compile("extraneous bytes|Invalid SOS parameters|unknown JFIF|Unknown Adobe")
_ZEROED = re.compile(rb"\0{256}(?![\0\xff])")  # and not padding before a marker
_SCAN_HEADER = re.compile(rb"(?s)\xff\xda\0(\x08\x01.{5}|\x0a\x02.{7}|\x0c\x03.{9}|\x0e\x04.{11})")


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

    def frames() -> Iterator[Raster]:
        ends = data.find(_END, scan_at := file.tell()) >= 0
        yield (
            _decoded(data, scan_at) if ends else _decoded_without_end(data, scan_at, listed.layers)
        )

    return Picture(pages, frames, True, notes=xmp.attachment_notes(data))


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    """Bands are encoded side by side as JPEGs of their own, and joined at restart markers."""
    page, (bands,) = picture.pages[0], picture.banded_frames()
    quality = encoding.quality or DEFAULT_QUALITY
    halved = quality < FULL_CHROMA_FROM and page.colours == 3
    options = {"quality": quality, "subsampling": "4:2:0" if halved else "4:4:4"}
    described = _metadata_options(page.metadata, picture.notes)

    def encode(numbered: tuple[int, Raster]) -> bytes:
        (index, band), coded = numbered, io.BytesIO()
        image = pillow.from_raster(band, cmyk=page.colours == CMYK)
        restarts = {"restart_marker_rows": int(len(band) < page.size.height)}
        pillow.save(image, coded, "JPEG", **options, **restarts, **({} if index else described))
        data = bytearray(coded.getbuffer()[: -len(_END)])
        starts = dict(_markers(data))
        struct.pack_into(">H", data, starts[_FRAME] + 5, page.size.height)
        scan_at = starts[_SCAN] + 2 + int.from_bytes(data[starts[_SCAN] + 2 :][:2])
        # Restart markers count from 0 to 7, and a band has a multiple of eight rows of blocks.
        return b"\xff\xd7" + data[scan_at:] if index else bytes(data)

    file.writelines(side_by_side(encode, enumerate(bands), encoding.threads))
    file.write(_END)


def _markers(data: bytearray) -> Iterator[tuple[int, int]]:
    """The type and place of each segment, up to the first scan."""
    at, kind = 2, 0
    while kind != _SCAN:
        kind, length = struct.unpack_from(">xBH", data, at)
        yield kind, at
        at += 2 + length


def _metadata_options(metadata: Metadata, notes: list[str]) -> dict[str, Any]:
    block, packet, extended = metadata.exif, metadata.xmp or b"", metadata.extended_xmp
    if block and len(block) > (room := MOST_IN_SEGMENT - len(exif.PREFIX)):
        block = exif.shrunk(block, room)
        notes.append("JPEG has no room for the largest parts of its EXIF, such as a preview")
    if len(packet) > MOST_IN_SEGMENT - len(_XMP):  # it all goes into Adobe's extended XMP
        name = hashlib.md5(packet, usedforsecurity=False).hexdigest().upper().encode()
        extended = tuple(
            name + struct.pack(">II", len(packet), at) + packet[at : at + 65400]
            for at in range(0, len(packet), 65400)
        )
        packet = _XMP_POINTER % name
    resources = metadata.photoshop or b""
    if metadata.iptc and _IPTC_RESOURCE not in resources:
        size = len(metadata.iptc)
        resources += _IPTC_RESOURCE + size.to_bytes(4) + metadata.iptc + bytes(size % 2)
    segments = _segments(_APP1, _XMP, packet)  # Pillow would put it last
    segments += b"".join(_segments(_APP1, _EXTENDED_XMP, part) for part in extended)
    segments += _segments(_APP13, _PHOTOSHOP, resources)
    segments += b"".join(_segments(_COMMENT, b"", comment) for comment in metadata.comments)
    options = pillow.metadata_options(replace(metadata, xmp=None), block) | {"extra": segments}
    if (stated := metadata.resolution) and (stated.physical or stated.aspect != 1):
        options["dpi"] = stated.whole("inch", 65535)
    return options


def _decoded_without_end(data: bytes, scan_at: int, components: int) -> Raster:
    """It is whole if its scans finish every coefficient, and no pixel depends on what follows."""
    finished = 0
    for found in _SCAN_HEADER.finditer(data, scan_at - 16):
        first, last, approximation = found[0][-3:]
        finished += found[0][4] * (last - first + 1) * (approximation & 0x0F == 0)
    # Zeros at the end were never written, and a last 0xFF is half of the marker.
    data = data.rstrip(b"\0") + b"\0" if data.endswith(b"\0") else data.removesuffix(b"\xff")
    if finished >= 64 * components:
        raster = _decoded(data + _END, scan_at)
        if np.array_equal(raster, vips.decode("jpeg", data + b"\xaa" * 64 + _END, unlimited=True)):
            return raster
    raise EOFError("it is cut short")


def _decoded(data: bytes, scan_at: int) -> Raster:
    end = data.find(_END, scan_at)
    zeroed = data.find(bytes(256), scan_at, end) > 0 and _ZEROED.search(data, scan_at, end + 1)
    # Zeros decode as pixels. If they are damage and not a flat area, the last data go unread.
    if zeroed and isinstance(_strictly(data[: end - 8]), np.ndarray):
        raise SyntaxError("a stretch of it is zeroed")
    if isinstance(result := _strictly(data), np.ndarray):
        return result
    if zeroed or not all(map(_HARMLESS.search, re.findall("VipsJpeg.*", str(result)))):
        raise result
    return vips.decode("jpeg", data, unlimited=True)


def _strictly(data: bytes) -> Any:
    try:
        return vips.decode("jpeg", data, unlimited=True, fail_on="warning")
    except pyvips.Error as error:
        return error


def _segments(marker: int, prefix: bytes, data: bytes) -> bytes:
    room = MOST_IN_SEGMENT - len(prefix)
    parts = (prefix + data[at : at + room] for at in range(0, len(data), room))
    return b"".join(struct.pack(">BBH", 0xFF, marker, len(part) + 2) + part for part in parts)
