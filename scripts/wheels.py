"""Builds a wheel for any system that armcuda supports, on x86-64 Linux, and audits it.

It needs micromamba on PATH. Compilers and auditing tools come from PyPI and conda-forge, and
each target's Python from conda-forge. They are kept in the cache folder for the next build.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
OLDEST_GLIBC = "2.28"
OLDEST_MACOS = PROJECT["tool"]["cibuildwheel"]["macos"]["environment"]["MACOSX_DEPLOYMENT_TARGET"]

CMakeOptions = dict[str, str | Path]


def run(*command: str | Path, env: Mapping[str, str] = {}) -> None:
    subprocess.run(command, env={**os.environ, **env}, check=True)


class Tools:
    """Installs each tool into the cache folder when it is first asked for."""

    def __init__(self, cache: Path) -> None:
        self.cache, self.bin = cache, cache / "venv/bin"
        self.python = self.bin / "python"
        self.packages = cache / "venv/lib/python{}.{}/site-packages".format(*sys.version_info)
        if not self.python.exists():
            run(sys.executable, "-m", "venv", cache / "venv")
        self.pip(*PROJECT["build-system"]["requires"], *PROJECT["dependency-groups"]["wheels"])

    def pip(self, *requirements: str) -> None:
        run(self.python, "-m", "pip", "install", "-qq", *requirements)

    def conda(self, platform: str, *packages: str) -> Path:
        prefix = self.cache / "-".join([platform, *packages]).replace("=", "-")
        if not (complete := prefix / ".complete").exists():
            create = ["micromamba", "create", "--quiet", "--yes", "--override-channels"]
            where = ["--channel", "conda-forge", "--platform", platform, "--prefix", str(prefix)]
            run(*create, *where, *packages, env={"MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"})
            complete.touch()
        return prefix


def zig(target: str, tools: Tools) -> CMakeOptions:
    return {
        "CMAKE_TOOLCHAIN_FILE": ROOT / "csrc/zig.cmake",
        "CMAKE_CXX_COMPILER_LAUNCHER": "",  # zig has a cache of its own
        "ARMCUDA_ZIG": tools.packages / "ziglang/zig",
        "ARMCUDA_ZIG_TARGET": target,
    }


def gcc_and_nvcc(tools: Tools) -> CMakeOptions:
    """nvcc does not work with zig, so this is conda-forge's GCC, with an old glibc to link to."""
    prefix = tools.conda("linux-64", "gxx_impl_linux-64=14", f"sysroot_linux-64={OLDEST_GLIBC}")
    gcc, cuda = prefix / "bin/x86_64-conda-linux-gnu-g++", tools.packages / "nvidia/cu13"
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        specs.unlink()  # it would have the modules search this machine's cache for libraries
    tools.pip(*PROJECT["dependency-groups"]["nvcc"])
    return {
        "CMAKE_CXX_COMPILER": gcc,
        "CMAKE_CUDA_HOST_COMPILER": gcc,
        "CMAKE_CUDA_COMPILER": cuda / "bin/nvcc",
        "CMAKE_CUDA_FLAGS": f"-L{cuda / 'lib'}",
        "CMAKE_MODULE_LINKER_FLAGS": "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL",
    }


def auditwheel(tools: Tools, wheel: Path, folder: Path) -> None:
    run(tools.bin / "auditwheel", "repair", "-w", folder, wheel)


def delvewheel(tools: Tools, wheel: Path, folder: Path) -> None:
    run(tools.bin / "delvewheel", "repair", "-w", folder, wheel)


def delocate(tools: Tools, wheel: Path, folder: Path) -> None:
    """It calls Apple's otool and lipo. LLVM's stand in, but know no option `-m`."""
    llvm = tools.conda("linux-64", "llvm-tools") / "bin"
    without_m = 'for word; do shift; [ "$word" = -m ] || set -- "$@" "$word"; done'
    for name in "otool", "lipo":
        program = shlex.quote(str(llvm / f"llvm-{name}"))
        (tools.bin / name).write_text(f'#!/bin/sh\n{without_m}\nexec {program} "$@"\n')
        (tools.bin / name).chmod(0o755)
    options = ["--require-archs", "arm64", "--require-target-macos-version", OLDEST_MACOS]
    run(tools.bin / "delocate-wheel", *options, "-w", folder, wheel)


