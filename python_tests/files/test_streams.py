"""Pictures from and to open files and pipes."""

import io
import os
import subprocess
import tempfile

import numpy as np
import pytest
from file_support import command_line, save_picture, smooth_picture
from PIL import Image

from armcuda import upscale, upscale_file
from armcuda.files.report import Report
from armcuda.files.settings import Settings
from armcuda.files.streams import upscale_stream


class Trickle(io.RawIOBase):
    """As a socket is: it cannot seek, and gives little at a time."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:7])


@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "webp", "tif", "bmp", "gif", "avif", "tga", "dds"]
)
def test_an_upload_gives_what_its_file_would_and_touches_no_disk(suffix, tmp_path, monkeypatch):
    exif = Image.Exif()
    exif.update({0x010F: "Acme", 0x0112: 6})
    source = save_picture(tmp_path / f"a.{suffix}", exif=exif)
    upload, expected = Trickle(source.read_bytes()), upscale_file(source).read_bytes()
    monkeypatch.setattr(os, "open", lambda *_, **__: pytest.fail("it made a file"))
    with tempfile.SpooledTemporaryFile() as result:
        upscale_stream(upload, result, Settings(), Report())
        result.seek(0)
        assert result.read() == expected


def test_a_bad_upload_leaves_the_result_empty():
    whole, result = io.BytesIO(), io.BytesIO()
    Image.fromarray(smooth_picture()).save(whole, "JPEG")
    with pytest.raises(ValueError, match="damaged"):
        upscale_stream(io.BytesIO(whole.getvalue()[:-80]), result, Settings(), Report())
    assert not result.getvalue()


def test_an_open_input_is_guarded_like_a_named_one(tmp_path):
    source = save_picture(tmp_path / "a.png")
    source.chmod(0o600)
    with source.open("rb") as file:
        with pytest.raises(ValueError, match="never overwritten"):
            upscale_stream(file, source, Settings(), Report())
        with source.open("r+b") as same, pytest.raises(ValueError, match="never overwritten"):
            upscale_stream(source, same, Settings(), Report())
        upscale_stream(file, tmp_path / "b.png", Settings(), Report())
    assert os.name == "nt" or (tmp_path / "b.png").stat().st_mode & 0o077 == 0


def test_only_the_picture_goes_to_stdout(tmp_path):
    data = save_picture(tmp_path / "a.tif").read_bytes()
    words = command_line("-", "-o", "-", "--format", "png", "--model", "plain")
    finished = subprocess.run(words, input=data, capture_output=True, check=True)
    assert finished.stderr.startswith(b"- 36x24 -> - 144x96")
    assert finished.stdout.endswith(b"IEND\xaeB`\x82")
    assert np.array_equal(Image.open(io.BytesIO(finished.stdout)), upscale(smooth_picture()))
