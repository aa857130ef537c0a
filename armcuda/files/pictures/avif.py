"""Writing AVIF: 8 bits and animations with Pillow, deeper pictures with libvips.

Neither can state HDR colour or a number of plays. FFmpeg's muxer can, so it repacks what they have
encoded, at the cost of the profile, EXIF and XMP.
"""

from __future__ import annotations

import io
from typing import BinaryIO

from armcuda.files.pictures import exif, pillow, vips
from armcuda.files.pictures.picture import Encoding, Picture, whole_delays

DEFAULT_QUALITY = 85
FULL_CHROMA_FROM = 90


def write(picture: Picture, file: BinaryIO, encoding: Encoding) -> None:
    page, animation = picture.pages[0], picture.animation
    quality = encoding.quality or DEFAULT_QUALITY
    data = _deep(picture, quality) if page.bits > 8 else _shallow(picture, quality)
    metadata, plays = page.metadata, animation.plays if animation else 0
    described = metadata.exif or metadata.xmp
    if metadata.is_hdr and described:
        picture.notes.append("an HDR AVIF has no room for its EXIF and XMP, as PNG has")
    if metadata.is_hdr or (plays and not described and not metadata.icc):
        data = _repacked(data, len(picture.pages), plays, metadata.cicp)
    elif plays:
        picture.notes.append("an AVIF with a profile, EXIF or XMP plays for ever")
    file.write(data)


def _shallow(picture: Picture, quality: int) -> bytes:
    # Browsers show a GIF's or a WebP's shortest frames for 100 ms; AVIF has no such custom.
    delays = whole_delays(picture.animation.delays, 1000) if picture.animation else [0]
    coded, chroma = io.BytesIO(), "4:4:4" if quality >= FULL_CHROMA_FROM else "4:2:0"
    options = {"speed": 9, "subsampling": chroma, "duration": [ms or 100 for ms in delays]}
    pillow.save_frames(picture, coded, "AVIF", quality=quality, **options)
    return coded.getvalue()


def _deep(picture: Picture, quality: int) -> bytes:
    metadata, (raster,) = picture.pages[0].metadata, picture.frames()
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
    keep = "all" if block or metadata.xmp else "icc"  # libvips would make up EXIF
    bits = picture.pages[0].bits
    with vips.pool.in_use():
        return bytes(
            image.heifsave_buffer(compression="av1", bitdepth=bits, Q=quality, effort=0, keep=keep)
        )


def _repacked(coded: bytes, frames: int, plays: int, cicp: tuple[int, int] | None) -> bytes:
    import av

    result, options = io.BytesIO(), {"loop": str(plays)}
    with av.open(io.BytesIO(coded), "r") as source, av.open(result, "w", "avif", options) as target:
        # Colour, then alpha. An animation also holds its first frame as a still.
        tracks = [each for each in source.streams.video if each.frames == frames]
        copies = {each.index: target.add_stream_from_template(each, True) for each in tracks}
        editor = "null"
        if cicp:  # some programs believe the container, and others the AV1 header
            codec = copies[tracks[0].index].codec_context
            codec.color_primaries, codec.color_trc = cicp
            editor = "av1_metadata=color_primaries={}:transfer_characteristics={}".format(*cicp)
        colour = av.BitStreamFilterContext(editor, tracks[0])
        for packet in source.demux(tracks):
            if packet.size:
                index = packet.stream.index
                (edited,) = colour.filter(packet) if index == tracks[0].index else [packet]
                edited.stream = copies[index]
                target.mux(edited)
    return result.getvalue()
