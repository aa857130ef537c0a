"""Pictures that every viewer shows are read rightly, and damaged ones can be salvaged."""

import io
import os
import re
import struct

import cv2
import numpy as np
import pytest
import tifffile
from file_support import all_names, difference_in_view, save_picture, smooth_picture
from heif_support import save_heif
from PIL import Image, ImageSequence
from support import largest_difference, patchy_image, shared

from armcuda import upscale, upscale_file
from armcuda.files.pictures.still import read_still

AS_IT_IS = {"model": "nearest", "scale": 1}


def with_zstd(value):
    return pytest.param(value, marks=pytest.mark.skipif(os.name == "nt", reason="Pillow lacks it"))


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    return path


@pytest.mark.parametrize(
    "name", ["grey-limited.avif", "alpha-turn.avif", "no-eoi.jpg", with_zstd("zstd.tif")]
)
def test_a_reported_file_looks_as_in_a_viewer(name, tmp_path):
    source = shared("faults-0.2", name)
    viewed = Image.open(io.BytesIO(source.read_bytes() + b"\xff\xd9" * name.endswith("jpg")))
    assert difference_in_view(viewed, upscale_file(source, tmp_path / "a.png", **AS_IT_IS)) < 0.1


@pytest.mark.parametrize(("suffix", "bits"), [("avif", 8), ("heic", 8), ("heic", 10)])
def test_grey_in_the_limited_range_reaches_black_and_white(suffix, bits, tmp_path):
    pixels, path = np.zeros((64, 64, 3), np.uint8), tmp_path / f"a.{suffix}"
    pixels[:, 32:] = 255
    if suffix == "avif":
        Image.fromarray(pixels[:, :, 0]).save(path, range="limited", quality=100)
    else:
        save_heif(path, pixels, bits, grey=True)
    still = read_still(path)
    assert largest_difference(still.shown(still.pixels)[9, [3, 60], 0], np.array([0, 255])) <= 1


@pytest.mark.parametrize("orientation", [2, 3, 6, 7])
def test_an_avif_s_alpha_turns_with_its_colour_even_without_its_own_box(orientation, tmp_path):
    exif, path = Image.Exif(), tmp_path / "a.avif"
    exif[0x0112] = orientation
    Image.fromarray(smooth_picture(channels=4)).save(path, exif=exif, quality=100)
    # As older encoders wrote it: the alpha's last properties, its turns, become "no property".
    data = bytearray(path.read_bytes())
    end = data.index(b"mdat") - 4
    turns = data.count(b"irot", 0, end) + data.count(b"imir", 0, end)
    assert all(index & 0x80 for index in data[end - turns : end])
    data[end - turns : end] = bytes(turns)
    path.write_bytes(data)
    assert difference_in_view(path, upscale_file(path, format="png", **AS_IT_IS)) < 0.1


@pytest.mark.parametrize(
    ("mode", "predictor"), [("RGB", 2), ("RGBA", 1), ("P", 1), ("1", 1), ("I;16", 2), ("F", 3)]
)
@pytest.mark.parametrize("compression", [with_zstd("zstd"), "lzma", "tiff_adobe_deflate"])
def test_a_tiff_is_read_in_any_usual_compression(compression, mode, predictor, tmp_path):
    image = (
        Image.fromarray(smooth_picture(channels=4))
        .convert("RGB")
        .convert(mode.replace("I;16", "L"))
    )
    image = image.convert(mode)
    image.save(tmp_path / "plain.tif")
    options = {"tiffinfo": {317: predictor}, "strip_size": 400}
    image.save(tmp_path / "coded.tif", compression=compression, **options)
    results = [tifffile.imread(upscale_file(tmp_path / f"{n}.tif")) for n in ("plain", "coded")]
    assert np.array_equal(*results)


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_16_bit_colour_in_lzma_tiles_keeps_its_depth(planes, tmp_path):
    pixels = smooth_picture(40, 36) * np.uint16(251)
    stored = pixels if planes == "contig" else pixels.transpose(2, 0, 1)
    options = {"tile": (16, 32), "predictor": True, "byteorder": ">", "planarconfig": planes}
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", compression="lzma", **options)
    assert np.array_equal(read_still(tmp_path / "a.tif").pixels, pixels)


