"""Pauses, held frames and late starts keep their place, and a result states its true length."""

from fractions import Fraction

import av
import numpy as np
import pytest
from video_support import PATTERN, TONE, decoded, ffmpeg, ffprobe, frame_times, make_video, packets

from armcuda import upscale_file


def length(path):
    return float(ffprobe(path)["format"]["duration"])


def with_durations(source, target, index, change):
    """A copy in which `change` sets the times of each packet of one track."""
    with av.open(source) as old, av.open(target, "w") as new:
        streams = [new.add_stream_from_template(each, opaque=True) for each in old.streams]
        for packet in old.demux():
            if packet.size:
                if packet.stream.index == index:
                    change(packet)
                packet.stream = streams[packet.stream.index]
                new.mux(packet)
    return target


@pytest.mark.parametrize("wanted", ["mp4", "mkv", "y4m"])
@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.flv", "in.avi"])
def test_a_held_last_frame_lasts(name, wanted, tmp_path):
    def hold(packet):
        if packet.pts * packet.time_base == Fraction(9, 25):
            packet.duration *= 51

    held = with_durations(
        ffmpeg(tmp_path / "a.mp4", *PATTERN, "-bf", 0), tmp_path / "b.mp4", 0, hold
    )
    source = ffmpeg(tmp_path / name, "-i", held, "-c", "copy")
    if wanted == "y4m":
        with pytest.warns(UserWarning, match="50 frames are repeats"):
            assert len(decoded(upscale_file(source, format=wanted, size="64x48"))) == 60
        return
    result = upscale_file(source, format=wanted, size="64x48")
    assert len(decoded(result)) == 10 and length(result) == pytest.approx(2.4, abs=0.002)
    if wanted == "mp4":
        assert float(ffprobe(result)["streams"][0]["duration"]) == pytest.approx(2.4, abs=0.002)


def test_a_pause_just_before_the_end_counts_in_an_mp4_s_length(tmp_path):
    source = make_video(tmp_path / "in.mkv", [*range(10), 200, 201])
    with av.open(upscale_file(source, format="mp4", size="64x48")) as result:
        stream = result.streams.video[0]
        assert stream.duration * stream.time_base == Fraction(202, 25)


def test_a_long_pause_in_an_ogg_is_kept(tmp_path):
    words = ["-f", "lavfi", "-i", "testsrc2=32x32:5:2", "-vf", "setpts=PTS+gte(N\\,5)*20/TB"]
    source = ffmpeg(tmp_path / "in.ogv", *words, "-vsync", "vfr", "-g", 1)
    assert frame_times(source)[-1] > 21
    assert frame_times(upscale_file(source, size="32x32")) == frame_times(source)


@pytest.mark.parametrize("name", ["in.flv", "in.mkv", "in.mp4", "in.nut"])
def test_a_late_clock_starts_at_zero_with_its_sound_in_step(name, tmp_path):
    coding = ["-c:v", "libx264", "-c:a", "aac", "-output_ts_offset", 3600]
    source = ffmpeg(tmp_path / name, *PATTERN, *TONE, *coding)
    result = upscale_file(source, size="64x48")
    old, new = (frame_times(p)[0] - packets(p, "audio")[0][0][1] for p in (source, result))
    assert length(result) < 0.5 and new == pytest.approx(old, abs=0.002)


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*becomes PCM")
@pytest.mark.parametrize("coding", ["-b:a 32k -ar 44100", "-b:a 128k", "-c:a wmav1 -ar 22050"])
def test_sound_that_starts_late_is_in_its_place(coding, tmp_path):
    words = ["-f", "lavfi", "-i", "testsrc2=32x32:25:1.6", "-itsoffset", 1, *TONE, *coding.split()]
    result = upscale_file(ffmpeg(tmp_path / "in.wmv", *words), size="32x32")
    times = [time for _, time in packets(result, "audio")[0]]
    assert 0.9 < times[0] < 1.15 and np.ptp(np.diff(times)) < 0.005


@pytest.mark.filterwarnings("ignore:.*copied at its own size")
@pytest.mark.parametrize("wanted", ["mp4", "mkv"])
def test_a_copied_video_track_ends_with_the_preview(wanted, tmp_path):
    inputs = [
        "-f",
        "lavfi",
        "-i",
        "testsrc2=64x48:25:3",
        "-f",
        "lavfi",
        "-i",
        "color=s=32x32:r=1/3:d=3",
    ]
    source = ffmpeg(tmp_path / "in.mp4", *inputs, "-map", 0, "-map", 1)
    result = upscale_file(source, format=wanted, size="64x48", duration=1)
    assert len(packets(result, "video")) == 2 and length(result) == pytest.approx(1, abs=0.01)
