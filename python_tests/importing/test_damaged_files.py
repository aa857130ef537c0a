"""A damaged file of any format gives one line, or a model that runs. It never takes much memory."""

import random
import re
import tracemalloc
import zipfile

import pytest
import safetensors.torch
import torch
from support import patchy_image
from test_ncnn_files import BETWEEN, write_between
from test_onnx_files import Assorted, export
from torch_families import Compact, Esrgan

from armcuda import Upscaler
from armcuda.models.catalogue import open_model

pytestmark = pytest.mark.filterwarnings("ignore")
TRIES = 150
MOST_BYTES = 2**25


def state():
    torch.manual_seed(0)
    return Compact(width=1, depth=0).state_dict()


def ncnn_network(path):
    cases = ("weighted sum", "Deconvolution", "constants", "channels", "Padding 2", "Interp 3")
    layers, arrays = [], []
    for n, case in enumerate(cases):
        ends = {"a": f"link{n}" if n else "a", "b": "b" if case == cases[-1] else f"link{n + 1}"}
        for words in (line.split() for line in BETWEEN[case][0]):
            layers.append(" ".join(ends.get(word, word) for word in words))
        arrays += BETWEEN[case][1]
    write_between(path.with_suffix(".param"), layers, arrays)


def tiny_esrgan(path):
    export(Esrgan(steps=1, fold=2, blocks=0).eval(), path)


WRITERS = {
    "zipped.pth": lambda path: torch.save(state(), path),
    "pickle.pth": lambda path: torch.save({"params": state()}, path),
    "old.pth": lambda path: torch.save(state(), path, _use_new_zipfile_serialization=False),
    "model.safetensors": lambda path: safetensors.torch.save_file(state(), path),
    "assorted.onnx": lambda path: export(Assorted().eval(), path),
    "unshuffling.onnx": tiny_esrgan,
    "model.param": ncnn_network,
    "model.bin": ncnn_network,
}


def damaged(data, rng):
    at, to = rng.randrange(len(data)), rng.randrange(len(data))
    number = rng.choice([*re.finditer(rb"\d+", data)] or [re.match(b"", data)])
    extreme = rng.choice([b"0", b"-1", b"1", b"2", b"7", b"4096", b"2147483647", b"9" * 30, b"nan"])
    return rng.choice(
        [
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(3)]) + data[at + 1 :],
            data[:at] + rng.choice([b"\xff", b"\0", b"\x7f"]) * 4 + data[at + 4 :],
            data[:at] + data[to : to + 8] + data[at + 8 :],
            data[: number.start()] + extreme + data[number.end() :],
            data[:at] + data[at + rng.choice([1, 8, len(data)]) :],
        ]
    )


def damage_the_pickle(path, rng):
    """Within a sound archive, whose checksums would catch nearly all of it."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, damaged(data, rng) if name.endswith(".pkl") else data)


@pytest.mark.parametrize("name", WRITERS)
def test_damage_gives_one_line_or_a_model_that_runs(tmp_path, name):
    path, refusals, pixels = tmp_path / name, 0, patchy_image(5, 7)
    WRITERS[name](path)
    sound = path.read_bytes()
    Upscaler(path)(pixels)
    for seed in range(TRIES):
        rng = random.Random(seed)
        path.write_bytes(sound if name == "pickle.pth" else damaged(sound, rng))
        if name == "pickle.pth":
            damage_the_pickle(path, rng)
        tracemalloc.start()
        try:
            model = open_model(path, backend="native")
        except ValueError as error:
            assert str(error).startswith(str(tmp_path)) and str(error).isprintable(), seed
            refusals += 1
            continue
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < MOST_BYTES, seed
        assert Upscaler(model, precision="fp32")(pixels).shape[0] == 5 * model.scale
    assert refusals > TRIES / 10
