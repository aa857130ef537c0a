"""Depth, transparency and colour survive, within a format and between formats."""

import struct

import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from file_support import (
    add_png_chunks,
    as_viewed,
    difference_in_view,
    png_chunks,
    save_picture,
    smooth_picture,
)
from PIL import Image
from support import largest_difference

from armcuda import upscale, upscale_file
from armcuda.images.size import Size

SUFFIXES = ["png", "jpg", "webp", "tif", "bmp", "gif", "avif"]
pytestmark = [
    pytest.mark.filterwarnings("ignore:.*has no room"),
    pytest.mark.usefixtures("all_looks_clean"),
]


def built_in_profile(name):
    return bytes(pyvips.Operation.call("profile_load", name))


@pytest.mark.parametrize("written", SUFFIXES)
@pytest.mark.parametrize("read", SUFFIXES)
def test_every_format_goes_to_every_other(read, written, tmp_path):
    source = save_picture(tmp_path / f"in.{read}")
    result = upscale_file(source, tmp_path / f"out.{written}", scale=3, branch=0)
    assert Image.open(result).size == (108, 72)
    assert Image.open(result).format == Image.registered_extensions()[f".{written}"]
    assert difference_in_view(source, result) < (5 if "gif" in (read, written) else 2.5)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_lossless_file_holds_exactly_the_array_s_result(suffix, channels, tmp_path):
    pixels = smooth_picture(19, 23, channels).squeeze()
    Image.fromarray(pixels).save(tmp_path / f"in.{suffix}")
    result = upscale_file(tmp_path / f"in.{suffix}", eta=9)
    assert np.array_equal(np.asarray(Image.open(result)), upscale(pixels, 9))


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (5, 1)])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_smallest_grey_pictures(suffix, size, tmp_path):
    Image.new("L", size, 77).save(tmp_path / f"in.{suffix}")
    result = as_viewed(Image.open(upscale_file(tmp_path / f"in.{suffix}")))
    assert largest_difference(np.asarray(result), np.full((4 * size[1], 4 * size[0], 3), 77)) <= 2


@pytest.mark.parametrize("options", [{"branch": -1}, {"size": "753x48"}])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("suffixes", [("png", "png"), ("png", "tif"), ("tif", "png")])
def test_a_dark_16_bit_ramp_never_passes_through_8(suffixes, channels, options, tmp_path):
    ramp = np.tile(np.arange(251, dtype=np.uint16)[:, None], (16, 1, channels))
    ramp[:, :, 3:] = 65535
    source, target = (tmp_path / f"{n}.{suffix}" for n, suffix in enumerate(suffixes))
    cv2.imwrite(source, ramp)
    result = np.atleast_3d(
        cv2.imread(upscale_file(source, target, **options), cv2.IMREAD_UNCHANGED)
    )
    assert result.dtype == np.uint16 and result.shape[2] == channels
    expected = np.linspace(0, 250, result.shape[1])[:, None]
    assert np.abs(result[:, :, :3] - expected).max() <= 16
    assert (result[:, :, 3:] == 65535).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("f4", 0, 1),
        ("f4", -3, 900),
        ("f4", 0, 1.2),
        ("f8", 1e6, 1e6 + 1),
        ("i2", -900, 500),
        ("u4", 0, 2**32 - 1),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_tiff_keeps_its_type_and_its_range(dtype, low, high, channels, tmp_path):
    unit = smooth_picture(channels=channels).squeeze().astype(float)
    unit = (unit - unit.min()) / np.ptp(unit)
    tifffile.imwrite(
        tmp_path / "in.tif",
        (low + unit * (high - low)).astype(dtype),
        compression="zlib",
        photometric="rgb" if channels == 3 else "minisblack",
    )
    result = tifffile.imread(upscale_file(tmp_path / "in.tif", branch=-1))
    assert result.dtype == dtype
    restored = (result.astype(float) - low) / (high - low)
    assert largest_difference(restored, upscale(unit, branch=-1)) < 2e-3


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg"])
def test_a_ycbcr_tiff_keeps_its_colour(compression, tmp_path):
    picture = Image.fromarray(smooth_picture())
    picture.convert("YCbCr").save(tmp_path / "in.tif", compression=compression)
    assert difference_in_view(picture, upscale_file(tmp_path / "in.tif", branch=0)) < 2.5


