"""`armcuda compare`, and the sheets that it shares with `eval --save`."""

import os
import subprocess
import sys

import numpy as np
import pytest
from page_support import save_patchy
from PIL import Image
from support import largest_difference, random_model

from armcuda import Upscaler
from armcuda.cli.main import main
from armcuda.files.sheets import GAP, Column, write_sheet


def compare(*words):
    return main(["compare", *map(str, words)])


def test_a_sheet_has_lanczos_and_each_model_at_each_strength(tmp_path, capsys):
    pixels = save_patchy(tmp_path / "a.png")
    (tmp_path / "models").mkdir()
    random_model(scale=2).save(mine := tmp_path / "models/mine.safetensors")
    words = [
        "--model",
        "plain",
        "--model",
        mine.parent,
        "--model",
        "nearest",
        "--crop",
        "40x30+35+21",
    ]
    words += ["--strength", 1, "--strength", 0.5, "-o", tmp_path / "new/sheet.png"]
    assert compare(tmp_path / "a.png", *words) == 0
    wanted = [
        np.asarray(Image.fromarray(pixels).resize((400, 280), Image.Resampling.LANCZOS)),
        *(Upscaler("plain", strength=each)(pixels) for each in (1, 0.5)),
        *(Upscaler(mine, strength=each)(pixels).repeat(2, 0).repeat(2, 1) for each in (1, 0.5)),
        pixels.repeat(4, 0).repeat(4, 1),
    ]
    sheet = np.asarray(Image.open(tmp_path / "new/sheet.png"))
    for index, picture in enumerate(wanted):
        bottom, left = (index // 3 + 1) * (len(sheet) + GAP) // 2 - GAP, index % 3 * (160 + GAP)
        crop = sheet[bottom - 120 : bottom, left : left + 160]
        assert largest_difference(crop, picture[84:204, 140:300]) <= 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].startswith("mine.safetensors x2, strength 0.5: ") and lines[3].endswith(" ms")


def test_a_bad_model_stops_no_other(tmp_path, capsys):
    save_patchy(tmp_path / "a.png")
    (tmp_path / "bad.pth").write_text("nothing")
    models = "--model", tmp_path / "bad.pth", "--model", "plain"
    assert compare(tmp_path / "a.png", *models, "-o", tmp_path / "sheet.png") == 1
    assert capsys.readouterr().err.count("bad.pth") == 1
    assert Image.open(tmp_path / "sheet.png").width == 2 * 400 + GAP


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o a.png", "is an input"),
        ("-o sheet.jpg", "must end in"),
        ("-o sheet.png --crop 50x50+60+0", "does not lie within 100x70"),
        ("-o sheet.png --crop 50", "such as"),
        ("-o sheet.png --strength 2", "strength must be"),
        ("-o sheet.png --model .", "no model files"),
    ],
)
def test_bad_words_name_their_cause_and_write_nothing(tmp_path, monkeypatch, capsys, words, cause):
    pixels = save_patchy(tmp_path / "a.png")
    monkeypatch.chdir(tmp_path)
    assert compare("a.png", *words.split()) == 1
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 1 and np.array_equal(Image.open("a.png"), pixels)


def test_any_name_makes_a_label_of_its_own_that_stays_in_its_column(tmp_path):
    long = "4x_" + "Long" * 20
    names = [
        "日本",
        "中文",
        "<b>a</b>",
        "a",
        "&amp;",
        "&",
        "a\nb",
        "\udce9",
        "\udce8",
        long + "1",
        long + "2",
    ]
    blank, sheets = Image.new("RGB", (150, 10), "white"), set()
    for name in names:
        write_sheet(tmp_path / "sheet.png", [Column([name], [blank]), Column(["."], [blank])])
        sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
        assert sheet[:, :150].min() < 128 and sheet[:, 150 : 150 + GAP].min() == 255
        sheets.add(sheet.tobytes())
    assert len(sheets) == len(names)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fontconfig")
def test_compare_needs_no_torch_no_matplotlib_and_no_font(tmp_path):
    save_patchy(tmp_path / "a.png")
    (tmp_path / "fonts.conf").write_text("<fontconfig/>")
    program = (
        "import sys; sys.modules.update(torch=None, matplotlib=None); import armcuda.cli.view; "
        "from armcuda.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    words = ["compare", tmp_path / "a.png", "--model", "nearest", "-o"]
    bare = os.environ | {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}
    subprocess.run(
        [sys.executable, "-c", program, *words, tmp_path / "b.png"], env=bare, check=True
    )
    assert compare(*words[1:], tmp_path / "c.png") == 0
    # Hinting may differ, but boxes in place of letters would not have this shape.
    first, second = (
        np.asarray(Image.open(tmp_path / name).crop((0, 6, 70, 22)).reduce(2)).ravel()
        for name in ("b.png", "c.png")
    )
    assert np.corrcoef(first, second)[0, 1] > 0.7
