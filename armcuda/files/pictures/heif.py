"""Reading HEIC and AVIF, which share a container.

libavif (in Pillow) decodes AVIF as browsers do, but only to 8 bits and without its crop. The rest
goes to libheif: pi-heif's has the HEVC decoder, and libvips's the AV1 one.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pi_heif
from PIL import ImageSequence
from PIL.AvifImagePlugin import AvifImageFile

from armcuda.files.pictures import exif, pillow, vips, xmp
from armcuda.files.pictures.picture import Animation, Metadata, NotRead, Page, Picture, Raster
from armcuda.files.pictures.profiles import unpremultiplied
from armcuda.images.size import Size

_UNSPECIFIED, _IDENTITY = 2, 0  # as numbered in ITU-T H.273; only the identity matrix is lossless
_SRGB = {(primaries, transfer) for primaries in (1, 2) for transfer in (2, 13)}
_FFMPEG_FULL_RANGE = 2
_AV1_DEEP, _AV1_GREY = 0x40, 0x10  # flags in the third byte of its configuration
_FOR_EVER = 2**32 - 1  # and up


class _Colour(NamedTuple):
    """With pi-heif's names."""

    color_primaries: int
    transfer_characteristics: int
    matrix_coefficients: int
    full_range_flag: int


def read(data: bytes) -> Picture:
    brands = data[: int.from_bytes(data[:4])]
    if b"avis" in brands and (sequence := AvifImageFile(io.BytesIO(data))).is_animated:
        return _read_animation(data, sequence)
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    info, bits, is_av1 = file.info, file.info["bit_depth"], b"avif" in brands or b"avis" in brands
    colours, stated = 3 if "RGB" in file.mode else 1, info.get("nclx_profile", {})
    colour = _Colour(*(stated.get(name, _UNSPECIFIED) for name in _Colour._fields))
    is_plain = not is_av1 and bits == 8 and "chroma" in info and info.get("icc_profile")
    if colour.transfer_characteristics == _UNSPECIFIED and not is_plain:
        coded = _coded_colour(data)
        colour = coded._replace(full_range_flag=stated.get("full_range_flag", coded[3]))
    # The container's own boxes turn the picture, and overrule EXIF.
    page = Page(Size(*file.size), colours, file.has_alpha, bits, _metadata(info, colour))

    def frames() -> Iterator[Raster]:
        shown = _from_libavif(data, page) if is_av1 and (bits == 8 or page.alpha) else None
        if shown is not None and bits == 8:
            yield shown
            return
        if is_av1:
            raster = vips.decode("heif", data, page=file.primary_index, unlimited=True)
        else:
            raster = np.atleast_3d(np.asarray(file))
        raster = raster[:, :, [0, -1][: 1 + page.alpha]] if colours == 1 else raster.copy()
        raster = raster | raster >> bits if bits > 8 else raster  # libheif only shifts samples
        if "chroma" not in info and not colour.full_range_flag:  # libheif leaves grey limited
            full = np.iinfo(raster.dtype).max
            levels = (raster[:, :, :colours] * np.float32(256 / (full + 1)) - 16) / 219
            raster[:, :, :colours] = levels.clip(0, 1) * full + 0.5
        # libheif ignores the range of alpha, and the turn of one that lacks its own box for it.
        if shown is not None and np.abs(raster[:, :, -1] / 257 - shown[:, :, -1]).max() > 2:
            raster[:, :, -1] = shown[:, :, -1] * np.uint16(257)
        yield unpremultiplied(raster, colours) if file.premultiplied_alpha else raster

    notes = xmp.attachment_notes(data)
    if len(file) > 1:
        notes.append(f"of its {len(file)} pictures, only the primary one is carried over")
    return Picture([page], frames, colour.matrix_coefficients != _IDENTITY, notes=notes)