def test_a_lab_tiff_is_refused_with_the_cure(tmp_path):
    Image.new("LAB", (8, 8)).save(tmp_path / "in.tif")
    with pytest.raises(ValueError, match="convert it to RGB"):
        upscale_file(tmp_path / "in.tif")


@pytest.mark.parametrize(
    ("dtype", "mark", "declared"),
    [
        *(("f4", mark, False) for mark in (-3.4e38, 9.97e36, -9999, np.nan, -np.inf, -1e9)),
        ("f8", -1.7e308, False),
        ("i4", -(2**31), False),
        ("i2", -32768, False),
        ("u4", 2**32 - 1, False),
        ("f4", -3.4028234663852886e38, True),
        ("i2", -1, True),
        ("u2", 0, True),
        ("u1", 255, True),
    ],
)
def test_a_mark_for_no_data_stays_in_its_place_and_harms_nothing(dtype, mark, declared, tmp_path):
    whole = smooth_picture(40, 48, 1)[:, :, 0].astype(dtype)
    holed, missing = whole.copy(), np.zeros(whole.shape, bool)
    missing[3, 5] = missing[20:, 30:] = True
    holed[missing] = mark
    tags = [(42113, 2, 0, str(mark))] * declared
    tifffile.imwrite(tmp_path / "in.tif", holed, extratags=tags)
    with tifffile.TiffFile(upscale_file(tmp_path / "in.tif", scale=2)) as file:
        result, stated = file.asarray(), file.pages[0].tags.valueof(42113)
    missing = missing.repeat(2, 0).repeat(2, 1)
    assert np.array_equal(result[missing], holed[[3] * missing.sum(), 5], equal_nan=True)
    expected = upscale(whole.astype(np.uint8), scale=2)
    assert largest_difference(result[~missing], expected[~missing]) < 8
    assert float(stated) == mark if declared else stated is None


