"""Writing TIFF, where each page has its own size, type and tags."""

from __future__ import annotations

from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL.TiffTags import BYTE, LONG, LONG8, RATIONAL, SIGNED_RATIONAL, UNDEFINED
from zlib_ng import zlib_ng

from armcuda.files.overlap import side_by_side
from armcuda.files.pictures import exif
from armcuda.files.pictures.picture import CMYK, Encoding, Page, Picture, Raster
from armcuda.files.pictures.tiff import BLOBS, DESCRIPTION, DESCRIPTIVE, NO_DATA

_CLASSIC_LIMIT = 2**32 - 2**28


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    big = sum(page.most_bytes for page in picture.pages) > _CLASSIC_LIMIT
    with tifffile.TiffWriter(file, bigtiff=big, byteorder="<", ome=False) as tiff:
        for page, bands in zip(picture.pages, picture.banded_frames(), strict=True):
            dtype, bands = (first := next(bands)).dtype, chain([first.copy()], bands)
            del first  # as a view, it would keep all the rows that came with it alive
            stated = page.metadata.resolution
            grey = "miniswhite" if page.white_is_zero else "minisblack"
            extras: Any = ["unassalpha"] * page.alpha + ["unspecified"] * page.extra_channels
            tiff.write(
                side_by_side(_strip, bands, encoding.threads),
                shape=(*page.size.shape, page.channels)[: 2 + (page.channels > 1)],
                dtype=dtype,
                rowsperstrip=page.band_rows,
                photometric={1: grey, 3: "rgb", CMYK: "separated"}[page.colours],
                planarconfig="contig" if page.channels > 1 else None,
                extrasamples=extras,
                compression="zlib",
                predictor=_is_predicted(dtype),
                resolution=stated and stated.ratios,
                resolutionunit="inch" if stated and stated.physical else "none",
                extratags=_tags(page, file, big),
                software=False,
                metadata=None,
            )


def _is_predicted(dtype: np.dtype[Any]) -> bool:
    return dtype.kind != "f" and dtype.itemsize < 8


def _strip(band: Raster) -> bytes:
    stored = band.astype(band.dtype.newbyteorder("<"), order="C")
    if _is_predicted(band.dtype):
        stored[:, 1:] -= band[:, :-1]
    return zlib_ng.compress(stored.data, 2)


def _tags(page: Page, file: BinaryIO, big: bool) -> list[Any]:
    metadata = page.metadata
    tags = {tag: found for tag, found in exif.parse(metadata.exif).items() if tag in DESCRIPTIVE}
    if page.no_data is not None:
        tags[NO_DATA] = 2, b"%.17g" % page.no_data
    if metadata.calibration:
        tags[DESCRIPTION] = 2, metadata.calibration
    for name, tag in BLOBS.items():
        if data := getattr(metadata, name):
            tags[tag] = BYTE if name in ("xmp", "photoshop") else UNDEFINED, data
    written: list[Any] = []
    for tag, (kind, value) in tags.items():
        if isinstance(value, dict):  # tifffile writes no EXIF directories, but can point to them
            at = file.seek(0, 2) + file.write(bytes(file.tell() % 2))
            file.write(exif.packed(value, at, exif.BIG if big else exif.CLASSIC))
            written.append((tifffile.TIFF.TAGS[tag], LONG8 if big else LONG, 1, at, False))
            continue
        values = value if isinstance(value, tuple | bytes) else (value,)
        count = len(values)
        if kind in (RATIONAL, SIGNED_RATIONAL):
            values = np.ravel([(each.numerator, each.denominator) for each in values]).tolist()
        written.append((tag, kind, count, values, False))
    return written
