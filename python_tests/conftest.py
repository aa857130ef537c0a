"""Runs the whole suite on several cores. Named files, and `pytest -n0`, run in one process."""

import os

import pytest

import armcuda.ffmpeg  # noqa: F401 (it quietens SVT-AV1, which a test may start by itself)

MOST_WORKERS = 4  # each holds torch, and its tests start threads and programs of their own


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    is_whole_suite = config.args_source == pytest.Config.ArgsSource.TESTPATHS
    is_unset = config.getoption("numprocesses", "no xdist") is None
    if is_whole_suite and is_unset and not hasattr(config, "workerinput"):
        config.option.numprocesses = "auto"
        config.option.maxprocesses = MOST_WORKERS
        config.option.dist = "loadfile"
        # Threads that spin while they wait would take the cores from the other workers.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
