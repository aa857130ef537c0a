"""The round trip of a picture, or of a run of frames, through a lossy codec."""

from __future__ import annotations

import io
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from armcuda.data.reduction import Levels, from_pillow, to_pillow

_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_ENCODERS = {"h264": "libx264", "hevc": "libx265", "vp9": "libvpx-vp9"}
_NARROWEST_HEVC = 64  # on narrower frames, x265's lookahead writes beyond its buffers
_SMALL_HEVC = {"x265-params": "log-level=none:pools=none:frame-threads=1:ctu=16:info=0"}


def compress_jpeg(picture: Levels, quality: int, full_chroma: bool = False) -> Levels:
    return _through_pillow(picture, "JPEG", quality=quality, subsampling=0 if full_chroma else 2)


def compress_webp(picture: Levels, quality: int) -> Levels:
    return _through_pillow(picture, "WEBP", quality=quality, method=2)


def compress_video(picture: Levels, codec: str, quantiser: int) -> Levels:
    """The second frame of a pan that ends on the picture, coded at a fixed quantiser."""
    frames = np.stack([np.roll(picture, (1, 3), (0, 1)), picture])
    quick = {"qp": str(quantiser), "preset": "veryfast", "tune": "zerolatency"}
    options = _fixed_mpeg(quantiser) if codec == "mpeg2video" else quick
    return np.asarray(_through_ffmpeg(frames, codec, options)[-1])


def compress_frames(frames: Levels, codec: str, crf: int) -> Levels:
    """Codes `(T, H, W, C)` frames as a film is coded: for constant quality, with B-frames.

    MPEG-2 and MPEG-4 have no such mode, and take `crf` as their quantiser.
    """
    options = {
        "h264": {"crf": str(crf), "preset": "medium"},
        "hevc": {"crf": str(crf), "preset": "fast"},
        "vp9": {"crf": str(crf), "b": "0", "cpu-used": "4"},
    }.get(codec, _fixed_mpeg(crf) | {"bf": "2"})
    width = frames.shape[2]
    lacking = max(_NARROWEST_HEVC - width, 0) if codec == "hevc" else 0
    padded = np.pad(frames, ((0, 0), (0, 0), (0, lacking), (0, 0)), "symmetric")
    return _through_ffmpeg(padded, codec, options)[:, :, :width]


def _fixed_mpeg(quantiser: int) -> dict[str, str]:
    return {"qmin": str(quantiser), "qmax": str(quantiser)}


def _through_ffmpeg(frames: Levels, codec: str, options: dict[str, str]) -> Levels:
    """In 4:2:0, so the sides must be even, and at least 16. Grey is coded as luma."""
    _, height, width, channels = frames.shape
    encoder: Any = av.CodecContext.create(_ENCODERS.get(codec, codec), "w")
    encoder.height, encoder.width = height, width
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 25), 1
    encoder.options = options | (_SMALL_HEVC if codec == "hevc" else {})
    to_yuv, to_rgb, packets = VideoReformatter(), VideoReformatter(), []
    for index, pixels in enumerate(frames):
        if channels == 1:
            planes = np.full((height * 3 // 2, width), 128, np.uint8)
            planes[:height] = pixels[:, :, 0]
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        else:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = to_yuv.reformat(frame, format="yuv420p", interpolation=_EXACT, threads=1)
        frame.pts = index
        packets += encoder.encode(frame)
    packets += encoder.encode(None)
    decoder: Any = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    decoded = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    if channels == 1:
        return np.stack([frame.to_ndarray()[:height, :, None] for frame in decoded])
    colour = (to_rgb.reformat(f, format="rgb24", interpolation=_EXACT, threads=1) for f in decoded)
    return np.stack([frame.to_ndarray() for frame in colour], dtype=np.uint8)


def _through_pillow(picture: Levels, kind: str, **options: int) -> Levels:
    file, image = io.BytesIO(), to_pillow(picture)
    image.save(file, kind, **options)
    return from_pillow(Image.open(file, formats=[kind]).convert(image.mode))
