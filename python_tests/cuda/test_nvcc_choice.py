"""The build goes on without an nvcc that is too old or cannot compile, and says why."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds the CUDA engine")

PROJECT = f"""
cmake_minimum_required(VERSION 3.24)
project(trial LANGUAGES NONE)
include("{ROOT}/csrc/cuda/engine.cmake")
"""
NEWER_GCC = (
    "host_config.h:132:2: error: #error -- unsupported GNU version! gcc versions later than 12 are "
    "not supported! The nvcc flag -allow-unsupported-compiler can override this version check"
)


def reason_after_configuring(folder, *options, **variables):
    if shutil.which("cmake") is None:
        pytest.skip("needs cmake")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    command = ["cmake", "-S", folder, "-B", folder / "build", "-DARMCUDA_CUDA=ON", *options]
    command += [f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={folder / 'armcuda'}"]
    subprocess.run(command, env=os.environ | {"CUDACXX": ""} | variables, check=True)
    return (folder / "armcuda/_no_cuda.txt").read_text().strip()


@pytest.mark.parametrize(
    ("release", "complaint", "reason"),
    [
        ("11.8", "", "is version 11.8, and 12 or later is needed"),
        (
            "12.0",
            f"In file included from cuda_runtime.h:83\n{NEWER_GCC}",
            "cannot compile: unsupported GNU version! "
            "gcc versions later than 12 are not supported!",
        ),
        ("13.0", "/usr/bin/ld: cannot find -lcudadevrt", "cannot compile: cannot find -lcudadevrt"),
        ("13.0", "sh: cicc: not found", "cannot compile: sh: cicc: not found"),
    ],
)
def test_an_nvcc_that_cannot_serve_is_left_out(tmp_path, release, complaint, reason):
    nvcc = tmp_path / "bin/nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "Cuda compilation tools, release {release}, V" '
        f'&& exit\necho "{complaint}" >&2\nexit 1\n'
    )
    nvcc.chmod(0o755)
    assert reason_after_configuring(tmp_path, CUDA_HOME=str(tmp_path)) == f"{nvcc} {reason}"


def test_a_named_nvcc_that_does_not_exist_is_left_out(tmp_path):
    reason = reason_after_configuring(tmp_path, CUDACXX=str(tmp_path / "nvcc"))
    assert reason.lower() == f"{tmp_path}/nvcc cannot compile: no such file or directory".lower()


def test_the_engine_can_be_turned_off(tmp_path):
    assert "ARMCUDA_CUDA=OFF" in reason_after_configuring(tmp_path, "-DARMCUDA_CUDA=OFF")