def test_a_mask_of_two_values_has_no_mark(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.tri(16, dtype=np.float32) * 255)
    assert len(np.unique(tifffile.imread(upscale_file(tmp_path / "in.tif")))) > 10


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_packed_tiff_widens_to_16_bits(bits, tmp_path):
    samples = np.random.default_rng(0).integers(0, 2**bits, (6, 7, 3))
    digits = samples.reshape(6, -1, 1) >> np.arange(bits)[::-1] & 1
    packed = np.packbits(digits.reshape(6, -1).astype(np.uint8), axis=1).tobytes()
    holder = np.frombuffer(packed.ljust(samples.size * 2, b"\0"), np.uint16).reshape(samples.shape)
    tifffile.imwrite(tmp_path / "in.tif", holder, metadata=None)
    with tifffile.TiffFile(tmp_path / "in.tif", mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite((bits,) * 3)
    result = tifffile.imread(upscale_file(tmp_path / "in.tif"))
    widened = np.round(samples * 65535 / (2**bits - 1)).astype(np.uint16)
    assert np.array_equal(result, upscale(widened))


def test_a_channel_that_is_not_alpha_hides_nothing(tmp_path):
    pixels = smooth_picture(channels=5)
    pixels[:, :18, 3] = 0
    tifffile.imwrite(tmp_path / "in.tif", pixels, photometric="rgb", extrasamples=[0, 0])
    with tifffile.TiffFile(upscale_file(tmp_path / "in.tif")) as file:
        result, extras = file.asarray(), file.pages[0].extrasamples
    assert extras == (0, 0)
    assert np.array_equal(result[:, :, :3], upscale(pixels[:, :, :3]))
    assert np.array_equal(result[:, :, 4], upscale(pixels[:, :, 4]))


def test_premultiplied_tiff_keeps_its_colour(tmp_path):
    pixels = np.full((8, 8, 4), (100, 50, 25, 128), np.uint8)
    tifffile.imwrite(tmp_path / "in.tif", pixels, extrasamples=["assocalpha"])
    result = Image.open(upscale_file(tmp_path / "in.tif"))
    assert largest_difference(np.array(result.getpixel((9, 9))), np.array([199, 100, 50, 128])) <= 1


@pytest.mark.parametrize("options", [{}, {"size": "100x100"}, {"size": "20x20"}])
@pytest.mark.parametrize("suffix", ["png", "webp", "tif", "bmp", "gif", "avif"])
def test_a_white_disc_on_clear_black_has_a_white_rim(suffix, options, tmp_path):
    y, x = np.mgrid[:40, :40]
    disc = np.dstack([np.hypot(x - 20, y - 20) < 12] * 4).astype(np.uint8) * 255
    Image.fromarray(disc).save(tmp_path / "in.png")
    result = upscale_file(tmp_path / "in.png", tmp_path / f"out.{suffix}", **options)
    pixels = np.asarray(Image.open(result).convert("RGBA"))
    assert pixels[0, 0, 3] == 0
    assert pixels[:, :, 3].mean() == pytest.approx(disc[:, :, 3].mean(), rel=0.05)
    assert pixels[pixels[:, :, 3] > 16, :3].min() >= (
        255 if suffix in ("png", "tif", "bmp") else 240
    )


@pytest.mark.parametrize("suffix", ["bmp", "tga"])
def test_a_fourth_byte_that_the_header_does_not_call_alpha_hides_nothing(suffix, tmp_path):
    pixels, source = smooth_picture(channels=4), tmp_path / f"in.{suffix}"
    pixels[:8] = 0  # a black bar, as Windows draws it
    Image.fromarray(pixels).save(source)
    if suffix == "tga":
        source.write_bytes(source.read_bytes()[:17] + b"\0" + source.read_bytes()[18:])
    with pytest.warns(UserWarning, match="so it is opaque"):
        result = cv2.imread(upscale_file(source), cv2.IMREAD_UNCHANGED)
    assert np.array_equal(result[:, :, ::-1], upscale(pixels[:, :, :3]))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_wide_gamut_profile_holds(suffix, tmp_path):
    source = tmp_path / "in.png"
    Image.new("RGB", (16, 16), (190, 90, 70)).save(source, icc_profile=built_in_profile("p3"))
    result = upscale_file(source, tmp_path / f"out.{suffix}")
    assert as_viewed(Image.open(source)).getpixel((0, 0))[0] > 200
    assert difference_in_view(source, result) < 2
    if suffix not in ("gif", "bmp"):
        assert Image.open(result).info["icc_profile"] == built_in_profile("p3")


@pytest.mark.parametrize("with_profile", [True, False])
@pytest.mark.parametrize("written", ["jpg", "tif", "png", "webp"])
@pytest.mark.parametrize("read", ["jpg", "tif"])
def test_cmyk_keeps_its_inks_or_else_its_look(read, written, with_profile, tmp_path):
    inks = smooth_picture(channels=4) // np.array([1, 1, 1, 3], np.uint8)
    profile = {"icc_profile": built_in_profile("cmyk")} if with_profile else {}
    source = tmp_path / f"in.{read}"
    Image.frombytes("CMYK", (36, 24), inks.tobytes()).save(source, **profile)
    result = upscale_file(source, tmp_path / f"out.{written}", scale=2, branch=0)
    assert difference_in_view(source, result) < 2.5
    if written in ("jpg", "tif"):
        image = Image.open(result)
        assert (image.mode, image.info.get("icc_profile")) == ("CMYK", profile.get("icc_profile"))
        assert np.abs(np.asarray(image.reduce(2), float) - inks).mean() < 2


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_png_gamma_holds_in_formats_that_have_none(suffix, mode, tmp_path):
    source = tmp_path / "in.png"
    Image.new("L", (16, 16), 64).convert(mode).save(source)
    add_png_chunks(source, (b"gAMA", struct.pack(">I", 100000)))
    shown = as_viewed(Image.open(upscale_file(source, tmp_path / f"out.{suffix}")))
    in_srgb = 255 * (1.055 * (64 / 255) ** (1 / 2.4) - 0.055)
    assert np.abs(np.asarray(shown) - in_srgb).max() <= 2


def test_png_code_points_become_the_profile_that_they_stand_for(tmp_path):
    save_picture(tmp_path / "profiled.png", icc_profile=built_in_profile("p3"))
    source = add_png_chunks(save_picture(tmp_path / "in.png"), (b"cICP", bytes([12, 13, 0, 1])))
    assert difference_in_view(tmp_path / "profiled.png", source) > 5
    result = upscale_file(source, tmp_path / "out.tif", branch=0)
    assert difference_in_view(tmp_path / "profiled.png", result) < 1


@pytest.mark.parametrize("bits", [8, 10, 12])
def test_avif_keeps_its_depth_and_its_hdr_code_points(bits, tmp_path):
    from armcuda.files.pictures import avif
    from armcuda.files.pictures.picture import Encoding, Metadata, Page, Picture

    pixels = np.dstack([smooth_picture(), np.full((24, 36), 255, np.uint8)])
    stored = pixels if bits == 8 else pixels * np.uint16(257)
    page = Page(Size(36, 24), 3, True, bits, Metadata(cicp=(9, 16)))
    with (tmp_path / "in.avif").open("wb") as file:
        avif.write(Picture([page], lambda: iter([stored])), file, Encoding(95))
    result = upscale_file(tmp_path / "in.avif", branch=0)
    assert pyvips.Image.new_from_file(result).get("bits-per-sample") == bits
    assert b"nclx\0\x09\0\x10" in result.read_bytes()
    assert difference_in_view(Image.fromarray(pixels), result) < 2
    as_png = upscale_file(tmp_path / "in.avif", format="png")
    assert (b"cICP", bytes([9, 16, 0, 1])) in png_chunks(as_png)
    read_back = cv2.imread(as_png, cv2.IMREAD_UNCHANGED)
    assert read_back.dtype == stored.dtype
    assert bits == 8 or np.median(read_back[:, :, 3]) == 65535
    with pytest.raises(ValueError, match=r"TIFF cannot hold HDR colour: use --format png or avif"):
        upscale_file(tmp_path / "in.avif", format="tiff")


def test_lossless_webp_stays_lossless(tmp_path):
    result = upscale_file(save_picture(tmp_path / "in.webp", lossless=True))
    assert np.array_equal(np.asarray(Image.open(result)), upscale(smooth_picture()))


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "webp"])
def test_a_texture_keeps_the_colour_under_its_mask(suffix, tmp_path):
    pixels = smooth_picture(40, 64, 4)
    pixels[:, :, 3] = np.where(np.arange(64) < 16, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "in.tga")
    result = upscale_file(tmp_path / "in.tga", format=suffix, scale=2, quality=100)
    colour = np.asarray(Image.open(result).convert("RGB").reduce(2))
    assert largest_difference(colour[:, 32:], pixels[:, 32:, :3]) <= 3


def test_a_wrapped_file_tiles_and_grey_stored_as_rgb_stays_grey(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (32, 32), np.uint8)
    results = []
    for shift in (0, 5):
        Image.fromarray(np.roll(grey, shift, (0, 1))).convert("RGB").save(tmp_path / "in.png")
        results.append(
            np.asarray(Image.open(upscale_file(tmp_path / "in.png", wrap=True, branch=-1)))
        )
    assert largest_difference(np.roll(results[0], 20, (0, 1)), results[1]) <= 1
    assert not np.ptp(results[0], axis=2).any()
