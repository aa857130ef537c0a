"""A picture's round trip through a lossy codec."""

from __future__ import annotations

import io
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation
from PIL import Image

from armcuda.data.reduction import Levels, from_pillow, to_pillow

_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def compress_jpeg(picture: Levels, quality: int, full_chroma: bool = False) -> Levels:
    return _through_pillow(picture, "JPEG", quality=quality, subsampling=0 if full_chroma else 2)


def compress_webp(picture: Levels, quality: int) -> Levels:
    return _through_pillow(picture, "WEBP", quality=quality, method=2)


def compress_video(picture: Levels, codec: str, quantiser: int) -> Levels:
    """The second frame of a 4:2:0 pan that ends on the picture.

    codec: "h264", "hevc" or "mpeg2video". The sides must be even, and at least 16.
    """
    name, options = _encoder(codec, quantiser)
    encoder: Any = av.CodecContext.create(name, "w")
    encoder.height, encoder.width = picture.shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 25), 1
    encoder.options = options
    rgb, packets = np.broadcast_to(picture, (*picture.shape[:2], 3)), []
    for index, pixels in enumerate((np.roll(rgb, (1, 3), (0, 1)), rgb)):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame = frame.reformat(format="yuv420p", interpolation=_EXACT, threads=1)
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    frames = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    last = frames[-1].reformat(format="rgb24", interpolation=_EXACT, threads=1)
    return np.asarray(last.to_ndarray()[:, :, : picture.shape[2]], np.uint8)


def _encoder(codec: str, quantiser: int) -> tuple[str, dict[str, str]]:
    quick = {"qp": str(quantiser), "preset": "veryfast", "tune": "zerolatency"}
    return {
        "h264": ("libx264", quick),
        "hevc": ("libx265", quick | {"x265-params": "log-level=none:pools=none:ctu=16:info=0"}),
        "mpeg2video": ("mpeg2video", {"qmin": str(quantiser), "qmax": str(quantiser)}),
    }[codec]


def _through_pillow(picture: Levels, kind: str, **options: int) -> Levels:
    file, image = io.BytesIO(), to_pillow(picture)
    image.save(file, kind, **options)
    return from_pillow(Image.open(file, formats=[kind]).convert(image.mode))