def _from_libavif(data: bytes, page: Page) -> Raster | None:
    """None if the file asks for a crop, or for more than libavif knows."""
    try:
        image = AvifImageFile(io.BytesIO(data))
    except SyntaxError:
        return None
    turned = replace(page, orientation=exif.orientation(exif.parse(_exif_of(image.info))))
    if image.size != turned.upright_size:
        if page.alpha:  # libheif would squeeze the whole alpha into the crop
            raise NotRead("it is an AVIF with both a crop and alpha, which is not read: save a PNG")
        return None
    mode = ("L" if page.colours == 1 else "RGB") + "A" * page.alpha
    return turned.upright(pillow.to_raster(image.convert(mode)))


def _read_animation(data: bytes, image: AvifImageFile) -> Picture:
    with _demuxer(data) as container:
        track = max(container.streams.video, key=lambda stream: stream.frames)
        if track.codec_context.extradata[2] & _AV1_DEEP:
            raise NotRead("an AVIF animation deeper than 8 bits cannot be read without loss")
        colour, packets = _coded_colour(data), container.demux(track)
        tick = Fraction(track.time_base.numerator, track.time_base.denominator)
        delays = [each.duration * tick for each in packets if each.size]
    if len(delays) != image.n_frames:
        raise EOFError("it is cut short")
    metadata, colours = _metadata(image.info, colour), 3 if "RGB" in image.mode else 1
    turn = exif.orientation(exif.parse(metadata.exif))
    page = Page(Size(*image.size), colours, image.mode.endswith("A"), 8, metadata, turn)
    animation, lossy = Animation(delays, _plays(data)), colour.matrix_coefficients != _IDENTITY

    def frames() -> Iterator[Raster]:
        return map(pillow.to_raster, ImageSequence.Iterator(image))

    return Picture([page] * len(delays), frames, lossy, animation)


def _demuxer(data: bytes) -> Any:
    """FFmpeg would decode a frame to learn what its header tells, before the size is checked."""
    from armcuda.ffmpeg.compat import open_container

    return open_container(io.BytesIO(data), "r", "mov", options={"max_pixels": "1"})


def _coded_colour(data: bytes) -> _Colour:
    """From the coded picture's own header."""
    import av

    with _demuxer(data) as container:
        streams = container.streams.video
        if streams[0].codec_context.name == "hevc":
            codec = min(
                (each.codec_context for each in streams), key=lambda c: "gray" in str(c.pix_fmt)
            )
        else:  # the first that is not alpha
            colour = min(streams, key=lambda each: each.codec_context.extradata[2] & _AV1_GREY)
            codec = av.CodecContext.create(colour.codec_context.name, "r")
            codec.parse(bytes(next(container.demux(colour))))
        full_range = codec.color_range == _FFMPEG_FULL_RANGE
        return _Colour(codec.color_primaries, codec.color_trc, codec.colorspace, full_range)


def _exif_of(info: dict[Any, Any]) -> bytes:
    return bytes(info.get("exif") or b"").removeprefix(exif.PREFIX)


def _metadata(info: dict[Any, Any], colour: _Colour) -> Metadata:
    found = exif.metadata(info.get("icc_profile"), info.get("exif"), info.get("xmp"))
    return found if (cicp := (colour[0], colour[1])) in _SRGB else replace(found, cicp=cicp)


def _plays(data: bytes) -> int:
    """No library tells. A track repeats its edit list, if so flagged, for its own duration."""
    # A box's first byte is its version, which decides between times of 4 and 8 bytes.
    edits = re.search(rb"elst(?:\0..(.).{4}(.{4})|\x01..(.).{4}(.{8}))", data, re.S)
    track = re.search(rb"tkhd(?:\0.{19}(.{4})|\x01.{27}(.{8}))", data, re.S)
    if not edits or not track:
        return 0  # not stated, and browsers then loop
    repeats, once = (int.from_bytes(field) for field in edits.groups() if field)
    whole = int.from_bytes(track[1] or track[2])
    return 1 if not repeats & 1 else 0 if whole >= _FOR_EVER or not once else -(-whole // once)