def test_a_palette_of_4_bits_in_lzma_is_looked_up(tmp_path):
    indices = np.arange(16, dtype=np.uint8)
    palette = np.random.default_rng(0).integers(0, 256, (3, 256)).astype(np.uint16)
    packed = (indices[::2] << 4 | indices[1::2]).reshape(2, 4)
    tifffile.imwrite(
        tmp_path / "a.tif", packed, colormap=palette * 257, compression="lzma", metadata=None
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for name, value in {
            "BitsPerSample": 4,
            "ImageWidth": 8,
            "ColorMap": (palette[:, :16] * 257).ravel().tolist(),
        }.items():
            file.pages[0].tags[name].overwrite(value)
    assert np.array_equal(read_still(tmp_path / "a.tif").pixels, palette.T[:16].reshape(2, 8, 3))


def test_an_unknown_compression_is_named_and_not_called_damage(tmp_path):
    with tifffile.TiffFile(save_picture(tmp_path / "a.tif"), mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(50002)
    with pytest.raises(ValueError, match=r"a\.tif: its compression, JPEGXL, is not read"):
        upscale_file(tmp_path / "a.tif")


@pytest.mark.parametrize("padding", [b"", bytes(600)])
@pytest.mark.parametrize(
    ("suffix", "lacks", "options"),
    [("jpg", 2, {}), ("jpg", 2, {"progressive": True}), ("png", 12, {}), ("png", 4, {})],
)
def test_a_picture_that_lacks_only_its_end_is_whole(suffix, lacks, options, padding, tmp_path):
    whole = save_picture(tmp_path / f"a.{suffix}", **options)
    (tmp_path / f"b.{suffix}").write_bytes(whole.read_bytes()[:-lacks] + padding)
    assert np.array_equal(read_still(tmp_path / f"b.{suffix}").pixels, read_still(whole).pixels)


@pytest.mark.parametrize("kind", ["last scan", "zeroed jpg", "zeroed png"])
def test_a_missing_end_does_not_excuse_missing_pixels(kind, tmp_path):
    path = tmp_path / ("a.png" if "png" in kind else "a.jpg")
    Image.fromarray(patchy_image(64, 64)).save(path, progressive=kind == "last scan")
    data = path.read_bytes()
    kept = data.rindex(b"\xff\xc4") if kind == "last scan" else len(data) * 3 // 4
    path.write_bytes(data[:kept].ljust(len(data) * ("zeroed" in kind), b"\0"))
    with pytest.raises(ValueError, match=r"damaged.*--salvage"):
        upscale_file(path)


@pytest.mark.parametrize("padded", [False, True])
def test_a_jpeg_cut_in_its_last_row_of_blocks_is_damaged(padded):
    whole = io.BytesIO()
    Image.fromarray(patchy_image(64, 64)).save(whole, "JPEG", subsampling=0)
    for lacks in range(6, 60, 5):
        with pytest.raises(ValueError, match="damaged"):
            read_still(whole.getvalue()[:-lacks] + bytes(lacks * padded))


@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "bmp", "tga", "tif"])
def test_salvage_writes_the_rows_that_are_left_and_counts_the_others(suffix, tmp_path):
    source = tmp_path / f"a.{suffix}"
    Image.fromarray(patchy_image(128, 64, 256)).save(
        source, **{"interlace": False} if suffix == "gif" else {}
    )
    whole = np.asarray(Image.open(source).convert("RGB"))
    with pytest.warns(UserWarning, match=r"damaged .*: \d+ of its 128 rows are blank") as notes:
        result = upscale_file(cut(source, 0.6), tmp_path / "out.png", salvage=True, **AS_IT_IS)
    right = (np.asarray(Image.open(result).convert("RGB")) == whole).all((1, 2)).sum()
    blank = int(re.search(r"(\d+) of its", str(notes[0].message))[1])
    assert right > 30 and 128 - 20 <= right + blank <= 128


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_salvage_keeps_an_animation_s_whole_frames(suffix, tmp_path):
    first, *rest = (Image.fromarray(patchy_image(32, 32, 64, seed=0) + n) for n in range(0, 40, 10))
    source = tmp_path / f"a.{suffix}"
    first.save(source, save_all=True, append_images=rest, duration=50, loop=0)
    with pytest.warns(UserWarning, match="it ends after 3 frames"):
        result = Image.open(upscale_file(cut(source, 0.95), salvage=True))
    assert [frame.info["duration"] for frame in ImageSequence.Iterator(result)] == [50] * 3


