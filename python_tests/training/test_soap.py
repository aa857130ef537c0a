"""The SOAP optimizer, against Adam."""

import numpy as np
import pytest
import torch

from armcuda.training import soap
from armcuda.training.soap import Soap, principal_axes


def random(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("seed", range(3))
def test_it_is_adam_turned_onto_the_gradients_axes(seed):
    outputs, inputs = (torch.linalg.qr(random(seed + size, size, 5))[0] for size in (5, 27))
    sizes = torch.tensor([1, 0.5, 0.25, 0.12, 0.06]) * (1 + 0.1 * random(seed, 70, 5))
    kernels, along = (torch.nn.Parameter(torch.zeros(shape)) for shape in ((5, 3, 3, 3), 5))
    ours = Soap({"kernels": kernels}, 0.01)
    betas = soap.MOMENTUM, soap.MEMORY
    adam = torch.optim.AdamW([along], 0.01, betas, weight_decay=soap.DECAY)
    for each in sizes:
        kernels.grad, along.grad = (outputs * each @ inputs.T).view_as(kernels), each
        ours.step({}, 1)
        adam.step()
    # Off these axes the gradient is only rounding noise, which Adam would follow too.
    moved = (outputs.T @ kernels.flatten(1) @ inputs).diagonal()
    assert along.max() < -0.5 and torch.allclose(moved, along, rtol=0.03)


def test_it_learns_faint_detail_that_adam_misses():
    pixels = random(0, 500, 27) * 0.03 + random(1, 500, 1)
    wanted = pixels @ (0.3 * random(2, 27, 5))

    def error_after(make_step):
        kernels = torch.nn.Parameter(torch.zeros(5, 3, 3, 3))
        step = make_step(kernels)
        for _ in range(150):
            kernels.grad = None
            error = (pixels @ kernels.flatten(1).T - wanted).square().mean()
            error.backward()
            step()
        return error.item()

    def with_soap(kernels):
        optimizer = Soap({"kernels": kernels}, 0.02)
        return lambda: optimizer.step({}, 1)

    assert error_after(with_soap) < 0.2 * error_after(lambda k: torch.optim.Adam([k], 0.02).step)


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e10])
def test_the_axes_are_orthonormal_for_gradients_of_any_size(size):
    rows = random(0, 2, 7, 3)
    axes = principal_axes(rows @ rows.mT * size)
    assert np.allclose(axes.mT @ axes, np.eye(7), atol=1e-5)
