"""The simple formats that libvips lacks: BMP, TGA, DDS, and two for data sets."""

from __future__ import annotations

import io
import struct
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.DdsImagePlugin import DDSCAPS2, DdsImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TgaImagePlugin import TgaImageFile

from armcuda.files.pictures import pillow
from armcuda.files.pictures.picture import Encoding, Metadata, NotRead, Page, Picture, Resolution
from armcuda.images.size import Size

_FILE_HEADER, _VERSION_5 = 14, 124  # sizes of a BMP's two headers
_NO_ALPHA = "its header does not call the fourth channel alpha, so it is opaque"


def read_bmp(data: bytes) -> Picture:
    image, icc = BmpImageFile(io.BytesIO(data)), None
    if data[_FILE_HEADER] == _VERSION_5 and data[70:74] == b"DEBM":  # an embedded profile
        at, size = struct.unpack_from("<II", data, 126)
        icc = data[_FILE_HEADER + at : _FILE_HEADER + at + size]
    across, down = image.info.get("dpi", (0, 0))
    picture = _picture(image, Metadata(icc=icc, resolution=Resolution.stated(across, down, "inch")))
    if image.tile[0].args[0] == "BGRX":  # type: ignore[index]
        fourth = np.frombuffer(data, np.uint8)[image.tile[0].offset + 3 :: 4]
        if np.ptp(fourth[: image.width * image.height]):
            picture.notes.append(_NO_ALPHA)
    return picture


def read_tga(data: bytes) -> Picture:
    image = TgaImageFile(io.BytesIO(data))
    opaque = image.mode == "RGBA" and not data[17] & 0x0F  # how many bits of a pixel are alpha
    return replace(_picture(image, Metadata(), opaque), notes=[_NO_ALPHA] * opaque)


def read_dds(data: bytes) -> Picture:
    """Of its mipmaps, the largest is the picture."""
    image = DdsImageFile(io.BytesIO(data))
    (shape,) = struct.unpack_from("<I", data, 112)
    flags, layers = struct.unpack_from("<II", data, 136) if data[84:88] == b"DX10" else (0, 1)
    if shape & (DDSCAPS2.CUBEMAP | DDSCAPS2.VOLUME) or flags & 4 or layers > 1:
        raise NotRead("it is a cube map, volume or array, which is not read: export each picture")
    if getattr(image, "pixel_format", "").startswith("BC6"):
        raise NotRead("it is an HDR texture, which is not read: convert it to a float TIFF")
    return _picture(image, Metadata())


def read_shallow(data: bytes) -> Picture:
    plugin = PpmImageFile if data.startswith(b"P") else Jpeg2KImageFile
    return _picture(plugin(io.BytesIO(data)), Metadata())


def write_bmp(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    page, (raster,) = picture.pages[0], picture.frames()
    stated = page.metadata.resolution or Resolution(96, 96)
    if not page.alpha:
        pillow.save(pillow.from_raster(raster), file, "BMP", dpi=stated.dpi)
        return
    # Only a header with masks tells readers that the fourth byte is alpha, and Pillow writes none.
    rows = raster[::-1].take([2, 1, 0, 3] if page.colours == 3 else [0, 0, 0, 1], axis=2)
    start, density = _FILE_HEADER + _VERSION_5, stated.whole("m", 2**31 - 1)
    file.write(struct.pack("<2sI4xI", b"BM", start + rows.nbytes, start))
    file.write(struct.pack("<IiiHHII", _VERSION_5, *page.size, 1, 32, 3, rows.nbytes))
    file.write(struct.pack("<ii8x4I", *density, 0xFF0000, 0xFF00, 0xFF, 0xFF000000))
    file.write(struct.pack("<4s48xI12x", b"BGRs", 4))
    file.write(np.ascontiguousarray(rows).data)


def _picture(image: Image.Image, metadata: Metadata, opaque: bool = False) -> Picture:
    deep, alpha = image.mode.startswith("I"), image.has_transparency_data and not opaque
    colours = 1 if deep or image.mode in ("1", "L", "LA") else 3
    mode = "I;16" if deep else ("L" if colours == 1 else "RGB") + "A" * alpha
    page = Page(Size(*image.size), colours, alpha, 16 if deep else 8, metadata)
    return Picture([page], lambda: iter([pillow.to_raster(image.convert(mode))]))
