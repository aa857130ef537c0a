"""A large result flows from the network into its encoder, and is the same as a whole one."""

import io
import tracemalloc

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import largest_difference, patchy_image

from armcuda import upscale, upscale_file

OPTIONS = {"model": "plain", "branch": 1}


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr("armcuda.regions.BAND_BYTES", 2**17)
    monkeypatch.setattr("armcuda.files.pictures.picture._BAND_BYTES", 1)


@pytest.mark.parametrize("scale", [2, 2.7])
@pytest.mark.parametrize(("channels", "depth"), [(1, 1), (3, 257), (4, 1)])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_lossless_result_is_the_array_s(suffix, channels, depth, scale, tmp_path):
    pixels = patchy_image(301, 53, channels=channels).squeeze()
    pixels = pixels if depth == 1 else pixels * np.uint16(depth)
    tifffile.imwrite(tmp_path / "in.tif", pixels)
    path = upscale_file(tmp_path / "in.tif", format=suffix, scale=scale, **OPTIONS)
    result = tifffile.imread(path) if suffix == "tif" else cv2.imread(path, cv2.IMREAD_UNCHANGED)
    if suffix == "png" and channels > 1:
        result = result[:, :, [2, 1, 0, 3][:channels]]
    assert largest_difference(result, upscale(pixels, scale=scale, **OPTIONS)) <= depth


@pytest.mark.parametrize(("mode", "quality"), [("RGB", 95), ("RGB", 70), ("L", 70), ("CMYK", 95)])
def test_a_jpeg_of_bands_decodes_as_one_made_whole(mode, quality, tmp_path):
    image, whole = Image.fromarray(patchy_image(421, 53)).convert(mode), io.BytesIO()
    image.save(tmp_path / "in.tif")
    image.save(whole, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
    result = upscale_file(
        tmp_path / "in.tif", format="jpg", quality=quality, model="nearest", scale=1
    )
    assert b"\xff\xd7" in result.read_bytes()
    assert np.array_equal(Image.open(result), Image.open(whole))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_the_whole_result_is_never_held(suffix, tmp_path):
    Image.fromarray(patchy_image(32, 64).repeat(100, 0)).save(tmp_path / "in.png")
    upscale_file(tmp_path / "in.png", tmp_path / f"a.{suffix}", size="8x8", **OPTIONS)  # imports
    tracemalloc.start()
    upscale_file(tmp_path / "in.png", tmp_path / f"a.{suffix}", threads=1, **OPTIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * 12800 * 256 * 3
