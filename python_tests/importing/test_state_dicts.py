"""`.pth` and `.safetensors` files of the three families, against plain torch."""

import argparse
import io
import pickle
import subprocess
import sys
import zipfile

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch_families import (
    Compact,
    Esrgan,
    Fused,
    Span,
    assert_runs_as,
    assert_runs_as_module,
    lively,
    noise,
)

from armcuda.models.catalogue import open_model
from armcuda.models.importing.pickles import read_pickle
from armcuda.models.importing.recognising import ESRGAN_CONTEXT

# Random weights do not enlarge a picture.
pytestmark = pytest.mark.filterwarnings("ignore:.*does not enlarge a test picture")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "4x_Anything.pth"


@pytest.mark.parametrize(("scale", "channels"), [(1, 3), (2, 3), (3, 1), (4, 3), (8, 1)])
def test_compact(path, scale, channels):
    network = lively(Compact(scale, channels), channels)
    torch.save({"params": network.state_dict()}, path)
    assert_runs_as_module(path, network, channels)


@pytest.mark.parametrize(
    "options",
    [{}, {"norm": False, "scale": 1}, {"layer": Fused, "scale": 4}, {"norm": False, "channels": 1}],
)
def test_span(path, options):
    channels = options.get("channels", 3)
    network = lively(Span(**options), channels)
    torch.save(network.state_dict(), path)
    assert_runs_as_module(path, network, channels)
    assert len(open_model(path).programs()[0].instructions) <= 23


@pytest.mark.parametrize(
    ("naming", "options"),
    [
        *(("old", {"steps": steps}) for steps in range(4)),
        ("old", {"plus": True}),
        ("old", {"shuffles": True}),
        ("old", {"channels": 1}),
        ("bsrgan", {}),
        ("bsrgan", {"steps": 1}),
        ("real", {}),
        ("real", {"fold": 2}),
        ("real", {"fold": 4, "channels": 1}),
        ("real", {"steps": 3}),
    ],
)
def test_esrgan(path, naming, options):
    channels = options.get("channels", 3)
    network = lively(Esrgan(**options), channels)
    torch.save(network.named_as(naming), path)
    assert_runs_as_module(path, network, channels)


def test_an_unshuffling_esrgan_takes_odd_sizes(path):
    network, image = lively(Esrgan(fold=2)), noise(3, 9, 11)
    torch.save(network.state_dict(), path)
    padded = F.pad(torch.tensor(image), (0, 1, 0, 1), "reflect")
    assert_runs_as(path, network(padded).detach()[..., :18, :22], image)


def test_only_esrgan_gets_less_context_than_it_reads(path):
    for network, context in ((Esrgan(blocks=4), ESRGAN_CONTEXT), (Compact(depth=60), 62)):
        torch.save(network.state_dict(), path)
        assert open_model(path).context == context


def prefixed(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


def in_one_storage(state):
    parts = torch.cat([tensor.flatten() for tensor in state.values()])
    parts = parts.split([tensor.numel() for tensor in state.values()])
    return {key: part.view_as(state[key]) for key, part in zip(state, parts, strict=True)}


WAYS_TO_SAVE = {
    "averaged weights first": lambda s: {"params": Compact().state_dict(), "params_ema": s},
    "a checkpoint": lambda s: {"epoch": 3, "state_dict": s, "optimizer": {"state": {0: s}}},
    "any one wrapper": lambda s: {"netG": s, "iteration": 5},
    "parallel and compiled": lambda s: prefixed(s, "_orig_mod.module."),
    "an AveragedModel": lambda s: prefixed(s, "module.") | {"n_averaged": torch.tensor(4)},
    "parameters": lambda s: {key: torch.nn.Parameter(tensor) for key, tensor in s.items()},
    "strided": lambda s: {key: t.mT.contiguous().mT if t.ndim > 1 else t for key, t in s.items()},
    "views": in_one_storage,
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_the_ways_that_trainers_save(path, way, zipped):
    network = lively(Compact())
    torch.save(WAYS_TO_SAVE[way](network.state_dict()), path, _use_new_zipfile_serialization=zipped)
    assert_runs_as_module(path, network)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_number_types_in_both_formats(path, dtype):
    network = lively(Compact()).to(dtype)
    torch.save(network.state_dict(), path, pickle_protocol=4)
    safetensors.torch.save_file(network.state_dict(), path.with_suffix(".safetensors"))
    for file in (path, path.with_suffix(".safetensors")):
        assert_runs_as_module(file, network.float())


def test_python_2_dictionaries_are_read():
    pickled = b"\x80\x02ccollections\nOrderedDict\n](](U\x01aK\x07ee\x85R."
    assert read_pickle(io.BytesIO(pickled), []) == {"a": 7}


def test_neither_format_needs_torch(path):
    old = path.with_name("old.pth")
    torch.save(Compact().state_dict(), path)
    torch.save(Compact().state_dict(), old, _use_new_zipfile_serialization=False)
    program = (
        "import sys; sys.modules['torch'] = None; import armcuda, numpy\n"
        "for path in sys.argv[1:]: print(armcuda.Upscaler(path)(numpy.eye(3, dtype='u1')).shape)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path, old], text=True)
    assert printed.split("\n") == ["(6, 6)", "(6, 6)", ""]


def without(state, *dropped):
    return {key: tensor for key, tensor in state.items() if key not in dropped}


REFUSED = {
    "Compact, SPAN, ESRGAN": lambda: {"layers.0.attn.qkv.weight": torch.ones(3, 3)},
    "holds no tensors": lambda: [torch.ones(3)],
    "Compact without PReLU": lambda: without(Compact().state_dict(), "body.1.weight"),
    "input of 4 channels": lambda: Esrgan(channels=4).state_dict(),
    "SPAN that has the tensor gamma": lambda: Span().state_dict() | {"gamma": torch.ones(1)},
    "lacks the tensor conv_body.weight": lambda: without(Esrgan().state_dict(), "conv_body.weight"),
    "not finite": lambda: Compact().state_dict() | {"body.1.weight": torch.full([6], torch.nan)},
    "torch_families.Compact. Objects other than tensors are never unpickled": Compact,
    "argparse.Namespace": lambda: {"params": Compact().state_dict(), "": argparse.Namespace()},
    "exceeds its storage": lambda: (
        Compact().state_dict() | {"body.0.weight": torch.ones(1).expand(2**20, 3, 2**10, 2**10)}
    ),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_refusals_say_why(path, complaint):
    torch.save(REFUSED[complaint](), path)
    with pytest.raises(ValueError, match=f"^{path} .*{complaint}"):
        open_model(path, backend="native")


@pytest.mark.parametrize(
    ("content", "what"),
    [(b"version https://git-lfs.github.com/spec/v1\n", "LFS"), (b"\n<!DOCTYPE html>", "web page")],
)
def test_a_failed_download_is_named(path, content, what):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=what):
        open_model(path)


def doubled_key(times):
    """A dictionary whose key is a tuple of two copies of a tuple of two copies..."""
    return b"\x80\x02})" + b"q\x00h\x00\x86" * times + b"Ns."


@pytest.mark.parametrize(
    "pickled",
    [
        b"\x80\x02}r\xff\xff\xff\x7f.",  # a memo with two billion places
        b"\x80\x04\x8e" + (2**40).to_bytes(8, "little"),  # a terabyte of bytes
        doubled_key(200),
        pickle.dumps(bytes(2**24)),
    ],
    ids=["memo", "length", "key", "inflation"],
)
def test_a_small_pickle_takes_little(path, pickled):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", pickled)
    with pytest.raises(ValueError, match=path.name):
        open_model(path)
