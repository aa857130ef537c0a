"""Making files and reading them back with tools other than the product's."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from armcuda.cli.main import main

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix's files or signals")
windows_only = pytest.mark.skipif(sys.platform != "win32", reason="about Windows's files")
bytes_in_names = pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are text")


def smooth_picture(height=24, width=36, channels=3, seed=0):
    """Bytes with no symmetry, and gentle enough to survive lossy formats."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [
        np.sin(x * rng.uniform(0.05, 0.2) + y * rng.uniform(-0.2, 0.2) + rng.uniform(0, 6))
        for _ in range(channels)
    ]
    return (128 + 90 * np.stack(waves, axis=2)).astype(np.uint8)


def save_picture(path, seed=0, size=(36, 24), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(smooth_picture(size[1], size[0], seed=seed)).save(path, **options)
    return path


def command(*words):
    return main(["upscale", *map(str, words)])


def command_line(*words):
    return [sys.executable, "-m", "armcuda", "upscale", *map(str, words)]


def run_python(program, *arguments):
    words = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=120)


def all_names(folder):
    return sorted(path.name for path in folder.iterdir())


def visible_files(folder):
    found = [path for path in folder.rglob("*") if path.is_file()]
    return sorted(
        p.relative_to(folder).as_posix() for p in found if p.name != ".armcuda-done.jsonl"
    )


def as_viewed(image):
    """Turned, converted to sRGB by lcms, and laid on grey."""
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    shown = image.convert("RGBA")
    if profile:
        mode = {b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20], "RGB")
        alpha = shown.getchannel("A")
        shown = ImageCms.profileToProfile(
            image.convert(mode),
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            outputMode="RGB",
        )
        shown.putalpha(alpha)
    return Image.alpha_composite(Image.new("RGBA", shown.size, "grey"), shown).convert("RGB")


def difference_in_view(source, result):
    """The mean difference in grey levels, at the source's size. Takes paths or open images."""
    small, large = (
        as_viewed(each if isinstance(each, Image.Image) else Image.open(each))
        for each in (source, result)
    )
    reduced = large.resize(small.size, Image.Resampling.BOX)
    return np.abs(np.asarray(small, float) - np.asarray(reduced)).mean()


def png_chunks(path):
    data, at, found = path.read_bytes(), 8, []
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        content = data[at + 8 : at + 8 + size]
        assert zlib.crc32(kind + content).to_bytes(4) == data[at + 8 + size : at + 12 + size]
        found.append((kind, content))
        at += size + 12
    return found


def write_png_chunks(path, chunks):
    framed = (len(c).to_bytes(4) + k + c + zlib.crc32(k + c).to_bytes(4) for k, c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def add_png_chunks(path, *extra):
    first, *rest = png_chunks(path)
    return write_png_chunks(path, [first, *extra, *rest])
