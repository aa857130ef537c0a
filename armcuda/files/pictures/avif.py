"""Writing AVIF: 8 bits and animations with Pillow, deeper pictures with libvips.

Neither has an option for colour code points or the number of plays, and FFmpeg's muxer, which has,
drops EXIF and XMP. So those few fields are filled in afterwards, and nothing in the file moves.
"""

from __future__ import annotations

import io
import re
import struct
from typing import BinaryIO

from armcuda.files.pictures import exif, pillow, vips
from armcuda.files.pictures.picture import Picture, whole_delays

DEFAULT_QUALITY = 85
FULL_CHROMA_FROM = 90
_BT601, _FULL_RANGE = 6, 0x80  # how both libraries turn RGB into YUV


def write(picture: Picture, file: BinaryIO, quality: int | None) -> None:
    page, animation, quality = picture.pages[0], picture.animation, quality or DEFAULT_QUALITY
    # Browsers show a GIF's or a WebP's shortest frames for 100 ms; AVIF has no such custom.
    delays = [ms or 100 for ms in whole_delays(animation.delays, 1000)] if animation else [0]
    if page.bits > 8:
        data = _deep(picture, quality)
    else:
        coded, chroma = io.BytesIO(), "4:4:4" if quality >= FULL_CHROMA_FROM else "4:2:0"
        pillow.save_frames(
            picture, coded, "AVIF", quality=quality, speed=9, subsampling=chroma, duration=delays
        )
        data = coded.getvalue()
    boxes, pixels = data[: data.index(b"mdat")], data[data.index(b"mdat") :]
    if animation and animation.plays:  # the duration of the film and of each track
        whole = (animation.plays * sum(delays)).to_bytes(8)
        fields = rb"(?s)(mvhd\x01.{23}|tkhd\x01.{27}).{8}"
        boxes = re.sub(fields, lambda field: field[1] + whole, boxes)
    if cicp := page.metadata.cicp:
        codes = b"colrnclx" + struct.pack(">2H", *cicp)
        boxes = re.sub(rb"(?s)colrnclx.{4}", lambda _: codes, boxes)
    file.write(_with_av1_codes(boxes + pixels, cicp) if cicp else boxes + pixels)


def _deep(picture: Picture, quality: int) -> bytes:
    metadata, (raster,) = picture.pages[0].metadata, picture.frames()
    # libvips writes no box for code points, so a profile holds its place.
    placeholder = metadata.cicp and not metadata.icc
    block = exif.with_resolution(metadata.exif, metadata.resolution)
    image = vips.from_raster(
        raster,
        icc_profile_data=metadata.icc,
        exif_data=block and exif.PREFIX + block,
        xmp_data=metadata.xmp,
    )
    if metadata.resolution:
        across, down = (dpi / 25.4 for dpi in metadata.resolution.dpi)
        image = image.copy(xres=across, yres=down)
    bits, options = picture.pages[0].bits, {"profile": "srgb"} if placeholder else {}
    coded = image.heifsave_buffer(compression="av1", bitdepth=bits, Q=quality, effort=0, **options)
    if not placeholder:
        return bytes(coded)
    data, box = bytearray(coded), struct.pack(">I8s3HB", 19, b"colrnclx", 2, 2, _BT601, _FULL_RANGE)
    meta, *others, colr = (data.index(name) - 4 for name in (b"meta", b"iprp", b"ipco", b"colr"))
    size = {at: int.from_bytes(data[at : at + 4]) for at in (meta, *others, colr)}
    spare, meta_end = size[colr] - len(box), meta + size[meta]
    for at in (meta, *others):
        data[at : at + 4] = (size[at] - spare).to_bytes(4)
    padding = struct.pack(">I4s", spare, b"free").ljust(spare, b"\0")
    data[colr:meta_end] = box + data[colr + size[colr] : meta_end] + padding
    return bytes(data)


def _with_av1_codes(coded: bytes, cicp: tuple[int, int]) -> bytearray:
    """FFmpeg and some browsers believe the AV1 header over the container."""
    import av

    data, option = bytearray(coded), "color_primaries={}:transfer_characteristics={}".format(*cicp)
    with av.open(io.BytesIO(coded), "r") as container:
        editors = {
            stream.index: av.BitStreamFilterContext(f"av1_metadata={option}", stream)
            for stream in container.streams.video
            if stream.codec_context.colorspace == _BT601  # which that of alpha is not
        }
        for packet in container.demux():
            if packet.pos and packet.is_keyframe and packet.stream.index in editors:
                place = slice(packet.pos, packet.pos + packet.size)
                memoryview(data)[place] = bytes(editors[packet.stream.index].filter(packet)[0])
    return data
