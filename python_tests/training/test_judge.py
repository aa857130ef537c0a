"""The judge's verdicts on pictures that it has not seen, and the code that trains it."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.fft import dctn
from skimage import data
from skimage.color import rgb2ypbpr
from training.picture_sets import photograph

from armcuda import judge as module
from armcuda.data.codecs import compress_jpeg, compress_video, compress_webp
from armcuda.data.damage import add_noise
from armcuda.data.reduction import resize, to_grey
from armcuda.judge import Verdict, judge, judge_frames, spectra, take_samples
from armcuda.models.catalogue import shipped_models
from armcuda.training import judge as training


def clean_photograph(source=data.coffee):
    whole = source()
    return resize(whole, len(whole) // 4 * 2, whole.shape[1] // 4 * 2)


def cartoon(seed=0):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (1280, 960), (150, 200, 240))
    for _ in range(25):
        corner = rng.uniform(-100, 1100, 2)
        box, colour = [*corner, *corner + rng.uniform(120, 420, 2)], rng.integers(60, 256, 3)
        ImageDraw.Draw(image).ellipse(box, tuple(colour.tolist()), "black", 8)
    return np.asarray(image.reduce(4))


def screenshot():
    image = Image.new("RGB", (400, 304), "white")
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, 400, 26), (225, 228, 235), (150, 150, 150))
    pen.rectangle((0, 26, 90, 304), (243, 243, 243), (190, 190, 190))
    for row in range(15):
        pen.text((8, 6 + 20 * row), f"Folder {row}", "black", ImageFont.load_default(12))
        line = f"Report of week {row * 7}, changed on Monday at 9:{row:02}"
        pen.text((104, 6 + 20 * row), line, (30, 30, 60), ImageFont.load_default(13))
    return np.asarray(image)


@pytest.mark.parametrize("source", [data.coffee, data.astronaut, data.chelsea])
def test_photographs_are_told_clean_or_damaged(source):
    clean = clean_photograph(source)
    assert judge(clean) == judge(to_grey(clean)) == Verdict(damaged=False, drawn=False)
    jpeg = compress_jpeg(clean, 60)
    noisy = add_noise(clean, 10, np.random.default_rng(0))
    mild = compress_jpeg(clean, 80), compress_webp(clean, 70), compress_video(clean, "h264", 30)
    for damaged in (jpeg, jpeg[3:, 5:], to_grey(jpeg), resize(jpeg, 333, 371), noisy, *mild):
        assert judge(damaged) == Verdict(damaged=True, drawn=False)


def test_a_cartoon_is_drawn_and_a_screenshot_is_not():
    assert judge(cartoon()) == Verdict(damaged=False, drawn=True)
    assert judge(compress_jpeg(cartoon(), 50)) == Verdict(damaged=True, drawn=True)
    assert judge(screenshot()) == judge(255 - screenshot()) == Verdict(damaged=False, drawn=False)


def test_a_film_is_judged_as_a_whole():
    def drawn(*frames):
        return judge_frames(compress_video(frame, "h264", 28) for frame in frames).drawn

    black = np.zeros((64, 64, 3), np.uint8)
    assert drawn(black, cartoon(1), cartoon(2), black, cartoon(3))
    assert not drawn(screenshot(), black) and not drawn(clean_photograph(), black)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 70, 2), (45, 3, 3), (90, 41, 4)])
def test_a_flat_picture_of_any_shape_is_clean(shape):
    assert judge(np.full(shape, 77, np.uint8)) == Verdict(damaged=False, drawn=False)


def test_neither_hidden_pixels_nor_strides_change_what_is_seen():
    picture = np.dstack([clean_photograph(), np.full((200, 300), 255, np.uint8)])
    assert np.array_equal(take_samples(picture), take_samples(picture[:, :, :3]))
    picture[:, 100:, 3] = 0
    noisy = picture.copy()
    noisy[:, 100:, :3] = np.random.default_rng(0).integers(256, size=(200, 200, 3))
    turned = np.asfortranarray(noisy[::-1])[::-1]
    assert np.array_equal(take_samples(turned), take_samples(picture))


def test_spectra_are_the_cosine_transforms_of_luma_and_chroma():
    samples = np.random.default_rng(0).integers(256, size=(5, 48, 48, 3), dtype=np.uint8)
    planes = 255 * rgb2ypbpr(samples)
    blocks = (planes - planes.mean((1, 2), keepdims=True)).reshape(60, 4, 12, 4, 3)
    wanted = dctn(blocks, axes=(1, 3), norm="ortho").reshape(240, 48, 3).swapaxes(0, 1)
    found = spectra(samples)
    assert np.sign(found) * np.expm1(2 * np.abs(found)) == pytest.approx(wanted, abs=0.05)


def test_samples_lie_on_the_grid_of_a_jpeg():
    rows, columns = np.indices((211, 173), np.uint8)
    corners = take_samples(np.dstack([rows, rows ^ columns, columns]))[:, 0, 0, ::2]
    assert not (corners % 8).any() and len(np.unique(corners, axis=0)) == module.SAMPLES


def test_it_needs_no_torch_and_is_no_model_to_choose():
    code = (
        "import sys, numpy, armcuda.judge\n"
        "armcuda.judge.judge(numpy.zeros((9, 9, 3), 'u1'))\n"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not any("judge" in name for name in shipped_models())


def test_a_short_training_learns_to_see_noise(monkeypatch):
    monkeypatch.setattr(training, "WIDTH", 8)
    monkeypatch.setattr(training, "DEPTH", 1)
    monkeypatch.setattr(training, "BATCH", 6)
    monkeypatch.setattr(training, "RATE", 0.02)
    monkeypatch.setattr(training, "VISIBLE_DAMAGES", [training.VISIBLE_DAMAGES[-3]])
    sources = {kind: [photograph(n, 160, 160) for n in range(3)] for kind in training.KINDS}
    monkeypatch.setattr(training, "KINDS", {"photos": (0.8, False), "drawings": (0.2, True)})
    model = training.train_judge(sources, examples=60, steps=80)
    monkeypatch.setattr(module, "_engine", lambda: module.CpuEngine(model))
    clean = clean_photograph()
    noisy = add_noise(clean, 15, np.random.default_rng(0))
    assert module._votes(noisy)[0] > module._votes(clean)[0] + 0.01
