"""Which model a picture file gets, and the line that says why."""

import numpy as np
import pytest
import tifffile
from file_support import all_names, command, save_picture, smooth_picture
from PIL import Image
from support import shared

from armcuda import upscale, upscale_file
from armcuda.files.pictures import vips
from armcuda.files.pictures.still import read_still
from armcuda.judge import Verdict

CLEAN, LOSSY = "plain x4 (it looks clean)", "restore x4 (its format is lossy)"


@pytest.fixture
def verdict(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda *found: monkeypatch.setattr(
        "armcuda.content.judge_frames", lambda _: Verdict(*found)
    )


@pytest.mark.parametrize(
    ("name", "options", "found", "how"),
    [
        *((name, {}, (False, False), CLEAN) for name in ("a.png", "a.gif", "a.tif")),
        ("a.webp", {"lossless": True}, (False, True), CLEAN),
        *((name, {}, (False, False), LOSSY) for name in ("a.jpg", "a.webp", "a.avif")),
        ("a.tif", {"compression": "jpeg"}, (False, False), LOSSY),
        ("a.png", {"format": "JPEG"}, (False, False), LOSSY),
        ("a.png", {}, (True, False), "restore x4 (it looks damaged)"),
        ("a.bmp", {}, (True, True), "drawn x4 (it looks like a damaged drawing)"),
        ("a.jpg", {}, (False, True), "drawn x4 (it looks drawn, and its format is lossy)"),
    ],
)
def test_it_says_which_model_and_why(name, options, found, how, verdict, tmp_path, capsys):
    verdict(*found)
    source = save_picture(tmp_path / name, **options)
    assert command(name, "-o", "out.png") == 0
    assert capsys.readouterr() == (f"{name} 36x24 -> out.png 144x96 with {how}\n", "")
    assert all_names(tmp_path) == [name, "out.png"]
    still = read_still(source)
    assert still.content.value in how
    assert np.array_equal(Image.open("out.png"), upscale(still.pixels, model=how.split()[0]))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {}),
        ("f4", {}),
        ("u1", {"ome": True}),
        ("u1", {"imagej": True}),
        ("u1", {"extratags": [(33550, 12, 3, (1.0, 1.0, 0.0))]}),
    ],
)
def test_data_never_gets_a_model_that_invents(dtype, options, verdict, capsys):
    verdict(True, True)
    tifffile.imwrite("a.tif", smooth_picture()[:, :, 0].astype(dtype), **options)
    assert command("a.tif") == 0
    assert "plain x4 (it may be data, so nothing is invented)" in capsys.readouterr().out


def test_a_judged_picture_is_decoded_once(tmp_path, monkeypatch):
    calls, decode = [], vips.decode
    monkeypatch.setattr(vips, "decode", lambda *a, **k: calls.append(a) or decode(*a, **k))
    Image.new("RGBA", (8, 8), "red").save(tmp_path / "a.png")
    upscale_file(tmp_path / "a.png", format="jpeg")
    assert len(calls) == 1


def test_a_jpeg_saved_as_png_is_restored(tmp_path, capsys):
    assert command(shared("faults-0.2", "resaved.png"), "-o", tmp_path / "a.png") == 0
    assert "restore x4 (it looks damaged)" in capsys.readouterr().out
