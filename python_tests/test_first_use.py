"""The command as a new user runs it. These need only the base install and pytest, no ffmpeg and
no Unix, so that every wheel can be tried with them on its own system."""

import io
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from support import ROOT, psnr

PHOTO = Image.open(ROOT / "docs/images/coffee.png").convert("RGB")
FILM_SECONDS, FRAME_RATE = 9, 8  # two pieces
RECORD = ".armcuda-done.jsonl"
NAMES = ["plain.jpg", "фото 写真 🙂.png", "مجلد/é (1).webp"]

# Runs the command, and stops it at the very moment when a file is about to get its name.
STOPPING = """
import os, runpy, signal, sys, time
how, name = sys.argv.pop(1), sys.argv.pop(1)
def stop(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == name:
        os._exit(9) if how == "kill" else signal.raise_signal(signal.SIGINT)
        time.sleep(2)
sys.addaudithook(stop)
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("armcuda", run_name="__main__")
"""


@pytest.fixture
def armcuda(tmp_path):
    def run(*words, given=b"", stop=(), status=0):
        start = ["-c", STOPPING, *stop] if stop else ["-m", "armcuda"]
        line = [sys.executable, *start, *words]
        done = subprocess.run(line, cwd=tmp_path, input=given, capture_output=True)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done.stdout

    return run


def assert_is_the_photo(enlarged, scale):
    with Image.open(enlarged) as picture:
        assert picture.size == (PHOTO.width * scale, PHOTO.height * scale)
        assert psnr(picture.convert("RGB").resize(PHOTO.size, Image.LANCZOS), PHOTO) > 27


def save_photos(folder):
    for name in NAMES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        PHOTO.save(folder / name, quality=90)


def files_in(folder):
    names = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    return {name for name in names if not name.endswith(RECORD)}


def save_film(path):
    with av.open(path, "w") as film:
        picture = film.add_stream("libx264", FRAME_RATE, width=64, height=48)
        sound = film.add_stream("aac", 8000, layout="mono")
        for left in range(FILM_SECONDS * FRAME_RATE):
            frame = av.VideoFrame.from_image(PHOTO.crop((left, 20, left + 64, 68)))
            film.mux(picture.encode(frame))
        tone = np.sin(np.arange(FILM_SECONDS * 8000, dtype=np.float32) / 3)[None] / 2
        samples = av.AudioFrame.from_ndarray(tone, "fltp", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        film.mux([*sound.encode(samples), *picture.encode(None), *sound.encode(None)])


def frames(film):
    with av.open(film) as container:
        return [frame.to_image() for frame in container.decode(video=0)]


def sound(film):
    with av.open(film) as container:
        return b"".join(map(bytes, container.demux(audio=0)))


def assert_is_the_film(enlarged, original):
    for large, small in zip(frames(enlarged), frames(original), strict=True):
        assert large.size == (128, 96)
        assert psnr(large.resize(small.size, Image.LANCZOS), small) > 27


def test_a_folder_with_names_in_any_script_is_done_once(armcuda, tmp_path):
    save_photos(tmp_path / "снимки")
    armcuda("upscale", "снимки", "-o", "大/", "--scale", "2")
    results = [tmp_path / "大" / name for name in NAMES]
    for result in results:
        assert_is_the_photo(result, 2)
    times = [result.stat().st_mtime_ns for result in results]
    armcuda("upscale", "снимки", "-o", "大/", "--scale", "2")
    assert [result.stat().st_mtime_ns for result in results] == times
    assert files_in(tmp_path / "大") == set(NAMES)


def test_an_input_is_never_overwritten(armcuda, tmp_path):
    PHOTO.save(tmp_path / "a.jpg")
    before = (tmp_path / "a.jpg").read_bytes()
    same_file = "A.JPG" if (tmp_path / "A.JPG").exists() else "./a.jpg"
    armcuda("upscale", "a.jpg", "-o", same_file, status=1)
    assert (tmp_path / "a.jpg").read_bytes() == before


def test_ctrl_c_leaves_no_partial_file(armcuda, tmp_path):
    PHOTO.save(tmp_path / "a.jpg")
    armcuda("upscale", "a.jpg", stop=("interrupt", "a-x4.jpg"), status=128 + signal.SIGINT)
    assert {name for name in files_in(tmp_path) if name.endswith(".jpg")} == {"a.jpg"}
    armcuda("upscale", "a.jpg")
    assert_is_the_photo(tmp_path / "a-x4.jpg", 4)
    assert files_in(tmp_path) == {"a.jpg", "a-x4.jpg"}


def test_a_killed_film_is_resumed_with_its_sound(armcuda, tmp_path):
    source, result = tmp_path / "фильм 映画.mp4", tmp_path / "out" / "фильм 映画.mp4"
    save_film(source)
    words = ["upscale", source.name, "-o", "out/", "--scale", "2"]
    armcuda(*words, stop=("kill", "1.piece"), status=9)
    assert not result.exists()
    armcuda(*words, stop=("kill", "0.piece"))  # which it has no need to make again
    assert_is_the_film(result, source)
    assert sound(result) == sound(source) != b""
    assert files_in(result.parent) == {result.name}


def test_pipes_carry_bytes_unchanged(armcuda, tmp_path):
    PHOTO.save(picture := io.BytesIO(), "png")  # its signature holds CR, LF and Ctrl-Z
    assert_is_the_photo(io.BytesIO(armcuda("upscale", "-", given=picture.getvalue())), 4)

    save_film(tmp_path / "a.mp4")
    y4m = armcuda("upscale", "a.mp4", "-o", "-", "--scale", "1", "--format", "y4m")
    enlarged = armcuda("upscale", "-", "--scale", "2", given=y4m)
    assert_is_the_film(io.BytesIO(enlarged), io.BytesIO(y4m))
