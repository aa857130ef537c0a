"""Which model an image gets by its pixels."""

import io
import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT

import armcuda
from armcuda import Upscaler
from armcuda.judge import Verdict

CLEAN = np.asarray(Image.open(ROOT / "docs/images/coffee.png").convert("RGB"))


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return Image.open(file)


DAMAGED = np.array(saved(CLEAN, "JPEG", quality=40))


def model_for(image, model=None, **options):
    return Upscaler(model, **options).pipeline_for(image).runners[0].name


def test_a_jpeg_saved_as_png_gets_what_the_jpeg_gets():
    resaved, jpeg = saved(DAMAGED, "PNG"), saved(CLEAN, "JPEG", quality=40)
    assert armcuda.upscale(resaved, scale=2) == armcuda.upscale(jpeg, scale=2)
    assert Upscaler().pipeline_for(resaved).describe() == "restore x4 (it looks damaged)"
    assert model_for(saved(CLEAN, "PNG")) == "plain"


@pytest.mark.parametrize(
    ("damaged", "drawn", "kind", "model"),
    [
        (False, False, "PNG", "plain"),
        (False, True, "PNG", "plain"),
        (True, False, "PNG", "restore"),
        (True, True, "PNG", "drawn"),
        (False, False, "JPEG", "restore"),
        (False, True, "JPEG", "drawn"),
    ],
)
def test_each_verdict_has_its_model(damaged, drawn, kind, model, monkeypatch):
    monkeypatch.setattr("armcuda.content.judge_frames", lambda _: Verdict(damaged, drawn))
    assert model_for(saved(CLEAN, kind)) == model
    assert model_for(saved(CLEAN, kind), scale=1) == "restore"
    assert model_for(saved(CLEAN, kind), "espcn") == "espcn"


def test_arrays_and_tensors_are_judged_only_on_request():
    tensor = torch.from_numpy(DAMAGED).permute(2, 0, 1)
    for image in (DAMAGED, DAMAGED / 255, tensor, (tensor / 255).half(), np.stack([DAMAGED] * 20)):
        assert (model_for(image), model_for(image, "auto")) == ("plain", "restore")
    assert model_for(CLEAN, "auto") == "plain"
    auto = pickle.loads(pickle.dumps(Upscaler("auto", 2)))
    assert np.array_equal(auto(DAMAGED), armcuda.upscale(DAMAGED, model="restore", scale=2))


def test_the_judge_sees_bgr_as_rgb(monkeypatch):
    seen = []
    monkeypatch.setattr("armcuda.content.judge_frames", lambda p: seen.extend(p) or (False, False))
    model_for(CLEAN[:, :, ::-1], "auto", channels="bgr")
    assert np.array_equal(seen[0], CLEAN)


@pytest.mark.parametrize("scale", [1, 4])
def test_data_never_gets_a_model_that_invents(scale):
    deep = DAMAGED.astype(np.uint16) * 257
    for image in (
        deep,
        DAMAGED / 256,
        Image.fromarray(deep[:, :, 0]),
        saved(DAMAGED, "TIFF", description='<OME xmlns="x"/>'),
        saved(DAMAGED, "TIFF", tiffinfo={33550: (1.0, 1.0, 0.0)}),
    ):
        assert model_for(image, "auto", scale=scale) == "plain"
