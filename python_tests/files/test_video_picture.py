"""A video's frames: their times, colour, depth, shape and codec."""

import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from file_support import all_names, command, run_python
from PIL import Image
from support import psnr
from video_support import (
    PATTERN,
    decoded,
    ffmpeg,
    ffprobe,
    frame_times,
    make_video,
    planes,
    tool,
    video_stream,
)

from armcuda import Upscaler, upscale_file

CONTAINERS = ["mp4", "mkv", "webm", "mov"]
TIMINGS = {
    "film": (Fraction(1, 24000), range(0, 12 * 1001, 1001)),
    "variable": (Fraction(1, 90000), [0, 3003, 4500, 30000, 31500, 33333, 120001, 123000]),
    "late": (Fraction(1, 1000), range(1400, 1800, 40)),
}
COLOUR_TAGS = ("pix_fmt", "color_space", "color_range", "color_primaries", "color_transfer")


def flat(colour, size="64x48"):
    return ["-f", "lavfi", "-i", f"color={colour}:size={size}:duration=0.08"]


@pytest.mark.parametrize("timing", TIMINGS)
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_frame_keeps_its_time_and_its_picture(container, timing, tmp_path):
    unit, times = TIMINGS[timing]
    source = make_video(tmp_path / "in.mp4", times, unit)
    result = upscale_file(source, tmp_path / f"out.{container}", scale=2, branch=0)
    expected = [time * unit for time in times]
    tolerance = 0 if container in ("mp4", "mov") else Fraction(1, 2000)  # Matroska counts in ms
    assert max(abs(a - b) for a, b in zip(frame_times(result), expected, strict=True)) <= tolerance
    for small, large in zip(decoded(source), decoded(result), strict=True):
        assert psnr(planes(small)[0], planes(large)[0].reshape(48, 2, 64, 2).mean((1, 3))) > 39
    probed = ffprobe(result, "-show_entries", "frame=pts_time")["frames"]
    assert [float(frame["pts_time"]) for frame in probed] == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_rate_and_the_length_hold(container, tmp_path):
    source = ffmpeg(
        tmp_path / "in.mp4", "-f", "lavfi", "-i", "testsrc2=64x48:24000/1001", "-vframes", 24
    )
    result = upscale_file(source, format=container, scale=2)
    assert video_stream(result)["r_frame_rate"] == "24000/1001"
    assert float(ffprobe(result)["format"]["duration"]) == pytest.approx(1.001, abs=0.002)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("in.avi", ["-c:v", "mpeg4", "-bf", "2"]),
        ("in.avi", ["-c:v", "libx264"]),
        ("in.avi", ["-c:v", "mjpeg"]),
        ("in.h264", []),
        ("in.ts", []),
        ("in.flv", []),
        ("in.wmv", []),
        ("in.y4m", []),
    ],
)
def test_other_containers_become_mkv_at_an_even_pace(name, codec, tmp_path):
    result = upscale_file(ffmpeg(tmp_path / name, *PATTERN, *codec), scale=2)
    assert result.name == "in-x2.mkv"
    assert np.diff(frame_times(result)).tolist() == [Fraction(1, 25)] * 9


@pytest.mark.filterwarnings("ignore:.*damaged or lost")
def test_a_broadcast_whose_clock_restarts_plays_on(tmp_path):
    part = ffmpeg(tmp_path / "part.ts", *PATTERN, "-c:v", "libx264").read_bytes()
    (tmp_path / "in.ts").write_bytes(part * 2)
    result = upscale_file(tmp_path / "in.ts", scale=2)
    assert np.diff(frame_times(result)).tolist() == [Fraction(1, 25)] * 19


@pytest.mark.parametrize(
    ("pixels", "matrix", "levels"),
    [
        ("yuv420p", "bt709", "tv"),
        ("yuv420p", "bt470bg", "tv"),
        ("yuvj420p", "smpte170m", "pc"),
        ("yuv422p", "smpte240m", "tv"),
        ("yuv444p", "ycgco", "tv"),
        ("yuv420p10le", "bt2020nc", "tv"),
        ("yuv422p10le", "bt709", "pc"),
    ],
)
def test_matrix_range_and_depth_hold_in_tags_and_in_samples(pixels, matrix, levels, tmp_path):
    tags = [
        "-colorspace",
        matrix,
        "-color_range",
        levels,
        "-color_primaries",
        "bt2020",
        "-color_trc",
        "smpte2084",
    ]
    source = ffmpeg(tmp_path / "in.mp4", *flat("0xb06848"), "-pix_fmt", pixels, *tags)
    result = upscale_file(source, scale=2, crf=1, codec="h264")
    before, after = video_stream(source), video_stream(result)
    assert [after[tag] for tag in COLOUR_TAGS] == [before[tag] for tag in COLOUR_TAGS]
    for old, new in zip(planes(decoded(source)[0]), planes(decoded(result)[0]), strict=True):
        assert new.mean() == pytest.approx(old.mean(), abs=1)