@dataclass(frozen=True)
class Target:
    system: str
    processor: str
    conda_platform: str
    platform_tag: str
    module_suffix: str
    compiler: Callable[[Tools], CMakeOptions]
    audit: Callable[[Tools, Path, Path], None]
    engines: tuple[str, ...] = ("_cpu",)


TARGETS = {
    "manylinux_x86_64": Target(
        system="Linux",
        processor="x86_64",
        conda_platform="linux-64",
        platform_tag="linux_x86_64",
        module_suffix=".cpython-{}-x86_64-linux-gnu.so",
        compiler=gcc_and_nvcc,
        audit=auditwheel,
        engines=("_cpu", "_cuda"),
    ),
    "manylinux_aarch64": Target(
        system="Linux",
        processor="aarch64",
        conda_platform="linux-aarch64",
        platform_tag="linux_aarch64",
        module_suffix=".cpython-{}-aarch64-linux-gnu.so",
        compiler=partial(zig, f"aarch64-linux-gnu.{OLDEST_GLIBC}"),
        audit=auditwheel,
    ),
    "win_amd64": Target(
        system="Windows",
        processor="AMD64",
        conda_platform="win-64",
        platform_tag="win_amd64",
        module_suffix=".cp{}-win_amd64.pyd",
        compiler=partial(zig, "x86_64-windows-gnu"),
        audit=delvewheel,
    ),
    "macosx_arm64": Target(
        system="Darwin",
        processor="arm64",
        conda_platform="osx-arm64",
        platform_tag=f"macosx_{OLDEST_MACOS.replace('.', '_')}_arm64",
        module_suffix=".cpython-{}-darwin.so",
        compiler=partial(zig, f"aarch64-macos.{OLDEST_MACOS}"),
        audit=delocate,
    ),
}


def python_files(tools: Tools, target: Target, version: str) -> CMakeOptions:
    """What CMake would otherwise ask of the target's interpreter, which cannot run here."""
    prefix = tools.conda(target.conda_platform, f"python={version}")
    if target.system == "Windows":
        library = prefix / f"libs/python{version.replace('.', '')}.lib"
        return {"Python_INCLUDE_DIR": prefix / "include", "Python_LIBRARY": library}
    return {"Python_INCLUDE_DIR": prefix / f"include/python{version}"}


def build(tools: Tools, target: Target, version: str, folder: Path) -> Path:
    digits = version.replace(".", "")
    suffix = target.module_suffix.format(digits)
    options = target.compiler(tools) | python_files(tools, target, version)
    options |= {"CMAKE_SYSTEM_NAME": target.system, "CMAKE_SYSTEM_PROCESSOR": target.processor}
    cmake_args = shlex.join(f"-D{name}={value}" for name, value in options.items())
    env = {
        "CMAKE_ARGS": f"{os.environ.get('CMAKE_ARGS', '')} {cmake_args}",
        "SETUPTOOLS_EXT_SUFFIX": suffix,
        "_PYTHON_HOST_PLATFORM": f"cross-{target.conda_platform}",  # names its build folders
    }
    manner = ["--wheel", "--no-isolation", "--config-setting=--global-option=--quiet"]
    run(tools.python, "-m", "build", *manner, "--outdir", folder, ROOT, env=env)
    tags = [f"--python-tag=cp{digits}", f"--abi-tag=cp{digits}"]
    tags += [f"--platform-tag={target.platform_tag}"]
    run(tools.python, "-m", "wheel", "tags", "--remove", *tags, *folder.glob("*.whl"))
    [wheel] = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for engine in target.engines:
            if f"armcuda/{engine}{suffix}" not in archive.namelist():
                sys.exit(f"{wheel.name} lacks {engine}: the build's output above says why")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--python", choices=PYTHONS, default="{}.{}".format(*sys.version_info))
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="DIR")
    parser.add_argument("--cache", type=Path, default=ROOT / "build/tools", metavar="DIR")
    arguments = parser.parse_args()
    if shutil.which("micromamba") is None:
        parser.error("micromamba is not on PATH; it fetches the target's Python")

    tools, target = Tools(arguments.cache.resolve()), TARGETS[arguments.target]
    os.environ["PATH"] = f"{tools.bin}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        wheel = build(tools, target, arguments.python, Path(folder))
        target.audit(tools, wheel, arguments.output)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"this step failed: {shlex.join(map(str, error.cmd))}")
