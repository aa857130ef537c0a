"""LPIPS (Zhang and others, 2018): how different two pictures look, by the features of VGG-16."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor

from armcuda.data.reduction import Levels

VGG_REPOSITORY = "timm/vgg16.tv_in1k"
# VGG's convolutions by their number in its file. A pooling lies between two stages.
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALLEST_SIDE = 2 ** (len(STAGES) - 1)


class Lpips:
    """Version 0.1 of the measure. It is 0 for equal pictures, and lower is better."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        with safe_open(hf_hub_download(VGG_REPOSITORY, "model.safetensors"), "pt") as file:
            self._layers = {
                number: [
                    file.get_tensor(f"features.{number}.{kind}").to(device)
                    for kind in ("weight", "bias")
                ]
                for stage in STAGES
                for number in stage
            }
        # Importing the authors' package would need torchvision, and its file is all that we need.
        path = Path(str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth")))
        learned = torch.load(path, device, weights_only=True)
        self._importance = [learned[f"lin{stage}.model.1.weight"] for stage in range(len(STAGES))]

    @torch.no_grad()
    def __call__(self, first: Levels, second: Levels) -> float:
        stages = zip(self._features(first), self._features(second), self._importance, strict=True)
        return sum(float(F.conv2d((a - b).square_(), weights).mean()) for a, b, weights in stages)

    def _features(self, picture: Levels) -> Iterator[Tensor]:
        pixels = torch.tensor(picture, device=self._device) / 255
        x = (pixels - pixels.new_tensor(IMAGENET_MEAN)) / pixels.new_tensor(IMAGENET_SPREAD)
        x = x[None].permute(0, 3, 1, 2)
        for stage in STAGES:
            x = x if stage is STAGES[0] else F.max_pool2d(x, 2)
            for number in stage:
                weight, bias = self._layers[number]
                x = F.conv2d(x, weight, bias, padding=1).relu_()
            yield F.normalize(x, eps=1e-10)
