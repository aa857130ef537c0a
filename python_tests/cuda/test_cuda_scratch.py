"""How the layer kernels cut an image into windows, and how much memory and work those take."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from community import esrgan
from cuda_targets import LAYERS, SMALLEST_WINDOWS, floats, reference, run
from support import largest_difference, patchy_image, random_model

from armcuda.engines.engine import ByPatch, OneBranch
from armcuda.images.views import Image
from armcuda.models.importing.recognising import ESRGAN_CONTEXT
from armcuda.networks.builder import build_graph

TILE = 16  # the layer kernel computes whole squares of this side


def with_a_tail(net, width, scale, padding="zeros"):
    """The tail reads the image and two values of the body: as sources, an addend and a gate."""
    first = net.conv(net.image, width, 3, "leaky")
    x = net.conv(net.conv(first, width, 5, "leaky"), width, 3, "leaky")
    up = net.conv(net.pad(x, padding), width, 3, "leaky", upscale=2)
    side = (net.conv([net.image, x], width, 3) + first) * x
    up = net.conv([net.pad(up, padding), net.conv(side, 3, upscale=2)], width, 3, "leaky")
    net.conv(up, 3, upscale=scale // 2)


def tiny(net, width, scale):
    net.conv(net.conv(net.image, width, 1), 3, 1, upscale=scale)


def work_in_windows(program, sizes, height, width):
    """Multiply-adds for one branch everywhere, in windows of the body's and the tail's sizes."""

    def computed(length, sides, step):
        spans = [(0, length)]
        for side in sides:
            spans = [
                (at, min(at + side, end)) for start, end in spans for at in range(start, end, side)
            ]
        halo = math.ceil(step.halo / step.zoom)
        lengths = (min(end + halo, length) - max(start - halo, 0) for start, end in spans)
        return sum(math.ceil(each * step.zoom / TILE) * TILE for each in lengths)

    work, sections = 0, 1
    for step in program.instructions:
        sections = len(sizes) if step.upscale > 1 else sections
        heights, widths = zip(*sizes[:sections], strict=True)
        work += step.weights.size * computed(height, heights, step) * computed(width, widths, step)
    return work


def test_the_count_of_work_from_window_sizes_is_what_the_kernels_do(target):
    model = random_model(build_graph(with_a_tail, [3], 2, "tail"))
    engine = target.engine(model, SMALLEST_WINDOWS)
    pixels = torch.from_numpy(patchy_image(20, 50)).to(target.device)
    done = engine.count_multiply_adds(Image(pixels), Image(pixels.repeat(2, 2, 1)), OneBranch(1))
    sizes = engine.window_sizes(1, 20, 50)
    assert sizes == [(20, 32), (16, 16)]
    assert done == work_in_windows(model.programs()[0], sizes, 20, 50)


def test_esrgan_at_1080p_does_little_more_than_the_needed_work(target):
    """Four blocks have the halo and the memory of 23, and are quicker to pack."""

    def model_of(blocks):
        graph = build_graph(partial(esrgan, blocks=blocks), [64], 4, "esrgan")
        return replace(random_model(graph), context=ESRGAN_CONTEXT)

    program = model_of(23).programs()[0]
    needed = 1080 * 1920 * sum(step.weights.size * step.zoom**2 for step in program.instructions)
    for gigabytes in (8, 4):
        engine = target.engine(model_of(4), {"memory_bytes": gigabytes * 10**9})
        sizes = engine.window_sizes(1, 1080, 1920)
        assert 1 < work_in_windows(program, sizes, 1080, 1920) / needed < 1.25


@pytest.mark.parametrize("padding", ["zeros", "reflect"])
def test_the_tails_windows_change_no_pixel(target, padding):
    graph = build_graph(partial(with_a_tail, padding=padding), [3, 9], 4, "tail")
    model, pixels = random_model(graph, patch=24), floats(26, 50)
    route = ByPatch(np.array([[2, 1, 2], [0, 2, 2]], np.uint8))
    whole = target.upscale(model, pixels, route)
    assert largest_difference(whole, reference(model, pixels, route)) < 3e-3
    assert np.array_equal(target.upscale(model, pixels, route, SMALLEST_WINDOWS), whole)


def largest_buffer(emulator, engine, model, pixels):
    emulator.ask("take_counters")
    result = run(engine, model, pixels, OneBranch(1), "cpu")
    assert largest_difference(result, reference(model, pixels, OneBranch(1))) <= 1
    return emulator.ask("take_counters")["largest_buffer"]


def test_scratch_does_not_grow_with_the_image(emulator):
    model, limit = random_model(build_graph(tiny, [8], 2, "tiny")), 300_000
    layers, pixels = (
        emulator.engine(model, LAYERS | {"memory_bytes": 4 * limit}),
        patchy_image(150, 130),
    )
    assert limit / 2 < largest_buffer(emulator, layers, model, pixels) <= limit
    assert largest_buffer(emulator, emulator.engine(model), model, pixels) <= 128


def test_windows_shrink_to_the_memory_that_is_free(emulator):
    model, pixels = random_model(build_graph(tiny, [8], 2, "tiny")), patchy_image(60, 100)
    engine = emulator.engine(model, LAYERS)
    assert largest_buffer(emulator, engine, model, pixels) > 300_000
    with emulator.device_with("free_bytes", 300_000):
        assert 100_000 < largest_buffer(emulator, engine, model, pixels) <= 300_000
    with emulator.device_with("free_bytes", 1000), pytest.raises(MemoryError):
        run(engine, model, pixels, OneBranch(1), "cpu")
    assert largest_buffer(emulator, engine, model, pixels) > 300_000
