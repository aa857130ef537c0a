"""`armcuda eval --lpips`, against the authors' package. VGG's weights are random here."""

import json
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from training.picture_sets import photograph, save, succeed

from armcuda import Upscaler
from armcuda.data.reduction import reduce_bicubic

pytestmark = pytest.mark.skipif(
    not (find_spec("lpips") and find_spec("huggingface_hub")), reason="needs the lpips extra"
)


@pytest.fixture
def authors_lpips(tmp_path, monkeypatch):
    torch.manual_seed(0)
    layers, inputs = [], 3
    for channels, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers += [nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
            inputs = channels
        layers.append(nn.MaxPool2d(2))
    vgg, path = nn.ModuleDict({"features": nn.Sequential(*layers)}), tmp_path / "vgg.safetensors"
    save_file(vgg.state_dict(), path)
    monkeypatch.setattr("armcuda.evaluation.lpips.hf_hub_download", lambda *_: path)
    # The authors' package takes its VGG from torchvision.
    monkeypatch.setitem(
        sys.modules, "torchvision", sys.modules.get("torchvision", SimpleNamespace(models=None))
    )
    import lpips

    monkeypatch.setattr(lpips.pretrained_networks, "tv", SimpleNamespace(vgg16=lambda **_: vgg))
    return lpips.LPIPS(net="vgg", verbose=False)


def test_it_is_the_authors_figure(authors_lpips, tmp_path, capsys):
    truth, data = photograph(1, 42, 54), tmp_path / "data"
    save(data / "a.png", truth)
    save(data / "too-small.png", truth[:18, :18])
    words = ("eval", data, "--scale", 2, "--branch", 0, "--lpips")
    (row,) = json.loads(succeed(capsys, *words, "--json"))
    result = Upscaler("plain", 2)(reduce_bicubic(truth, 2), branch=0)
    pair = (torch.tensor(each[2:-2, 2:-2]).permute(2, 0, 1)[None] / 255 for each in (result, truth))
    with torch.no_grad():
        wanted = float(authors_lpips(*pair, normalize=True))
    assert wanted > 1e-4 and row["lpips"] == pytest.approx(wanted, rel=1e-3)
    assert f"{row['lpips']:.4f}" in succeed(capsys, *words).splitlines()[2]
