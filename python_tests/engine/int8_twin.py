"""The int8 engine written naively, and the models and planes that it is checked on."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from support import patchy_image, random_model

from armcuda.calibration.peaks import extreme_sums, with_peaks
from armcuda.engines.engine import UNCHANGED, patch_grid
from armcuda.engines.quantising import quantise_colour, quantise_plane, shape_of_sums
from armcuda.models.ranges import Ranges
from armcuda.networks.backbones import plain, video
from armcuda.networks.builder import build_graph

SHORT = -(2**15), 2**15 - 1


def video_model(scale=2, widths=(8, 16), depth=4, patch=32, seed=0):
    graph = build_graph(lambda *given: video(*given, depth), widths, scale, "video")
    model = random_model(graph, patch=patch, seed=seed)
    return with_peaks(model, [patchy_image(64, 96, 16, 1, seed)])


def colour_model(scale=2, widths=(8, 16), depth=2, patch=32, seed=0, activation="leaky"):
    """With two versions of each width, of which bytes need both."""
    graph = build_graph(lambda *given: plain(*given, depth, activation), widths, scale, "plain")
    model = random_model(graph, patch=patch, seed=seed)
    for name in (name for name in model.weights if name.endswith(".slope")):
        model.weights[name] = model.weights[name].clip(-1, 1)
    programs, picture = model.programs(), patchy_image(64, 96, 16, 3, seed) / np.float32(255)
    shape = shape_of_sums(programs, 3)
    sums = np.stack([extreme_sums(programs, shape, [picture * share]) for share in (1, 0.125)], 1)
    return replace(model, ranges=Ranges(np.uint8([255, 24]), sums, np.full(len(widths), 2, "u1")))


def integer_networks(model):
    if model.ranges:
        return list(map(quantise_colour, model.programs(), model.ranges.sums[:, 0]))
    return list(map(quantise_plane, model.programs(keep_grey=True), model.peaks))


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


def random_colour_case(seed):
    """The same in colour, with floats at times, and every scale."""
    rng = np.random.default_rng(seed)
    widths = [(8, 16), (3, 5, 13), (4,)][seed % 3]
    patch, activation = int(rng.choice([8, 16, 32])), ["leaky", "prelu", "relu"][seed // 3 % 3]
    model = colour_model(seed % 8 + 1, widths, int(rng.integers(4)), patch, seed, activation)
    shape = [(5, 530), (9, 263), (70, 3), (1, 1)][seed] if seed < 4 else rng.integers(1, 45, 2)
    picture = patchy_image(*shape, 8, 3, seed)
    specks = rng.random(picture.shape) < 0.05
    picture = np.where(specks, rng.choice([0, 255], picture.shape), picture).astype(np.uint8)
    choices = [UNCHANGED, *range(len(widths) + 1), len(widths)]
    branches = rng.choice(choices, patch_grid(shape, patch)).astype(np.uint8)
    branches[0, 0] = len(widths)
    return model, picture, branches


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


def learned_naively(network, values):
    """What a network adds to the interpolation, in units of 2^-14 of a 16-bit level."""
    border = None
    for layer in network:
        bias, shift, multiplier, slope, upper, lower = (
            getattr(layer, name)[:, None, None]
            for name in ("bias", "shift", "multiplier", "slope", "upper", "lower")
        )
        sums, border = convolved(values, layer.weights, border) + bias, layer.zero
        fine = (sums >> shift).clip(*SHORT)
        fine = np.maximum(fine + upper, ((fine * slope + 2**14) >> 15) + lower).clip(*SHORT)
        values = ((fine * multiplier + 2**14) >> 15).clip(0, 255)
    return sums.clip(-(2**30 // multiplier), 2**30 // multiplier) * multiplier if network else 0


def enlarged_naively(network, image, scale):
    """One branch on a whole plane of integers, or on bytes in colour, which gives floats."""
    unused_bits, (height, width) = 16 - 8 * image.itemsize, image.shape[:2]
    values = (np.atleast_3d(image).transpose(2, 0, 1).astype(np.int64) << unused_bits) - 2**15
    total = np.concatenate([convolved(plane[None], bicubic_kernels(scale)) for plane in values])
    total = total + learned_naively(network, values) + 2**29
    total = total.reshape(-1, scale, scale, height, width).transpose(3, 1, 4, 2, 0)
    total = total.reshape(height * scale, width * scale, *image.shape[2:])
    if image.ndim == 3:
        return (total / (255 << 22)).clip(0, 1)
    levels = (total + 2 ** (13 + unused_bits)) >> (14 + unused_bits)
    return levels.clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def expected_result(model, image, branches, untouched):
    side, (height, width) = model.patch * model.scale, np.multiply(image.shape[:2], model.scale)
    branch_of_pixel = branches.repeat(side, 0).repeat(side, 1)[:height, :width]
    wholes = [enlarged_naively(each, image, model.scale) for each in [[], *integer_networks(model)]]
    result = np.full_like(wholes[0], untouched)
    for branch, whole in enumerate(wholes):
        result[branch_of_pixel == branch] = whole[branch_of_pixel == branch]
    return result
