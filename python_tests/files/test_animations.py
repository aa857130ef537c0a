import struct
import zlib

import av
import cv2
import numpy as np
import pytest
import tifffile
from file_support import difference_in_view, png_chunks, smooth_picture, write_png_chunks
from PIL import Image, ImageSequence

from armcuda import upscale, upscale_file

pytestmark = pytest.mark.usefixtures("all_looks_clean")
DURATIONS = [40, 250, 70, 1000]


def moving_square(clear=False):
    frames = []
    for index in range(len(DURATIONS)):
        frame = Image.new("RGBA", (40, 24), (0, 0, 0, 0) if clear else (20, 60, 200, 255))
        frame.paste((250, 200, 20, 255), (index * 10, 6, index * 10 + 10, 16))
        frames.append(frame)
    return frames


def save_animation(path, frames, **options):
    frames[0].save(
        path, save_all=True, append_images=frames[1:], **{"duration": DURATIONS} | options
    )
    return path


def frames_of(path):
    return [
        (f.convert("RGBA"), f.info["duration"]) for f in ImageSequence.Iterator(Image.open(path))
    ]


def plays(path):
    """0 is for ever."""
    if path.suffix == ".avif":
        data = path.read_bytes()
        track, edits = data.index(b"tkhd") + 4, data.index(b"elst") + 4
        whole = struct.unpack_from(
            *((">Q", data, track + 28) if data[track] else (">I", data, track + 20))
        )[0]
        once = struct.unpack_from(">Q" if data[edits] else ">I", data, edits + 8)[0]
        return 0 if whole == 2**64 - 1 else whole // once if data[edits + 3] else 1
    loop = Image.open(path).info.get("loop")
    # A GIF counts repeats, and the other formats count plays.
    return loop if path.suffix != ".gif" else 1 if loop is None else loop and loop + 1


@pytest.mark.parametrize("clear", [False, True])
@pytest.mark.parametrize("written", ["gif", "webp", "png", "avif"])
@pytest.mark.parametrize("read", ["gif", "webp", "png", "avif"])
def test_an_animation_plays_the_same(read, written, clear, tmp_path):
    frames = moving_square(clear)
    options = {"gif": {"disposal": 2}, "avif": {"quality": 100, "subsampling": "4:4:4"}}.get(
        read, {"lossless": True}
    )
    source = save_animation(tmp_path / f"in.{read}", frames, loop=0, **options)
    result = upscale_file(source, tmp_path / f"out.{written}", scale=2, branch=0)
    results = frames_of(result)
    assert [duration for _, duration in results] == DURATIONS
    assert plays(result) == 0
    for frame, (large, _) in zip(frames, results, strict=True):
        assert large.size == (80, 48)
        assert difference_in_view(frame, large) < 5


@pytest.mark.parametrize("loop", [None, 2])
def test_the_number_of_plays_survives_every_format(loop, tmp_path):
    path = save_animation(tmp_path / "in.gif", moving_square(), **{"loop": loop} if loop else {})
    for suffix in ("webp", "avif", "png", "gif"):
        path = upscale_file(path, tmp_path / f"out.{suffix}", size="40x24")
        assert plays(path) == (3 if loop else 1)
        assert [duration for _, duration in frames_of(path)] == DURATIONS


