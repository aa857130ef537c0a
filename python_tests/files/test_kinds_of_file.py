"""Each file is taken for what it is, and what is not read is refused by name."""

import struct
import zipfile

import av
import cv2
import numpy as np
import pytest
import pyvips
import tifffile
from file_support import (
    all_names,
    bytes_in_names,
    command,
    difference_in_view,
    png_chunks,
    save_picture,
    smooth_picture,
    visible_files,
)
from heif_support import box, save_heif
from PIL import Image
from support import shared

from armcuda import upscale, upscale_file
from armcuda.data.pictures import read_rgb

pytestmark = pytest.mark.usefixtures("all_looks_clean")


def write_archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_STORED) as archive:
        for page in range(3):
            archive.write(save_picture(path.with_name("page.jpg")), f"{page}.jpg")


def write_raw(path, **options):
    with tifffile.TiffWriter(path) as file:
        file.write(smooth_picture(), subifds=1, **options)
        file.write(np.zeros((64, 64), np.uint16))


def write_cube_map(path):
    data = bytearray(save_picture(path).read_bytes())
    struct.pack_into("<I", data, 112, 0xFE00)
    path.write_bytes(data + data[128:] * 5)


REFUSED = {
    "book.cbz": (write_archive, "archive: unpack it"),
    "book.mp4": (write_archive, "archive: unpack it"),
    "a.nef": (write_raw, "camera raw"),
    "dng.tif": (lambda path: write_raw(path, extratags=[(50706, 1, 4, b"\1\4\0\0")]), "camera raw"),
    "preview.tif": (lambda path: write_raw(path, subfiletype=1), "only pages are previews"),
    "cube.dds": (write_cube_map, "cube map"),
    "a.jp2": (save_picture, "JPEG 2000"),
    "a.ico": (save_picture, "an icon"),
    "a.pdf": (save_picture, "a PDF"),
    "a.sgi": (save_picture, "neither a video nor a picture"),
    "a.pcx": (save_picture, "neither a video nor a picture"),
    "a.txt": (lambda path: path.write_text("hello\n" * 500), "neither a video nor a picture"),
    "a.svg": (lambda path: path.write_text('<?xml version="1.0"?>\n<svg/>'), "SVG"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_read_is_refused_by_name(name, tmp_path, capsys):
    make, reason = REFUSED[name]
    make(tmp_path / name)
    before = all_names(tmp_path)
    assert command(tmp_path / name) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line and reason in line
    assert all_names(tmp_path) == before


def test_a_folder_s_heic_tga_and_dds_become_jpeg_or_png(tmp_path):
    folder, pixels = tmp_path / "in", smooth_picture(64, 96)
    sprite = Image.fromarray(smooth_picture(channels=4))
    save_picture(folder / "a.tga", compression="tga_rle")
    sprite.save(folder / "b.TGA", orientation=1)
    sprite.convert("RGB").quantize(16).save(folder / "c.tga")
    sprite.save(folder / "d.dds", pixel_format="DXT5")
    sprite.convert("L").save(folder / "e.dds")
    save_heif(folder / "f.HEIC", pixels)
    save_heif(folder / "g.hif", pixels, bits=10)
    results = upscale_file(folder, scale=2, branch=0)
    assert visible_files(results) == [f"{n}.{'jpg' if n == 'f' else 'png'}" for n in "abcdefg"]
    for source, result in zip(all_names(folder), visible_files(results), strict=True):
        original = Image.fromarray(pixels) if source[0] in "fg" else folder / source
        assert difference_in_view(original, results / result) < 4
    assert cv2.imread(results / "g.png", cv2.IMREAD_UNCHANGED).dtype == np.uint16


def test_a_heic_is_turned_once_and_keeps_its_profile_and_exif(tmp_path):
    exif, pixels = Image.Exif(), smooth_picture(64, 96)
    exif.update({0x010F: "Acme", 0x0112: 6})
    profile = bytes(pyvips.Operation.call("profile_load", "p3"))
    boxes = [box(b"colr", b"prof", profile), box(b"irot", b"\3")]
    source = save_heif(tmp_path / "a.heic", pixels, properties=boxes, exif=exif.tobytes())
    result = Image.open(upscale_file(source, scale=2, branch=0))
    assert dict(result.getexif()) == {0x010F: "Acme", 0x0112: 1}
    assert result.info["icc_profile"] == profile
    assert np.abs(np.asarray(result.reduce(2), int) - np.rot90(pixels, -1)).mean() < 3


def test_a_tiled_heic_is_one_picture(tmp_path):
    result = upscale_file(shared("faults", "photo-tiled.heic"), f"{tmp_path}/", scale=2, branch=0)
    assert (result.name, Image.open(result).size) == ("photo-tiled.jpg", (2048, 1536))


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("in_a_box", [False, True])
def test_pq_is_read_from_either_place_and_written_in_both(in_a_box, bits, tmp_path):
    boxes = [box(b"colr", struct.pack(">4s3HB", b"nclx", 9, 16, 6, 0))] * in_a_box
    source = save_heif(
        tmp_path / "a.avif", smooth_picture(64, 64), bits, 13 if in_a_box else 16, boxes
    )
    result = upscale_file(source, scale=2, branch=0)
    assert b"nclx\0\x09\0\x10" in result.read_bytes()
    with av.open(result) as container:
        (packet,) = (packet for packet in container.demux() if packet.size)
        decoder = av.CodecContext.create("libdav1d", "r")  # which sees only the AV1 header
        (frame,) = [*decoder.decode(packet), *decoder.decode(None)]
    assert (frame.color_primaries, frame.color_trc) == (9, 16)
    assert difference_in_view(Image.fromarray(smooth_picture(64, 64)), result) < 3
    assert (b"cICP", bytes([9, 16, 0, 1])) in png_chunks(upscale_file(source, format="png"))


def test_an_hdr_heic_becomes_a_png_that_says_so(tmp_path):
    result = upscale_file(save_heif(tmp_path / "a.heic", smooth_picture(64, 64), 10, transfer=18))
    assert (b"cICP", bytes([9, 18, 0, 1])) in png_chunks(result)


@pytest.mark.parametrize("frames", [1, 2])
def test_a_premultiplied_avif_keeps_its_colour(frames, tmp_path):
    image, source = Image.new("RGBA", (16, 16), (241, 202, 102, 100)), tmp_path / "a.avif"
    more = [image] * (frames - 1)
    image.save(source, quality=100, alpha_premultiplied=True, save_all=True, append_images=more)
    assert Image.open(upscale_file(source)).getpixel((9, 9)) == pytest.approx(
        image.getpixel((0, 0)), abs=4
    )


@pytest.mark.parametrize("span", [(0.5, 1), (0.3, 0.6)])
@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif", "jpg"])
def test_a_zeroed_stretch_is_damage(suffix, span, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (8, 48, 64, 3), np.uint8)
    first, *rest = map(Image.fromarray, noise)
    source = tmp_path / f"a.{suffix}"
    first.save(source, **{} if suffix == "jpg" else {"save_all": True, "append_images": rest})
    data = bytearray(source.read_bytes())
    start, end = (int(share * len(data)) for share in span)
    data[start:end] = bytes(end - start)
    source.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        upscale_file(source, branch=0)


@bytes_in_names
def test_a_bad_file_with_a_name_that_is_not_utf_8_fails_alone(tmp_path, capsys):
    for index in range(4):
        save_picture(tmp_path / "in" / f"z{index}.png")
    whole = save_picture(tmp_path / "in" / "caf\udce9.avif").read_bytes()
    (tmp_path / "in" / "cut\udce9.avif").write_bytes(whole[:-20])
    assert command(tmp_path / "in") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "cut" in line and "damaged" in line
    assert len(visible_files(tmp_path / "in-x4")) == 5


def test_a_tiff_s_previews_are_not_pages(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for side, kind in ((4, 1), (16, 0), (8, 1)):
            file.write(smooth_picture(side, side), subfiletype=kind)
    result = upscale_file(tmp_path / "a.tif", format="png")
    assert np.array_equal(Image.open(result), upscale(smooth_picture(16, 16)))


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "group4"])
def test_a_tiff_is_opened_no_more_often_for_having_more_pages(compression, tmp_path, monkeypatch):
    mode = "1" if compression == "group4" else "RGB"
    pages = [Image.fromarray(smooth_picture(8, 8 + n % 2, seed=n)).convert(mode) for n in range(12)]
    pages[0].save(
        tmp_path / "a.tif", save_all=True, append_images=pages[1:], compression=compression
    )
    calls = []

    def call(name, *arguments, original=pyvips.Operation.call, **options):
        calls.append(name)
        return original(name, *arguments, **options)

    monkeypatch.setattr(pyvips.Operation, "call", call)
    with tifffile.TiffFile(upscale_file(tmp_path / "a.tif", branch=0)) as file:
        results = [page.asarray() for page in file.pages]
    assert sum("tiffload" in name for name in calls) <= 1
    for page, result in zip(pages, results, strict=True):
        assert np.array_equal(
            result, upscale(np.asarray(page.convert(mode.replace("1", "L"))), branch=0)
        )


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f4"])
def test_a_tiff_in_which_zero_is_white_keeps_its_tones(dtype, tmp_path):
    ink = np.tile(np.linspace(0, 1 if dtype == "f4" else 200, 16), (16, 1)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", ink, photometric="miniswhite")
    with tifffile.TiffFile(upscale_file(tmp_path / "a.tif")) as file:
        row, zero_is_white = file.asarray()[30], file.pages[0].photometric == 0
    assert (row[0] < row[-1]) == zero_is_white


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize(("dtype", "full"), [("u2", 65535), ("f2", 1), ("f4", 1), ("f8", 1)])
def test_premultiplied_samples_of_any_type_keep_their_colour(dtype, full, colours, tmp_path):
    pixels = np.full((8, 8, colours + 1), [*[0.94 * 0.4 * full] * colours, 0.4 * full]).astype(
        dtype
    )
    photometric = "rgb" if colours == 3 else "minisblack"
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, photometric=photometric, extrasamples=["assocalpha"]
    )
    result = tifffile.imread(upscale_file(tmp_path / "a.tif")) / full
    assert np.abs(result - [*[0.94] * colours, 0.4]).max() < 0.005


def test_a_tiff_in_tiles_and_planes_is_read(tmp_path):
    pixels, options = smooth_picture(40, 40), {"tile": (16, 16), "planarconfig": "separate"}
    tifffile.imwrite(tmp_path / "a.tif", pixels.transpose(2, 0, 1), photometric="rgb", **options)
    assert np.array_equal(tifffile.imread(upscale_file(tmp_path / "a.tif")), upscale(pixels))


@pytest.mark.parametrize("name", ["a.ppm", "a.pgm", "deep.pgm", "a.jp2", "deep.jp2"])
def test_a_data_set_may_be_netpbm_or_jpeg_2000(name, tmp_path):
    pixels = smooth_picture(channels=3 if name in ("a.ppm", "a.jp2") else 1)
    Image.fromarray(pixels.squeeze() * (np.uint16(257) if "deep" in name else 1)).save(
        tmp_path / name
    )
    assert (read_rgb(tmp_path / name) == pixels).all()


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "I;16", "CMYK", "F"])
def test_a_data_set_sees_any_mode_upright_and_on_white(mode, tmp_path):
    image = Image.fromarray(smooth_picture(channels=4)).convert("L" if mode[0] in "IF" else mode)
    white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if mode[0] in "IF":
        image = Image.fromarray(
            np.asarray(image) * (np.uint16(257) if mode != "F" else np.float32(1 / 255))
        )
    exif = Image.Exif()
    exif[0x0112] = 8
    image.save(path := tmp_path / ("a.tif" if mode in ("CMYK", "F") else "a.png"), exif=exif)
    assert np.abs(read_rgb(path).astype(int) - np.rot90(np.asarray(white))[:, :, :3]).max() <= 1


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("marked_row", [0, 700, 1492])
def test_a_blank_page_s_own_zeros_are_no_damage(marked_row, progressive, tmp_path):
    page = np.full((1500, 1000), 255, np.uint8)
    page[marked_row : marked_row + 8, 990:] = 0
    Image.fromarray(page).save(tmp_path / "a.jpg", optimize=True, progressive=progressive)
    assert bytes(256) in (tmp_path / "a.jpg").read_bytes()
    assert np.array_equal(read_rgb(tmp_path / "a.jpg")[:, :, 0], Image.open(tmp_path / "a.jpg"))
