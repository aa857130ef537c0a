"""Reading TIFF. tifffile knows the pages and decodes plain samples; libvips has the codecs."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from armcuda.files import formats
from armcuda.files.pictures import exif, pillow, vips
from armcuda.files.pictures.picture import CMYK, Metadata, NotRead, Page, Picture, Raster, Source
from armcuda.files.pictures.profiles import unpremultiplied

# It logs what it finds odd in files that are fine, and without naming them.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

DESCRIPTION, NO_DATA = 270, 42113
BLOBS = {"xmp": 700, "iptc": 33723, "photoshop": 34377, "icc": 34675}
# Names, dates, makers, rights, ratings, white point and primaries, and the camera's directories.
DESCRIPTIVE = {269, DESCRIPTION, 271, 272, 285, 297, 305, 306, 315, 316, 318, 319, 18246, 18249}
DESCRIPTIVE |= {33432, IFD.Exif, IFD.GPSInfo, *range(40091, 40096)}
_LEFT_BEHIND = {34735: "its georeferencing is", 37724: "its Photoshop layers are"}
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY)
_BUILT_IN = (COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_COLOURS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_COLOURS[PHOTOMETRIC.SEPARATED] = CMYK
_PACKED_BITS = (3, 5, 6, 7, *range(9, 16))
_MODES = {1: "L", 3: "RGB", CMYK: "CMYK"}
_AS_IT_IS: dict[str, Any] = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}


def read(source: Source) -> Picture:
    with _opened(source) as file, TiffFile(file, **_AS_IT_IS) as tiff:
        found = _full_size_pages(tiff)
        pages, tags = [_page(file, page) for page in found], found[0].tags
    notes = [f"{what} not carried over" for tag, what in _LEFT_BEHIND.items() if tag in tags]
    # libvips counts all pages whenever it opens a file. So Pillow takes simple documents, whose
    # pages may all differ, and libvips takes each run of like pages at once.
    is_document = len(pages) > 1 and all(map(_is_simple, pages))
    likeness = [
        (page.index - at, page.hash, pages[at].orientation, np.asarray(page.colormap).tobytes())
        for at, page in enumerate(found)
    ]

    def frames() -> Iterator[Raster]:
        with _opened(source) as file, TiffFile(file, **_AS_IT_IS) as tiff, _opened(source) as again:
            document = TiffImageFile(again) if is_document else None
            for _, (*run,) in groupby(range(len(pages)), likeness.__getitem__):
                if _is_for_tifffile(found[run[0]]):
                    yield from (_decoded(tiff.pages[found[at].index], pages[at]) for at in run)
                elif document is None:
                    yield from _from_vips(source, found[run[0]], len(run))
                else:
                    for at in run:
                        document.seek(found[at].index)
                        yield pillow.to_raster(document.convert(_MODES[pages[at].colours]))

    return Picture(pages, frames, any(page.compression in _JPEG for page in found), notes=notes)


def _opened(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _is_simple(page: Page) -> bool:
    small = page.most_bytes < 2**26  # Pillow warns of larger ones
    return small and page.bits == 8 and page.orientation == 1 and page.channels == page.colours


def _full_size_pages(tiff: Any) -> list[Any]:
    chain: dict[int, Any] = {}
    for page in tiff.pages:
        if chain.setdefault(page.offset, page) is not page:
            break  # the chain runs in a circle
    else:  # tifffile takes a broken link for the end
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise EOFError("it is cut short")
    pages = [page for page in chain.values() if not page.is_reduced]
    if any(page.is_dng or page.photometric == PHOTOMETRIC.CFA for page in chain.values()):
        raise NotRead(formats.CAMERA_RAW)
    if not pages:
        raise NotRead("its only pages are previews, as in a camera raw file: export a TIFF")
    stated = re.match(r"(?s)ImageJ=.*?\nimages=(\d+)", pages[0].description)
    if any(page.imagedepth > 1 for page in pages) or (stated and int(stated[1]) > len(pages)):
        raise NotRead("it has several pictures in one page, which is not read: save one to a page")
    return pages


def _page(file: BinaryIO, page: Any) -> Page:
    if page.photometric > PHOTOMETRIC.YCBCR or page.photometric == PHOTOMETRIC.MASK:
        raise NotRead("it holds Lab, raw colour or a mask, which is not read: convert it to RGB")
    head = exif.BIG if page.parent.is_bigtiff else exif.CLASSIC
    tags = exif.read_tags(file, head, page.offset, b"II" if page.parent.byteorder == "<" else b"MM")
    stated, text = exif.resolution(tags), tags.get(DESCRIPTION, (0, b""))[1]
    described = {tag: tags[tag] for tag in DESCRIPTIVE & tags.keys()}
    if page.is_ome or page.is_imagej or page.is_shaped:  # a description of the layout, for programs
        described.pop(DESCRIPTION, None)
    blobs: dict[str, Any] = {}
    for name, tag in BLOBS.items():
        if found := page.tags.get(tag):
            file.seek(found.valueoffset)
            blobs[name] = file.read(found.valuebytecount)
    if described and stated:
        described |= exif.resolution_tags(stated)
    metadata = Metadata(
        exif=exif.build(described) if described else None,
        resolution=stated,
        calibration=text if page.is_ome or page.is_imagej else None,
        **blobs,
    )
    channels, bits, unsigned = page.samplesperpixel, page.bitspersample, page.sampleformat == 1
    colours = _COLOURS.get(page.photometric, 3)
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = 1 if (page.colormap == page.colormap[0]).all() else 3
        channels += colours - 1
    # OpenCV long wrote alpha without saying what the channel is.
    alpha = channels > colours and page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,)
    return Page(
        (page.imagewidth, page.imagelength),
        colours,
        alpha,
        32 if bits > 16 or not unsigned else 8 if bits in (1, 2, 4, 8) else 16,
        metadata,
        exif.orientation(tags),
        extra_channels=channels - colours - alpha,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE and not unsigned,
        no_data=_no_data(page),
    )


def _no_data(page: Any) -> float | None:
    """tifffile's own `nodata` is 0 for the lowest float, which is the usual mark."""
    with suppress(ValueError):
        return float(str(page.tags.valueof(NO_DATA)).replace(",", "."))
    return None


