"""Builds the CUDA engine in this checkout, tests it, sanitizes it, times it, and writes a report.

It needs a GPU, the CUDA toolkit, and the package's dependencies with its `test` extra, but no
network and no files beyond the checkout. It ends within 10 minutes, or 30 where TensorRT is
installed, and fails if any step fails or any parity test skips. The report says what stood in for
each folder that is missing.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from gpu_kernels import find_tool

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared"
TOTAL_SECONDS = 1780 if find_spec("tensorrt") else 580  # TensorRT tunes each network as it builds
BUILD_SECONDS, CHECK_SECONDS = 180, 180
PARITY_FILES = [
    f"python_tests/cuda/test_cuda_{name}.py"
    for name in ("networks", "operations", "images", "guards", "scratch", "streams")
]
SANITIZERS = ("memcheck", "racecheck", "synccheck")
# Every kernel, on inputs small enough for the sanitizer.
SANITIZED = (
    "narrow_backbones or any_size or dials_route or windows or every_scale or test_span"
    " or (every_type_and and uint8)"
)


class Step(NamedTuple):
    name: str
    failure: str | None
    output: str
    seconds: float


def run(name: str, command: list[str | Path], seconds: float, **variables: str) -> Step:
    start = time.monotonic()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        **variables,
    }
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # so that a timeout also ends the compilers that it started
    ) as process:
        try:
            output = process.communicate(timeout=max(seconds, 1))[0]
            failure = f"exit status {process.returncode}" if process.returncode else None
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, failure = process.communicate()[0], f"stopped after {seconds:.0f} s"
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    print(f"{name}: {failure or 'done'}", file=sys.stderr)
    return Step(name, failure, output, time.monotonic() - start)


def run_tests(name: str, selection: str, wrapper: list[str], **variables: str) -> Step:
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.xml")
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={results}"]
        pytest = [sys.executable, "-m", "pytest", *PARITY_FILES, *options, "-k", selection]
        step = run(name, [*wrapper, *pytest], CHECK_SECONDS, OMP_NUM_THREADS="4", **variables)
        if step.failure:
            return step
        skipped = len(ElementTree.parse(results).findall(".//skipped"))
    return step._replace(failure=f"{skipped} tests skipped") if skipped else step


def sanitize(tool: str) -> Step:
    name, sanitizer = f"compute-sanitizer {tool}", find_tool("compute-sanitizer")
    if sanitizer is None:
        return Step(name, "not found on PATH or in CUDA_HOME", "", 0)
    wrapper = [sanitizer, "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    # Without torch's cache each tensor is its own allocation, whose ends memcheck can see.
    selection = f"not emulator and ({SANITIZED})"
    return run_tests(name, selection, wrapper, PYTORCH_NO_CUDA_MEMORY_CACHING="1")


def check_parity(checkpoints: Path, models: Path) -> Step:
    """Leaves out the tests of other people's files where those are not at hand."""
    folders = {"authors_folder": checkpoints, "models_folder": models}
    missing = [fixture for fixture, folder in folders.items() if not folder.is_dir()]
    selection = " and ".join(f"not {fixture}" for fixture in ("emulator", *missing))
    variables = {"ARMCUDA_AUTHORS_DIR": str(checkpoints), "ARMCUDA_MODELS_DIR": str(models)}
    step = run_tests("Parity tests", selection, [], **variables)
    notes = "".join(f"Left out: the tests that need {folders[fixture]}\n" for fixture in missing)
    return step._replace(output=step.output + notes)


def all_steps(checkpoints: Path, models: Path, photos: Path) -> list[Step]:
    deadline = time.monotonic() + TOTAL_SECONDS
    query = "import torch; print('%d%d' % torch.cuda.get_device_capability())"
    device = run("Device", [sys.executable, "-W", "ignore", "-c", query], 60)
    if device.failure:
        return [device._replace(failure="torch finds no CUDA device")]
    architecture = device.output.split()[-1]
    build_command = [sys.executable, "setup.py", "build_ext", "--inplace"]
    build = run("Build", build_command, BUILD_SECONDS, CUDAARCHS=f"{architecture}-real")
    if build.failure:
        return [device, build]
    with ThreadPoolExecutor() as pool:
        parity = pool.submit(check_parity, checkpoints, models)
        checks = [*pool.map(sanitize, SANITIZERS), parity.result()]
    listing = [sys.executable, "benchmarks/gpu_kernels.py", f"--architecture=sm_{architecture}"]
    kernels = run("Kernels", listing, 30)
    timing = [sys.executable, "-W", "ignore", "benchmarks/gpu_timing.py"]
    timing += [f"--checkpoints={checkpoints}", f"--models={models}", f"--photos={photos}"]
    return [device, build, *checks, kernels, run("Timing", timing, deadline - time.monotonic())]


def report(steps: list[Step]) -> str:
    lines = ["# armcuda on a GPU", "", "| Step | Result | Seconds |", "|---|---|---|"]
    for step in steps:
        result = f"FAILED: {step.failure}" if step.failure else "passed"
        lines.append(f"| {step.name} | {result} | {step.seconds:.0f} |")
    for step in reversed(steps):
        lines += ["", f"## {step.name}", ""]
        if step.name in ("Kernels", "Timing"):
            lines.append(step.output.strip())
        else:
            lines += [
                f"    {line}" for line in step.output.splitlines()[-60 if step.failure else -3 :]
            ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--checkpoints", type=Path, default=DATA / "arm-net", help="the ARM authors' .pth files"
    )
    parser.add_argument("--models", type=Path, default=DATA / "models", help="community models")
    parser.add_argument(
        "--photos", type=Path, default=DATA / "images/test/photos", help="a folder of photographs"
    )
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build" / "gpu-report.md")
    options = parser.parse_args()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    steps = all_steps(
        options.checkpoints.resolve(), options.models.resolve(), options.photos.resolve()
    )
    options.output.write_text(text := report(steps))
    print(f"{text}\nWritten to {options.output}")
    sys.exit(any(step.failure for step in steps))


if __name__ == "__main__":
    main()
