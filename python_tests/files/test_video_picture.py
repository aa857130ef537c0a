"""A video's frames: their times, colour, depth, shape and codec."""

import struct
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from file_support import command, run_python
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
    write_frames,
)

from armcuda import upscale_file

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


def test_yuv_and_rgb_video_each_get_their_own_default_model(tmp_path, capsys):
    rgb = ffmpeg(tmp_path / "rgb.mov", *flat("red"), "-c:v", "png")
    for source, model in ((make_video(tmp_path / "in.mp4"), "video"), (rgb, "plain-lossy")):
        assert command(source, "--deadline-ms", 1e6) == 0
        assert f" 256x192 with {model} x4" in capsys.readouterr().out


def test_the_map_of_a_video_shows_its_first_frame(tmp_path):
    upscale_file(make_video(tmp_path / "in.mp4"), map=True, branch=-1)
    tinted = np.asarray(Image.open(tmp_path / "in-x4-map.png"))
    assert tinted.shape == (192, 256, 3) and tinted[:, :, 0].min() >= 102


@pytest.mark.parametrize("options", [{"scale": 2}, {"size": "96x72"}, {"model": "plain"}])
@pytest.mark.parametrize(("pixels", "top"), [("yuv420p", 255), ("yuv422p10le", 1023)])
def test_nothing_beyond_black_white_or_the_gamut_is_clipped(pixels, top, options, tmp_path):
    levels = [(top, top // 2, top // 2), (0, top // 2, top // 2), (top // 4, top, 0)]
    frames = [[np.full((48, 64), y), u, v] for y, u, v in levels]
    result = upscale_file(write_frames(tmp_path / "in.mkv", frames, pixels=pixels), **options)
    for expected, frame in zip(levels, decoded(result), strict=True):
        assert [plane.mean() for plane in planes(frame)] == pytest.approx(expected, abs=top / 200)


@pytest.mark.parametrize("options", [{"scale": 4}, {"size": "160x120"}])
@pytest.mark.parametrize(
    ("pixels", "siting"),
    [("yuv420p", "left"), ("yuv420p", "center"), ("yuv420p", "topleft"), ("yuv444p", "left")],
)
def test_chroma_stays_in_place(pixels, siting, options, tmp_path):
    def centre(frame):
        """Of a spot of colour, as a share of the picture's width and height."""
        luma, spot, _ = planes(frame)
        step, weights = len(luma) / len(spot), np.maximum(spot - 129, 0)
        starts = {"left": (0.5, step / 2), "center": (step / 2,) * 2, "topleft": (0.5, 0.5)}[siting]
        return [
            np.average(start + step * places, weights=weights) / side
            for start, places, side in zip(
                starts, np.indices(spot.shape)[::-1], luma.shape[::-1], strict=True
            )
        ]

    y, x = np.indices((24, 32) if pixels == "yuv420p" else (48, 64))
    spot = 128.5 + 100 * np.exp(-((x - 14) ** 2 + (y - 11) ** 2) / 18)
    coding = {"codec": "libx264", "options": {"chroma_sample_location": siting, "crf": "1"}}
    source = write_frames(
        tmp_path / "in.mp4", [[np.full((48, 64), 120), spot]], pixels=pixels, **coding
    )
    result = upscale_file(source, crf=1, **options)
    assert video_stream(result)["chroma_location"] == siting
    assert centre(decoded(result)[0]) == pytest.approx(centre(decoded(source)[0]), abs=0.1 / 64)


@pytest.mark.filterwarnings("ignore:.*damaged or lost")
def test_a_change_of_shape_is_fitted_and_padded_and_one_of_size_is_not(tmp_path):
    shapes = [("64x48", "1"), ("24x48", "1"), ("32x48", "2"), ("128x48", "1")]
    parts = [
        ffmpeg(
            tmp_path / f"{size}.ts",
            *flat("white", size),
            "-vf",
            f"setsar={aspect}",
            "-c:v",
            "libx264",
        )
        for size, aspect in shapes
    ]
    (tmp_path / "in.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.warns(UserWarning, match="fitted and padded"):
        result = upscale_file(tmp_path / "in.ts", scale=2)
    bright = [planes(frame)[0] > 128 for frame in decoded(result)[::2]]
    sizes = [(each.any(0).sum(), each.any(1).sum()) for each in bright]
    assert sizes == [(128, 96), (48, 96), (128, 96), (128, 48)] and bright[1][:, 40:88].all()
    assert np.diff(frame_times(result)).tolist() == [Fraction(1, 25)] * 7


def test_what_the_container_crops_away_stays_away(tmp_path):
    picture = np.full((48, 64), 16)
    picture[2:42, 8:60] = 200
    data = bytearray(
        write_frames(tmp_path / "in.mov", [picture], codec="png", pixels="gray").read_bytes()
    )
    at = data.rindex(b"stts") - 4  # the end of the description of the samples
    data[at:at] = struct.pack(">I4s8i", 40, b"clap", 52, 1, 40, 1, 2, 1, -2, 1)
    for box in (b"png ", b"stsd", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        size = data.index(box, data.rindex(b"moov")) - 4
        data[size : size + 4] = (int.from_bytes(data[size : size + 4]) + 40).to_bytes(4)
    (tmp_path / "in.mov").write_bytes(data)
    (frame,) = decoded(upscale_file(tmp_path / "in.mov", scale=2))
    assert (frame.width, frame.height) == (104, 80) and planes(frame)[0].min() > 195


@pytest.mark.parametrize(
    ("pixels", "container", "expected"),
    [
        ("yuv422p", "mov", "yuv420p"),
        ("yuv444p", "webm", "yuv420p"),
        ("yuv411p", "mp4", "yuv420p"),
        ("yuv422p10le", "mp4", "yuv420p10le"),
        ("yuv422p10le", "mkv", "yuv422p10le"),  # FFV1 stays FFV1
    ],
)
def test_a_codec_of_our_choice_plays_on_ordinary_devices(pixels, container, expected, tmp_path):
    top = 1023 if "10" in pixels else 255
    ramp = np.linspace(0.2 * top, 0.8 * top, 33) + np.zeros((25, 1))
    source = write_frames(tmp_path / "in.mkv", [ramp], pixels=pixels)
    (frame,) = decoded(upscale_file(source, format=container, scale=3))
    size = (99, 75) if container == "mkv" else (100, 76)
    assert (frame.format.name, frame.width, frame.height) == (expected, *size)
    assert planes(frame)[0][-1, -2:] == pytest.approx(0.8 * top, abs=top / 80)
    assert planes(frame)[0][-1, 1:99:3] == pytest.approx(ramp[0], abs=top / 80)


def test_prores_keeps_its_ten_bits(tmp_path):
    ramp = np.arange(400, 464).repeat(2) + np.zeros((32, 1))
    source = write_frames(tmp_path / "in.mov", [ramp], codec="prores_ks", pixels="yuv422p10le")
    (frame,) = decoded(upscale_file(source, scale=2))
    assert frame.format.name == "yuv422p10le" and len(np.unique(planes(frame)[0])) > 55


@pytest.mark.parametrize("codec", ["h264", "av1"])
def test_a_millisecond_clock_is_not_taken_for_the_rate(codec, tmp_path):
    times = np.random.default_rng(0).integers(-12, 12, 40) + 20 + np.arange(40) * 100 // 3
    with av.open(tmp_path / "in.webm", "w") as container:
        unit = Fraction(1, 1000)
        stream = container.add_stream("libvpx", 1000, time_base=unit, width=64, height=48)
        for time in times.tolist():
            frame = av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8))
            frame.pts, frame.time_base = time, unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    result = upscale_file(tmp_path / "in.webm", format="mkv", codec=codec, scale=2)
    assert frame_times(result) == [time * unit for time in times]
    stream = video_stream(result)
    assert float(Fraction(stream["avg_frame_rate"])) == pytest.approx(30, abs=1)
    assert stream["level"] <= 11


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_a_video_s_length(tmp_path):
    for count in (60, 600):
        make_video(tmp_path / f"{count}.mp4", range(count), size=(160, 96))
    program = """
import struct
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
