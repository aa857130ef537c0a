"""Runs in processes of their own: killed, distributed, and weighed."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from training.picture_sets import picture_folder, save

from armcuda.training.checkpoint import Checkpoint

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}
NO_CURVES = """
import os, signal, sys
from armcuda.cli.main import main
from armcuda.training import run
from armcuda.training.trainer import Trainer
run.plot_curves = lambda *_: None
"""


def start(script, *words, **variables):
    command = [sys.executable, "-c", script, *map(str, words)]
    return subprocess.Popen(command, env=ONE_THREAD | variables, stdout=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        return [(process.communicate(timeout=300)[0], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.fixture
def train(tmp_path):
    data, valid = picture_folder(tmp_path / "data"), picture_folder(tmp_path / "valid", 1, first=3)
    small = "--steps 12 --save-every 4 --batch 2 --patch 12 --widths 4 8 12 --power 0"
    return "train", data, "--valid", valid, *small.split()


def test_a_killed_run_resumes_to_the_same_bytes(train, tmp_path):
    # Once in the middle of the steps, and once with the next checkpoint written but not in place.
    kill_in_a_step = """
step = Trainer.step
def fatal(trainer):
    if trainer.steps_done == 6:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(trainer)
Trainer.step = fatal
"""
    kill_in_a_save = "os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)\n"

    def attempt(name, prelude=""):
        script = f"{NO_CURVES}{prelude}sys.exit(main())"
        return start(script, *train, "--damage=light", "-o", tmp_path / name)

    (_, unbroken), (_, killed) = finish(attempt("whole"), attempt("broken", kill_in_a_step))
    assert (unbroken, killed) == (0, -signal.SIGKILL)
    assert finish(attempt("broken", kill_in_a_save))[0][1] == -signal.SIGKILL
    assert Checkpoint.load(tmp_path / "broken/checkpoint.safetensors").steps_done == 4
    ((out, status),) = finish(attempt("broken"))
    assert status == 0 and "step 4:" not in out and "step 8:" in out
    whole, broken = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("whole", "broken")
    )
    assert "model.safetensors" in whole and whole == broken


@pytest.mark.parametrize("options", ["", "--teacher plain --backbone plain --reuse 2"])
def test_two_processes_draw_alike_agree_and_resume_without_a_shared_disk(train, tmp_path, options):
    train += tuple(options.split())
    watched = """
import json, zlib
import torch.distributed as dist
step, steps, pause = Trainer.step, [], None
def watched(trainer):
    if trainer.steps_done == pause:
        dist.barrier()
        raise KeyboardInterrupt
    branches = []
    hook = trainer._local_loss.register_forward_pre_hook(lambda _, given: branches.append(given[2]))
    loss = step(trainer)
    hook.remove()
    weights = b"".join(w.tobytes() for w in trainer.supernet.export_weights().values())
    steps.append((branches[0], zlib.crc32(weights), loss))
    return loss
Trainer.step = watched
*words, folder, ports = sys.argv[1:]
statuses = []
for name, pause, port in zip(("whole", "broken", "broken"), (None, 6, None), ports.split()):
    os.environ["MASTER_PORT"] = port
    statuses.append(main([*words, "-o", f"{folder}/{name}"]))
print(json.dumps([statuses, steps]))
"""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]
    ports = " ".join(str(listener.getsockname()[1]) for listener in listeners)
    for listener in listeners:
        listener.close()
    loopback = "lo" if sys.platform == "linux" else "lo0"
    group = {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": loopback}
    ranks = [
        start(NO_CURVES + watched, *train, tmp_path / rank, ports, RANK=rank, **group)
        for rank in "01"
    ]
    reports = [json.loads(out.splitlines()[-1]) for out, _ in finish(*ranks)]
    assert [statuses for statuses, _ in reports] == [[0, 130, 0]] * 2
    first, second = (np.array(steps) for _, steps in reports)
    assert len(first) == 12 + 6 + 8 and set(first[:, 0]) == {1, 2, 3}
    assert np.array_equal(first[:, :2], second[:, :2]), "widths and weights, after every step"
    assert (first[:, 2] != second[:, 2]).all(), "each rank has its own crops"
    for name in ("checkpoint.safetensors", "model.safetensors"):
        assert (tmp_path / "0/whole" / name).read_bytes() == (
            tmp_path / "0/broken" / name
        ).read_bytes()
    assert not list(tmp_path.glob("1/*/*"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_data_set(train, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(600, 800, 3), dtype=np.uint8)
    original = save(tmp_path / "picture.bmp", pixels)
    for name, count in (("few", 3), ("many", 100)):
        (tmp_path / name).mkdir()
        for index in range(count):
            (tmp_path / name / f"{index}.bmp").hardlink_to(original)
    weighed = """
import re
*words, folder = sys.argv[1:]
for name in ("few", "many"):
    assert main(["train", f"{folder}/{name}", *words, "-o", f"{folder}/run-{name}"]) == 0
    print("peak", re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    ((out, status),) = finish(start(NO_CURVES + weighed, *train[2:], "--batch", 16, tmp_path))
    few, many = (int(line.split()[1]) for line in out.splitlines() if line.startswith("peak"))
    assert status == 0 and (many - few) * 1024 < 0.15 * 100 * pixels.nbytes
