"""Y4M and pipes, other encoders, presets and filter graphs."""

import io
import subprocess
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest
from file_support import all_names, command, command_line
from support import psnr
from video_support import (
    PATTERN,
    TONE,
    decoded,
    ffmpeg,
    frame_times,
    make_video,
    packets,
    planes,
    tool,
    video_stream,
)

from armcuda import upscale_file
from armcuda.files.settings import Settings
from armcuda.files.video import encoders
from armcuda.files.video.pixels import Sampling
from armcuda.images.size import Size


@pytest.fixture(autouse=True)
def live_action(monkeypatch):
    """A test pattern may pass for a cartoon, but a pipe is not judged, nor what a filter makes."""
    monkeypatch.setattr("armcuda.files.video.stills.is_cartoon", lambda _frames: False)


def same_pictures(first, second):
    return len(first) == len(second) and all(
        np.array_equal(a, b)
        for old, new in zip(first, second, strict=True)
        for a, b in zip(planes(old), planes(new), strict=True)
    )


@pytest.mark.parametrize(
    "coding",
    [
        "-pix_fmt yuv420p -chroma_sample_location left -color_range tv -vf setsar=4/3",
        "-pix_fmt yuv420p -chroma_sample_location center -color_range pc -s 33x25 -vf setsar=1",
        "-pix_fmt yuv422p10le -color_range tv",
        "-pix_fmt yuv444p16le -color_range tv",
        "-pix_fmt gray -color_range pc",
    ],
)
def test_y4m_keeps_its_format_and_holds_the_exact_frames(coding, tmp_path):
    source = ffmpeg(tmp_path / "in.y4m", *PATTERN, *coding.split(), "-strict", -1, "-vframes", 3)
    piped = io.BytesIO()
    upscale_file(io.BytesIO(source.read_bytes()), piped, scale=3)
    result = upscale_file(source, tmp_path / "out.y4m", scale=3)
    assert result.read_bytes() == piped.getvalue()
    old, new = video_stream(source), video_stream(result)
    for key in ("pix_fmt", "chroma_location", "color_range", "sample_aspect_ratio", "r_frame_rate"):
        assert new.get(key) == old.get(key)
    assert (new["width"], new["height"]) == (3 * old["width"], 3 * old["height"])
    if old["sample_aspect_ratio"] == "1:1":
        assert same_pictures(decoded(result), decoded(upscale_file(source, scale=3, codec="ffv1")))


@pytest.mark.parametrize("wanted", ["y4m", "mkv"])
def test_only_frames_go_to_a_pipe_and_closing_it_ends_the_run_quietly(wanted, tmp_path):
    source = ffmpeg(
        tmp_path / "in.y4m", *PATTERN[:3], "testsrc2=64x48:25:20", "-pix_fmt", "yuv420p"
    )
    line = command_line("-", "-o", "-", "--scale", 2, "--format", wanted)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with source.open("rb") as file, subprocess.Popen(line, stdin=file, **pipes) as process:
        start = b"YUV4MPEG2 W128 H96 F25:1 Ip" if wanted == "y4m" else b"\x1a\x45\xdf\xa3"
        assert process.stdout.read(60_000).startswith(start)
        process.stdout.close()
        assert process.stderr.read().count(b"\n") == 1  # the line that says what it will do
        assert process.wait(60) == 0


def test_a_pipe_can_fill_any_container_and_be_previewed(tmp_path):
    data = ffmpeg(tmp_path / "in.y4m", *PATTERN, "-pix_fmt", "yuv420p").read_bytes()
    upscale_file(io.BytesIO(data), tmp_path / "out.mp4", scale=2, start=0.2, filter="hflip")
    assert frame_times(tmp_path / "out.mp4") == [Fraction(n, 25) for n in range(5)]
    with pytest.warns(UserWarning, match="breaks off"):
        upscale_file(io.BytesIO(data[:-100]), tmp_path / "cut.mp4", scale=2)
    assert len(decoded(tmp_path / "cut.mp4")) == 9
    with pytest.raises(ValueError, match="it is damaged"):
        upscale_file(io.BytesIO(data[:9000] + data[9100:]), tmp_path / "torn.mp4", scale=2)
    assert all_names(tmp_path) == ["cut.mp4", "in.y4m", "out.mp4"]


