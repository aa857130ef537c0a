"""Builds the engines with CMake. Everything else is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent
CMAKE_OUTPUTS = ("_*.so", "_*.pyd", "_no_cuda.txt")


def compiler_options() -> list[str]:
    """Visual Studio cannot compile the kernels' vector extensions, so Windows takes PyPI's zig."""
    if sys.platform != "win32":
        return []
    return [
        f"--toolchain={SOURCE / 'csrc/zig.cmake'}",
        f"-DARMCUDA_ZIG={Path(str(files('ziglang')), 'zig.exe').as_posix()}",
        "-DARMCUDA_ZIG_TARGET=x86_64-windows-gnu",
    ]


def user_options() -> list[str]:
    """CMake takes forward slashes on Windows too, and shlex would drop the backward ones."""
    return shlex.split(os.environ.get("CMAKE_ARGS", "").replace(os.sep, "/"))


class BuildAfresh(build):
    def run(self) -> None:
        """Whatever an earlier build left there would be installed too, even an old CUDA engine."""
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()


class BuildWithCMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        destination = Path(self.get_ext_fullpath(extension.name)).resolve().parent
        configure = [
            "-GNinja",
            "--fresh",  # pip's isolated tools live at a new path in every build
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={destination.as_posix()}",
            f"-DPython_EXECUTABLE={Path(sys.executable).as_posix()}",
            f"-Dpybind11_DIR={Path(pybind11.get_cmake_dir()).as_posix()}",
            *compiler_options(),
            *user_options(),
        ]
        subprocess.run(["cmake", "-S", SOURCE, "-B", self.build_temp, *configure], check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)

    def copy_extensions_to_source(self) -> None:
        for pattern in CMAKE_OUTPUTS:
            for output in Path(self.build_lib, "armcuda").glob(pattern):
                self.copy_file(str(output), "armcuda")


setup(
    ext_modules=[Extension("armcuda._cpu", [])],
    cmdclass={"build": BuildAfresh, "build_ext": BuildWithCMake},
)
