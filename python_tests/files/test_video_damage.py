"""Hard evidence of loss is an error in every container, and what a player shows never is."""

import re
from contextlib import suppress

import av
import pytest
from file_support import all_names, command
from support import shared
from video_support import decoded, ffmpeg, ffprobe, frame_times, packets, tool

from armcuda import upscale_file

NOISE = "-f lavfi -i testsrc2=64x48:25:2,noise=alls=30:allf=t -f lavfi -i sine=d=2:r=48000 -g 10"
H264 = "-c:v libx264 -preset ultrafast -bf 2"
KINDS = {
    "plain.mp4": f"{H264} -movflags faststart",
    "dash.mp4": f"{H264} -an -movflags dash+global_sidx+frag_keyframe",
    "fragments.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "plain.mkv": H264,
    "streamed.mkv": f"{H264} -live 1",
    "checksums.mkv": "-c:v ffv1 -level 3 -an",
    "plain.webm": "-c:v libvpx -deadline realtime -b:v 500k",
    "plain.flv": f"{H264} -c:a aac",
    "plain.avi": "-c:v mjpeg -q:v 2",
    "plain.mxf": "-c:v mpeg2video -q:v 2 -an",
    "plain.wmv": "-q:v 2 -an",
    "plain.y4m": "-an",
    "plain.ogv": "-c:v libtheora -q:v 8",
    "broadcast.ts": f"{H264} -c:a aac",
}
OPEN_ENDED = ["fragments.mp4", "streamed.mkv", "plain.y4m"]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    source = ffmpeg(folder / "source.nut", *NOISE.split(), "-c:v", "ffv1", "-c:a", "pcm_s16le")
    words = [w for name, how in KINDS.items() for w in ["-g", 10, *how.split(), folder / name]]
    tool("ffmpeg", "-i", source, *words)
    return folder


def zeroed(data, start, length=4096):
    return data[:start] + bytes(length) + data[start + length :]


def assert_refused(source, capfd):
    assert command(source, "--size", "64x48") == 1
    error = capfd.readouterr().err
    assert error.startswith(f"armcuda: {source}: it is damaged") and error.count("\n") == 1
    assert "--salvage" in error and all_names(source.parent) == [source.name]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("padding", [0, 20_000])
@pytest.mark.parametrize("name", KINDS)
def test_a_whole_file_passes_without_a_word(name, padding, films, tmp_path):
    (tmp_path / name).write_bytes((films / name).read_bytes() + bytes(padding))
    assert len(decoded(upscale_file(tmp_path / name, tmp_path / "out.mkv", size="64x48"))) == 50


@pytest.mark.parametrize("share", [0.45, 0.85])
@pytest.mark.parametrize("name", sorted(set(KINDS) - {*OPEN_ENDED, "plain.ogv", "broadcast.ts"}))
def test_a_cut_file_is_refused(name, share, films, tmp_path, capfd):
    data = (films / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(len(data) * share)])
    assert_refused(tmp_path / name, capfd)


@pytest.mark.parametrize("name", ["plain.flv", "plain.avi", "plain.mp4", "plain.mkv"])
def test_a_file_cut_between_two_packets_is_refused(name, films, tmp_path, capfd):
    listed = ffprobe(films / name, "-select_streams", "v", "-show_entries", "packet=pos")
    header = {"avi": 8, "mkv": 3}.get(name[-3:], 0)
    data = (films / name).read_bytes()[: int(listed["packets"][35]["pos"]) - header]
    (tmp_path / name).write_bytes(data)
    assert_refused(tmp_path / name, capfd)