@pytest.mark.parametrize(
    ("pixels", "low", "high"), [("yuv420p", 16, 235), ("yuv420p10le", 64, 940)]
)
def test_every_grey_level_comes_back_as_itself(pixels, low, high, tmp_path):
    levels = np.arange(low, high + 1).repeat(8)
    with av.open(tmp_path / "in.mkv", "w") as container:
        stream = container.add_stream("ffv1", width=len(levels), height=16, pix_fmt=pixels)
        frame = av.VideoFrame(len(levels), 16, pixels)
        for plane, value in zip(frame.planes, (levels, 8 * low, 8 * low), strict=True):
            samples = np.frombuffer(plane, np.uint8 if low == 16 else np.uint16)
            samples.reshape(plane.height, -1)[:, : plane.width] = value
        container.mux(stream.encode(frame) + stream.encode(None))
    luma, *chroma = planes(decoded(upscale_file(tmp_path / "in.mkv", scale=2, branch=0))[0])
    assert np.array_equal(luma[5, 8::16], levels[::8])
    assert all((plane == 8 * low).all() for plane in chroma)


@pytest.mark.parametrize(
    ("size", "matrix"), [("720x480", "smpte170m"), ("352x288", "bt470bg"), ("1280x16", "bt709")]
)
def test_untagged_video_is_tagged_with_the_matrix_it_was_read_in(size, matrix, tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *flat("0x30a040", size), "-vframes", 1)
    assert "color_space" not in video_stream(source)
    result = upscale_file(source, scale=2, branch=0)
    assert video_stream(result)["color_space"] == matrix
    for old, new in zip(planes(decoded(source)[0]), planes(decoded(result)[0]), strict=True):
        assert new.mean() == pytest.approx(old.mean(), abs=1)


def test_rgb_video_keeps_its_colour(tmp_path):
    source = ffmpeg(tmp_path / "in.mov", *flat("0xc83c28"), "-vf", "format=rgb24", "-c:v", "png")
    for options in ({}, {"format": "mkv", "codec": "ffv1"}):
        shown = [
            tool(
                "ffmpeg", "-i", path, "-vframes", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
            ).stdout[:3]
            for path in (source, upscale_file(source, scale=2, **options))
        ]
        assert list(shown[1]) == pytest.approx(list(shown[0]), abs=2)


@pytest.mark.parametrize(("container", "codec"), [("mp4", None), ("webm", None), ("mkv", "h264")])
def test_hdr10_keeps_its_mastering_data(container, codec, tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    parameters = f"log-level=none:master-display={display}:max-cll=1000,400"
    coding = ["-pix_fmt", "yuv420p10le", "-c:v", "libx265", "-x265-params", parameters]
    source = ffmpeg(tmp_path / "in.mp4", *flat("gray"), *coding)
    result = upscale_file(source, format=container, codec=codec, scale=2)
    assert video_stream(result)["pix_fmt"] == "yuv420p10le"
    side = {kind.name: bytes(data) for kind, data in decoded(result)[0].side_data.items()}
    pairs = np.frombuffer(side["MASTERING_DISPLAY_METADATA"], np.int32)[:20].reshape(-1, 2)
    expected = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000]
    assert pairs[:, 0] / pairs[:, 1] == pytest.approx(expected, abs=1e-4)
    assert np.frombuffer(side["CONTENT_LIGHT_LEVEL"], np.uint32).tolist() == [1000, 400]


@pytest.mark.parametrize("container", CONTAINERS)
def test_rotation_holds_and_a_box_fits_what_is_shown(container, tmp_path):
    with av.open(tmp_path / "in.mp4", "w") as output:
        stream = output.add_stream("libx264", width=64, height=48)
        stream.set_display_rotation(-90)
        frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
        output.mux(stream.encode(frame) + stream.encode(None))
    result = upscale_file(tmp_path / "in.mp4", format=container, size="192x128")
    (frame,) = decoded(result)
    assert (frame.width, frame.height, frame.rotation) == (128, 96, -90)
    if container in ("mp4", "mov"):  # older versions of ffprobe miss Matroska's
        assert video_stream(result)["side_data_list"][0]["rotation"] == -90


@pytest.mark.filterwarnings("ignore:.*pixels are made square")
@pytest.mark.parametrize(
    ("container", "codec", "aspect"),
    [
        ("mp4", "h264", "4:3"),
        ("mp4", "av1", "4:3"),
        ("mp4", "vp9", "4:3"),
        ("mov", "prores", "4:3"),
        ("mkv", "h264", "4:3"),
        ("mkv", "hevc", "4:3"),
        ("mkv", "av1", "1:1"),
        ("mkv", "ffv1", "1:1"),
        ("webm", "vp9", "1:1"),
    ],
)
def test_an_anamorphic_picture_keeps_its_shape(container, codec, aspect, tmp_path, capfd):
    source = ffmpeg(tmp_path / "in.mp4", *flat("gray", "72x54"), "-vf", "setsar=4/3")
    stream = video_stream(upscale_file(source, format=container, codec=codec, scale=2))
    assert (stream["codec_name"], stream.get("sample_aspect_ratio", "1:1")) == (codec, aspect)
    assert stream["width"] * Fraction(aspect.replace(":", "/")) / stream["height"] == Fraction(
        16, 9
    )
    assert capfd.readouterr() == ("", "")


