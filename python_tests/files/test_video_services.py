"""What a service needs of films: `strip`, `max_pixels`, single frames, and safety in a fork."""

import io
import os

import av
import numpy as np
import pytest
from file_support import all_names, command, run_python, save_picture
from PIL import Image
from video_support import (
    PATTERN,
    TONE,
    decoded,
    ffmpeg,
    ffprobe,
    make_video,
    planes,
    tool,
    video_stream,
)

from armcuda import Upscaler, progress, upscale_file
from armcuda.files.video import stills, writing
from armcuda.files.video.stills import Stills

CUE = "1\n00:00:00,100 --> 00:00:00,300\n{}\n"


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_strip_leaves_only_what_playing_needs(container, tmp_path):
    (tmp_path / "words.srt").write_text(CUE.format("Pi is 3.14159, said the GPS."))
    (tmp_path / "drone.srt").write_text(CUE.format("[latitude: 48.8577] SECRET"))
    (tmp_path / "tags.txt").write_text(
        ";FFMETADATA1\ntitle=SECRET\nlocation=+48.8577+002.2950/\ncreation_time=2021-03-04\n"
        "[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=3\ntitle=SECRET\n"
    )
    exif = Image.Exif()
    exif[0x010F] = "SECRET"
    cover = save_picture(tmp_path / "cover.jpg", exif=exif)
    words = [w for name in ("words.srt", "drone.srt", "tags.txt") for w in ("-i", tmp_path / name)]
    if container == "mp4":
        words += ["-i", cover, "-c:s", "mov_text", "-timecode", "12:34:56:00"]
    else:
        words += ["-attach", cover, "-metadata:s:t:0", "mimetype=image/jpeg"]
        words += ["-attach", tmp_path / "tags.txt", "-metadata:s:t:1", "mimetype=text/plain"]
    words += ["-map", 0, "-map", 1, "-map", 2, "-map", 3, "-map_metadata", 4]
    words += ["-map", 5, "-c:v:1", "copy", "-disposition:v:1", "attached_pic"] * (
        container == "mp4"
    )
    words += ["-metadata:s:a", "language=jpn", "-metadata:s:a", "title=SECRET"]
    words += ["-metadata:s:v:0", "handler_name=SECRET", "-color_primaries:v:0", "bt2020"]
    words += ["-bsf:v:0", f"h264_metadata=sei_user_data={'0' * 32}+SECRET"]
    source = ffmpeg(tmp_path / f"in.{container}", *PATTERN, *TONE, *words)
    assert b"SECRET" in upscale_file(source, scale=3).read_bytes()
    with pytest.warns(UserWarning, match="track 3 holds positions"):
        result = upscale_file(source, scale=2, strip=True)
    data, probed = result.read_bytes(), ffprobe(result)
    assert not any(text in data for text in (b"SECRET", b"48.8577", b"x264", b"loci", b"Exif"))
    assert not any(text in str(probed) for text in ("creation_time", "'location", "timecode"))
    video, sound, _subtitles = probed["streams"]
    assert video["color_primaries"] == "bt2020" and sound["tags"]["language"] == "jpn"
    assert b"3.14159" in data and len(decoded(result)) == 10 and not probed["chapters"]


@pytest.mark.parametrize("name", ["in.mp4", "in.ts", "in.flv", "in.y4m"])
def test_max_pixels_is_checked_from_the_header(name, tmp_path, monkeypatch):
    source = ffmpeg(tmp_path / name, *PATTERN, "-pix_fmt", "yuv420p")
    assert len(decoded(upscale_file(source, scale=2, max_pixels=128 * 96))) == 10
    monkeypatch.setattr("armcuda.files.video.task.survey", lambda *_: pytest.fail("it was read"))
    for limit in (128 * 96 - 1, 1000):
        with pytest.raises(ValueError, match=r"max.pixels"):
            upscale_file(source, tmp_path / "out.mkv", scale=2, max_pixels=limit)


