"""PIL images, and the file objects that uploads come in."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms
from support import largest_difference, patchy_image

import armcuda
from armcuda.models.defaults import DEFAULT_MODELS, Content

PIXELS = patchy_image(20, 26, patch=8, channels=4)
RGB = Image.fromarray(PIXELS[:, :, :3])
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture(autouse=True)
def judged_clean(monkeypatch):
    """The judge would take these tests' noise for damage."""
    monkeypatch.setattr("armcuda.content.judge_frames", lambda _: (False, False))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("mode", sorted(set(Image.MODES) - {"1", "P", "PA"}))
def test_each_mode_keeps_its_mode_and_values(mode):
    bands = Image.getmodebands(mode)
    colour = {"I": -70000, "F": 1234.5}.get(mode, 40000 if mode.startswith("I;") else 90)
    if bands > 1:
        colour = (*(140, 110, 200)[: bands - 1], 255 if mode[-1] in "AaX" else 160)
    image = Image.new(mode, (7, 5), colour)
    result = armcuda.upscale(image, scale=2)
    assert (type(result), result.mode, result.size) == (Image.Image, mode, (14, 10))
    assert np.abs(np.subtract(result.getpixel((6, 4)), image.getpixel((0, 0)))).max() <= 2


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_it_gives_what_its_array_gives(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    expected = armcuda.upscale(np.asarray(image), scale=1.5)
    assert np.array_equal(armcuda.upscale(image, scale=1.5, channels="bgr"), expected)
    assert np.array_equal(armcuda.Upscaler(scale=1.5).stream()(image), expected)
    assert armcuda.Upscaler().plan(image).cost == armcuda.Upscaler().plan(np.asarray(image)).cost


@pytest.mark.parametrize(
    ("mode", "key", "becomes"),
    [
        ("1", None, "L"),
        ("P", None, "RGB"),
        ("P", 3, "RGBA"),
        ("PA", None, "RGBA"),
        ("L", 120, "LA"),
        ("RGB", tuple(PIXELS[0, 0, :3].tolist()), "RGBA"),
    ],
)
def test_palettes_and_transparent_colours_are_looked_up(mode, key, becomes):
    image = RGB.quantize(8).convert(mode) if "P" in mode else RGB.convert(mode)
    if key is not None:
        image.info["transparency"] = key
    result = armcuda.upscale(image)
    assert (result.mode, "transparency" in result.info) == (becomes, False)
    assert np.array_equal(result, armcuda.upscale(np.asarray(image.convert(becomes))))


def test_inks_are_enlarged_as_the_light_that_they_leave():
    result = np.asarray(armcuda.upscale(Image.frombytes("CMYK", RGB.size, PIXELS.tobytes())))
    assert np.array_equal(result[:, :, :3], 255 - armcuda.upscale(255 - PIXELS[:, :, :3]))
    assert np.array_equal(result[:, :, 3], 255 - armcuda.upscale(255 - PIXELS[:, :, 3]))


def test_floats_of_any_range_keep_it():
    unit = PIXELS[:, :, 0] / np.float32(255)
    unit[0, :2] = 0, 1
    exact = armcuda.Upscaler(precision="fp32")
    result = exact(Image.fromarray(unit * 900 - 50))
    assert largest_difference(np.asarray(result), exact(unit) * 900 - 50) < 0.01


def test_an_image_from_a_jpeg_gets_the_model_for_lossy_input():
    photo = Image.open(saved(RGB, "JPEG", icc_profile=PROFILE, dpi=(300, 300)))
    lossy = armcuda.upscale(np.asarray(photo), model=DEFAULT_MODELS[Content.LOSSY_STILL])
    clean = armcuda.upscale(np.asarray(photo))
    assert not np.array_equal(lossy, clean)
    for image in (photo, photo.convert("RGB")):
        result = armcuda.upscale(image)
        assert np.array_equal(result, lossy)
        assert result.info == {"icc_profile": PROFILE, "dpi": (300, 300)}
    assert np.array_equal(armcuda.upscale(photo, model="plain"), clean)
    assert np.array_equal(armcuda.upscale(Image.open(saved(photo, "PNG"))), clean)


def test_an_upload_keeps_its_profile_and_exif(tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Maker"
    upload = saved(RGB, "JPEG", icc_profile=PROFILE, exif=exif)
    download = io.BytesIO()
    assert armcuda.upscale_file(upload, download, scale=2) is download
    result = Image.open(io.BytesIO(download.getvalue()))
    assert (result.format, result.size) == ("JPEG", (52, 40))
    assert (result.info["icc_profile"], result.getexif()[0x010F]) == (PROFILE, "Maker")
    upload.seek(0)
    assert armcuda.upscale_file(upload, str(tmp_path / "a.png")) == tmp_path / "a.png"


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ((b"\xff\xd8", io.BytesIO()), "io.BytesIO"),
        ((io.StringIO(), io.BytesIO()), "binary mode"),
        ((io.BytesIO(),), "needs an output"),
    ],
)
def test_what_is_no_binary_file_is_refused(arguments, cure):
    with pytest.raises(TypeError, match=cure):
        armcuda.upscale_file(*arguments)
