"""What only the emulator can see, and proof that it sees faults."""

import math
import re
import shutil

import numpy as np
import pytest
from cuda_targets import LAYERS, SM_86, Emulator, EmulatorStopped, build_emulator, run
from support import ROOT, patchy_image, random_model

from armcuda.engines.engine import ByBin, ByPatch, OneBranch
from armcuda.networks.builder import build_graph

WAITS = [
    (path.name, number)
    for path in sorted((ROOT / "csrc/cuda").glob("*.cu"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"__syncthreads|wait_for_copies", line)
]


def by_score(model):
    return ByBin(model.tables.branch_of_bin("mse", math.inf, model.costs))


def every_kernel(emulator):
    """The results of a routed call on each path, with a layer of more stages than buffers."""

    def backbone(net, width, scale):
        net.skip = "bicubic"
        net.conv(net.conv(net.image, width, 1, "leaky"), 3, 3, upscale=scale)

    model = random_model(build_graph(backbone, [56], 2, "stages"), patch=16)
    pixels = patchy_image(48, 16, 16, seed=4)
    paths = {"processors": 1}, LAYERS
    return np.stack([emulator.upscale(model, pixels, by_score(model), path) for path in paths])


@pytest.fixture(scope="module")
def intact(emulator):
    return every_kernel(emulator)


def test_the_order_of_warps_changes_nothing(emulator, intact):
    emulator.ask("reverse_warps", True)
    try:
        assert np.array_equal(every_kernel(emulator), intact)
    finally:
        emulator.ask("reverse_warps", False)


@pytest.mark.parametrize(("file", "line"), WAITS)
def test_removing_any_barrier_or_wait_is_caught(emulator, intact, file, line):
    def is_caught(reverse):
        emulator.ask("remove", file, line)
        emulator.ask("reverse_warps", reverse)
        try:
            return not np.array_equal(every_kernel(emulator), intact)
        except EmulatorStopped as stop:
            return bool(re.search("emulator: |AddressSanitizer", str(stop)))
        except ValueError as error:
            return "fp16" in str(error)

    try:
        assert is_caught(False) or is_caught(True)
    finally:
        emulator.ask("remove", "", 0)
        emulator.ask("reverse_warps", False)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "report"),
    [
        ("workspace.cu", ">= workspace.bounds", "> workspace.bounds", "overflow.*workspace.cu"),
        ("scores.cu", "(patch + 2) * (patch + 2)", "(patch + 2) * patch", "overflow.*scores.cu"),
        ("scores.cu", "  __syncthreads();", "  if (threadIdx.x) __syncthreads();", "diverged"),
    ],
    ids=["global overrun", "shared overrun", "divergent barrier"],
)
def test_a_fault_in_the_source_is_named(
    emulator, emulator_folder, tmp_path, file, right, wrong, report
):
    source = emulator_folder / "csrc/cuda" / file
    original = source.read_text()
    assert right in original
    source.write_text(original.replace(right, wrong, 1))
    try:
        built = build_emulator(emulator_folder / "build", emulator_folder / "csrc")
    finally:
        source.write_text(original)
    mutant = Emulator(shutil.copy(built, tmp_path))
    try:
        with pytest.raises(EmulatorStopped, match=report):
            every_kernel(mutant)
    finally:
        mutant.close()


def counted(emulator, model, pixels, route, ceilings=None):
    engine = emulator.engine(model, ceilings)
    emulator.ask("take_counters")
    run(engine, model, pixels, route, "cpu")
    return emulator.ask("take_counters")


def test_narrow_networks_run_all_their_branches_in_one_kernel(emulator):
    for backbone in ("plain", "fsrcnn", "espcn"):
        for scale in (2, 3, 4):
            engine = emulator.engine(random_model(backbone, scale))
            assert {engine.describe(branch)["kernels"] for branch in (1, 2, 3)} == {"rolling"}
    model = random_model("plain")
    assert counted(emulator, model, patchy_image(3, 4), by_score(model))["launches"] == 3


def test_the_shapes_of_plain_on_an_h100(emulator):
    engine = emulator.engine(random_model("plain"))
    plans = [engine.describe(branch) for branch in (1, 2, 3)]
    assert [(plan["strip"], plan["band"]) for plan in plans] == [(64, 8), (64, 8), (32, 8)]
    assert plans[2]["blocks"] == 2 * emulator.limits().processors


@pytest.mark.parametrize("ceilings", [{}, SM_86], ids=["H100", "sm_86"])
def test_few_warps_idle(emulator, ceilings):
    model, one = random_model("plain", 4, [32]), ceilings | {"processors": 1}
    counters = counted(emulator, model, patchy_image(32, 32), OneBranch(1), one)
    assert counters["multiplies"] > 0.8 * counters["warp_time"]


def test_the_dial_saves_time_when_each_block_has_a_patch_or_two(emulator):
    """As at 960x540 on an H100, whose 264 blocks share 510 patches."""
    model, pixels = random_model("plain", 2), patchy_image(128, 96)
    mixed = ByPatch(np.array([[3, 2, 1], [3, 2, 0], [0, 1, 2], [0, 1, 3]], np.uint8))
    routed, widest = (counted(emulator, model, pixels, route) for route in (mixed, OneBranch(3)))
    assert routed["launch_time"] < 0.7 * widest["launch_time"]


@pytest.mark.parametrize(("ceilings", "most"), [({"processors": 1}, 1.12), (LAYERS, 1)])
def test_matrix_loads_are_few_and_nearly_free_of_bank_conflicts(emulator, ceilings, most):
    model = random_model("plain", 4, [32])
    counters = counted(emulator, model, patchy_image(16, 32), OneBranch(1), ceilings)
    assert counters["load_wavefronts"] <= most * counters["matrix_loads"]
    assert counters["multiplies"] > 1.8 * counters["matrix_loads"]
