"""Data sets as people lay them out and save them."""

import numpy as np
import pytest
import pyvips
from PIL import Image
from support import largest_difference, psnr, shared
from training.picture_sets import photograph, picture_folder, save

from armcuda.data.folders import PictureFolder, printable
from armcuda.data.pictures import read_rgb

PICTURE = photograph(0, 24, 36)
GREY = PICTURE[:, :, 1]


def names(folder, scale=2, **options):
    return [example.name for example in PictureFolder(folder, scale, **options)]


def test_exif_turns_are_undone(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(read_rgb(save(tmp_path / "a.png", np.rot90(PICTURE), exif=exif)), PICTURE)


@pytest.mark.parametrize(
    "name, pixels",
    [
        ("grey.png", GREY),
        ("deep.png", GREY.astype(np.uint16) * 257),
        ("deep.tif", GREY.astype(np.uint16) * 257),
        ("float.tif", GREY.astype(np.float32) / 255),
        ("opaque.png", np.dstack([GREY, np.full_like(GREY, 255)])),
    ],
)
def test_grey_of_any_depth_reads_alike(tmp_path, name, pixels):
    assert np.array_equal(read_rgb(save(tmp_path / name, pixels)), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bit_colour_reads_as_eight(tmp_path, name):
    deep = pyvips.Image.new_from_array(PICTURE.astype(np.uint16) * 257, interpretation="rgb16")
    deep.write_to_file(str(tmp_path / name))
    assert np.array_equal(read_rgb(tmp_path / name), PICTURE)


def test_hidden_colour_is_not_learned(tmp_path):
    alpha = np.where(np.arange(36) < 20, 255, 0).astype(np.uint8) + np.zeros_like(GREY)
    read = read_rgb(save(tmp_path / "a.png", np.dstack([PICTURE, alpha])))
    assert np.array_equal(read[:, :20], PICTURE[:, :20]) and (read[:, 20:] == 255).all()


def test_cmyk_reads_with_and_without_a_profile(tmp_path):
    Image.fromarray(PICTURE).convert("CMYK").save(tmp_path / "plain.tif")
    assert largest_difference(read_rgb(tmp_path / "plain.tif"), PICTURE) <= 1
    inks = pyvips.Image.new_from_array(PICTURE, interpretation="srgb").icc_transform("cmyk")
    inks.write_to_file(str(tmp_path / "press.tif"))
    wanted = inks.icc_transform("srgb", intent="perceptual").numpy()
    unmanaged = np.asarray(Image.open(tmp_path / "press.tif").convert("RGB"))
    assert psnr(read_rgb(tmp_path / "press.tif"), wanted) > max(psnr(unmanaged, wanted) + 6, 35)


def test_floats_in_another_range_are_refused(tmp_path):
    with pytest.raises(ValueError, match="neither 16-bit nor floats"):
        read_rgb(save(tmp_path / "a.tif", GREY.astype(np.float32)))


def test_the_formats_test_suites_are_read_or_named(capsys):
    pictures = PictureFolder(shared("images", "formats"), 2)
    read = sum(example.truth.shape[2] == 3 for example in pictures)
    skipped = capsys.readouterr().err.count("skipping ")
    assert read + skipped == len(pictures.paths) and read > 2 * skipped


def test_pictures_are_found_in_any_case_and_behind_links(tmp_path):
    data = tmp_path / "data"
    for name in ("A.JPG", "deep/β.Png", "._A.JPG", ".cache/b.png", "run/curves.png"):
        save(data / name, PICTURE)
    (data / "run/checkpoint.safetensors").touch()
    (data / "notes.txt").touch()
    (data / "linked").symlink_to(picture_folder(tmp_path / "elsewhere", 1))
    (data / "deep/loop").symlink_to(data)
    assert names(data) == ["A.JPG", "deep/β.Png", "linked/0.png"]


def test_bad_pictures_are_named_once_and_skipped(tmp_path, capsys):
    whole = save(tmp_path / "good.png", PICTURE).read_bytes()
    (tmp_path / "cut.png").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty\x1b[2J.jpg").touch()
    save(tmp_path / "small.png", PICTURE[:9])
    pictures = PictureFolder(tmp_path, 2, 8)
    assert [example.name for _ in range(2) for example in pictures] == ["good.png"] * 2
    cut, empty, small = capsys.readouterr().err.splitlines()
    assert "cut.png" in cut and r"empty\x1b[2J.jpg" in empty and "\x1b" not in empty
    assert "small.png: too small, as 16x16" in small


def test_folders_without_pictures_name_the_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match="not a folder"):
        names(tmp_path / "missing")
    with pytest.raises(ValueError, match="holds no pictures"):
        names(tmp_path)
    (tmp_path / "a.png").touch()
    with pytest.raises(ValueError, match="no usable picture"):
        names(tmp_path)


def test_printable_keeps_scripts_and_escapes_controls():
    assert printable("猫 $x$\n\udcff\u202e") == r"猫 $x$\n\udcff\u202e"


@pytest.fixture
def div2k(tmp_path):
    for split, name in (("train", "0001"), ("valid", "0801")):
        save(tmp_path / f"DIV2K_{split}_HR/{name}.png", PICTURE)
        save(tmp_path / f"DIV2K_{split}_LR_bicubic/X2/{name}x2.png", PICTURE[::2, ::2])
    return tmp_path


def test_div2k_gives_each_split_its_own_pairs(div2k):
    assert names(div2k, split="train") == ["0001.png"]
    (example,) = PictureFolder(div2k, 2)
    assert example.name == "0801.png" and np.array_equal(example.given_input, PICTURE[::2, ::2])


def test_one_of_several_reductions_is_chosen_by_naming_it(div2k):
    save(div2k / "DIV2K_valid_LR_unknown/X2/0801x2.png", PICTURE[1::2, 1::2])
    with pytest.raises(ValueError, match="several reductions"):
        names(div2k)
    (example,) = PictureFolder(div2k / "DIV2K_valid_LR_unknown", 2)
    assert np.array_equal(example.truth, PICTURE)
    assert np.array_equal(example.given_input, PICTURE[1::2, 1::2])


def test_a_missing_scale_is_an_error_unless_inputs_are_made(div2k):
    with pytest.raises(ValueError, match="has no X3"):
        names(div2k, 3)
    (example,) = PictureFolder(div2k, 3, truths_only=True)
    assert example.given_input is None


def test_pairs_that_do_not_match_are_named(tmp_path, capsys):
    for name in ("boxx2", "alone", "wrong"):
        save(tmp_path / f"HR/{name}.png", PICTURE)
    save(tmp_path / "LR/boxx2.jpg", PICTURE[::2, ::2])
    save(tmp_path / "LR/wrong_x2.png", PICTURE[::3, ::3])
    assert names(tmp_path) == ["boxx2.png"]
    alone, wrong = capsys.readouterr().err.splitlines()
    assert "alone.png: it has no partner" in alone and "not 2 times smaller" in wrong


def test_reductions_further_down_are_not_taken_for_truths(tmp_path):
    save(tmp_path / "Set/HR/a.png", PICTURE)
    save(tmp_path / "Set/LR_bicubic/X2/ax2.png", PICTURE[::2, ::2])
    assert names(tmp_path) == ["Set/HR/a.png"]