@pytest.mark.filterwarnings("ignore:.*becomes plain text")
@pytest.mark.parametrize(
    ("name", "coding", "codec"),
    [
        ("in.mkv", "-c:s ass", None),
        ("in.mp4", "-c:s mov_text -pix_fmt yuv422p10le", None),
        ("in.mkv", "-c:s srt", "h264"),
    ],
)
def test_matroska_goes_down_a_pipe_with_sound_subtitles_and_colour(name, coding, codec, tmp_path):
    (tmp_path / "words.srt").write_text("1\n00:00:00,100 --> 00:00:00,300\n雪\n", "utf-8")
    words = ["-i", tmp_path / "words.srt", "-colorspace", "bt2020nc", "-color_trc", "smpte2084"]
    source, sent = ffmpeg(tmp_path / name, *PATTERN, *TONE, *words, *coding.split()), []
    pipe = SimpleNamespace(write=lambda data: sent.append(bytes(data)), flush=lambda: None)
    upscale_file(source, pipe, scale=2, format="mkv", codec=codec)
    result = tmp_path / "piped.mkv"
    result.write_bytes(b"".join(sent))
    old, new = video_stream(source), video_stream(result)
    assert new["codec_name"] == (codec or "rawvideo")
    assert all(new[tag] == old[tag] for tag in ("pix_fmt", "color_space", "color_transfer"))
    assert frame_times(result) == frame_times(source)
    assert [data for data, _ in packets(result, "audio")[0]] == [
        data for data, _ in packets(source, "audio")[0]
    ]
    assert "雪" in tool("ffmpeg", "-i", result, "-f", "srt", "-").stdout.decode()
    if codec is None:
        exact = upscale_file(source, format="mkv", scale=2, codec="ffv1", drop_tracks=True)
        assert same_pictures(decoded(result), decoded(exact))
        assert max(map(len, sent)) < sum(map(len, sent)) / 3  # frames are not held back


def test_y4m_leaves_out_sound_and_fills_gaps_with_a_note(tmp_path):
    with pytest.warns(UserWarning, match="frames only"):
        upscale_file(ffmpeg(tmp_path / "a.mkv", *PATTERN, *TONE), format="y4m", scale=2)
    source = make_video(tmp_path / "b.mkv", [0, 1, 2, 3, 4, 7, 8, 9, 10])
    with pytest.warns(UserWarning, match="2 frames are repeats"):
        frames = decoded(upscale_file(source, format="y4m", scale=2))
    assert len(frames) == 11 and same_pictures(frames[4:6], frames[5:7])


@pytest.mark.parametrize(
    ("encoder", "container", "name"),
    [
        ("mpeg4", "mp4", "mpeg4"),
        ("mpeg2video", "mkv", "mpeg2video"),
        ("mjpeg", "mov", "mjpeg"),
        ("libvpx", "webm", "vp8"),
        ("libx264rgb", "mkv", "h264"),
        ("libvpx-vp9", "mkv", "vp9"),
        ("dnxhd", "mov", "dnxhd"),
        ("png", "mov", "png"),
        ("H.265", "mp4", "hevc"),
    ],
)
def test_any_encoder_that_pyav_has(encoder, container, name, tmp_path):
    source = make_video(tmp_path / "in.mp4", range(0, 14400, 3600), Fraction(1, 90000))
    result = upscale_file(source, format=container, codec=encoder, branch=0)
    assert video_stream(result)["codec_name"] == name
    assert frame_times(result) == frame_times(source)
    exact = upscale_file(source, tmp_path / "exact.mkv", codec="ffv1", branch=0)
    for old, new in zip(decoded(exact), decoded(result), strict=True):
        assert psnr(old.to_ndarray(format="rgb24"), new.to_ndarray(format="rgb24")) > 36


