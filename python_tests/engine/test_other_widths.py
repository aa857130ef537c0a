"""The builds of the kernels that this processor may lack, and the separation of those it has."""

import io
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from random_graphs import dense_graph, random_graph, random_operations
from support import ROOT, largest_difference, patchy_image, random_model

from armcuda import Upscaler, _cpu
from armcuda.images.scores import edge_scores
from armcuda.images.views import Image

SANITIZED = [
    "-DARMCUDA_LANES=16",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover",
    "-Wno-psabi",
]
BUILDS = {
    "16 lanes, sanitized": ("clang++", [], ["-O0", *SANITIZED]),
    "neon": ("aarch64-linux-gnu-g++", ["qemu-aarch64"], ["-O1", "-DARMCUDA_LANES=4", "-static"]),
}
FIELDS = (
    "gate",
    "gate_adds_sum",
    "inputs",
    "outputs",
    "kernel",
    "groups",
    "upscale",
    "zoom",
    "halo",
)


def build(compiler, flags, folder):
    common = [compiler, "-std=c++17", "-Wall", "-Wextra", "-Werror", "-pthread", *flags]
    common += [f"-I{ROOT / 'csrc'}", "-DARMCUDA_INSTRUCTION_SET=tested", "-DARMCUDA_REGISTERS=32"]
    source = Path(__file__).with_name("other_widths.cpp")
    subprocess.run([*common, source, "-o", folder / "driver"], check=True)
    return folder / "driver"


def jobs():
    rng = np.random.default_rng(0)
    models = [random_model(name, 4, (52,), 24) for name in ("plain", "fsrcnn", "espcn", "carn")]
    graphs = (
        dense_graph([34, 17, 24, 16]),
        *map(random_graph, range(10)),
        *map(random_operations, range(24)),
    )
    models += [random_model(g, patch=8) for g in graphs if g.fold == 1 or g.channels == 3]
    for index, model in enumerate(models):
        size = (3, 261) if index % 4 == 0 else (7, 9) if index < 4 else rng.integers(1, 35, 2)
        image = patchy_image(*size, seed=index)
        grid = Upscaler(model).planner.grid(size)
        branches = rng.integers(model.graph.branches, size=grid, dtype=np.uint8)
        branches[0, 0] = model.graph.branches - 1
        yield model, image, branches


def describe(model, image, branches):
    yield [*image.shape[:2], model.patch, model.graph.branches - 1]
    for program in model.programs():
        yield [program.scale, program.fold, program.border, program.skip, len(program.instructions)]
        yield [*program.mean, program.skip_weight]
        for step in program.instructions:
            yield [*(getattr(step, name) for name in FIELDS), step.border, step.activation]
            yield [step.low, step.high, *np.ravel(step.addends)]
            yield from (step.sources, step.weights, step.bias, step.slopes, step.offset)
    yield from (image, branches)


@pytest.mark.parametrize("name", BUILDS)
def test_another_build_matches_torch(name, tmp_path):
    compiler, runner, flags = BUILDS[name]
    if missing := [tool for tool in (compiler, *runner) if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    cases = list(jobs())
    lists = (np.append(np.size(each), each) for case in cases for each in describe(*case))
    done = subprocess.run(
        [*runner, build(compiler, flags, tmp_path)],
        input=b"".join(each.astype(np.float32).tobytes() for each in lists),
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    output = io.BytesIO(done.stdout)
    for model, image, branches in cases:
        scores = edge_scores(Image(torch.tensor(image)), model.patch, "laplacian")
        assert output.read(scores.nbytes) == scores.tobytes()
        expected = Upscaler(model, backend="torch").run(image, branches)
        for _ in ("fp32", "int16"):
            result = np.frombuffer(output.read(expected.nbytes), np.uint8).reshape(expected.shape)
            assert largest_difference(result, expected) <= 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several builds")
def test_wide_instructions_stay_in_their_namespaces():
    """The linker may merge a shared template into its AVX copy, which older processors fault on."""
    if not shutil.which("objdump"):
        pytest.skip("needs objdump")
    command = ["objdump", "-dC", "--no-show-raw-insn", _cpu.__file__]
    functions = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(
        "\n\n"
    )
    found = set()
    for function in functions:
        if "\tv" not in function:
            continue
        title = function.strip().partition("\n")[0]
        isa = next(iter(re.findall(r"::(avx\w+)::", title)), None)
        assert isa, title
        assert "%zmm" not in function or isa.startswith("avx512"), title
        # Of the plain AVX-512 kernels, only the int16 products may need VNNI.
        is_int16_product = re.search("avx512::multiply(<true|_points<)", title)
        assert "vpdp" not in function or "vnni" in isa or is_int16_product, title
        found.add(isa)
    assert found == {"avx2", "avx_vnni", "avx512", "avx512_vnni"}
