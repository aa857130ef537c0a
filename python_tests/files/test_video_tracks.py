"""What lies beside a video's frames, and previews."""

import re
import socket
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from file_support import all_names, command, save_picture, visible_files
from support import psnr, shared
from video_support import (
    PATTERN,
    TONE,
    decoded,
    ffmpeg,
    ffprobe,
    frame_times,
    make_video,
    packets,
    planes,
    sound,
    tool,
    video_stream,
)

from armcuda import upscale_file
from armcuda.files.enlarging import Enlarger

SUBTITLES = "1\n00:00:00,500 --> 00:00:01,000\nhello\n\n2\n00:00:03,500 --> 00:00:04,500\n雪\n"
CHAPTERS = ";FFMETADATA1\ntitle=Фильм\n" + "".join(
    f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={end}\ntitle={title}\n"
    for start, end, title in ((0, 2000, "One"), (2000, 4400, "Два"), (4400, 6000, "Three"))
)
CODECS = {
    "mp4": "-c:a:0 aac -c:a:1 ac3 -c:s mov_text",
    "mov": "-c:a:0 aac -c:a:1 pcm_s16le -c:s mov_text",
    "mkv": "-c:a:0 flac -c:a:1 libopus -c:s ass",
    "webm": "-c:a:0 libvorbis -c:a:1 libopus -c:s webvtt -deadline realtime",
}


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """Six seconds with two sound tracks, subtitles and chapters, in the container asked for."""
    folder = tmp_path_factory.mktemp("films")
    (folder / "words.srt").write_text(SUBTITLES, "utf-8")
    (folder / "chapters.txt").write_text(CHAPTERS, "utf-8")

    def make(container):
        path = folder / f"film.{container}"
        words = ["-f", "lavfi", "-i", "testsrc2=64x48:5:6", "-f", "lavfi", "-i", "sine=d=6:r=48000"]
        words += ["-i", folder / "words.srt", "-i", folder / "chapters.txt", "-map_metadata", 3]
        words += ["-map", 1, "-map", 0, "-map", 1, "-map", 2, "-g", 5]
        words += ["-disposition:a:0", 0, "-disposition:a:1", "default", "-disposition:s", "forced"]
        words += ["-metadata:s:a:0", "language=jpn", "-metadata:s:s:0", "language=fra"]
        return path if path.exists() else ffmpeg(path, *words, *CODECS[container].split())

    return make


def described(path):
    probed = ffprobe(path)
    tracks = [
        (
            s["codec_type"],
            s["codec_name"],
            s.get("tags", {}).get("language"),
            s["disposition"],
            s.get("channel_layout"),
        )
        for s in probed["streams"]
        if s["codec_type"] != "data"
    ]
    chapters = [(c["start_time"], c["end_time"], c["tags"]["title"]) for c in probed["chapters"]]
    return tracks, chapters, probed["format"]["tags"].get("title")


def assert_copied(source, result, kind, tolerance=0.0):
    for old, new in zip(packets(source, kind), packets(result, kind), strict=True):
        assert old and [data for data, _ in new] == [data for data, _ in old]
        assert [time for _, time in new] == pytest.approx([t for _, t in old], abs=tolerance)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("container", CODECS)
def test_tracks_chapters_and_tags_are_copied_untouched(container, film, tmp_path):
    source = film(container)
    result = upscale_file(source, tmp_path / source.name, scale=2)
    assert described(result) == described(source)
    assert len(described(result)[0]) == 4 and len(described(result)[1]) == 3
    assert_copied(source, result, "audio")
    assert_copied(source, result, "subtitle")
    assert frame_times(result) == frame_times(source)
    assert not tool("ffmpeg", "-i", result, "-map", "0:v", "-map", "0:a", "-f", "null", "-").stderr


