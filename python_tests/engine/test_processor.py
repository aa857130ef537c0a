"""The kernels and the number of threads that are chosen, against what the system reports."""

import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from numpy._core._multiarray_umath import __cpu_features__ as NUMPY_FEATURES

from armcuda import _cpu, native

AVX2 = {"avx2", "fma"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
X86 = {
    "avx512-vnni": AVX512 | {"avx512vnni"},
    "avx512": AVX512,
    "avx-vnni": AVX2 | {"avxvnni"},
    "avx2": AVX2,
    "sse2": set(),
}
ARM = {"neon-dot": {"asimddp"}, "neon": set()}
NEEDS = X86 if platform.machine().lower() in ("x86_64", "amd64") else ARM


def sets_with(features):
    return [name for name, needed in NEEDS.items() if needed <= features]


def test_the_instruction_sets_are_those_that_numpy_finds():
    features = {name.lower().replace("fma3", "fma") for name, has in NUMPY_FEATURES.items() if has}
    # numpy does not look for AVX-VNNI.
    assert [name for name in _cpu.instruction_sets() if name != "avx-vnni"] == sets_with(features)


def test_the_instruction_sets_are_those_that_the_system_reports():
    usable = _cpu.instruction_sets()
    if sys.platform == "linux":
        assert usable == sets_with(set(Path("/proc/cpuinfo").read_text().replace("_", "").split()))
    elif sys.platform == "win32":
        has = ctypes.windll.kernel32.IsProcessorFeaturePresent
        assert ("avx2" in usable) == bool(has(40))
        assert "avx512" in usable or not has(41)  # Wine 8 never reports it
    else:
        name, key = ("neon-dot", "arm.FEAT_DotProd") if NEEDS is ARM else ("avx2", "avx2_0")
        answer = subprocess.check_output(["sysctl", "-n", f"hw.optional.{key}"])
        assert (name in usable) == bool(int(answer))


def test_the_best_is_chosen_unless_another_is_named(monkeypatch):
    best, *_ = usable = _cpu.instruction_sets()
    for setting, chosen in (("", best), (usable[-1], usable[-1])):
        monkeypatch.setenv("ARMCUDA_ISA", setting)
        assert native.instruction_set() == chosen


@pytest.mark.skipif(sys.platform != "linux", reason="affinity and quotas are Linux's")
@pytest.mark.parametrize(
    ("setting", "files", "threads"),
    [
        ("5", {}, 5),
        ("3,2", {"cpu.max": "100000 100000"}, 3),
        ("0", {}, 64),
        ("", {"cpu.max": "450000 100000\n"}, 5),
        ("", {"cpu.max": "max 100000\n"}, 64),
        ("", {"cpu.max": "9000000 100000\n"}, 64),
        ("", {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ("", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_threads_follow_omp_num_threads_or_the_cores_within_a_quota(
    monkeypatch, tmp_path, setting, files, threads
):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(native, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert native.default_threads() == threads


def test_a_single_threaded_block_overrides_what_is_asked():
    with native.single_threaded():
        assert native.thread_count(7) == native.thread_count(None) == 1
    assert native.thread_count(7) == 7