@pytest.mark.parametrize("name", [name for name in KINDS if name[-3:] not in (".ts", "wmv")])
def test_a_zeroed_block_is_refused(name, films, tmp_path, capfd):
    data = (films / name).read_bytes()
    (tmp_path / name).write_bytes(zeroed(data, len(data) // 3, 8192))
    assert_refused(tmp_path / name, capfd)


@pytest.mark.parametrize("preview", [[], ["--duration", "0.2"]])
@pytest.mark.parametrize("name", ["plain.mp4", "plain.mkv", "plain.flv"])
def test_a_damaged_first_frame_is_refused(name, preview, films, tmp_path, capfd):
    data = (films / name).read_bytes()
    first = packets(films / name, "video")[0][0][0]
    (tmp_path / name).write_bytes(zeroed(data, data.index(first), len(first)))
    assert command(tmp_path / name, "--size", "64x48", *preview) == 1
    assert "it is damaged" in capfd.readouterr().err


def test_the_whole_start_of_a_cut_file_can_be_previewed(films, tmp_path):
    source = ffmpeg(tmp_path / "in.mkv", "-stream_loop", 3, "-i", films / "plain.mkv", "-c", "copy")
    source.write_bytes(source.read_bytes()[:-20_000])
    assert len(decoded(upscale_file(source, size="64x48", duration=0.99))) == 25


@pytest.mark.filterwarnings("ignore:.*becomes PCM", "ignore:.*lack their reference")
@pytest.mark.parametrize(
    ("name", "words", "frames"),
    [
        ("variable.mkv", "-vf select=lt(n\\,5)+not(mod(n\\,20)) -vsync vfr", 7),
        ("variable.avi", "-vf select=lt(n\\,5)+not(mod(n\\,20)) -vsync vfr", 7),
        ("variable.flv", "-vf select=lt(n\\,5)+not(mod(n\\,20)) -vsync vfr -an", 7),
        ("longer-sound.wmv", "-vf trim=0:0.4", 10),
        ("longer-sound.mkv", "-vf trim=0:0.4", 10),
        ("late.flv", "-c copy -output_ts_offset 100", 50),
        ("late.mkv", "-c copy -output_ts_offset 100", 50),
        ("between-key-frames.mkv", "-ss 0.5 -c copy -copyinkf", 30),
        ("streamed.avi", "-seekable 0", 50),
    ],
)
def test_odd_but_whole_files_pass(name, words, frames, films, tmp_path):
    source = ffmpeg(tmp_path / name, "-i", films / "plain.mp4", *words.split())
    assert len(decoded(upscale_file(source, size="64x48"))) == frames


@pytest.mark.parametrize("name", [*OPEN_ENDED, "plain.ogv"])
def test_a_recording_that_declares_no_length_is_kept_to_its_end(name, films, tmp_path):
    data = (films / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 4])
    with pytest.warns(UserWarning, match="breaks off"):
        result = upscale_file(tmp_path / name, format="mkv", size="64x48")
    listed = ffprobe(tmp_path / name, "-select_streams", "v", "-show_entries", "packet=pos")
    assert 20 < len(listed["packets"]) - 1 <= len(decoded(result)) < 50


@pytest.mark.parametrize("name", ["plain.mp4", "plain.mkv", "plain.flv", "plain.avi", "plain.wmv"])
def test_a_download_that_was_never_filled_in_is_refused(name, films, tmp_path, capfd):
    data = (films / name).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert_refused(tmp_path / name, capfd)


def test_a_failed_checksum_is_refused(films, tmp_path, capfd):
    data, frame = (films / "checksums.mkv").read_bytes(), packets(films / "checksums.mkv", "video")
    (tmp_path / "in.mkv").write_bytes(zeroed(data, data.index(frame[0][25][0]) + 100, 20))
    assert_refused(tmp_path / "in.mkv", capfd)


@pytest.mark.parametrize(
    ("name", "harm", "missing"),
    [
        ("plain.mp4", "cut", r"[\d.]+ s that it declares are missing"),
        ("plain.mkv", "cut", r"[\d.]+ s that it declares are missing"),
        ("plain.mp4", "zeroed", r"\d+ of its frames cannot be decoded"),
        ("plain.mkv", "zeroed", r"[\d.]+ s before [\d.]+ s are unreadable"),
    ],
)
def test_salvage_writes_all_that_decodes_and_says_what_is_missing(
    name, harm, missing, films, tmp_path, capfd
):
    data, source = (films / name).read_bytes(), tmp_path / name
    source.write_bytes(data[: len(data) // 2] if harm == "cut" else zeroed(data, 30_000, 8192))
    assert command(source, "--size", "64x48", "--salvage", "-o", tmp_path / "out.mkv") == 0
    assert re.search(missing, capfd.readouterr().err)
    times = []
    with av.open(source) as container:
        for packet in container.demux(video=0):
            with suppress(av.FFmpegError):
                times += [frame.time for frame in packet.decode() * (not packet.is_corrupt)]
    assert 20 < len(times) < 50
    assert frame_times(tmp_path / "out.mkv") == pytest.approx(times, abs=1e-3)


@pytest.mark.parametrize(
    "coding",
    [
        "-c:v libx264 -x264-params open-gop=1",
        "-c:v libx265 -x265-params log-level=none",
        "-c:v mpeg2video -bf 2",
        "-c:v libvpx-vp9 -deadline realtime",
    ],
)
def test_frames_that_a_cut_left_without_their_reference_get_a_note(coding, tmp_path):
    words = ["-f", "lavfi", "-i", "testsrc2=64x64:25:1.6", "-g", 12, *coding.split()]
    whole = ffmpeg(tmp_path / "whole.mkv", *words)
    source = ffmpeg(tmp_path / "in.mkv", "-i", whole, "-ss", 0.2, "-c", "copy", "-copyinkf")
    with pytest.warns(UserWarning, match="lack their reference"):
        assert len(decoded(upscale_file(source, size="64x64"))) >= 28


@pytest.mark.parametrize(
    ("name", "frames", "seconds", "note"),
    [
        ("credits.mp4", 40, 1.335, ""),
        ("held-last.mp4", 25, 5.96, ""),
        ("gap.ogv", 39, 24, ""),
        ("late-clock.flv", 50, 2.04, ""),
        ("first-sound.wmv", 75, 3, "becomes PCM"),
        ("second-track.mp4", 75, 3, "copied at its own size"),
        ("hidden-frames.webm", 75, 3, ""),
        ("late-sound.wmv", 75, 3.04, "becomes PCM"),
        ("free-box.mp4", 180, 6.07, ""),
        ("padded.mkv", 180, 6.08, ""),
        ("cut-in.avi", 82, 2.87, "lack their reference"),
        ("join-h264.mkv", 63, 2.76, "lack their reference"),
        ("unfinished.mkv", 141, 4.8, "breaks off"),
    ],
)
def test_files_that_players_show(name, frames, seconds, note, tmp_path, capsys):
    assert command(shared("faults-0.2", name), "-o", tmp_path, "--size", "32x32") == 0
    (result,), notes = tmp_path.glob("[!.]*"), capsys.readouterr().err
    assert len(decoded(result)) == frames and note in notes and notes.count("\n") == bool(note)
    assert float(ffprobe(result)["format"]["duration"]) == pytest.approx(seconds, abs=0.03)


@pytest.mark.parametrize("name", ["cut.flv", "zeroed-first.mp4"])
def test_files_that_have_lost_frames(name, tmp_path, capfd):
    (tmp_path / name).write_bytes(shared("faults", name).read_bytes())
    assert_refused(tmp_path / name, capfd)


@pytest.mark.parametrize("track", [0x100, 0x101])
def test_a_broadcast_plays_on_past_lost_packets(track, films, tmp_path):
    data = (films / "broadcast.ts").read_bytes()
    units = [data[at : at + 188] for at in range(0, len(data), 188)]
    own = [n for n, unit in enumerate(units) if int.from_bytes(unit[1:3]) & 0x1FFF == track]
    lost = own[len(own) // 2 + 1 :][:3]
    (tmp_path / "in.ts").write_bytes(b"".join(u for n, u in enumerate(units) if n not in lost))
    with pytest.warns(UserWarning, match="in the recording"):
        result = upscale_file(tmp_path / "in.ts", size="64x48")
    assert len(frame_times(result)) >= 49 and len(packets(result, "audio")[0]) > 85


def test_a_playlist_under_a_video_s_name_reads_no_other_file(films, tmp_path):
    (tmp_path / "other.mkv").write_bytes((films / "plain.mkv").read_bytes())
    (tmp_path / "in.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    assert command(tmp_path / "in.mp4") == 1
    assert all_names(tmp_path) == ["in.mp4", "other.mkv"]
