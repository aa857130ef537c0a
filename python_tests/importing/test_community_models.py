"""Real models, on a photograph wider than a block, against the runtimes that they were made for."""

import numpy as np
import pytest
import torch
from agreement import expected_picture, run_ncnn, run_onnx_runtime
from skimage import data
from support import psnr, shared
from torch_families import Fused, Span

from armcuda import Upscaler


@torch.no_grad()
def run_span_in_torch(path, image):
    network = Span(4, layer=Fused, width=28)
    network.load_state_dict(torch.load(path, "cpu"))
    return network(torch.tensor(image)).numpy()


REFERENCES = {
    "RealESRGAN_General_x4_v3.param": run_ncnn,
    "realesr-animevideov3-x4.param": run_ncnn,
    "spanx2_ch48.param": run_ncnn,
    "4xSPANkendata_fp32.onnx": run_onnx_runtime,
    "team38_span_ch28_slim.pth": run_span_in_torch,
}


@pytest.mark.parametrize("name", REFERENCES)
def test_it_agrees_and_enlarges(name):
    path, picture = shared("models", name), data.astronaut()[80:147, 100:401]
    expected = expected_picture(REFERENCES[name], path, picture)
    result = Upscaler(path)(picture)
    assert psnr(result, expected) >= 60 and np.abs(result - expected).max() <= 2
    scale = len(result) // len(picture)
    assert psnr(result.reshape(67, scale, 301, scale, 3).mean((1, 3)), picture) > 28
