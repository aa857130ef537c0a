"""What `armcuda export` writes, and what it must leave alone."""

import errno
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import random_model
from training.picture_sets import command, refuse

from armcuda.export import export_model


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_ncnn_gets_two_files_and_a_note_if_upscayl_would_misread_the_scale(tmp_path, capsys):
    for name, scale, is_misread in (
        ("plain", 4, False),
        ("plain", 2, True),
        ("2x_plain", 2, False),
        ("x264_x4", 4, True),
    ):
        path = tmp_path / f"new/{name}.param"
        status, out, err = command(capsys, "export", "plain", "--scale", scale, "-o", path)
        assert (status, out) == (0, f"wrote {path} and {path.with_suffix('.bin')}\n")
        assert (f'"x{scale}"' in err) == is_misread


def test_bad_requests_write_nothing(tmp_path, capsys):
    path = tmp_path / "new/a.onnx"
    assert "branch must be 0 to" in refuse(capsys, "export", "plain", "--branch", 16, "-o", path)
    assert ".onnx" in refuse(capsys, "export", "plain", "-o", tmp_path / "a.safetensors")
    (tmp_path / "a.param").mkdir()
    assert "is a folder" in refuse(capsys, "export", "plain", "-o", tmp_path / "a.param")
    assert [path.name for path in tmp_path.iterdir()] == ["a.param"]


@pytest.mark.parametrize(
    ("source", "target"),
    [("a.onnx", "a.onnx"), ("a.param", "a.param"), ("a.bin", "a.param"), ("a.param", "a.PARAM")],
)
def test_no_file_of_an_imported_model_is_replaced(tmp_path, capsys, source, target):
    for name in ("a.onnx", "a.param"):
        export_model(random_model(), 1, tmp_path / name)
    before = contents(tmp_path)
    words = ("export", tmp_path / source, "--branch", 0, "-o", tmp_path / target)
    assert "is an input" in refuse(capsys, *words)
    assert contents(tmp_path) == before


def test_a_guest_is_refused(tmp_path):
    guest = SimpleNamespace(architecture="DAT", runtime="torch")
    with pytest.raises(ValueError, match="DAT runs on torch, and only"):
        export_model(guest, -1, tmp_path / "a.param")


def test_a_full_disk_leaves_the_old_pair_of_files(tmp_path, capsys, monkeypatch):
    export_model(random_model(), 1, tmp_path / "a.param")
    before, write = contents(tmp_path), Path.write_bytes

    def no_room_for_the_second(path, data):
        if path.suffix == ".param":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", no_room_for_the_second)
    assert "No space" in refuse(capsys, "export", "plain", "-o", tmp_path / "a.param")
    assert contents(tmp_path) == before


def test_ncnn_and_shaders_need_no_extra(tmp_path):
    script = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['torch', 'matplotlib', 'onnx', 'ncnn']))\n"
        "from armcuda.cli.main import main\n"
        "sys.exit(any(main(['export', 'video', '-o', name]) for name in sys.argv[1:]))"
    )
    names = [tmp_path / "a.param", tmp_path / "a.glsl"]
    subprocess.run([sys.executable, "-c", script, *names], check=True)
    assert sorted(contents(tmp_path)) == ["a.bin", "a.glsl", "a.param"]
