"""The int8 executor and the resampler under qemu for NEON, and under clang's sanitizers."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from int8_twin import expected_result, integer_networks, random_case, random_colour_case
from support import ROOT, largest_difference

from armcuda import _cpu
from armcuda.images.lanczos import resize, taps_between
from armcuda.images.views import Image

NEON = "-O1 -static"
SANITIZED = "-O0 -mavx2 -mfma -fsanitize=address,undefined -fno-sanitize-recover"
BUILDS = {
    "neon": ("aarch64-linux-gnu-g++", ["qemu-aarch64"], NEON, 4, 32),
    "avx2": ("clang++", [], SANITIZED, 8, 16),
}


def job(seed):
    """What the driver reads, and the two results that it must write."""
    model, plane, branches = random_case(seed // 2) if seed % 2 else random_colour_case(seed // 2)
    enlarged = expected_result(model, plane, branches, untouched=77 if seed % 2 else 77 / 255)
    enlarged = enlarged if seed % 2 else np.uint8(enlarged * 255 + 0.5)
    white = np.iinfo(plane.dtype).max
    picture = np.random.default_rng(seed).integers(
        white // 2, white, (*plane.shape[:2], seed // 4 + 1), plane.dtype
    )
    ratio = [0.3, 0.75, 1, 2.1][seed % 4]
    shape = np.ceil(np.multiply(picture.shape, [ratio, ratio, 1])).astype(int)
    networks, filtered = integer_networks(model), np.empty(shape, plane.dtype)
    resize(Image(picture), Image(filtered), wrap=False, threads=1)
    lists = [[model.scale, model.patch, len(networks), len(networks[0])]]
    for layer in (layer for network in networks for layer in network):
        lists += [layer.weights.shape, *vars(layer).values()]
    for each in plane, np.full_like(enlarged, 77), picture, np.zeros_like(filtered):
        lists += [[*np.atleast_3d(each).shape, each.itemsize], each]
    (rows, down), (columns, across) = map(taps_between, plane.shape[:2], shape[:2])
    lists += [branches, rows, columns, down, across]
    arrays = (each if isinstance(each, np.ndarray) else np.int32(each) for each in lists)
    return b"".join(np.int32(a.nbytes).tobytes() + a.tobytes() for a in arrays), enlarged, filtered


@pytest.mark.parametrize("name", BUILDS)
def test_another_build_gives_the_same_planes(name, tmp_path):
    compiler, runner, flags, lanes, registers = BUILDS[name]
    if missing := [tool for tool in (compiler, *runner) if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    if not runner and name not in _cpu.instruction_sets():
        pytest.skip(f"needs a processor with {name}")
    definitions = {"INSTRUCTION_SET": "tested", "LANES": lanes, "REGISTERS": registers}
    command = [compiler, "-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread", *flags.split()]
    command += [f"-DARMCUDA_{key}={value}" for key, value in definitions.items()]
    source, driver = Path(__file__).with_name("plane_driver.cpp"), tmp_path / "driver"
    subprocess.run([*command, f"-I{ROOT / 'csrc'}", source, "-o", driver], check=True)
    jobs = list(map(job, range(16)))
    done = subprocess.run(
        [*runner, driver], input=b"".join(given for given, _, _ in jobs), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    output = io.BytesIO(done.stdout)
    for _, enlarged, filtered in jobs:
        found = np.frombuffer(output.read(enlarged.nbytes), enlarged.dtype)
        assert largest_difference(found, enlarged.ravel()) <= (enlarged.ndim == 3)
        found = np.frombuffer(output.read(filtered.nbytes), filtered.dtype)
        assert largest_difference(found, filtered.ravel()) <= 1
