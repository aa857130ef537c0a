"""A film is made in pieces, which outlast a kill and are shared among ranks."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from file_support import all_names, command_line, run_python
from video_support import ffmpeg, frame_times, make_video, packets

from armcuda import upscale_file
from armcuda.files.video import transcoding
from armcuda.files.video.encoding import Encoding
from armcuda.files.video.pieces import Pieces

SOURCES = {
    "open-groups.mp4": "-c:v libx264 -x264-params open-gop=1:keyint=8",
    "refreshed.mkv": "-c:v libx264 -x264-params intra-refresh=1:keyint=20",
    "variable.mkv": "-vf select=not(between(t\\,1.9\\,4.1))*mod(n\\,7) -vsync vfr -g 5",
    "untimed.avi": "-c:v mpeg4 -bf 2",
    "interlaced.ts": "-vf fps=50,interlace -c:v mpeg2video -flags +ilme+ildct -bf 2 -c:a aac",
    "telecine.vob": "-vf fps=24000/1001,telecine -flags +ilme+ildct -bf 2 -q:v 2",
}
FILM = "-f lavfi -i testsrc2=48x32:25:6 -f lavfi -i sine=d=6:r=48000"


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(transcoding, "SECONDS", 1)
    monkeypatch.setattr(transcoding, "FRAMES", 1)


@pytest.fixture
def encoded(monkeypatch):
    """The times of the frames that go through the encoder."""
    times, encode = [], Encoding.encode

    def spy(*arguments):
        for frame in encode(*arguments):
            times.append(frame.pts * arguments[0].time_base)
            yield frame

    monkeypatch.setattr(Encoding, "encode", spy)
    return times


def break_off(source, result, pieces, monkeypatch, **options):
    finish, finished = Pieces.finish, []

    def finish_or_fail(*arguments):
        if len(finished) == pieces:
            raise OSError("the power is gone")
        finished.append(finish(*arguments))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="power"):
        patch.setattr(Pieces, "finish", finish_or_fail)
        upscale_file(source, result, **options)


def contents(path):
    return packets(path, "video"), packets(path, "audio")


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in SOURCES),
        ("open-groups.mp4", {"filter": "tmix=5"}),
        ("open-groups.mp4", {"start": 0.5, "codec": "hevc", "map": True}),
    ],
)
def test_a_resumed_film_is_the_unbroken_one(name, options, tmp_path, monkeypatch, encoded):
    source = ffmpeg(tmp_path / name, *FILM.split(), *SOURCES[name].split())
    unbroken = upscale_file(source, tmp_path / "whole" / "out.mkv", scale=2, **options)
    result = tmp_path / "broken" / "out.mkv"
    break_off(source, result, 3, monkeypatch, scale=2, **options)
    assert not result.exists()
    encoded.clear()
    upscale_file(source, result, scale=2, **options)
    assert min(encoded) > 2.99 and contents(result) == contents(unbroken)
    assert all_names(result.parent) == all_names(unbroken.parent)


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("container", ["mp4", "webm", "y4m"])
def test_pieces_join_without_a_seam_in_time(container, tmp_path):
    times = [*range(27), 51, *range(200, 230)] if container != "y4m" else range(60)
    source = make_video(tmp_path / "in.mp4", times, size=(32, 32))
    assert frame_times(upscale_file(source, format=container, scale=2)) == frame_times(source)


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("change", ["settings", "input"])
def test_outdated_pieces_are_neither_used_nor_left(change, tmp_path, monkeypatch, encoded):
    source, result = make_video(tmp_path / "in.mp4", range(75)), tmp_path / "out.mp4"
    break_off(source, result, 2, monkeypatch, scale=2)
    (pieces,) = tmp_path.glob(".*.pieces")
    assert pieces.stat().st_mode & 0o077 == 0 or sys.platform == "win32"
    if change == "input":
        make_video(source, range(75), codec="mpeg4")
    encoded.clear()
    upscale_file(source, result, scale=2, crf=30 if change == "settings" else None)
    assert len(encoded) == 75 and all_names(tmp_path) == ["in.mp4", "out.mp4"]


@pytest.mark.usefixtures("short_pieces")
@pytest.mark.parametrize("harm", ["emptied", "cut", "zeroed"])
def test_a_damaged_piece_is_made_again(harm, tmp_path, monkeypatch, encoded):
    source, result = make_video(tmp_path / "in.mp4", range(100)), tmp_path / "out.mp4"
    unbroken = upscale_file(source, scale=2)
    break_off(source, result, 3, monkeypatch, scale=2)
    (piece,) = tmp_path.glob(".*.pieces/1.piece")
    data = piece.read_bytes()
    harmed = {"emptied": b"", "cut": data[:-200], "zeroed": data[:200] + bytes(50) + data[250:]}
    piece.write_bytes(harmed[harm])
    encoded.clear()
    upscale_file(source, result, scale=2)
    assert {int(time) for time in encoded} == {1, 3} and contents(result) == contents(unbroken)


@pytest.mark.parametrize("times", [range(0, 50_000, 250), [*range(130), *range(250, 17_750, 250)]])
def test_a_time_lapse_has_pieces_of_many_frames(times, tmp_path, monkeypatch):
    source, finish, finished = make_video(tmp_path / "in.mkv", times), Pieces.finish, []
    monkeypatch.setattr(Pieces, "finish", lambda *given: finished.append(finish(*given)))
    assert frame_times(upscale_file(source, size="64x48")) == frame_times(source)
    assert 1 < len(finished) <= 4


@pytest.mark.usefixtures("short_pieces")
def test_a_run_that_comes_late_shares_the_pieces(tmp_path, monkeypatch, encoded):
    source = ffmpeg(tmp_path / "in.mp4", *FILM.split(), "-g", 10)
    alone = upscale_file(source, tmp_path / "alone.mp4", scale=2)
    write, writers = Pieces.write, set()

    def write_once_all_have_begun(pieces, *arguments):
        writers.add(pieces)
        deadline = time.monotonic() + 30
        while len(writers) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        write(pieces, *arguments)

    monkeypatch.setattr(Pieces, "write", write_once_all_have_begun)
    encoded.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(upscale_file, source, tmp_path / "out.mp4", scale=2)
        while not writers and not first.done():
            time.sleep(0.01)
        assert upscale_file(source, tmp_path / "out.mp4", scale=2) == first.result()
    assert len(writers) == 2 and len(encoded) == 150
    assert contents(tmp_path / "out.mp4") == contents(alone)
    assert all_names(tmp_path) == ["alone.mp4", "in.mp4", "out.mp4"]


@pytest.fixture(scope="module")
def long_film(tmp_path_factory):
    """Four pieces, and its result."""
    folder = tmp_path_factory.mktemp("long")
    source = ffmpeg(folder / "in.mp4", "-f", "lavfi", "-i", "testsrc2=48x32:8:32", "-g", 16)
    return source, contents(upscale_file(source, scale=2))


SIGNAL_AFTER_A_PIECE = """
import os, signal, sys
from armcuda.cli.main import main
from armcuda.files.video.pieces import Pieces

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it