@pytest.mark.parametrize("container", ["mp4", "mov", "mkv"])
def test_sound_stays_in_step_across_containers(container, tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", *PATTERN, *TONE)
    result = upscale_file(source, format=container, scale=2)
    assert frame_times(result) == frame_times(source)
    assert_copied(source, result, "audio", tolerance=6e-4)


def test_a_real_clip(tmp_path):
    source = shared("images", "formats", "video", "rabbit320.mp4")
    result = upscale_file(source, tmp_path / "out.mp4", scale=2, branch=0)
    assert frame_times(result) == frame_times(source)
    assert_copied(source, result, "audio")


@pytest.mark.parametrize("container", ["mkv", "mp4"])
def test_a_cover_and_attachments_are_kept(container, tmp_path):
    cover = save_picture(tmp_path / "cover.jpg")
    (tmp_path / "font.ttf").write_bytes(b"a font")
    words = [
        "-i",
        cover,
        "-map",
        0,
        "-map",
        1,
        "-c:v:1",
        "copy",
        "-disposition:v:1",
        "attached_pic",
    ]
    if container == "mkv":
        words = ["-attach", cover, "-metadata:s:t:0", "mimetype=image/jpeg"]
        words += ["-attach", tmp_path / "font.ttf", "-metadata:s:t:1", "mimetype=font/ttf"]
    source = ffmpeg(tmp_path / f"in.{container}", *PATTERN, *words)
    for result in (upscale_file(source, scale=2), upscale_file(source, format="mkv", scale=3)):
        assert [data for data, _ in packets(result, "video")[1]] == [cover.read_bytes()]
        with av.open(result) as opened:
            attached = [(each.name, each.data) for each in opened.streams.attachments]
        assert attached == [("font.ttf", b"a font")] * (container == "mkv")
    with pytest.raises(ValueError, match="MOV cannot hold its cover picture"):
        upscale_file(source, format="mov")


def test_a_phone_s_tags_and_a_timecode_are_kept(tmp_path):
    tags = ["-metadata", "com.apple.quicktime.model=Phone", "-movflags", "use_metadata_tags"]
    source = ffmpeg(tmp_path / "in.mov", *PATTERN, *tags, "-timecode", "01:02:03:04")
    probed = ffprobe(upscale_file(source, scale=2))
    assert probed["format"]["tags"]["com.apple.quicktime.model"] == "Phone"
    assert probed["streams"][0]["tags"]["timecode"] == "01:02:03:04"


@pytest.mark.parametrize("codec", ["ac3", "mp2", "pcm_dvd"])
def test_a_dvd_s_sound_is_kept_sample_for_sample(codec, tmp_path):
    source = ffmpeg(tmp_path / "in.vob", *PATTERN, *TONE, "-ac", 2, "-c:a", codec, "-f", "dvd")
    old, new = (
        tool("ffmpeg", "-i", path, "-f", "s16le", "-").stdout
        for path in (source, upscale_file(source, scale=2))
    )
    assert len(old) > 70_000 and new == old


@pytest.mark.parametrize(
    ("coding", "options", "message"),
    [
        ("-c:a libopus", "--format mov", "MOV cannot hold its opus audio track: use --format mp4"),
        ("-c:a aac", "--format webm", "WEBM cannot hold its aac audio track: use --format mp4"),
        ("-an", "--format png", "PNG cannot hold a video: use --format mp4"),
        ("-an", "--format webm --codec h264", "WEBM cannot hold h264 video: use --format mp4"),
        (
            "-an -pix_fmt yuv420p10le",
            "--codec vp9",
            "10-bit video as vp9: use --format mkv --codec hevc",
        ),
        ("-an", "--format webm --size 20000x9000", "12000x9000 pixels as vp9: use --format mp4"),
        ("-an", "--crf 60", "crf must be 0 to 51 for h264"),
        ("-an", "--start 9", "before the start asked for"),
        ("-vn", "", "it has no video"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(
    coding, options, message, tmp_path, capsys, monkeypatch
):
    source = ffmpeg(tmp_path / "in.mkv", *PATTERN, *TONE, *coding.split())
    monkeypatch.setattr(Enlarger, "start", lambda *_: pytest.fail("it began to upscale"))
    assert command(source, *options.split()) == 1
    out, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1 and not out
    assert all_names(tmp_path) == ["in.mkv"]


def test_subtitles_that_do_not_fit_name_the_format_that_does(film, tmp_path):
    with pytest.raises(ValueError, match=r"MKV cannot hold its mov_text subtitle.*--format mp4"):
        upscale_file(film("mp4"), tmp_path / "out.mkv")
    with pytest.warns(UserWarning, match="left out.*mov_text"):
        result = upscale_file(film("mp4"), tmp_path / "out.mkv", drop_tracks=True, scale=2)
    assert [track[0] for track in described(result)[0]] == ["audio", "video", "audio"]


def test_packets_shorter_than_a_millisecond_do_not_drift(tmp_path):
    source = ffmpeg(tmp_path / "in.mkv", *PATTERN, *TONE, "-c:a", "truehd", "-strict", -2)
    assert_copied(source, upscale_file(source, scale=2), "audio")


@pytest.mark.parametrize("container", ["mkv", "mp4"])
def test_a_preview_is_that_part_of_every_track(container, film, tmp_path):
    source = film(container)
    result = upscale_file(source, tmp_path, start="0:03.9", duration=1, scale=2, branch=0)
    assert result.name == f"film-preview.{container}"
    times = frame_times(result)
    assert np.diff(times).tolist() == [Fraction(1, 5)] * 4
    assert times[0] == pytest.approx(0.1, abs=0.03)
    first = planes(decoded(result)[0])[0].reshape(48, 2, 64, 2).mean((1, 3))
    assert np.argmax([psnr(planes(frame)[0], first) for frame in decoded(source)]) == 20
    for track in packets(result, "audio"):
        assert 0 <= track[0][1] < 0.11 and 0.85 < track[-1][1] <= 1
    assert any("雪".encode() in data and time == 0 for data, time in packets(result, "subtitle")[0])
    chapters = described(result)[1]
    assert [title for _, _, title in chapters] == ["Два", "Three"]
    assert float(chapters[1][0]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["in.ts", "in.h264", "in.avi"])
def test_a_preview_counts_from_the_video_s_own_start(name, tmp_path):
    counter = "color=black:64x48:25:14,geq=lum='20+mod(N*7,200)':cb=128:cr=128"
    source = ffmpeg(tmp_path / name, "-f", "lavfi", "-i", counter, "-q:v", 2)
    result = upscale_file(source, start=13, duration=0.2, size="64x48", codec="ffv1")
    assert frame_times(result) == [Fraction(n, 25) for n in range(5)]
    levels = [planes(frame)[0].mean() for frame in decoded(result)]
    assert levels == pytest.approx([20 + n * 7 % 200 for n in range(325, 330)], abs=2.5)


def test_in_a_folder_a_format_applies_to_its_own_kind(tmp_path):
    save_picture(tmp_path / "in" / "a.png")
    make_video(tmp_path / "in" / "b.MP4")
    for name, expected in (("jpg", ["a.jpg", "b.MP4"]), ("mkv", ["a.png", "b.mkv"])):
        assert (
            visible_files(upscale_file(tmp_path / "in", tmp_path / name, format=name)) == expected
        )


def test_a_name_is_never_taken_for_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_video(tmp_path / "concat:雪 %d.mp4")
    assert len(decoded(upscale_file("concat:雪 %d.mp4", "pipe:1.mp4").absolute())) == 8


def test_a_playlist_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", "#EXTINF:1,", address, "#EXT-X-ENDLIST"]
        (tmp_path / "list.m3u8").write_text("\n".join(lines))
        assert command(tmp_path / "list.m3u8") == 1
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def loudness(samples, frequency, rate=48000):
    """Of a pure tone, as a share of all that is heard."""
    power = np.abs(np.fft.rfft(samples)) ** 2
    return (
        power[np.abs(np.fft.rfftfreq(len(samples), 1 / rate) - frequency) < 100].sum() / power.sum()
    )


@pytest.fixture(scope="module")
def three_tones(tmp_path_factory):
    """A second each of 500, 3000 and 500 Hz, under one group of pictures."""
    tones = "aevalsrc='sin(2*PI*t*if(between(t,1,2),3000,500))/2':s=48000:d=3"
    words = ["-f", "lavfi", "-i", "testsrc2=32x32:25:3", "-f", "lavfi", "-i", tones, "-bf", 0]
    return ffmpeg(tmp_path_factory.mktemp("tones") / "tones.mov", *words)


@pytest.mark.parametrize("container", ["mkv", "mp4"])
def test_sound_that_was_trimmed_stays_away(container, three_tones, tmp_path):
    source = ffmpeg(tmp_path / "in.mp4", "-ss", 2.04, "-i", three_tones, "-c", "copy")
    heard = sound(upscale_file(source, format=container, scale=2))
    assert len(heard) / 48000 == pytest.approx(0.96, abs=0.045) and loudness(heard, 3000) < 0.01


@pytest.mark.parametrize("container", ["mov", "mkv"])
def test_sound_between_two_edits_stays_away(container, three_tones, tmp_path):
    data = bytearray(three_tones.read_bytes())
    for at in [found.start() for found in re.finditer(b"elst", data)][::-1]:
        rate = int.from_bytes(data[data.index(b"mdhd", at) + 16 :][:4])
        start = int.from_bytes(data[at + 16 : at + 20])
        edits = struct.pack(">7I", 2, 1000, start, 65536, 1000, start + 2 * rate, 65536)
        data[at + 8 : at + 24] = edits
        for box in (b"elst", b"edts", b"trak", b"moov"):  # each has grown by one edit
            size = data.rindex(box, 0, at + 4) - 4
            data[size : size + 4] = (int.from_bytes(data[size : size + 4]) + 12).to_bytes(4)
    (tmp_path / "in.mov").write_bytes(data)
    result = upscale_file(tmp_path / "in.mov", format=container, scale=2)
    heard = sound(result)
    assert len(decoded(result)) == 50 and len(heard) / 48000 == pytest.approx(2, abs=0.045)
    assert loudness(heard, 3000) < 0.02


@pytest.mark.parametrize(("name", "codec"), [("in.wmv", "wmav2"), ("in.avi", "adpcm_ms")])
def test_sound_that_cannot_be_copied_is_converted_without_loss(name, codec, tmp_path):
    source = ffmpeg(tmp_path / name, *PATTERN, *TONE, "-c:a", codec)
    with pytest.warns(UserWarning, match=f"its {codec} sound .* without loss"):
        result = upscale_file(source, scale=2)
    old, new = sound(source), sound(result)
    assert len(old) > 15_000 and new == pytest.approx(old, abs=1e-6)


def test_matroska_s_own_webvtt_is_kept_and_an_unknown_codec_is_named(tmp_path):
    (tmp_path / "words.srt").write_text("1\n00:00:00,100 --> 00:00:00,300\nhello\n")
    words = ["-i", tmp_path / "words.srt", "-metadata:s:s:0", "language=fra", "-write_crc32", 0]
    data = ffmpeg(tmp_path / "srt.mkv", *PATTERN, *words, "-c:s", "srt").read_bytes()
    for name in ("WEBVTT", "NOSUCH"):  # the track's size is kept by a shorter form of its number
        old = re.search(
            rb"(?s)\x73\xc5\x88.{8}(.{1,40}?)\x86\x8bS_TEXT/UTF8",
            data[data.rindex(b"\x73\xc5\x88") :],
        )
        new = b"\x73\xc5\x86" + old[0][5:11] + old[1] + b"\x86\x8dS_TEXT/" + name.encode()
        (tmp_path / f"{name}.mkv").write_bytes(data.replace(old[0], new))
    result = upscale_file(tmp_path / "WEBVTT.mkv", scale=2)
    assert described(result)[0][1][:3] == ("subtitle", "webvtt", "fra")
    assert packets(result, "subtitle") == [[(b"hello", 0.1)]]
    with pytest.raises(ValueError, match="S_TEXT/NOSUCH subtitle track, which FFmpeg cannot read"):
        upscale_file(tmp_path / "NOSUCH.mkv", scale=2)


@pytest.mark.parametrize("box", [b"uuid", b"udta"])
def test_xmp_is_left_behind_with_a_note(box, tmp_path):
    def boxed(name, content):
        return (8 + len(content)).to_bytes(4) + name + content

    data, xmp = ffmpeg(tmp_path / "in.mov", *PATTERN).read_bytes(), b"<x:xmpmeta/>"
    at = data.rindex(b"moov") - 4
    if box == b"uuid":
        data += boxed(box, bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + xmp)
    else:
        data = data[:at] + boxed(b"moov", data[at + 8 :] + boxed(box, boxed(b"XMP_", xmp)))
    (tmp_path / "in.mov").write_bytes(data)
    with pytest.warns(UserWarning, match="its XMP is not carried over"):
        assert xmp not in upscale_file(tmp_path / "in.mov", scale=2).read_bytes()


@pytest.mark.parametrize("name", ["in.ts", "in.mpg"])
def test_a_broadcast_starts_at_zero_with_its_sound_in_step(name, tmp_path):
    source = ffmpeg(tmp_path / name, *PATTERN, *TONE, "-output_ts_offset", 3600)
    result = upscale_file(source, scale=2)
    old, new = (
        [frame_times(path)[0], packets(path, "audio")[0][0][1]] for path in (source, result)
    )
    assert min(new) == 0 and new[0] - new[1] == pytest.approx(old[0] - old[1], abs=0.001)
    assert float(ffprobe(result)["format"]["duration"]) < 0.5


@pytest.mark.parametrize(
    ("rate", "timecode", "options", "expected"),
    [
        (25, "01:00:00:00", {"start": 2}, "01:00:02:00"),
        (25, "23:59:59:20", {"start": 0.5}, "00:00:00:08"),
        ("30000/1001", "00:00:59;00", {"start": 1}, "00:01:00;02"),
        ("30000/1001", "00:09:59;00", {"start": 1}, "00:10:00;00"),
        (25, "01:00:00:10", {"fields": "interlaced"}, "01:00:00:20"),
    ],
)
def test_a_timecode_names_the_result_s_first_frame(rate, timecode, options, expected, tmp_path):
    words = ["-f", "lavfi", "-i", f"color=gray:32x32:{rate}:2.2", "-timecode", timecode]
    result = upscale_file(ffmpeg(tmp_path / "in.mov", *words), size="32x32", **options)
    assert video_stream(result)["tags"]["timecode"] == expected
