"""The SIMD engine against plain torch, with each instruction set that this processor runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import random_graph, random_operations
from support import largest_difference, patchy_image, random_model

from armcuda import Upscaler, _cpu
from armcuda.engines.cpu import CpuEngine
from armcuda.engines.engine import UNCHANGED, ByPatch
from armcuda.engines.torch_engine import TorchEngine
from armcuda.images.views import Image
from armcuda.models.model import Model
from armcuda.networks.builder import build_graph

# A fortieth of a grey level: Winograd's rounding, with room for deep networks.
TOLERANCE = 1e-4
# The others, such as avx-vnni, differ from one of these only in their integers.
FLOAT_KERNELS = [name for name in _cpu.instruction_sets() if "-" not in name]


@pytest.fixture(params=FLOAT_KERNELS)
def isa(request, monkeypatch):
    monkeypatch.setenv("ARMCUDA_ISA", request.param)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.8, (height, width, 3)).astype(np.float32)


def run_plan(upscaler, image, branches):
    return upscaler.run(image, branches)


def assert_matches_torch(model, image, branches):
    expected = run_plan(Upscaler(model, backend="torch"), image, branches)
    assert ((expected > 0) & (expected < 1)).mean() > 0.3, "clamping would hide a difference"
    assert (
        largest_difference(run_plan(Upscaler(model, precision="fp32"), image, branches), expected)
        < TOLERANCE
    )


def random_plan(model, height, width, seed):
    grid = (-(-height // model.patch), -(-width // model.patch))
    return np.random.default_rng(seed).integers(model.graph.branches, size=grid).astype(np.uint8)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize(
    "backbone", ["plain", "fsrcnn", "espcn", "carn", "srresnet", "span", "video"]
)
def test_every_width_of_every_backbone(isa, backbone, scale):
    model = random_model(backbone, scale)
    for branch in range(model.graph.branches):
        image = noise(13, 19, branch)
        assert_matches_torch(model, image, np.full((1, 1), branch, np.uint8))
        # The first layer must matter to the result, or a fault on the way there would not show.
        blind = replace(
            model, weights=model.weights | {"first.weight": 0 * model.weights["first.weight"]}
        )
        seeing, unseeing = (Upscaler(each)(image, branch=branch) for each in (model, blind))
        assert branch == 0 or largest_difference(seeing, unseeing) > 5 * TOLERANCE


@pytest.mark.parametrize(("backbone", "patch"), [("plain", 8), ("fsrcnn", 24), ("espcn", 32)])
def test_mixed_plans_have_no_seams_across_blocks_of_work(isa, backbone, patch):
    model = random_model(backbone, 3, patch=patch)
    assert_matches_torch(model, noise(139, 301), random_plan(model, 139, 301, seed=1))


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (7, 1), (2, 3), (33, 5), (3, 515), (601, 2)])
def test_tiny_and_thin_images(isa, size):
    for backbone in ("plain", "fsrcnn"):
        model = random_model(backbone)
        assert_matches_torch(model, noise(*size), random_plan(model, *size, seed=2) | 1)


@pytest.mark.parametrize("isa_name", FLOAT_KERNELS)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**31), height=st.integers(1, 70), width=st.integers(1, 70))
def test_any_valid_graph(isa_name, seed, height, width):
    graph = random_graph(seed)
    model = random_model(graph, patch=8, seed=seed)
    image, branches = noise(height, width, seed), random_plan(model, height, width, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMCUDA_ISA", isa_name)
        result = run_plan(Upscaler(model, precision="fp32"), image, branches)
    expected = run_plan(Upscaler(model, backend="torch"), image, branches)
    assert largest_difference(result, expected) < 3 * TOLERANCE


@pytest.mark.parametrize("isa_name", FLOAT_KERNELS)
@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 2**31),
    height=st.integers(1, 30),
    width=st.integers(1, 30),
    strength=st.sampled_from([1, 1, 0.6]),
)
def test_any_operations_in_any_order(isa_name, seed, height, width, strength):
    model = random_model(random_operations(seed), patch=8, seed=seed)
    if model.graph.fold > 1 and (strength < 1 or model.graph.channels == 1):
        # Else the interpolation that is taken away would see the reflected rim.
        height, width = 4 * height, 4 * -(-width // 4)
    image, branches = noise(height, width, seed), random_plan(model, height, width, seed)
    result, expected = (np.empty((height * model.scale, width * model.scale, 3), "f") for _ in "12")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARMCUDA_ISA", isa_name)
        engine = CpuEngine(model, strength=strength, precision="fp32")
        engine.upscale(Image(image), Image(result), ByPatch(branches))
    reference = TorchEngine(model, "cpu", strength=strength)
    reference.upscale(
        Image(torch.tensor(image)), Image(torch.from_numpy(expected)), ByPatch(branches)
    )
    assert largest_difference(result, expected) < 3 * TOLERANCE


TYPES = {
    torch.uint8: 1,
    torch.uint16: 2,
    torch.float16: 2**-11,
    torch.bfloat16: 2**-8,
    torch.float32: TOLERANCE / 4,
    torch.float64: TOLERANCE / 4,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_and_layout(isa, dtype, channels):
    model = random_model("plain", 3, patch=16)
    unit = torch.from_numpy(patchy_image(37, 51, 16, channels)).permute(2, 0, 1) / 255
    top = {torch.uint8: 255, torch.uint16: 65535}.get(dtype, 1)
    for image in (unit.contiguous(), unit):
        image = (image * top).to(dtype)
        for order in ("rgb", "bgr"):
            result = Upscaler(model, channels=order, precision="fp32")(image, np.inf)
            expected = Upscaler(model, channels=order, backend="torch")(image, np.inf)
            assert result.dtype == dtype
            differences = (result.double() - expected.double()).abs()
            assert differences.max() <= TYPES[dtype]
            assert differences.mean() < TYPES[dtype] / 20, "it rounds another way"


def test_a_result_depends_neither_on_threads_nor_on_earlier_calls(isa):
    whole = random_model("carn", 2, widths=(8, 12), patch=16)
    model = Model(whole.graph, whole.weights, 3, whole.tables)
    image, branches = noise(150, 290), random_plan(model, 150, 290, seed=3)
    first = run_plan(Upscaler(model, threads=1), image, branches)
    for threads in (1, 2, 7):
        upscaler = Upscaler(model, threads=threads)
        upscaler(np.full((150, 290, 3), np.nan, np.float32), branch=-1, check=False)
        assert np.array_equal(run_plan(upscaler, image, branches), first)


def test_a_thousand_layers_have_no_seams():
    def backbone(net, width, scale):
        x = net.conv(net.image, width)
        for index in range(998):
            x = net.conv(x, width, 3 if index % 25 == 0 else 1, "tanh") * 0.05 + x
        net.conv(x, 3, upscale=scale)

    model = random_model(build_graph(backbone, [4], 2, "deep"), patch=8)
    assert model.context > 5 * model.patch
    assert_matches_torch(model, noise(21, 270), random_plan(model, 21, 270, seed=4))


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_unchanged_patches_keep_what_the_target_held(backend):
    model, image = random_model("plain", 2, patch=8), torch.tensor(patchy_image(19, 30, 8))
    engine = CpuEngine(model) if backend == "native" else TorchEngine(model, "cpu")
    branches = random_plan(model, 19, 30, seed=5)
    whole, partial = (torch.full((38, 60, 3), 7, dtype=torch.uint8) for _ in range(2))
    engine.upscale(Image(image), Image(whole), ByPatch(branches))
    branches[1, 1:3] = UNCHANGED
    engine.upscale(Image(image), Image(partial), ByPatch(branches))
    assert (partial[16:32, 16:48] == 7).all()
    whole[16:32, 16:48] = 7
    assert largest_difference(partial, whole) <= 1
