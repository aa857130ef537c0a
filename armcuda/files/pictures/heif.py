"""Reading HEIC and AVIF, which share a container."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pi_heif
from PIL import ImageSequence
from PIL.AvifImagePlugin import AvifImageFile

from armcuda.files.pictures import exif, pillow, vips, xmp
from armcuda.files.pictures.picture import Animation, Metadata, NotRead, Page, Picture, Raster
from armcuda.files.pictures.profiles import unpremultiplied

_UNSPECIFIED, _IDENTITY = 2, 0  # as numbered in ITU-T H.273; only the identity matrix is lossless
_SRGB = {(primaries, transfer) for primaries in (1, 2) for transfer in (2, 13)}
_CODE_POINTS = ("color_primaries", "transfer_characteristics", "matrix_coefficients")
_FOR_EVER = 2**32 - 1  # and up


def read(data: bytes) -> Picture:
    brands = data[: int.from_bytes(data[:4])]
    if b"avis" in brands and (sequence := AvifImageFile(io.BytesIO(data))).is_animated:
        return _read_animation(data, sequence)
    file = pi_heif.open_heif(data, convert_hdr_to_8bit=False)
    info, bits, is_av1 = file.info, file.info["bit_depth"], b"avif" in brands or b"avis" in brands
    codes = [info.get("nclx_profile", {}).get(name, _UNSPECIFIED) for name in _CODE_POINTS]
    if codes[1] == _UNSPECIFIED and (is_av1 or bits > 8 or not info.get("icc_profile")):
        with _demuxer(data) as container:  # the coded picture's own header may know
            codes = _codes_of(container)

    def frames() -> Iterator[Raster]:
        if is_av1:  # pi-heif has no AV1 decoder, and libvips none for HEVC
            raster = vips.decode("heif", data, page=file.primary_index, unlimited=True)
        else:
            raster = np.atleast_3d(np.asarray(file))
        if bits > 8:  # both only shift deep samples, which would leave opaque short of opaque
            raster = raster | raster >> bits
        raster = raster[:, :, [0, -1][: 1 + file.has_alpha]] if colours == 1 else raster
        yield unpremultiplied(raster, colours) if file.premultiplied_alpha else raster

    colours = 3 if "RGB" in file.mode else 1
    notes = xmp.attachment_notes(data)
    if len(file) > 1:
        notes.append(f"of its {len(file)} pictures, only the primary one is carried over")
    # libheif turns the picture by the container's own boxes, which overrule EXIF.
    page = Page(file.size, colours, file.has_alpha, bits, _metadata(info, codes))
    return Picture([page], frames, codes[2] != _IDENTITY, notes=notes)


def _read_animation(data: bytes, image: AvifImageFile) -> Picture:
    with _demuxer(data) as container:
        track = max(container.streams.video, key=lambda stream: stream.frames)
        if track.format.components[0].bits > 8:
            raise NotRead("an AVIF animation deeper than 8 bits cannot be read without loss")
        codes, packets = _codes_of(container), container.demux(track)
        delays = [Fraction(each.duration * track.time_base) for each in packets if each.size]
    if len(delays) != image.n_frames:
        raise EOFError("it is cut short")
    metadata, colours = _metadata(image.info, codes), 3 if "RGB" in image.mode else 1
    turn = exif.orientation(exif.parse(metadata.exif))
    page = Page(image.size, colours, image.mode.endswith("A"), 8, metadata, turn)
    animation, lossy = Animation(delays, _plays(data)), codes[2] != _IDENTITY

    def frames() -> Iterator[Raster]:
        return map(pillow.to_raster, ImageSequence.Iterator(image))

    return Picture([page] * len(delays), frames, lossy, animation)


def _demuxer(data: bytes) -> Any:
    import av

    return av.open(io.BytesIO(data), format="mov", metadata_errors="ignore")


def _codes_of(container: Any) -> list[int]:
    coders = (stream.codec_context for stream in container.streams.video)
    coder = min(coders, key=lambda each: "gray" in str(each.pix_fmt))  # the first that is not alpha
    return [coder.color_primaries, coder.color_trc, coder.colorspace]


def _metadata(info: dict[Any, Any], codes: list[int]) -> Metadata:
    found = exif.metadata(info.get("icc_profile"), info.get("exif"), info.get("xmp"))
    return found if (cicp := (codes[0], codes[1])) in _SRGB else replace(found, cicp=cicp)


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
