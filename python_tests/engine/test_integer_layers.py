"""Layers that multiply in int16, against the same in fp32."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import dense_graph
from support import largest_difference, patchy_image, psnr, random_model

from armcuda import Upscaler, _cpu
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import ByPatch
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.models.model import Model
from armcuda.native import finish
from armcuda.networks.builder import build_graph


@pytest.fixture(scope="module", params=_cpu.instruction_sets())
def isa(request):
    if not _cpu.has_int16(request.param):
        pytest.skip("int16 products do not pay with this instruction set on this processor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMCUDA_ISA", request.param)
        yield request.param


def as_floats(model, isa, image, integers, plan=None):
    """The widest branch's result before it is rounded to bytes."""
    (height, width, _), patch = image.shape, model.patch
    result = np.empty((height * model.scale, width * model.scale, 3), np.float32)
    if plan is None:
        plan = np.full((-(-height // patch), -(-width // patch)), model.graph.branches - 1, "u1")
    engine = finish(_cpu.packing(model.programs(), isa, integers, 2))
    assert engine.uses_integers(model.graph.branches - 1) == integers
    finish(engine.upscaling(Image(image).native(), Image(result).native(), patch, plan, 2))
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


def test_every_type_gets_integers_unless_fp32_is_asked_for(isa):
    model, image = random_model("plain", 2), patchy_image(40, 70)
    assert CpuEngine(model).uses_integers
    assert not CpuEngine(model, precision="fp32").uses_integers
    for pixels, top in ((image, 255), (image.astype(np.uint16) * 257, 65535), (image / 255, 1)):
        results = [Upscaler(model, precision=each)(pixels, branch=-1) for each in ("auto", "fp32")]
        assert 0 < largest_difference(*results) <= top / 255


def deep_ramp(slope):
    y, x = np.indices((40, 120))
    return np.dstack([9000 + slope * x, 30000 + slope * (x + y), 60000 - slope * x]).astype("u2")


@pytest.mark.parametrize("slope", [1, 7, 200])
def test_a_ramp_of_16_bits_stays_smooth(isa, slope):
    trained = open_model()
    model = Model(trained.graph, trained.weights, trained.context)  # without int8's ranges
    result, exact = (
        Upscaler(model, precision=each)(deep_ramp(slope), branch=-1).astype(int)
        for each in ("auto", "fp32")
    )
    assert CpuEngine(model).uses_integers
    assert largest_difference(result, exact) <= 2
    # A band would be a run of equal pixels that ends in a step.
    assert np.abs(np.diff(result[40:-40, 40:-40], axis=1)).max() <= slope / 2 + 2


def test_a_model_that_int16_makes_rough_keeps_fp32_for_16_bits(isa):
    def backbone(net, width, scale):
        x = net.conv(net.image, width, 1, name="spread", bias=False)
        net.conv(net.conv(x, width, name="inner", bias=False), 3, 1, name="mix", bias=False)

    # It is linear, so in fp32 a ramp stays straight, and every error of rounding is a bend.
    model = random_model(build_graph(backbone, [48], 1, "linear"))
    model.weights["spread.weight"] = np.abs(model.weights["spread.weight"])
    model.weights["inner.weight"] += 0.1 * np.sign(model.weights["inner.weight"])
    for name in ("inner.weight", "mix.weight"):
        model.weights[name] *= np.sign(model.weights[name].sum((1, 2, 3), keepdims=True))
    ramp = deep_ramp(7)
    assert CpuEngine(model).uses_integers
    bends = [np.diff(as_floats(model, isa, ramp, each), 2, 1)[4:-4, 4:-4] for each in (True, False)]
    assert np.abs(bends[0]).mean() > 2 * np.abs(bends[1]).mean()
    assert np.array_equal(Upscaler(model)(ramp), Upscaler(model, precision="fp32")(ramp))


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    channels=st.integers(32, 70),
    growth=st.lists(st.integers(16, 40), min_size=2, max_size=4),
    padding=st.sampled_from(["zeros", "edge", "reflect"]),
    enlarged=st.booleans(),
    size=st.tuples(st.integers(2, 37), st.integers(2, 110)),
)
def test_any_dense_block_on_any_patches(isa, channels, growth, padding, enlarged, size):
    model = random_model(dense_graph([channels, *growth], padding, enlarged), patch=8)
    image = patchy_image(*size, 8) / np.float32(255)
    grid = [-(-side // 8) for side in size]
    plan = np.uint8(np.random.default_rng(size).random(grid) < 0.3)
    plan[-1, -1] = 1
    result = as_floats(model, isa, image, True, plan)
    assert psnr(result, Upscaler(model, backend="torch").run(image, plan), 1) > 70


def test_a_dense_block_keeps_quiet_values_and_channels_precise(isa):
    model = random_model(dense_graph([40, 16, 16]))
    loudness = np.geomspace(0.01, 100, 40, dtype=np.float32)[:, None, None]
    loudness = np.concatenate([loudness, np.full((16, 1, 1), 1e-3, np.float32)])
    weights, image = model.weights, patchy_image(23, 41, 8)
    for name, made in (("first", loudness[:40]), ("grown0", loudness[40:])):
        weights[f"{name}.weight"] *= made[:, None]
        weights[f"{name}.bias"] *= made[:, 0, 0]
    for name in ("grown0", "grown1", "fused", "last"):
        read = weights[f"{name}.weight"][:, : 40 if name == "last" else 56]
        read /= loudness[: read.shape[1]]
    weights["fused.weight"] *= loudness[:40, None]
    weights["fused.bias"] *= loudness[:40, 0, 0]
    exact = as_floats(model, isa, image, False)
    assert ((exact > 0) & (exact < 1)).mean() > 0.5
    assert psnr(as_floats(model, isa, image, True), exact, 1) > 70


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


@pytest.mark.parametrize("backbone", ["span", dense_graph([32, 16, 16])], ids=["span", "dense"])
def test_a_result_does_not_depend_on_threads(isa, backbone):
    model, image = random_model(backbone, 2, widths=(24, 32), patch=16), patchy_image(90, 290, 16)
    route = ByPatch(
        np.random.default_rng(0).integers(model.graph.branches, size=(6, 19), dtype="u1")
    )
    assert CpuEngine(model).uses_integers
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