@pytest.mark.parametrize("name", ["hevc_nvenc", "av1_nvenc", "h264_qsv", "hevc_qsv", "hevc_amf"])
def test_a_graphics_card_s_encoder_gets_options_and_pixels_that_it_has(name):
    if name not in av.codecs_available:
        pytest.skip(f"this PyAV has no {name}")
    encoder, sampling = encoders.named(name), Sampling("420", 8 if "264" in name else 10, False)
    assert Sampling.of(av.VideoFormat(encoder.pixel_format(sampling))) == sampling
    known = av.CodecContext.create(name, "w").supported_options
    options = encoder.options(Settings(crf=23, preset="slow"), sampling, Size(64, 64), {})
    assert "23" in options.values() and options["preset"] == "slow"
    assert set(options) <= {option.name for option in (*known.generic, *known.private)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--codec divx", "codec must be one of"),
        ("--codec aac", "codec must be one of"),
        ("--codec h261", "h261 cannot write it as MKV: "),
        ("--codec mpeg4 --format webm", "mpeg4 cannot write it as WEBM"),
        ("--codec h264 --format y4m", "Y4M cannot hold h264 video"),
        ("--preset hasty", "hasty"),
        ("--codec ffv1 --preset slow", "ffv1 has no presets"),
        ("--filter sharpen", "no filter named sharpen"),
        ("--filter crop=9999:10", "the filter fails: Invalid too big"),
        ("--filter split", "one input and one output"),
        ("--filter hflip,", "one input and one output"),
        ("--filter hflip[a", "is not a filter"),
        ("--filter volume=2", "the filter fails"),
        ("--filter select=0", "lets no frame through"),
    ],
)
def test_a_wrong_encoder_or_filter_fails_before_any_work(options, message, tmp_path, capsys):
    source = make_video(tmp_path / "in.mkv", range(2))
    assert command(source, *options.split()) == 1
    out, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1 and not out
    assert all_names(tmp_path) == ["in.mkv"]


def test_the_preset_goes_to_the_encoder(tmp_path):
    source = make_video(tmp_path / "in.mp4", range(2))
    assert b" cabac=0 " in upscale_file(source, scale=2, preset="ultrafast").read_bytes()
    assert b" cabac=1 " in upscale_file(source, scale=2).read_bytes()


@pytest.mark.parametrize(
    "graph",
    [
        "crop=32:24:8:4",
        " crop = w='min(iw,40)' : h=ih-8 , vflip ",
        "select=not(mod(n\\,2))",
        "[in]split[a][b];[b]negate[c];[a][c]hstack[out]",
        "split[a],hflip,[a]vstack",
        "transpose=1,format=yuv444p",
        "trim=end_frame=3,setpts=2*PTS",
    ],
)
def test_a_filter_graph_means_what_it_does_to_ffmpeg(graph, tmp_path):
    source = ffmpeg(tmp_path / "in.mkv", *PATTERN, "-c:v", "ffv1")
    words = ["-i", source, "-vf", graph.replace("crop = ", "crop="), "-vsync", "vfr"]
    filtered = ffmpeg(tmp_path / "filtered.mkv", *words, "-c:v", "ffv1")
    ours, theirs = upscale_file(source, scale=2, filter=graph), upscale_file(filtered, scale=2)
    assert frame_times(ours) == frame_times(theirs)
    for old, new in zip(decoded(theirs), decoded(ours), strict=True):
        assert np.array_equal(planes(old)[0], planes(new)[0])


def test_a_filter_may_change_the_rate_and_the_aspect(tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *PATTERN, "-vf", "setsar=4/3")
    stream = video_stream(upscale_file(source, scale=2, filter="fps=10,scale=32:48"))
    described = [stream[key] for key in ("avg_frame_rate", "nb_frames", "sample_aspect_ratio")]
    assert described == ["10/1", "4", "8:3"]
    assert not tool("ffmpeg", "-i", tmp_path / "in-x2.mp4", "-f", "null", "-").stderr
