"""Layers that multiply in int16, against the same in fp32."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, _cpu
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import ByPatch
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.native import finish
from armcuda.networks.builder import build_graph


@pytest.fixture(scope="module", params=[n for n in _cpu.instruction_sets() if n != "avx-vnni"])
def isa(request):
    if not _cpu.has_int16(request.param):
        pytest.skip("int16 products do not pay with this instruction set on this processor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMCUDA_ISA", request.param)
        yield request.param


def as_floats(model, isa, image, integers):
    """The widest branch's result before it is rounded to bytes."""
    height, width, _ = image.shape
    result = np.empty((height * model.scale, width * model.scale, 3), np.float32)
    plan = np.full((-(-height // 32), -(-width // 32)), model.graph.branches - 1, np.uint8)
    engine = finish(_cpu.packing(model.programs(), isa, integers, 2))
    assert engine.uses_integers(model.graph.branches - 1) == integers
    finish(engine.upscaling(Image(image).native(), Image(result).native(), 32, plan, 2))
    return result


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    channels=st.lists(st.integers(24, 70), min_size=2, max_size=2),
    kernel=st.sampled_from([1, 3]),
    activation=st.sampled_from(["none", "relu", "prelu", "silu"]),
    groups=st.sampled_from([1, 1, 2]),
    size=st.tuples(st.integers(1, 21), st.integers(1, 75)),
)
def test_any_wide_layer(isa, channels, kernel, activation, groups, size):
    fed, made = (count * groups for count in channels)

    def backbone(net, _width, scale):
        x = net.conv(net.image, fed, 3, "leaky")
        y = net.conv(x, made, kernel, activation, groups=groups)
        net.conv(net.conv([y, x], made, kernel, residual=y), 3, upscale=scale)

    model, image = random_model(build_graph(backbone, [1], 3, "wide")), patchy_image(*size, 8)
    result = as_floats(model, isa, image, True)
    expected = Upscaler(model, backend="torch")(image / np.float32(255), branch=1)
    assert psnr(result, expected, 1) > 68


@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("lone_channel", [False, True])
def test_no_sum_overflows_where_inputs_and_weights_line_up(isa, kernel, lone_channel):
    def backbone(net, width, scale):
        x = net.conv(net.image, width, 1, name="spread", bias=False)
        net.conv(net.conv(x, 32, kernel, name="sum", bias=False), 3, 1, name="mix", bias=False)

    graph = build_graph(backbone, [192], 1, "aligned")
    shapes = graph.parameter_shapes()
    weights = {name: np.full(s, 1 / np.prod(s[1:]), np.float32) for name, s in shapes.items()}
    if lone_channel:
        weights["spread.weight"][1:] = weights["sum.weight"][:, 1:] = 0
        weights["sum.weight"] *= 192
    model, image = Model(graph, weights, 1), patchy_image(9, 50)
    exact = as_floats(model, isa, image, False)
    assert exact.min() > 0.05
    assert largest_difference(as_floats(model, isa, image, True), exact) < 2e-3


def test_bytes_get_integers_unless_fp32_is_asked_for(isa):
    model, image = random_model("plain", 2), patchy_image(40, 70)
    assert CpuEngine(model).uses_integers
    assert not CpuEngine(model, precision="fp32").uses_integers
    for pixels, differs in ((image, True), (image.astype(np.uint16) * 257, False)):
        results = [Upscaler(model, precision=each)(pixels, branch=-1) for each in ("auto", "fp32")]
        assert largest_difference(*results) == differs


@pytest.mark.parametrize("kernel", [1, 3])
def test_channels_of_very_different_loudness_keep_their_precision(isa, kernel):
    def backbone(net, width, scale):
        x = net.conv(net.image, width, 3, "leaky", name="first", bias=False)
        net.conv(net.conv(x, width, kernel, name="second"), 3, upscale=scale)

    model = random_model(build_graph(backbone, [45], 2, "uneven"))
    loudness = np.geomspace(0.01, 100, 45, dtype=np.float32)[:, None, None]
    model.weights["first.weight"] *= loudness[:, None]
    model.weights["second.weight"] /= loudness
    image = patchy_image(23, 41, 8)
    assert psnr(*(as_floats(model, isa, image, integers) for integers in (True, False)), 1) > 65


def test_the_probe_keeps_a_fragile_model_in_fp32(isa):
    model = random_model("plain", 2, widths=[32])
    # Two huge channels that cancel take all the precision from the others.
    for name in ("first.weight", "first.bias"):
        model.weights[name][:2] = 3e4 * model.weights[name][0]
    model.weights["inner0.weight"][:, 1] = -model.weights["inner0.weight"][:, 0]
    image = patchy_image(40, 40)
    assert psnr(*(as_floats(model, isa, image, integers) for integers in (True, False)), 1) < 60
    assert not CpuEngine(model).uses_integers
    assert np.array_equal(Upscaler(model)(image), Upscaler(model, precision="fp32")(image))


def test_flat_colour_stays_exact(isa):
    upscaler = Upscaler(random_model("plain", 4))
    for colour in ((0, 0, 0), (255, 255, 255), (13, 200, 97)):
        assert (upscaler(np.full((37, 41, 3), colour, np.uint8), branch=-1) == colour).all()


def test_a_result_does_not_depend_on_threads(isa):
    model, image = random_model("span", 2, widths=(24, 32), patch=16), patchy_image(90, 290, 16)
    route = ByPatch(np.random.default_rng(0).integers(3, size=(6, 19), dtype=np.uint8))
    results = [np.empty((180, 580, 3), np.uint8) for _ in range(3)]
    for threads, result in zip((1, 2, 19), results, strict=True):
        CpuEngine(model, threads).upscale(Image(image), Image(result), route)
        assert np.array_equal(result, results[0])


def test_where_a_gated_network_blows_up_the_result_is_that_of_fp32(isa):
    def backbone(net, width, scale):
        x = net.conv(net.conv(net.image, width, name="first", zero_mean=True, bias=False), width)
        for _ in range(4):
            x = net.conv(x * x + x, width, bias=False)
        net.conv(x, 3, upscale=scale)

    model = random_model(build_graph(backbone, [32], 2, "unstable"), patch=16)
    model.weights["first.weight"] *= 0.9
    image = patchy_image(64, 128) // 8 + 110
    image[20:28, 20:28] = np.random.default_rng(0).integers(2, size=(8, 8, 3)) * 255
    assert CpuEngine(model).uses_integers
    raw = [as_floats(model, isa, image, integers) for integers in (True, False)]
    assert largest_difference(*raw) > 3 / 255
    results = [Upscaler(model, precision=each)(image, branch=1) for each in ("auto", "fp32")]
    assert largest_difference(*results) == 1
