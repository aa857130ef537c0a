"""Options, names, announcements and refusals, for one file at a time."""

import math
import struct
import zlib
from fractions import Fraction

import numpy as np
import pytest
from file_support import (
    all_names,
    bytes_in_names,
    command,
    run_python,
    save_picture,
    smooth_picture,
    unix_only,
    visible_files,
    write_png_chunks,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support import patchy_image, psnr, random_model

from armcuda import Upscaler, upscale, upscale_file
from armcuda.images.size import Size
from armcuda.images.sizing import LARGEST_REMAINDER, Target

pytestmark = pytest.mark.usefixtures("all_looks_clean")
SUFFIXES = ["png", "jpg", "webp", "tif", "bmp", "gif", "avif"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(Upscaler, "run", lambda *_: pytest.fail("it began to upscale"))


@pytest.mark.parametrize("dial", [{"eta": 0}, {"eta": math.inf}, {"budget": 0.3}, {"branch": 1}])
def test_the_model_the_rule_and_the_dial_reach_the_upscaler(dial, tmp_path):
    model, pixels = random_model("plain", 3), patchy_image(70, 100)
    model.save(tmp_path / "mine.safetensors")
    Image.fromarray(pixels).save("in.png")
    ((name, value),) = dial.items()
    options = ["--model", "mine.safetensors", "--rule", "psnr", "--threads", 1, "--device", "cpu"]
    assert command("in.png", f"--{name}", value, *options) == 0
    assert np.array_equal(Image.open("in-x3.png"), Upscaler(model, rule="psnr")(pixels, **dial))


def test_a_deadline_buys_a_still_what_fits_in_it(monkeypatch):
    monkeypatch.setattr("armcuda.runner.Runner.ms_per_pixel", (10 / 128 / 256, 50 / 128 / 256))
    model, pixels = random_model("plain", 2), patchy_image(128, 256)
    Image.fromarray(pixels).save("in.png")
    # It takes 10 ms to 50 ms, and the aim is 78% of the deadline.
    result = upscale_file("in.png", model=model, deadline_ms=20 / 0.78)
    assert np.array_equal(Image.open(result), Upscaler(model)(pixels, budget=0.25))
    with pytest.warns(UserWarning, match="not even interpolation"):
        result = upscale_file("in.png", model=model, deadline_ms=5)
    assert np.array_equal(Image.open(result), Upscaler(model)(pixels, branch=0))


def test_a_jpeg_goes_through_the_lossy_model(tmp_path):
    source = save_picture(tmp_path / "in.jpg")
    result = upscale_file(source, format="png", branch=-1, scale=2)
    expected = upscale(np.asarray(Image.open(source)), model="restore", branch=-1, scale=2)
    assert np.array_equal(Image.open(result), expected)


def test_the_map_is_the_result_tinted_by_branch(tmp_path):
    model, pixels = random_model("plain", 2), patchy_image(150, 200)
    Image.fromarray(pixels).save("in.png")
    result = upscale_file("in.png", "out.png", model=model, eta=math.inf, map=True)
    branches = Upscaler(model).plan(pixels, math.inf).branches
    assert set(branches.flat) == {0, 1, 2, 3}
    tints = np.array([(0, 255, 0), (0, 0, 255), (255, 255, 0), (255, 0, 0)])[branches]
    expected = (
        0.6 * np.asarray(Image.open(result)) + 0.4 * tints.repeat(64, 0).repeat(64, 1)[:300, :400]
    )
    assert np.abs(np.asarray(Image.open("out-map.png")) - expected).max() <= 0.51


@pytest.mark.parametrize(
    ("box", "size", "how"),
    [
        ("72x72", (72, 48), "plain x2"),
        ("500x60", (90, 60), "plain x3, then reduced"),
        ("109x500", (109, 73), "plain x4, then reduced"),
        ("180X180", (180, 120), "plain x4, then Lanczos"),
        ("18x18", (18, 12), "no model, as it is large enough"),
    ],
)
def test_size_takes_the_smallest_scale_that_is_enough(box, size, how, tmp_path, capsys):
    source = save_picture(tmp_path / "in.png")
    assert command("in.png", "--size", box, "--branch", 0, "--map") == 0
    assert f"{size[0]}x{size[1]} with {how}" in capsys.readouterr().out
    result = Image.open(f"in-{box.lower()}.png")
    assert result.size == Image.open(f"in-{box.lower()}-map.png").size == size
    expected = Image.open(source).resize(size, Image.Resampling.LANCZOS)
    assert psnr(np.asarray(result), np.asarray(expected)) > 44


@settings(max_examples=30, deadline=None, derandomize=True)
@given(*[st.integers(1, 120)] * 4, st.integers(1, 4), st.sampled_from([np.uint8, np.uint16]))
def test_the_reduction_keeps_white_white_at_any_size(width, height, across, down, channels, dtype):
    size, white = (min(across, width), min(down, height)), np.iinfo(dtype).max
    frame = np.full((height, width, channels), white, dtype)
    assert (upscale(frame, size=size) == white).all()


def test_the_reduction_does_not_alias(tmp_path):
    Image.fromarray(np.tile(np.uint8([0, 255]), (40, 100))).save("in.png")
    assert np.ptp(np.asarray(Image.open(upscale_file("in.png", size="70x70")))[:, 4:-4]) < 8


@settings(max_examples=200, deadline=None, derandomize=True)
@given(*[st.integers(2, 3000)] * 4, st.sampled_from([1, Fraction(8, 9), Fraction(64, 45)]))
def test_a_result_fills_its_box_and_keeps_its_shape(width, height, across, down, aspect):
    sizing = Target(box=(across, down)).sizing(Size(width, height), [2, 3, 4], Fraction(aspect))
    result = sizing.result
    assert result[0] <= across and result[1] <= down and (result[0] == across or result[1] == down)
    shape = width * aspect / height
    assert min(abs(result[0] - result[1] * shape), abs(result[1] - result[0] / shape)) <= 1
    assert all(
        LARGEST_REMAINDER * large >= side
        for large, side in zip(sizing.enlarged, result, strict=True)
    )


@pytest.mark.parametrize("name", ["jpg", "webp", "avif"])
def test_quality_is_high_by_default(name):
    Image.fromarray(patchy_image(32, 32) // 8 + smooth_picture(32, 32)).save("in.png")
    exact = np.asarray(Image.open(upscale_file("in.png", branch=0)))
    usual, low = (
        psnr(
            np.asarray(Image.open(upscale_file("in.png", format=name, quality=q, branch=0))), exact
        )
        for q in (None, 20)
    )
    assert usual > 38 and usual > low + 3


@pytest.mark.parametrize(
    "name",
    [
        "Фото 雪 🙂.JPG",
        "a[page=1].PNG",
        "100%d {x}.Tiff",
        pytest.param("http:a.webp", marks=unix_only),
        pytest.param("a\nb.gif", marks=unix_only),
        pytest.param("caf\udce9.png", marks=bytes_in_names),
    ],
)
def test_names_in_any_script_and_case(name, tmp_path, capsys):
    source = save_picture(tmp_path / name)
    assert command(name) == 0
    assert capsys.readouterr().out.count("\n") == 1
    assert Image.open(source.with_stem(f"{source.stem}-x4")).size == (144, 96)


def test_a_picture_is_known_by_its_content(tmp_path):
    assert upscale_file(save_picture(tmp_path / "web.jpg", format="WEBP")).name == "web-x4.webp"
    assert upscale_file(save_picture(tmp_path / "scan.01", format="PNG")).name == "scan.01-x4.png"


def test_output_may_be_a_folder_or_lie_in_a_new_one(tmp_path):
    save_picture(tmp_path / "a.png")
    for output in ("new/", "deep/er/b.jpg", "."):
        assert command("a.png", "-o", output) == 0
    assert visible_files(tmp_path) == ["a-x4.png", "a.png", "deep/er/b.jpg", "new/a.png"]


def refused_inputs():
    clear, faint = (Image.new("RGBA", (8, 8), (9, 9, 9, alpha)) for alpha in (0, 100))
    frames = {"save_all": True, "append_images": [Image.new("RGB", (8, 8), "red")]}
    black = Image.new("RGB", (8, 8))
    return [
        (clear, "a.png", {}, "jpg", "JPEG cannot hold transparency: use --format png or tiff"),
        (faint, "a.png", {}, "gif", "GIF cannot hold partial transparency: use --format png"),
        (black, "a.gif", frames, "jpg", "an animation of 2 frames: use --format png or webp"),
        (black, "a.gif", frames, "tif", "TIFF cannot hold an animation"),
        (black, "a.webp", frames | {"duration": 16}, "gif", "frames shorter than 20 ms"),
        (black, "a.tif", frames, "png", "PNG cannot hold 2 pages: use --format tiff"),
        (Image.new("I;16", (8, 8)), "a.png", {}, "webp", "16-bit samples: use --format png or"),
        (Image.new("F", (8, 8)), "a.tif", {}, "png", "32-bit samples: use --format tiff"),
        (Image.new("L", (4096, 1)), "a.png", {}, "webp", "16384x4 pixels (its limit is 16,383"),
        (Image.new("L", (4097, 1)), "a.png", {}, "avif", "AVIF cannot hold 16388x4"),
        (Image.new("L", (16376, 1)), "a.png", {}, "jpg", "JPEG cannot hold 65504x4"),
        (Image.new("L", (16384, 1)), "a.png", {}, "gif", "GIF cannot hold 65536x4"),
        (black, "a.png", {}, "mp4", "MP4 cannot hold a picture: use --format png"),
    ]


@pytest.mark.parametrize(("image", "name", "options", "suffix", "message"), refused_inputs())
def test_what_a_format_cannot_hold_is_refused_before_any_work(
    image, name, options, suffix, message, tmp_path, capsys, no_work
):
    image.save(name, **options)
    assert command(name, "-o", f"out.{suffix}") == 1
    out, error = capsys.readouterr()
    assert not out and error.startswith(f"armcuda: {name}: ") and message in error
    assert all_names(tmp_path) == [name]


def test_an_alpha_channel_that_is_all_opaque_may_become_jpeg():
    Image.new("RGBA", (8, 8), (200, 100, 50, 255)).save("a.png")
    assert Image.open(upscale_file("a.png", format="jpeg")).mode == "RGB"


@pytest.mark.parametrize("kept", [0, 0.02, 0.6, 0.9])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_short_gets_one_line_with_its_name(suffix, kept, tmp_path, capfd):
    source = tmp_path / f"cut.{suffix}"
    Image.fromarray(patchy_image(64, 64)).save(source)
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    assert command(source.name) == 1
    error = capfd.readouterr().err
    assert error.startswith(f"armcuda: {source.name}: it is damaged") and error.count("\n") == 1
    assert all_names(tmp_path) == [source.name]


@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "avif", "tif"])
def test_no_frame_is_lost_in_silence(suffix, tmp_path):
    first, *rest = (Image.fromarray(patchy_image(32, 32, seed=seed)) for seed in range(4))
    source = tmp_path / f"cut.{suffix}"
    first.save(source, save_all=True, append_images=rest, duration=50)
    source.write_bytes(source.read_bytes()[: int(0.85 * source.stat().st_size)])
    with pytest.raises(ValueError, match="damaged"):
        upscale_file(source)


def test_a_jpeg_with_a_hole_is_damaged_and_one_with_stray_bytes_is_not(tmp_path):
    Image.fromarray(patchy_image(64, 64)).save("in.jpg")
    data = (tmp_path / "in.jpg").read_bytes()
    (tmp_path / "hole.jpg").write_bytes(data[:700] + data[-100:])
    (tmp_path / "stray.jpg").write_bytes(data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    with pytest.raises(ValueError, match=r"hole\.jpg: it is damaged"):
        upscale_file("hole.jpg")
    assert upscale_file("stray.jpg").read_bytes() == upscale_file("in.jpg").read_bytes()


@pytest.mark.parametrize("options", [[], ["--size", "100x100"]])
def test_a_size_past_the_limit_is_refused_from_the_header(options, tmp_path, capsys):
    header = struct.pack(">2I5B", 40000, 40000, 8, 2, 0, 0, 0)
    write_png_chunks(
        tmp_path / "big.png", [(b"IHDR", header), (b"IDAT", zlib.compress(b"")), (b"IEND", b"")]
    )
    bitmap = bytearray(save_picture(tmp_path / "big.bmp").read_bytes())
    struct.pack_into("<ii", bitmap, 18, 40000, 40000)
    (tmp_path / "big.bmp").write_bytes(bitmap)
    assert command("big.png", "big.bmp", *options) == 1
    lines = capsys.readouterr().err.splitlines()
    assert [line.split(": ")[1] for line in lines] == ["big.png", "big.bmp"]
    assert all("beyond the limit of 1,073,741,824 pixels" in line for line in lines)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.png"], "missing.png: No such file"),
        (["a.png", "-o", "a.heic"], "cannot write the format '.heic'"),
        (["a.png", "-o", "b.png", "--format", "jpg"], "not a name for the format jpeg"),
        ([".", "-o", "b.png"], "these results need a folder"),
        (["a.png", "-o", "b"], "has no suffix"),
        (["a.png", "--size", "wide"], "such as 1920x1080"),
        (["a.png", "--size", "0x10"], "such as 1920x1080"),
        (["a.png", "--quality", "0"], "quality must be a whole number from 1 to 100"),
        (["a.png", "--dpi", "nan"], "dpi must be a number"),
        (["a.png", "--scale", "0.5"], "scale must be from 1"),
        (["a.png", "--strength", "2"], "strength must be"),
        (["a.png", "--branch", "9"], "branch must be 0 to"),
        (["a.png", "--eta", "-1"], "eta must be 0 or more"),
        (["a.png", "--start", "soon"], "such as 90 or 1:30"),
        (["a.png", "--map", "--deadline-ms", "5"], "a map needs a fixed dial"),
    ],
)
def test_a_wrong_option_gets_one_line(words, message, tmp_path, capsys, no_work):
    save_picture(tmp_path / "a.png")
    assert command(*words) == 1
    out, error = capsys.readouterr()
    assert message in error and error.count("\n") == 1 and not out
    assert all_names(tmp_path) == ["a.png"]


def test_the_python_call_raises_what_open_would():
    with pytest.raises(FileNotFoundError):
        upscale_file("missing.png")


def test_a_picture_needs_neither_torch_nor_the_video_codecs(tmp_path):
    Image.fromarray(smooth_picture(channels=4) // 128 * 255).save("in.png")
    program = """
import sys
from armcuda.cli.main import main
import armcuda.cli.upscale
assert not {"pyvips", "PIL", "av"} & set(sys.modules)
assert main(["upscale", "in.png", "-o", "out.png"]) == 0
assert not {"torch", "av", "cv2"} & set(sys.modules)
"""
    finished = run_python(program)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert Image.open("out.png").size == (144, 96)
