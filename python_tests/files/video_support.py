"""Small videos, made by PyAV or by the system's ffmpeg, and read back by both."""

import json
import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from file_support import smooth_picture

import armcuda.ffmpeg  # noqa: F401 (it silences SVT, before any test can start it)

PATTERN = ["-f", "lavfi", "-i", "testsrc2=size=64x48:rate=25:duration=0.4"]
TONE = ["-f", "lavfi", "-i", "sine=duration=0.4:sample_rate=48000"]


def tool(name, *words):
    if shutil.which(name) is None:
        pytest.skip(f"needs {name}, from the ffmpeg package")
    line = [name, "-v", "error", *map(str, words)]
    finished = subprocess.run(line, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert finished.returncode == 0, finished.stderr
    return finished


def ffmpeg(path, *words):
    tool("ffmpeg", *words, path)
    return path


def ffprobe(path, *words):
    words = words or ("-show_streams", "-show_format", "-show_chapters")
    return json.loads(tool("ffprobe", "-of", "json", *words, path).stdout)


def video_stream(path):
    return next(each for each in ffprobe(path)["streams"] if each["codec_type"] == "video")


def make_video(path, times=range(8), unit=Fraction(1, 25), size=(64, 48), codec="libx264"):
    """A drifting picture, with a frame at each of `times`."""
    picture = smooth_picture(size[1], size[0] + 64)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, time_base=unit, width=size[0], height=size[1])
        for index, time in enumerate(times):
            view = np.ascontiguousarray(picture[:, index % 64 :][:, : size[0]])
            frame = av.VideoFrame.from_ndarray(view)
            frame.pts, frame.time_base = time, unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def decoded(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def frame_times(path):
    return [frame.pts * frame.time_base for frame in decoded(path)]


def planes(frame):
    """Each plane's samples as they are coded."""
    dtype = np.uint8 if frame.format.components[0].bits == 8 else np.uint16
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width].astype(float)
        for plane in frame.planes
    ]


def packets(path, kind):
    """For each track of a kind, its packets' bytes and times."""
    with av.open(path) as container:
        found = {stream.index: [] for stream in container.streams if stream.type == kind}
        for packet in container.demux():
            if packet.size and packet.stream.index in found:
                time = None if packet.pts is None else float(packet.pts * packet.time_base)
                found[packet.stream.index].append((bytes(packet), time))
    return list(found.values())


def write_frames(path, pictures, rate=25, codec="ffv1", pixels="yuv420p", options=None, **tags):
    """Each picture is a luma plane, or a list of all the planes."""
    with av.open(path, "w") as container:
        pictures = [each if isinstance(each, list) else [each] for each in pictures]
        height, width = pictures[0][0].shape
        stream = container.add_stream(
            codec, rate, options, width=width, height=height, pix_fmt=pixels, **tags
        )
        for picture in pictures:
            frame = av.VideoFrame(width, height, pixels)
            bits = frame.format.components[0].bits
            for plane, values in zip(
                frame.planes, [*picture, *[2 ** (bits - 1)] * 2], strict=False
            ):
                samples = np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)
                samples.reshape(plane.height, -1)[:, : plane.width] = values
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def sound(path):
    """The first track's first channel, as FFmpeg's program decodes it."""
    words = ["-i", path, "-map", "0:a:0", "-ac", 1, "-f", "f32le", "-"]
    return np.frombuffer(tool("ffmpeg", *words).stdout, np.float32)