def _is_premultiplied(page: Any) -> bool:
    return bool(page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,))


def _is_for_tifffile(page: Any) -> bool:
    """What it can decode alone, and what libvips cannot or gets wrong."""
    if page.photometric not in _COLOURS or page.bitspersample in (1, 2, 4):
        return False
    kind, channels = page.dtype.str[1:], page.samplesperpixel
    odd_alpha = _is_premultiplied(page) and kind not in ("u1", "u2", *("f2", "f4") * (channels > 3))
    odd_planes = page.shaped[0] > 1 and (page.is_tiled or kind == "f2" or channels == 2)
    beyond_vips = odd_alpha or odd_planes or page.bitspersample in (*_PACKED_BITS, 64)
    return beyond_vips or (page.compression in _BUILT_IN and page.predictor in (1, 2))


def _decoded(page: Any, header: Page) -> Raster:
    codecs = tifffile.TIFF
    if page.compression not in codecs.DECOMPRESSORS or page.predictor not in codecs.UNPREDICTORS:
        raise NotRead("its compression is rare for such samples: pip install imagecodecs reads it")
    if page.bitspersample in _PACKED_BITS:
        raster = _unpacked(page)
    else:
        planes = page.asarray(squeeze=False)[:, 0]  # (planes, H, W, channels), one of them 1
        raster = np.moveaxis(planes, 0, 2).reshape(*planes.shape[1:3], -1)
    raster = raster.astype(np.float32) if raster.dtype == np.float16 else raster
    if page.photometric == PHOTOMETRIC.MINISWHITE and not header.white_is_zero:
        raster[:, :, 0] = ~raster[:, :, 0]
    return unpremultiplied(raster, header.colours) if _is_premultiplied(page) else raster


def _unpacked(page: Any) -> Raster:
    """Samples that straddle bytes, widened to 16 bits."""
    bits, (planes, _, height, width, channels) = page.bitspersample, page.shaped
    if page.is_tiled or planes > 1 or page.predictor != 1:
        raise NotRead(f"a {bits}-bit TIFF can be read only in plain strips of whole pixels")
    strips = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False)
    data = b"".join(tifffile.TIFF.DECOMPRESSORS[page.compression](strip) for strip, _ in strips)
    length = -(-width * channels * bits // 8)
    rows = np.unpackbits(np.frombuffer(data, np.uint8, height * length).reshape(height, -1), axis=1)
    digits = rows[:, : width * channels * bits].reshape(height, width, channels, bits)
    samples = sum(digits[..., place].astype(np.uint32) << bits - 1 - place for place in range(bits))
    return np.asarray((samples * 65535 + 2 ** (bits - 1)) // (2**bits - 1), np.uint16)


def _from_vips(source: Source, first: Any, count: int) -> Iterator[Raster]:
    # libvips converts YCbCr only where it is subsampled (adding alpha) or inside a JPEG.
    ycbcr = first.photometric == PHOTOMETRIC.YCBCR and first.compression not in _JPEG
    with _opened(source) as file:
        handle = source if isinstance(source, bytes) else file.fileno()
        tall = vips.load("tiff", handle, page=first.index, n=count, unlimited=True)
        for raster in vips.frames_of(tall, first.imagelength):
            if ycbcr and first.subsampling == (1, 1):
                image = Image.frombytes("YCbCr", raster.shape[1::-1], raster.tobytes())
                raster = pillow.to_raster(image.convert("RGB"))
            yield raster[:, :, :3] if ycbcr else raster
