"""Reading TIFF. tifffile knows the pages. No one library has every codec for every layout."""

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
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from armcuda.files import formats
from armcuda.files.pictures import exif, pillow, tiff_segments, vips
from armcuda.files.pictures.picture import CMYK, Metadata, NotRead, Page, Picture, Raster, Source
from armcuda.files.pictures.profiles import unpremultiplied
from armcuda.images.size import Size

# It logs what it finds odd in files that are fine, and without naming them.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

DESCRIPTION, NO_DATA = 270, 42113
BLOBS = {"xmp": 700, "iptc": 33723, "photoshop": 34377, "icc": 34675}
# Names, dates, makers, rights, ratings, white point and primaries, and the camera's directories.
DESCRIPTIVE = {269, DESCRIPTION, 271, 272, 285, 297, 305, 306, 315, 316, 318, 319, 18246, 18249}
DESCRIPTIVE |= {33432, exif.CAMERA, exif.GPS, *range(40091, 40096)}
_LEFT_BEHIND = {34735: "its georeferencing is", 37724: "its Photoshop layers are"}
_JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.JPEG_LOSSY)
_LOSSY = (*_JPEG, COMPRESSION.WEBP)
_ONLY_IN_PILLOW = (*tiff_segments.NEWER, COMPRESSION.OJPEG)
# None, the three of fax, LZW, JPEG, Deflate, PackBits, ThunderScan, NeXT, PixarLog and WebP.
_IN_VIPS = (1, 2, 3, 4, 32771, 5, 7, 8, 32946, 32773, 32809, 32766, 32909, 50001)
_GEOGRAPHIC = (33550, 33922, 34264, 34735, NO_DATA)
_COLOURS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_COLOURS[PHOTOMETRIC.SEPARATED] = CMYK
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
    decoders = [_decoder_for(*pair, is_document) for pair in zip(found, pages, strict=True)]
    likeness = [
        (page.index - at, page.hash, pages[at].orientation, np.asarray(page.colormap).tobytes())
        for at, page in enumerate(found)
    ]

    def frames() -> Iterator[Raster]:
        with _opened(source) as file, TiffFile(file, **_AS_IT_IS) as tiff, _opened(source) as again:
            document = TiffImageFile(again) if "pillow" in decoders else Image.Image()
            for _, (*run,) in groupby(range(len(pages)), likeness.__getitem__):
                if decoders[run[0]] == "tifffile":
                    yield from (_decoded(tiff.pages[found[at].index], pages[at]) for at in run)
                elif decoders[run[0]] == "vips":
                    yield from _from_vips(source, found[run[0]], len(run))
                else:
                    for at in run:
                        document.seek(found[at].index)
                        yield pillow.to_raster(document.convert(_MODES[pages[at].colours]))

    return Picture(pages, frames, any(page.compression in _LOSSY for page in found), notes=notes)


def _opened(source: Source) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")


def _is_simple(page: Page) -> bool:
    small = page.most_bytes < 2**26 * page.channels  # Pillow warns of larger ones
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
    if page.tilewidth * page.tilelength > max(4 * page.imagewidth * page.imagelength, 2**24):
        raise SyntaxError("its tiles are far larger than the picture")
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
        Size(page.imagewidth, page.imagelength),
        colours,
        alpha,
        32 if bits > 16 or not unsigned else 8 if bits in (1, 2, 4, 8) else 16,
        metadata,
        exif.orientation(tags),
        extra_channels=channels - colours - alpha,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE and not unsigned,
        no_data=_no_data(page),
        is_geographic=any(tag in page.tags for tag in _GEOGRAPHIC),
    )


def _no_data(page: Any) -> float | None:
    """tifffile's own `nodata` is 0 for the lowest float, which is the usual mark."""
    with suppress(ValueError):
        return float(str(page.tags.valueof(NO_DATA)).replace(",", "."))
    return None


def _is_premultiplied(page: Any) -> bool:
    return bool(page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,))


def _is_plain(page: Any) -> bool:
    """Whether its samples are the pixels, with no palette, subsampling or shared bytes."""
    return page.photometric in _COLOURS and page.bitspersample not in (1, 2, 4)


def _decoder_for(page: Any, header: Page, is_document: bool) -> str:
    if _is_plain(page) and page.compression in tiff_segments.COMPRESSIONS:
        return "tifffile"
    if page.photometric != PHOTOMETRIC.YCBCR and page.compression in tiff_segments.NEWER:
        return "tifffile"
    if _is_simple(header) and (is_document or page.compression in _ONLY_IN_PILLOW):
        return "pillow"
    kind, channels = page.dtype.str[1:], page.samplesperpixel
    odd_alpha = _is_premultiplied(page) and kind not in ("u1", "u2", *("f2", "f4") * (channels > 3))
    odd_planes = page.shaped[0] > 1 and (page.is_tiled or kind == "f2" or channels == 2)
    is_odd = odd_alpha or odd_planes or page.bitspersample in (*tiff_segments.PACKED_BITS, 64)
    if page.compression in _IN_VIPS and not (is_odd and _is_plain(page)):
        return "vips"
    if _is_plain(page) and page.compression in tifffile.TIFF.DECOMPRESSORS:
        return "tifffile"
    name = getattr(page.compression, "name", page.compression)
    cure = "pip install imagecodecs reads it" if _is_plain(page) else "save it with Deflate"
    raise NotRead(f"its compression, {name}, is not read for such samples: {cure}")


def _decoded(page: Any, header: Page) -> Raster:
    raster = tiff_segments.decode(page, header.no_data or 0)
    if page.photometric == PHOTOMETRIC.PALETTE:
        spare = 8 * raster.itemsize - page.bitspersample  # the indices were widened too
        colours = page.colormap[: header.colours].T[raster[:, :, 0] >> spare] >> 16 - header.bits
        raster = np.dstack([colours.astype(raster.dtype), raster[:, :, 1:]])
    raster = raster.astype(np.float32) if raster.dtype == np.float16 else raster
    if page.photometric == PHOTOMETRIC.MINISWHITE and not header.white_is_zero:
        raster[:, :, 0] = ~raster[:, :, 0]
    return unpremultiplied(raster, header.colours) if _is_premultiplied(page) else raster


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
