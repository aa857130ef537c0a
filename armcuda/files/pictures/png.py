"""PNG and APNG. libvips decodes pixels. It would drop gamma and mangle text, so we do chunks."""

from __future__ import annotations

import io
import itertools
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any, BinaryIO

import numpy as np
from zlib_ng import zlib_ng

from armcuda.files.overlap import side_by_side
from armcuda.files.pictures import exif, vips
from armcuda.files.pictures.picture import (
    Animation,
    Encoding,
    Metadata,
    Page,
    Picture,
    Raster,
    Resolution,
)

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# About as small as libpng's default on enlarged pictures, in half its time.
_LEVEL, _FILTER_UP = 2, 2
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_MOST_INFLATED = 2**26
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_STILL_TRUE = (*COLOUR_CHUNKS, b"sPLT", b"sTER", b"tIME")
# Marked as safe to copy, but rewritten, or about the old grid of pixels.
_NOT_COPIED = (b"pHYs", b"eXIf", b"oFFs", b"sCAL", b"vpAg", b"caNv")
_CONTROL = struct.Struct(">5I2H2B")
_CLEAR, _RESTORE = 1, 2
Chunk = tuple[bytes, bytes]  # type and content
_Part = tuple[tuple[int, ...] | None, list[memoryview]]  # an APNG frame's control values and data