def test_an_exif_turn_applies_to_every_frame(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    source = save_animation(tmp_path / "in.webp", moving_square(), exif=exif, lossless=True)
    results = frames_of(upscale_file(source, format="avif", branch=0))
    for frame, (large, _) in zip(moving_square(), results, strict=True):
        assert difference_in_view(frame.rotate(-90, expand=True), large) < 5


def test_identical_frames_keep_the_total_time(tmp_path):
    first, second = moving_square()[:2]
    source = save_animation(tmp_path / "in.avif", [first, first, first, second], quality=100)
    for name in ("gif", "webp", "png"):
        durations = [duration for _, duration in frames_of(upscale_file(source, format=name))]
        assert sum(durations) == sum(DURATIONS) and durations[-1] == DURATIONS[-1]


def test_rounding_to_a_gif_s_ticks_does_not_add_up(tmp_path):
    source = save_animation(tmp_path / "in.webp", moving_square() * 3, duration=33)
    assert sum(duration for _, duration in frames_of(upscale_file(source, format="gif"))) == 400


@pytest.mark.parametrize("disposal", [0, 1, 2])
@pytest.mark.parametrize("blend", [0, 1])
def test_apng_frames_are_composed_as_ffmpeg_composes_them(disposal, blend, tmp_path):
    frames = moving_square(clear=True)
    frames[2].paste((0, 255, 0, 100), (5, 2, 25, 12))
    source = save_animation(tmp_path / "in.png", frames, disposal=[0, disposal, 0, 0], blend=blend)
    with av.open(source) as container:
        expected = [frame.to_ndarray(format="rgba") for frame in container.decode(video=0)]
    results = frames_of(upscale_file(source, size="40x24"))
    for frame, (result, _) in zip(expected, results, strict=True):
        assert difference_in_view(Image.fromarray(frame), result) < 0.2


def test_an_apng_s_poster_stays_out_of_the_animation(tmp_path):
    frames = [Image.new("RGBA", (40, 24), "red"), *moving_square()]
    source = save_animation(tmp_path / "in.png", frames, default_image=True)
    result = Image.open(upscale_file(source))
    assert result.default_image and result.n_frames == 5
    assert result.getpixel((0, 0)) == (255, 0, 0, 255)
    assert [duration for _, duration in frames_of(upscale_file(source, format="gif"))] == DURATIONS


def test_a_16_bit_apng_keeps_its_depth_and_its_fractions_of_a_second(tmp_path):
    def part(sequence, level):
        rows = (b"\0" + struct.pack(">H", level) * 12) * 4
        return struct.pack(">5I2H2B", sequence, 4, 4, 0, 0, 1, 60, 0, 0), zlib.compress(rows)

    (control, data), (next_control, next_data) = part(0, 1001), part(1, 1003)
    header = (
        (b"IHDR", struct.pack(">2I5B", 4, 4, 16, 2, 0, 0, 0)),
        (b"acTL", struct.pack(">2I", 2, 0)),
    )
    body = (
        (b"fcTL", control),
        (b"IDAT", data),
        (b"fcTL", next_control),
        (b"fdAT", b"\0\0\0\2" + next_data),
    )
    result = upscale_file(write_png_chunks(tmp_path / "in.png", [*header, *body, (b"IEND", b"")]))
    with av.open(result) as container:
        levels = [np.unique(frame.to_ndarray()).tolist() for frame in container.decode(video=0)]
    assert levels == [[1001], [1003]]
    assert {c[20:24] for kind, c in png_chunks(result) if kind == b"fcTL"} == {b"\0\1\0\x3c"}


def test_a_tiff_keeps_every_page_each_with_its_own_size_and_type(tmp_path):
    pages = [
        smooth_picture(9, 12),
        smooth_picture(20, 7, 1, seed=1)[:, :, 0] * np.uint16(200),
        smooth_picture(5, 5, 4, seed=2),
    ]
    with tifffile.TiffWriter(tmp_path / "in.tif", byteorder=">", bigtiff=True) as file:
        for number, page in enumerate(pages):
            file.write(page, description=f"página {number}".encode(), metadata=None)
    result = upscale_file(tmp_path / "in.tif")
    with tifffile.TiffFile(result) as file:
        assert [page.description for page in file.pages] == [f"página {n}" for n in range(3)]
        for page, written in zip(pages, file.pages, strict=True):
            assert np.array_equal(written.asarray(), upscale(page))
    assert len(cv2.imreadmulti(result)[1]) == Image.open(result).n_frames == 3


def test_a_result_too_large_for_classic_tiff_is_bigtiff(tmp_path, monkeypatch):
    monkeypatch.setattr("armcuda.files.pictures.tiff_writing._CLASSIC_LIMIT", 1000)
    tifffile.imwrite(tmp_path / "in.tif", np.stack([smooth_picture()] * 2))
    with tifffile.TiffFile(upscale_file(tmp_path / "in.tif")) as file:
        assert file.is_bigtiff
        assert np.array_equal(file.asarray(), np.stack([upscale(smooth_picture())] * 2))