def finish_and_wait(pieces, *numbers, finish=Pieces.finish):
    finish(pieces, *numbers)
    os.kill(os.getpid(), int(sys.argv[1]))
    while True:
        pieces._pause()

Pieces.finish = finish_and_wait
sys.exit(main(["upscale", *sys.argv[2:], "--scale", "2"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_finished_pieces_outlast_any_signal(name, long_film, tmp_path, encoded):
    (source, expected), number = long_film, signal.Signals[name]
    finished = run_python(SIGNAL_AFTER_A_PIECE, number.value, source, "-o", tmp_path / "out.mp4")
    assert finished.returncode in (128 + number, -number) and not (tmp_path / "out.mp4").exists()
    upscale_file(source, tmp_path / "out.mp4", scale=2)
    assert min(encoded) == 8 and contents(tmp_path / "out.mp4") == expected
    assert all_names(tmp_path) == ["out.mp4"]


def test_torchrun_s_ranks_write_one_film(long_film, tmp_path):
    pytest.importorskip("torch")
    source, expected = long_film
    line = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    line += command_line(source, "-o", f"{tmp_path}{os.sep}", "--scale", 2)[1:]
    finished = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False)
    assert finished.returncode == 0, finished.stderr
    assert contents(tmp_path / "in.mp4") == expected
    assert all_names(tmp_path) == [".armcuda-done.jsonl", "in.mp4"]
