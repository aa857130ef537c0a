"""Progress, stopping at any stage, closed pipes and a lack of memory."""

import io
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from file_support import (
    all_names,
    command,
    command_line,
    run_python,
    save_picture,
    unix_only,
    visible_files,
)

from armcuda import progress, upscale_file
from armcuda.files import report

STAGES = {
    "opening": "armcuda.files.pictures.task.read_picture",
    "decoding": "armcuda.files.pictures.vips.decode",
    "enlarging": "armcuda.pipeline.Pipeline.__call__",
    "encoding": "armcuda.files.pictures.pillow.save",
}
Y4M = b"YUV4MPEG2 W64 H64 F25:1 Ip C420jpeg\n" + (b"FRAME\n" + bytes(64 * 96)) * 40


class Cancel(Exception):
    pass


@contextmanager
def stuck_in(name, monkeypatch):
    """Like a codec, the function never reports. It ends only when the test does."""
    entered, released = threading.Event(), threading.Event()

    def wait(*_, **__):
        entered.set()
        released.wait()
        raise Cancel

    monkeypatch.setattr(name, wait)
    try:
        yield entered
    finally:
        released.set()


def cancelling_once(entered):
    def observe(_share):
        if entered.is_set():
            raise Cancel("by the user")

    return progress.observed(observe)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("stage", STAGES)
def test_an_observer_stops_any_stage_and_nothing_is_left(stage, is_open, tmp_path, monkeypatch):
    source = save_picture(tmp_path / "a.png")
    source = io.BytesIO(source.read_bytes()) if is_open else source
    with (
        stuck_in(STAGES[stage], monkeypatch) as entered,
        cancelling_once(entered),
        pytest.raises(Cancel, match="by the user"),
    ):
        upscale_file(source, tmp_path / "b.webp")
    assert all_names(tmp_path) == ["a.png"]


def test_an_observer_stops_the_wait_for_a_paused_film(tmp_path):
    class Paused(io.BytesIO):
        def read1(self, size):
            if not (block := super().read1(size)):
                paused.set()
                released.wait()
            return block

    paused, released = threading.Event(), threading.Event()
    with cancelling_once(paused), pytest.raises(Cancel):
        upscale_file(Paused(Y4M), tmp_path / "a.y4m", scale=2)
    released.set()
    assert all_names(tmp_path) == []


def test_a_folder_s_progress_rises_to_one_on_the_calling_thread(tmp_path):
    for index in range(5):
        save_picture(tmp_path / "in" / f"{index}.png")
    seen = []
    with progress.observed(lambda share: seen.append((share, threading.current_thread()))):
        upscale_file(tmp_path / "in")
    shares, threads = zip(*seen, strict=True)
    assert list(shares) == sorted(shares) and shares[-1] == 1
    assert set(threads) == {threading.current_thread()}


@pytest.mark.parametrize("delay", [0, 3600])
def test_only_a_slow_picture_gets_a_bar(delay, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(report, "BAR_DELAY_SECONDS", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert command(save_picture(tmp_path / "a.png")) == 0
    assert ("a.png:   0%|" in capsys.readouterr().err) == (delay == 0)


@contextmanager
def started(program, *words):
    """The command in a process of its own, after `program` has run there."""
    program += "\nimport sys, armcuda.cli.main; sys.exit(armcuda.cli.main.main())"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    line = [sys.executable, "-c", program, "upscale", *map(str, words)]
    with subprocess.Popen(line, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("names", [["SIGINT"] * 3, ["SIGBREAK" if os.name == "nt" else "SIGTERM"]])
def test_signals_end_a_command_whose_codec_never_returns(names, tmp_path):
    program = f"""
import os, signal, threading
from armcuda.files.pictures import pillow
def stuck(*_, **__):
    assert len(os.listdir({str(tmp_path)!r})) > 1
    for name in {names}:
        signal.raise_signal(getattr(signal, name))
        threading.Event().wait(0.11)
    threading.Event().wait()
signal.signal(signal.SIGINT, signal.default_int_handler)
pillow.save = stuck
"""
    with started(program, save_picture(tmp_path / "a.png"), "--format", "webp") as process:
        assert (process.wait(120), process.stderr.read()) == (128 + getattr(signal, names[0]), b"")
    assert all_names(tmp_path) == ["a.png"]


@unix_only
def test_sigterm_ends_a_command_whose_pipes_are_both_paused(tmp_path):
    with started("", "-", "-o", "-") as process:
        feeder = threading.Thread(target=os.write, args=(process.stdin.fileno(), Y4M[:60_000]))
        feeder.start()
        assert process.stdout.read(9) == b"YUV4MPEG2"
        feeder.join()
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM


@pytest.mark.parametrize("output", ["out", "-"])
def test_a_closed_stdout_ends_a_run_only_if_the_result_goes_there(output, tmp_path):
    for name in "ab":
        source = save_picture(tmp_path / "in" / f"{name}.png")
    reader, writer = os.pipe()
    os.close(reader)
    words = [source, "-o", "-"] if output == "-" else [source.parent, "-o", tmp_path / "out"]
    finished = subprocess.run(command_line(*words), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert finished.returncode == 0 and finished.stderr.count(b"\n") == (output == "-")
    assert output == "-" or visible_files(tmp_path / "out") == ["a.png", "b.png"]


def test_another_broken_pipe_is_an_error(tmp_path, monkeypatch, capsys):
    def run(_arguments):
        raise BrokenPipeError("a worker has gone")

    monkeypatch.setattr("armcuda.cli.upscale.run", run)
    assert command("a.png") == 1


@pytest.mark.parametrize(
    ("stage", "error"),
    [
        ("enlarging", MemoryError()),
        ("decoding", RuntimeError("vips_tracked: out of memory -- size == 5MB")),
        ("encoding", RuntimeError("Failed to encode image: Out of memory")),
    ],
)
def test_a_lack_of_memory_is_called_that(stage, error, tmp_path, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(STAGES[stage], fail)
    assert command(save_picture(tmp_path / "a.png"), "--format", "avif") == 1
    assert "a.png: there is not enough memory" in capsys.readouterr().err


@unix_only
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
def test_a_forked_child_enlarges_a_file_after_its_parent_has(suffix, tmp_path):
    program = """
import os, signal, sys
from armcuda import upscale_file
upscale_file(sys.argv[1])
if not os.fork():
    signal.alarm(60)
    upscale_file(sys.argv[1], scale=2)
    os._exit(0)
sys.exit(os.wait()[1])
"""
    assert run_python(program, save_picture(tmp_path / f"a.{suffix}")).returncode == 0


@unix_only
def test_a_forked_child_that_cannot_write_a_gif_says_so_and_does_not_hang(tmp_path):
    program = """
import os, signal, sys
from armcuda import upscale_file
upscale_file(sys.argv[1])
if not os.fork():
    signal.alarm(60)
    upscale_file(sys.argv[1], scale=2)
os.wait()
"""
    finished = run_python(program, save_picture(tmp_path / "a.gif"))
    assert 'start processes with "spawn"' in finished.stderr
    assert not (tmp_path / "a-x2.gif").exists()