@pytest.mark.parametrize("name", ["a.webp", "a.avif", "header.jpg", "deep.png"])
def test_salvage_says_when_nothing_is_left(name, tmp_path):
    source = tmp_path / name
    if name == "deep.png":
        cv2.imwrite(source, patchy_image(64, 64) * np.uint16(257))
    else:
        Image.fromarray(patchy_image(64, 64)).save(source)
    with pytest.raises(ValueError, match="none of it can be salvaged"):
        upscale_file(cut(source, 0.1 if "header" in name else 0.6), salvage=True)
    assert all_names(tmp_path) == [name]


@pytest.mark.filterwarnings("error::UserWarning")
def test_salvage_changes_nothing_for_a_whole_file(tmp_path):
    result = upscale_file(save_picture(tmp_path / "a.png"), salvage=True, model="plain")
    assert np.array_equal(Image.open(result), upscale(smooth_picture()))


@pytest.mark.parametrize("salvage", [False, True])
@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "webp", "tif", "bmp", "gif", "avif", "tga", "dds", "heic"]
)
def test_max_pixels_refuses_from_the_header(suffix, salvage, tmp_path, monkeypatch):
    source = tmp_path / f"a.{suffix}"
    if suffix == "heic":
        save_heif(source, smooth_picture(64, 64))
    else:
        save_picture(source, size=(64, 64))
    for decoder in (
        "PIL.ImageFile.ImageFile.load",
        "pyvips.Image.numpy",
        "pyvips.Region.fetch",
        "tifffile.TiffPage.asarray",
        "pi_heif.heif.BaseImage.load",
    ):
        monkeypatch.setattr(decoder, lambda *_, **__: pytest.fail("it decoded"))
    for options in ({"max_pixels": 256 * 256 - 1}, {"max_pixels": 4095, "size": "8x8"}):
        with pytest.raises(ValueError, match="max_pixels"):
            upscale_file(source, format="jpeg", salvage=salvage, **options)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.avif", "a.tif", "channels.tif"])
def test_frames_pages_and_channels_count_together_against_max_pixels(name, tmp_path):
    first, *rest = (Image.fromarray(smooth_picture(10, 10, seed=n)) for n in range(3))
    if name == "channels.tif":
        options = {"photometric": "rgb", "extrasamples": [0, 0]}
        tifffile.imwrite(tmp_path / name, smooth_picture(10, 10, 5), **options)
    else:
        first.save(tmp_path / name, save_all=True, append_images=rest, duration=50)
    with pytest.raises(ValueError, match="come to 4,800 pixels, beyond the 4,799"):
        upscale_file(tmp_path / name, max_pixels=4799)
    assert upscale_file(tmp_path / name, max_pixels=4800).exists()


def test_a_tiny_tiff_cannot_ask_for_huge_tiles(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", smooth_picture(), tile=(32, 48), compression="zlib")
    data = (tmp_path / "a.tif").read_bytes()
    for tag, side in ((322, 48), (323, 32)):
        data = data.replace(*(struct.pack("<2H2I", tag, 4, 1, each) for each in (side, 2**16)))
    (tmp_path / "a.tif").write_bytes(data)
    with pytest.raises(ValueError, match="tiles are far larger"):
        upscale_file(tmp_path / "a.tif")