def test_a_size_gives_square_pixels(tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *flat("gray", "72x54"), "-vf", "setsar=4/3")
    stream = video_stream(upscale_file(source, size="193x193"))
    assert (stream["width"], stream["height"], stream["sample_aspect_ratio"]) == (192, 108, "1:1")


@pytest.mark.filterwarnings("ignore:.*odd size")
@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "av1", "prores", "ffv1"])
def test_an_odd_size_is_multiplied_exactly(codec, tmp_path):
    source = make_video(tmp_path / "in.mkv", range(2), size=(33, 25), codec="ffv1")
    result = upscale_file(source, scale=3, codec=codec)
    assert [(frame.width, frame.height) for frame in decoded(result)] == [(99, 75)] * 2


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_fewer_frames_than_an_encoder_looks_ahead(codec, count, tmp_path):
    source = make_video(tmp_path / "in.mp4", range(count))
    assert frame_times(upscale_file(source, scale=2, codec=codec)) == frame_times(source)


@pytest.mark.filterwarnings("ignore:.*from 10 bits")
def test_transparency_holds_or_is_refused(tmp_path):
    half_clear = "format=rgba,geq=r=255:g=255:b=255:a='255*lt(X,32)'"
    path = ffmpeg(tmp_path / "in.mov", *flat("black"), "-vf", half_clear, "-c:v", "qtrle")
    with pytest.raises(ValueError, match="MP4 cannot hold transparency as h264: use --format mkv"):
        upscale_file(path, format="mp4")
    for container in ("webm", "mov", "mkv"):
        path = upscale_file(path, tmp_path / f"out.{container}", size="64x48")
    pixels = decoded(upscale_file(path, scale=2))[0].to_ndarray(format="rgba")
    assert pixels[:, :56].min() > 250 and pixels[:, 72:, 3].max() < 5


def test_quality_is_good_by_default_and_follows_its_option(tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *PATTERN)

    def luma(**options):
        result = upscale_file(source, tmp_path / "out.mkv", branch=0, **options)
        return np.array([planes(frame)[0] for frame in decoded(result)])

    exact = luma(codec="ffv1")
    scores = [psnr(luma(**options), exact) for options in ({"quality": 30}, {}, {"crf": 5})]
    assert scores[0] + 3 < scores[1] < scores[2] - 3 and scores[1] > 40


def test_video_goes_through_one_stream_of_the_lossy_model(tmp_path, monkeypatch, capsys):
    asked = []

    def stream(upscaler, original=Upscaler.stream, **dial):
        asked.append(dial)
        return original(upscaler, **dial)

    monkeypatch.setattr(Upscaler, "stream", stream)
    assert command(make_video(tmp_path / "in.mp4"), "--deadline-ms", 1e6) == 0
    assert asked == [{"deadline_ms": 1e6}]
    assert capsys.readouterr().out.endswith("in-x4.mp4 256x192 with plain-lossy x4\n")


def test_the_map_of_a_video_shows_its_first_frame(tmp_path):
    upscale_file(make_video(tmp_path / "in.mp4"), map=True, branch=-1)
    tinted = np.asarray(Image.open(tmp_path / "in-x4-map.png"))
    assert tinted.shape == (192, 256, 3) and tinted[:, :, 0].min() >= 102


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_cut_short_is_damaged(suffix, tmp_path, capfd):
    source = ffmpeg(
        tmp_path / f"in.{suffix}", *PATTERN, *["-movflags", "faststart"] * (suffix == "mp4")
    )
    source.write_bytes(source.read_bytes()[:-600])
    assert command(source) == 1
    error = capfd.readouterr().err
    assert error.startswith(f"armcuda: {source}: it is damaged") and error.count("\n") == 1
    assert all_names(tmp_path) == [source.name]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_a_video_s_length(tmp_path):
    for count in (60, 600):
        make_video(tmp_path / f"{count}.mp4", range(count), size=(160, 96))
    program = """
import sys
from armcuda import upscale_file
for count in (60, 600):
    upscale_file(f"{sys.argv[1]}/{count}.mp4", scale=2, branch=0, threads=1)
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
assert "torch" not in sys.modules
"""
    finished = run_python(program, tmp_path)
    assert finished.returncode == 0, finished.stderr
    short, long = map(int, finished.stdout.split())
    assert long - short < 12_000  # kB; the inputs alone would take 25,000 and the results 100,000