@pytest.mark.parametrize("salvage", [False, True])
@pytest.mark.parametrize("size", ["160x120", "1280x720"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_later_change_of_size_cannot_pass_max_pixels(codec, size, salvage, tmp_path):
    first = ffmpeg(tmp_path / "a.ts", *PATTERN, "-c:v", codec)
    later = ffmpeg(tmp_path / "b.ts", "-f", "lavfi", "-i", f"color=s={size}:d=0.12", "-c:v", codec)
    (tmp_path / "in.ts").write_bytes(first.read_bytes() + later.read_bytes())
    with pytest.raises(ValueError, match="max_pixels"):
        upscale_file(tmp_path / "in.ts", scale=2, max_pixels=128 * 96, salvage=salvage)
    assert all_names(tmp_path) == ["a.ts", "b.ts", "in.ts"]


def test_making_pixels_square_cannot_pass_max_pixels(tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *PATTERN, "-vf", "setsar=20")
    with pytest.raises(ValueError, match="max_pixels"):
        upscale_file(source, format="webm", scale=2, max_pixels=128 * 96)


@pytest.mark.parametrize("name", ["in.mp4", "in.ts", "in.h264", "in.flv"])
def test_a_frame_is_found_by_its_time(name, tmp_path):
    counter = "color=black:32x32:25:4,geq=lum='20+2*N':cb=128:cr=128"
    words = ["-f", "lavfi", "-i", counter, "-c:v", "libx264", "-qp", 1, "-g", 30]
    film = Stills(ffmpeg(tmp_path / name, *words))
    assert film.seconds == pytest.approx(4, abs=0.1) and film.size == (32, 32)
    shown = [planes(film.frame_at(time))[0].mean() for time in (2.5, 0, 1.22, 9)]
    assert shown == pytest.approx([20 + 2 * number for number in (62, 0, 30, 99)], abs=0.5)


@pytest.mark.parametrize(("name", "seconds"), [("in.mp4", 4), ("in.ts", 4)])
def test_a_film_is_judged_once_by_the_same_frames_from_all_over(
    name, seconds, tmp_path, monkeypatch, capsys
):
    fade = f"color=black:32x32:25:{seconds},geq=lum='16+219*T/{seconds}':cb=128:cr=128"
    source, seen = ffmpeg(tmp_path / name, "-f", "lavfi", "-i", fade, "-g", 4), []

    def judge(frames):
        seen.append([frame.mean() for frame in frames])
        return True

    monkeypatch.setattr(stills, "is_cartoon", judge)
    for number, start in enumerate([0, 1]):
        words = ["-o", tmp_path / f"{number}.mkv", "--scale", 2, "--duration", 0.1]
        assert command(source, *words, "--start", start) == 0
        assert "drawn x2 (it looks like a cartoon)" in capsys.readouterr().out
    assert "drawn x2" in Stills(source).pipeline(Upscaler(scale=2)).describe()
    assert seen[0] == seen[1] == seen[2] == pytest.approx(np.arange(16, 256, 32), abs=20)
    assert command(source, *words, "--deadline-ms", 1000) == 0
    assert "video x2" in capsys.readouterr().out and len(seen) == 3


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(0, False), (90, False), (-90, True), (180, True)]
)
def test_a_frame_is_shown_as_ffmpeg_shows_it(degrees, mirrored, tmp_path):
    tagged = ffmpeg(tmp_path / "a.mp4", *PATTERN, "-pix_fmt", "yuv444p", "-colorspace", "bt709")
    with av.open(tagged) as old, av.open(tmp_path / "in.mp4", "w") as new:
        stream = new.add_stream_from_template(old.streams[0], opaque=True)
        stream.set_display_rotation(degrees, hflip=mirrored)
        for packet in filter(lambda packet: packet.size, old.demux()):
            packet.stream = stream
            new.mux(packet)
    words = ["-i", tmp_path / "in.mp4", "-vframes", 1, "-f", "image2pipe", "-c:v", "png", "-"]
    expected = np.asarray(Image.open(io.BytesIO(tool("ffmpeg", *words).stdout)), int)
    film = Stills(tmp_path / "in.mp4")
    assert np.abs(film.to_rgb(film.frame_at(0)) - expected).max() <= 3


def test_hdr_is_shown_with_its_reference_white_bright(tmp_path):
    words = ["-f", "lavfi", "-i", "color=0x949494:32x32:d=0.04", "-pix_fmt", "yuv420p10le"]
    tags = ["-color_primaries", "bt2020", "-color_trc", "smpte2084", "-colorspace", "bt2020nc"]
    film = Stills(ffmpeg(tmp_path / "in.mkv", *words, *tags, "-c:v", "ffv1"))
    assert 215 < film.to_rgb(film.frame_at(0)).mean() < 240  # 0x94 is 203 nits


def test_putting_an_mp4_s_index_first_can_be_stopped(tmp_path):
    def write(observer):
        options = {"movflags": "+faststart"}
        with (
            progress.observed(observer),
            writing._muxing(tmp_path / "a.mp4", "mp4", options) as out,
        ):
            stream = out.add_stream("mpeg4", 25, width=32, height=32)
            out.mux(stream.encode(av.VideoFrame(32, 32)) + stream.encode(None))

    def stop(_share):
        raise InterruptedError

    write(lambda _share: None)
    data = (tmp_path / "a.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat") and video_stream(tmp_path / "a.mp4")
    with pytest.raises(InterruptedError):
        write(stop)


FORK_WHILE_CAPTURING = """
import os, signal, threading, av, armcuda
from armcuda.ffmpeg import log

inside = threading.Event()
def capture():
    with log.captured():
        inside.set()
        threading.Event().wait()
threading.Thread(target=capture, daemon=True).start()
inside.wait()
if os.fork() == 0:
    signal.alarm(100)
    with log.captured() as messages:
        av.logging.log(av.logging.ERROR, "test", "heard")
    width = armcuda.upscale(av.VideoFrame(16, 16), scale=2).width
    os._exit(0 if width == 32 and log.errors(messages) == ["heard"] else 1)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_enlarge_a_frame_whatever_other_threads_were_doing():
    finished = run_python(FORK_WHILE_CAPTURING)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.skipif(not hasattr(os, "sched_getscheduler"), reason="needs Linux's scheduler")
def test_encoding_av1_leaves_the_callers_priority(tmp_path):
    before = os.sched_getscheduler(0)
    upscale_file(make_video(tmp_path / "in.mp4"), codec="av1", scale=2, duration=0.1)
    assert os.sched_getscheduler(0) == before
