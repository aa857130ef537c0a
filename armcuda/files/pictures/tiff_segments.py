"""Decoding a TIFF page's strips or tiles.

Without the large imagecodecs package, tifffile lacks Zstandard, the float predictor and samples
that straddle bytes. Those are done here.
"""

from __future__ import annotations

import lzma
import sys
import zlib
from itertools import product
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PREDICTOR, TIFF

from armcuda.files.pictures.picture import NotRead, Raster

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[int, Any] = {
    COMPRESSION.ADOBE_DEFLATE: zlib.decompressobj,
    COMPRESSION.DEFLATE: zlib.decompressobj,
    COMPRESSION.LZMA: lzma.LZMADecompressor,
    COMPRESSION.ZSTD: zstd.ZstdDecompressor,
}
NEWER = (COMPRESSION.LZMA, COMPRESSION.ZSTD)
COMPRESSIONS = (COMPRESSION.NONE, *_DECOMPRESSORS)
PACKED_BITS = (3, 5, 6, 7, *range(9, 16))


def decode(page: Any, absent: float) -> Raster:
    """`(H, W, C)`, with odd depths widened to 8 or 16 bits. `absent` fills unwritten segments."""
    planes, _, height, width, channels = page.shaped
    is_packed = page.bitspersample in PACKED_BITS
    is_newer = page.compression in NEWER or page.predictor > 2
    if not is_packed and not (is_newer and page.compression in COMPRESSIONS):
        page.nodata = absent
        whole: Raster = page.asarray(squeeze=False)[:, 0]
        return np.moveaxis(whole, 0, 2).reshape(height, width, -1)
    rows, columns = page.tile or (page.rowsperstrip, width)
    row_bytes = -(-columns * channels * page.bitspersample // 8)
    dtype = np.uint16 if is_packed else np.uint8 if page.bitspersample < 8 else page.dtype
    raster = np.empty((height, width, planes, channels), dtype)
    corners = product(range(planes), range(0, height, rows), range(0, width, columns))
    stored = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    for (plane, top, left), (data, _) in zip(corners, stored, strict=False):
        place = raster[top : top + rows, left : left + columns, plane]
        if not data:
            place[:] = absent
            continue
        data = _decompressed(page.compression, data, rows * row_bytes)
        lines = np.frombuffer(data, np.uint8, len(place) * row_bytes).reshape(len(place), -1)
        place[:] = _samples(page, lines, columns, channels)[:, : place.shape[1]]
    if len(page.dataoffsets) < planes * -(-height // rows) * -(-width // columns):
        raise EOFError("it is cut short")
    return raster.reshape(height, width, -1)


def _decompressed(compression: int, data: bytes, size: int) -> bytes:
    if compression not in _DECOMPRESSORS:
        return bytes(TIFF.DECOMPRESSORS[compression](data))
    try:  # room for one more byte lets it reach its checksum
        return bytes(_DECOMPRESSORS[compression]().decompress(data, size + 1))
    except (lzma.LZMAError, zstd.ZstdError) as error:
        raise SyntaxError(str(error)) from error


def _samples(page: Any, lines: Raster, columns: int, channels: int) -> Raster:
    bits, shape, size = page.bitspersample, (len(lines), columns, channels), page.dtype.itemsize
    if (bits < 8 or bits in PACKED_BITS) and page.predictor == PREDICTOR.NONE:
        digits = np.unpackbits(lines, axis=1)[:, : columns * channels * bits].reshape(*shape, bits)
        samples = digits @ 2 ** np.arange(bits, dtype=np.uint32)[::-1]
        full = 65535 if bits in PACKED_BITS else 255
        return np.asarray((samples * full + 2 ** (bits - 1) - 1) // (2**bits - 1))
    if bits != 8 * size or page.predictor > PREDICTOR.FLOATINGPOINT:
        raise NotRead(f"its predictor is not read for {bits}-bit samples: save it without one")
    if page.predictor == PREDICTOR.FLOATINGPOINT:  # differences of bytes, the highest ones first
        sums = lines.reshape(len(lines), -1, channels).cumsum(1, np.uint8)
        ordered = np.ascontiguousarray(sums.reshape(len(lines), size, -1).swapaxes(1, 2))
        return ordered.view(f">f{size}").reshape(shape)
    words = lines.view(f"{page.parent.byteorder}u{size}").reshape(shape).astype(f"u{size}")
    if page.predictor == PREDICTOR.HORIZONTAL:
        words = words.cumsum(1, words.dtype)
    return np.asarray(words.view(page.dtype))
