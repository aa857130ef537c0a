"""Saving from the page, and the command that it shows."""

import os
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from page_support import Client, page_of, save_patchy
from PIL import Image

from armcuda import progress
from armcuda.cli.main import main
from armcuda.page.shell import command_line


def results(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.webp")}


@pytest.mark.parametrize("file", [0, 1, None])
def test_the_command_shown_writes_what_the_page_saves(tmp_path, monkeypatch, file):
    monkeypatch.setattr("armcuda.page.saving.users_shell", lambda: "sh")
    options = {"model": "plain", "scale": 2, "strength": 0.5, "eta": "inf", "format": "webp"}
    for place in ("typed", "clicked"):
        save_patchy(tmp_path / place / "-it's $HOME.png", 20, 30)
        save_patchy(tmp_path / place / "my photos/deep/b.png", 20, 30, seed=1)
    monkeypatch.chdir(tmp_path / "clicked")
    with page_of(tmp_path, Path("-it's $HOME.png"), Path("my photos")) as page:
        command = Client(page).command(file, **options)["command"]
        assert Client(page).save(file, **options)[-1] == "Done."
    monkeypatch.chdir(tmp_path / "typed")
    assert main(shlex.split(command)[1:]) == 0
    assert results(tmp_path / "typed") == results(tmp_path / "clicked")
    assert len(results(tmp_path / "typed")) == (2 if file is None else 1)


def test_each_try_on_a_dropped_file_is_kept_in_downloads(tmp_path, downloads):
    save_patchy(tmp_path / "a.png", 20, 30)
    with page_of(tmp_path) as page:
        client = Client(page)
        client.drop("a.png", (tmp_path / "a.png").read_bytes())
        lines = client.save(0, scale=2) + client.save(None, scale=3)
        shown = client.command(0, scale=2)
    assert Image.open(downloads / "armcuda/scale2/a.png").size == (60, 40)
    assert Image.open(downloads / "armcuda/scale3/a.png").size == (90, 60)
    assert lines[0].startswith("a.png 30x20 -> ")
    assert all(str(downloads / "armcuda/scale2") in text for text in (lines[0], *shown.values()))


def test_a_bad_file_gets_a_line_and_the_rest_are_saved(tmp_path):
    save_patchy(tmp_path / "in/b.png", 20, 30)
    (tmp_path / "in/a.png").write_text("no picture")
    with page_of(tmp_path, tmp_path / "in") as page:
        lines = Client(page).save(None)
    assert "a.png: it is damaged" in lines[0] and lines[-1] == "1 written, 1 failed"
    assert (tmp_path / "in-x4/b.png").exists()


def test_cancelling_leaves_no_file_and_only_one_save_runs(tmp_path, monkeypatch):
    started = threading.Event()

    def endless(*_, **__):
        started.set()
        while not threading.Event().wait(0.001):
            progress.report(0.5)

    save_patchy(tmp_path / "in/a.png", 20, 30)
    monkeypatch.setattr("armcuda.runner.Runner.run", endless)
    with page_of(tmp_path, tmp_path / "in/a.png") as page:
        client, order = Client(page), {"file": 0, "settings": {}}
        assert client.send("POST", "save", json=order).json["isRunning"]
        assert started.wait(60)
        assert client.send("POST", "save", json=order).status_code == 409
        client.send("DELETE", "save")
        assert client.lines_when_done()[-1] == "Cancelled."
    assert [path.name for path in (tmp_path / "in").iterdir()] == ["a.png"]


@pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="needs bash")
@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@example(["a b", "it's", "$(id)", "*", "~", "!!", "new\nline", "'\\\t1", os.fsdecode(b"caf\xe9")])
@given(st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8")), min_size=1))
def test_bash_reads_the_words_back(words):
    line = command_line(["printf", r"%s\0", *words], "sh")
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert line.isprintable() and printed.split(b"\0")[:-1] == list(map(os.fsencode, words))


@pytest.mark.parametrize(
    ("word", "cmd", "powershell"),
    [
        (r".\-a\b.png", r".\-a\b.png", r".\-a\b.png"),
        ("a & b.png", '"a & b.png"', "'a & b.png'"),
        ("it's $a\u2019.png", '"it\'s $a\u2019.png"', "'it''s $a\u2019\u2019.png'"),
        (r"in\%OS%.png", r'"in\\"^%"OS"^%".png"', r"'in\%OS%.png'"),
    ],
)
def test_words_for_the_shells_of_windows(word, cmd, powershell):
    assert [command_line([word], shell) for shell in ("cmd", "PowerShell")] == [cmd, powershell]
