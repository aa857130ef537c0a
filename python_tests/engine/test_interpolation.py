"""Bicubic enlargement without a model, against torch's."""

import numpy as np
import pytest
import torch
from support import largest_difference

from armcuda.images.interpolation import interpolate
from armcuda.images.views import Image


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("scale", [1, 2, 3, 5, 8, 9, 16])
def test_the_patches_of_a_mask_get_torchs_bicubic(scale, channels):
    rng = np.random.default_rng(scale)
    source = rng.random((11, 269, channels), np.float32)
    batch = torch.tensor(source).permute(2, 0, 1)[None]
    exact = torch.nn.functional.interpolate(batch, scale_factor=scale, mode="bicubic")
    exact = exact[0].permute(1, 2, 0).clamp(0, 1).numpy()
    mask = rng.random((2, 34)) < 0.6
    filled = mask.repeat(8 * scale, 0).repeat(8 * scale, 1)[: 11 * scale, : 269 * scale, None]
    for chosen, expected in ((None, exact), (mask, np.where(filled, exact, 0.5))):
        native, tensor = np.full_like(exact, 0.5), torch.full(exact.shape, 0.5)
        interpolate(Image(source), Image(native, bgr=True), 2, mask=chosen, patch=8)
        tracked = torch.tensor(source, requires_grad=True)
        interpolate(Image(tracked), Image(tensor, bgr=True), mask=chosen, patch=8)
        assert tensor.requires_grad
        for result in (native, tensor.detach().numpy()):
            assert largest_difference(result[:, :, ::-1], expected) < 1e-4
