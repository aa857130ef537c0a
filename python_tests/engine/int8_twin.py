"""The int8 engine written naively, and the models and planes that it is checked on."""

from fractions import Fraction

import numpy as np
from support import patchy_image, random_model

from armcuda.calibration.peaks import with_peaks
from armcuda.engines.engine import UNCHANGED, patch_grid
from armcuda.engines.quantising import quantise
from armcuda.networks.backbones import video
from armcuda.networks.builder import build_graph


def video_model(scale=2, widths=(8, 16), depth=4, patch=32, seed=0):
    graph = build_graph(lambda *given: video(*given, depth), widths, scale, "video")
    model = random_model(graph, patch=patch, seed=seed)
    return with_peaks(model, [patchy_image(64, 96, 16, 1, seed)])


def integer_networks(model):
    return list(map(quantise, model.programs(keep_grey=True), model.peaks))


def random_case(seed):
    """A model, a plane and a plan. The plane is harsher than the peaks, so that bytes saturate."""
    rng = np.random.default_rng(seed)
    widths = [(8, 16), (3, 5, 13), (4,), (9, 24)][seed // 2 % 4]
    patch = int(rng.choice([8, 16, 32]))
    model = video_model(seed % 4 + 1, widths, int(rng.integers(5)), patch, seed)
    shape = [(1, 1), (2, 300), (70, 3), (5, 1060)][seed] if seed < 4 else rng.integers(1, 75, 2)
    plane = patchy_image(*shape, 8, 1, seed)[:, :, 0]
    plane = np.where(rng.random(shape) < 0.05, rng.choice([0, 255], shape), plane).astype(np.uint8)
    if seed % 3 == 1:
        plane = plane * np.uint16(256) + rng.integers(256, size=shape, dtype=np.uint16)
    choices = [UNCHANGED, *range(len(widths) + 1), len(widths)]
    branches = rng.choice(choices, patch_grid(shape, patch)).astype(np.uint8)
    branches[0, 0] = len(widths)
    return model, plane, branches


def convolved(values, kernels, border=None):
    """`border` has a value for each channel. Without it the edge is repeated."""
    radius, (height, width) = kernels.shape[2] // 2, values.shape[1:]
    padded = np.pad(values, ((0, 0), (radius, radius), (radius, radius)), "edge")
    if border is not None:
        padded[:, [0, -1]] = padded[:, :, [0, -1]] = border[:, None, None]
    return sum(
        np.tensordot(kernels[:, :, y, x].astype(np.int64), padded[:, y:, x:][:, :height, :width], 1)
        for y, x in np.ndindex(kernels.shape[2:])
    )


def bicubic_kernels(scale):
    def cubic(distance):
        d, a = abs(distance), Fraction(-3, 4)
        far = a * (d**3 - 5 * d**2 + 8 * d - 4) if d < 2 else 0
        return float((a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else far)

    places = [Fraction(2 * phase + 1 - scale, 2 * scale) for phase in range(scale)]
    lines = [[cubic(place - tap) for tap in range(-2, 3)] for place in places]
    exact = np.array([np.outer(down, across).ravel() for down in lines for across in lines]) * 2**14
    kernels = (np.sign(exact) * np.floor(np.abs(exact) + 0.5)).astype(np.int64)
    kernels[np.arange(len(kernels)), kernels.argmax(1)] -= kernels.sum(1) - 2**14
    return kernels.reshape(-1, 1, 5, 5)


def enlarged_naively(network, plane, scale):
    """One branch on the whole plane. `network` is empty for interpolation."""
    unused_bits = 16 - 8 * plane.itemsize
    values = (plane[None].astype(np.int64) << unused_bits) - 2**15
    total, border = convolved(values, bicubic_kernels(scale)), None
    for layer in network:
        bias, shift, multiplier = (
            each[:, None, None] for each in (layer.bias, layer.shift, layer.multiplier)
        )
        sums, border = convolved(values, layer.weights, border) + bias, layer.zero
        if layer is network[-1]:
            total += sums.clip(-(2**30 // multiplier), 2**30 // multiplier) * multiplier
        else:
            short = (sums >> shift).clip(-(2**15), 2**15 - 1)
            values = ((short * multiplier + 2**14) >> 15).clip(0, 255)
    levels = (total + 2**29 + 2 ** (13 + unused_bits)) >> (14 + unused_bits)
    levels = levels.clip(0, np.iinfo(plane.dtype).max).astype(plane.dtype)
    height, width = plane.shape
    shuffled = levels.reshape(scale, scale, height, width).transpose(2, 0, 3, 1)
    return shuffled.reshape(height * scale, width * scale)


def expected_result(model, plane, branches, untouched):
    side, (height, width) = model.patch * model.scale, np.multiply(plane.shape, model.scale)
    branch_of_pixel = branches.repeat(side, 0).repeat(side, 1)[:height, :width]
    result = np.full((height, width), untouched, plane.dtype)
    for branch, network in enumerate([[], *integer_networks(model)]):
        whole = enlarged_naively(network, plane, model.scale)
        np.copyto(result, whole, where=branch_of_pixel == branch)
    return result
