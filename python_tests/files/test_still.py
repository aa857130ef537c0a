"""The pixels that the page and the comparison sheets show."""

import numpy as np
import pytest
import pyvips
import tifffile
from file_support import add_png_chunks, as_viewed, smooth_picture
from PIL import Image
from support import largest_difference

from armcuda.files.pictures.still import read_still


@pytest.mark.parametrize(
    ("mode", "profile"), [("L", None), ("LA", None), ("RGBA", "p3"), ("CMYK", "cmyk"), ("P", None)]
)
def test_a_still_is_upright_and_shows_in_its_true_colours(mode, profile, tmp_path):
    exif, path = Image.Exif(), tmp_path / ("a.jpg" if mode == "CMYK" else "a.png")
    exif[0x0112] = 6
    icc = profile and bytes(pyvips.Operation.call("profile_load", profile))
    Image.fromarray(smooth_picture(channels=4)).convert(mode).save(path, exif=exif, icc_profile=icc)
    still = read_still(path)
    shown, expected = (
        as_viewed(Image.fromarray(still.shown(still.pixels))),
        as_viewed(Image.open(path)),
    )
    assert np.abs(np.asarray(shown, int) - np.asarray(expected)).mean() < 1


def test_measurements_are_stretched_to_be_seen(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.float32([[100, 200, 500, -3.4e38]]))
    still = read_still(tmp_path / "a.tif")
    assert still.shown(still.pixels)[0, :3, 0].tolist() == [0, 64, 255]


@pytest.mark.parametrize(("transfer", "grey_card", "white"), [(16, 97, 148), (18, 97, 191)])
def test_hdr_shows_with_its_mid_tones_in_place(transfer, grey_card, white, tmp_path):
    """The levels are those of ITU-R BT.2408, where the grey card has 26 nits and white 203."""
    Image.fromarray(np.uint8([[0, grey_card, white]])).convert("RGB").save(tmp_path / "a.png")
    still = read_still(add_png_chunks(tmp_path / "a.png", (b"cICP", bytes([9, transfer, 0, 1]))))
    assert largest_difference(still.shown(still.pixels)[0, :, 1], np.array([0, 100, 225])) <= 2