def read(data: bytes) -> Picture:
    chunks: list[Chunk] = []
    parts: list[_Part] = [(None, [])]
    for kind, content in _walk(data):
        if kind == b"fcTL":
            parts = parts if parts[-1][1] else parts[:-1]
            parts.append((_CONTROL.unpack(content)[1:], []))
        elif kind in (b"IDAT", b"fdAT"):
            parts[-1][1].append(content[4:] if kind == b"fdAT" else content)
        else:
            chunks.append((kind, bytes(content)))
    named, header = dict(chunks), vips.load("png", data, unlimited=True)
    page = vips.page_of(header, _metadata(chunks, vips.field(header, "icc-profile-data")))
    controls = [control for control, _ in parts if control]
    count, plays = struct.unpack(">II", named.get(b"acTL", bytes(8)))
    if count > len(controls):
        raise EOFError(f"it has {len(controls)} of its {count} frames")
    if not count or len(parts) == 1:
        return Picture([page], lambda: iter([vips.decode("png", data, unlimited=True)]))
    if controls[0][:2] != page.size or any(control[6] == _CLEAR for control in controls):
        page = replace(page, alpha=True)
    delays = [Fraction(control[4], control[5] or 100) for control in controls]
    animation = Animation(delays, plays, has_poster=parts[0][0] is None)
    return Picture([page] * len(parts), lambda: _composed(named, parts, page), animation=animation)


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    page, animation, numbers = picture.pages[0], picture.animation, itertools.count()
    delays = [*[None] * animation.has_poster, *animation.delays] if animation else [None]
    file.write(SIGNATURE)
    layout = 8 if page.bits == 8 else 16, _COLOUR_TYPES[page.channels]
    _put(file, b"IHDR", struct.pack(">2I2B3x", *page.size, *layout))
    for chunk in _metadata_chunks(page.metadata):
        _put(file, *chunk)
    if animation:
        _put(file, b"acTL", struct.pack(">II", len(animation.delays), animation.plays))
    for index, (bands, delay) in enumerate(zip(picture.banded_frames(), delays, strict=True)):
        if delay is not None:
            delay = delay.limit_denominator(65535 // (int(delay) + 1) or 1)
            timing = min(delay.numerator, 65535), delay.denominator
            _put(file, b"fcTL", _CONTROL.pack(next(numbers), *page.size, 0, 0, *timing, 0, 0))
        for content in _deflated(bands, encoding.threads):
            number = next(numbers).to_bytes(4) if index else b""
            _put(file, b"fdAT" if index else b"IDAT", number, content)
    _put(file, b"IEND")


def _deflated(bands: Iterator[Raster], threads: int) -> Iterator[bytes]:
    """One zlib stream, whose bands are compressed side by side."""

    def deflate(pair: tuple[Raster | None, Raster]) -> tuple[Raster, bytes]:
        above, band = pair
        rows = _as_bytes(band)
        lines = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        lines[:, 0] = _FILTER_UP
        lines[0, 1:] = rows[0] - (0 if above is None else _as_bytes(above[-1:])[0])
        np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
        deflater = zlib_ng.compressobj(_LEVEL, wbits=-15)
        return lines, deflater.compress(lines.data) + deflater.flush(zlib.Z_SYNC_FLUSH)

    header, checksum = b"\x78\x5e", 1
    pairs: Any = itertools.pairwise(itertools.chain([None], bands))
    for lines, coded in side_by_side(deflate, pairs, threads):
        yield header + coded
        header, checksum = b"", zlib_ng.adler32(lines.data, checksum)
    yield b"\x03\0" + checksum.to_bytes(4)  # an empty last block


def _as_bytes(band: Raster) -> Raster:
    big_endian = np.ascontiguousarray(band, band.dtype.newbyteorder(">"))
    return big_endian.view(np.uint8).reshape(len(band), -1)


def _put(file: BinaryIO, kind: bytes, *content: bytes | memoryview) -> None:
    body = b"".join([kind, *content])
    file.writelines([(len(body) - 4).to_bytes(4), body, zlib_ng.crc32(body).to_bytes(4)])


def _walk(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each whole chunk's type and content. Decoding shows whether a missing end held pixels."""
    at = len(SIGNATURE)
    while (kind := data[at + 4 : at + 8]) != b"IEND":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if end + 4 > len(data) or not kind.isalpha():
            return
        content, checksum = memoryview(data)[at + 8 : end], int.from_bytes(data[end : end + 4])
        if kind == b"fdAT" and zlib.crc32(content, zlib.crc32(kind)) != checksum:
            raise SyntaxError("a frame fails its checksum")
        yield kind, content
        at = end + 4


def _composed(named: dict[bytes, bytes], parts: list[_Part], page: Page) -> Iterator[Raster]:
    """Each part is decoded as a PNG of its own: Pillow blends wrongly, and only in 8 bits."""
    dtype = np.uint8 if page.bits == 8 else np.uint16
    canvas: Raster = np.zeros((*page.size[::-1], page.channels), dtype)
    for control, pieces in parts:
        width, height, left, top, *_, disposal, over = control or (*page.size, 0, 0, _CLEAR, 0)
        region = canvas[top : top + height, left : left + width]
        if region.shape[:2] != (height, width):
            raise SyntaxError("a frame lies outside the picture")
        alone = io.BytesIO()
        alone.write(SIGNATURE)
        _put(alone, b"IHDR", struct.pack(">II", width, height), named[b"IHDR"][8:])
        for kind in filter(named.get, (b"PLTE", b"tRNS")):
            _put(alone, kind, named[kind])
        _put(alone, b"IDAT", *pieces)
        _put(alone, b"IEND")
        new, before = vips.decode("png", alone.getvalue()), region.copy()
        if new.shape[2] < region.shape[2]:
            region[:, :, :-1], region[:, :, -1] = new, np.iinfo(dtype).max
        else:
            region[:] = _over(new, region) if over and page.alpha else new
        yield canvas.copy()
        if disposal in (_CLEAR, _RESTORE):
            region[:] = before if disposal == _RESTORE else 0


def _over(top: Raster, bottom: Raster) -> Raster:
    full = np.float32(np.iinfo(top.dtype).max)
    upper = top[:, :, -1:] / full
    lower = bottom[:, :, -1:] / full * (1 - upper)
    mixed = (top * upper + bottom * lower) / np.maximum(upper + lower, 1e-9)
    mixed[:, :, -1:] = (upper + lower) * full
    return np.asarray(mixed.round())


def _metadata(chunks: list[Chunk], icc: bytes | None) -> Metadata:
    named, kept, comments, packet = dict(chunks), [], [], None
    found, cicp = exif.metadata(icc, named.get(b"eXIf"), None), named.get(b"cICP", b"")
    stated = found.resolution
    # A background colour is given in the file's own depth and palette, which may not last.
    plain = b"PLTE" not in named and named[b"IHDR"][8] >= 8
    for kind, content in chunks:
        with suppress(zlib.error, struct.error, IndexError):  # viewers skip a bad one too
            if kind == b"pHYs":
                across, down, metres = struct.unpack(">IIB", content)
                stated = Resolution.stated(across, down, "m" if metres else None) or stated
            elif kind in TEXT_CHUNKS and content.startswith(_XMP_KEYWORD):
                packet = _text(kind, content)
            elif kind in TEXT_CHUNKS and content.startswith(b"Comment\0"):
                comments.append(_text(kind, content))
            elif kind in _STILL_TRUE or _is_safe_to_copy(kind) or (kind == b"bKGD" and plain):
                kept.append((kind, content))
    found = replace(found, cicp=(cicp[0], cicp[1]) if len(cicp) == 4 else None, xmp=packet)
    return replace(found, resolution=stated, comments=tuple(comments), png_chunks=tuple(kept))


def _is_safe_to_copy(kind: bytes) -> bool:
    """Lower-case first and last letters mark a chunk that stays true when pixels change."""
    return (kind[:1] + kind[3:]).islower() and kind not in _NOT_COPIED


def _text(kind: bytes, content: bytes) -> bytes:
    """As UTF-8."""
    text = content.partition(b"\0")[2]
    deflated = kind == b"zTXt" or (kind == b"iTXt" and text[0])
    text = text[2:].split(b"\0", 2)[2] if kind == b"iTXt" else text[kind == b"zTXt" :]
    return _utf8(zlib.decompressobj().decompress(text, _MOST_INFLATED) if deflated else text)


def _utf8(text: bytes) -> bytes:
    """Where the standards ask for Latin-1 or for nothing, many programs write UTF-8."""
    try:
        return text.decode().encode()
    except UnicodeDecodeError:
        return text.decode("latin-1").encode()


def _metadata_chunks(metadata: Metadata) -> Iterator[Chunk]:
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
    if metadata.cicp and b"cICP" not in dict(metadata.png_chunks):
        yield b"cICP", bytes([*metadata.cicp, 0, 1])
    if stated := metadata.resolution:
        shape = stated.aspect.denominator, stated.aspect.numerator
        density = stated.whole("m", 2**31 - 1) if stated.physical else shape
        yield b"pHYs", struct.pack(">IIB", *density, stated.physical)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    for comment in metadata.comments:
        text = _utf8(comment.replace(b"\0", b""))
        kind, gap = (b"tEXt", 1) if text.isascii() else (b"iTXt", 5)
        yield kind, b"Comment" + bytes(gap) + text
    yield from metadata.png_chunks
