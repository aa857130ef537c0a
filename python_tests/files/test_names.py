"""Names of results, on each system, and the record of them."""

import io
import os
import shutil
import sys
from pathlib import Path

import pytest
from file_support import (
    all_names,
    command,
    save_picture,
    unix_only,
    visible_files,
    windows_only,
)
from PIL import Image

from armcuda import atomic, upscale_file
from armcuda.files.ledger import LEDGER_NAME

pytestmark = pytest.mark.usefixtures("all_looks_clean")


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_picture(tmp_path / "a.png")


def test_another_try_beside_the_input_keeps_the_first(picture, tmp_path, capsys):
    tries = [{}, {"model": "restore"}, {"strength": 0.5}]
    for _ in range(2):
        names = [upscale_file("a.png", **options).name for options in tries]
        assert names == ["a-x4.png", "a-x4-2.png", "a-x4-3.png"]
    assert len({Path(name).read_bytes() for name in names}) == 3
    before = Path("a-x4-2.png").read_bytes()
    save_picture(picture, seed=1)  # an edited input is no new try
    assert upscale_file("a.png", model="restore").read_bytes() != before
    assert len(visible_files(tmp_path)) == 4
    assert [upscale_file("a.png", "out/", **each).name for each in tries] == ["a.png"] * 3


@unix_only
@pytest.mark.parametrize("stem", ["x" * 250, "雪" * 83])
def test_a_result_s_name_is_shortened_to_fit(stem, tmp_path):
    folder = tmp_path / ("d" * 255)
    sources = [save_picture(folder / f"{stem[:-1]}{n}.png") for n in "12"]
    assert command(*sources, "--map") == 0
    assert len(visible_files(folder)) == 6
    assert upscale_file(sources[1], map=True).exists() and len(visible_files(folder)) == 6
    assert visible_files(upscale_file(folder)) == [path.name for path in sources]


def test_a_given_name_that_is_too_long_fails_before_the_work(capsys):
    assert command("a.png", "-o", f"new/{'x' * 252}.png") == 1
    out, error = capsys.readouterr()
    assert not out and "too long" in error


@pytest.mark.parametrize(
    "output",
    ["con.png", "NUL .png", "lpt1/", "a.png:big.png", "a.png.", "out./b.png", "out /", 'out"/'],
)
def test_names_that_windows_forbids_are_refused_there(output, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(atomic, "_WINDOWS", True)
    assert command("a.png", "-o", output) == 1
    assert "Windows does not allow" in capsys.readouterr().err
    assert all_names(tmp_path) == ["a.png"]
    assert command("a.png", "-o", "./console/../com.1.png") == 0


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_any_name_is_printed_to_any_stream(encoding, tmp_path, monkeypatch):
    streams = [io.TextIOWrapper(io.BytesIO(), encoding) for _ in range(2)]
    monkeypatch.setattr(sys, "stdout", streams[0])
    monkeypatch.setattr(sys, "stderr", streams[1])
    assert command(save_picture(tmp_path / "雪.png").name) == 0
    assert command("a.png", "-o", "雪") == 1
    assert all(b"\\u96ea" in stream.buffer.getvalue() for stream in streams)
    assert Path("雪-x4.png").exists()


def test_another_letter_case_does_not_harm_the_input(picture):
    before, ignores_case = picture.read_bytes(), Path("A.PNG").exists()
    assert command("a.png", "-o", "A.PNG") == ignores_case
    assert picture.read_bytes() == before
    if ignores_case:
        assert upscale_file("a.png").samefile(upscale_file("A.PNG"))


@unix_only
def test_the_record_is_as_private_as_any_input_in_it(tmp_path):
    umask, record = os.umask(0o022), tmp_path / "out" / LEDGER_NAME
    save_picture(tmp_path / "secret.png").chmod(0o600)
    modes = []
    for name in ("a.png", "secret.png", save_picture(tmp_path / "b.png")):
        upscale_file(name, "out/")
        modes.append(record.stat().st_mode & 0o777)
    os.umask(umask)
    assert modes == [0o644, 0o600, 0o600]


@pytest.mark.parametrize("version", ["0_1_0", "0_2_0"])
def test_a_result_recorded_by_an_earlier_version_is_still_ours(version, tmp_path):
    shutil.copytree(Path(__file__).with_name(f"written_by_{version}"), "old")
    assert visible_files(upscale_file("old", "all")) == ["in/a.png"]
    upscale_file("old/in", "old/out", scale=2)
    assert visible_files(Path("old/out")) == ["a.png"]
    assert Image.open("old/out/a.png").size == (2, 2)


@windows_only
def test_wildcards_are_expanded_and_either_slash_ends_a_folder(tmp_path, capsys):
    save_picture(tmp_path / "[b] c" / "1.png")
    assert command("*.PNG", "-o", "one/") == command("[b] c\\?.png", "-o", "two\\") == 0
    assert Path("one/a.png").exists() and Path("two/1.png").exists()
    assert command("*.jpg") == 1
    assert "nothing matches *.jpg" in capsys.readouterr().err


@windows_only
def test_a_result_that_is_open_elsewhere_is_left_whole(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(atomic, "_BUSY_SECONDS", 0.1)
    before = upscale_file("a.png", "b.png").read_bytes()
    with Path("b.png").open("rb"):
        assert command("a.png", "-o", "b.png", "--scale", 2) == 1
    assert "open in another program" in capsys.readouterr().err
    assert Path("b.png").read_bytes() == before and all_names(tmp_path) == ["a.png", "b.png"]
