"""ncnn's files, against ncnn itself."""

import numpy as np
import pytest
from agreement import run_ncnn
from torch_families import assert_runs_as, noise

from armcuda.models.catalogue import open_model

FIRST = "Convolution 1 1 in a 0=12 1=3 4=1 5=1 6=324"
LAST = "Convolution 1 1 b out 0=3 1=3 4=1 5=1 6=324"
SPLIT = "Split 1 2 a a1 a2"
# Each goes from `a` to `b`, with the sizes of its arrays. A negative size is that of a tagged one.
BETWEEN = {
    "ReLU": (["ReLU 1 1 a b"], []),
    "leaky ReLU": (["ReLU 1 1 a b 0=2.000000e-01"], []),
    "PReLU": (["PReLU 1 1 a b 0=12"], [12]),
    "smooth": (["Swish 1 1 a c", "TanH 1 1 c d", "Sigmoid 1 1 d b"], []),
    "Clip": (["Clip 1 1 a b 0=0.3 1=0.6"], []),
    "Scale": (["Scale 1 1 a b 0=12 1=1"], [12, 12]),
    "BatchNorm": (["BatchNorm 1 1 a b 0=12 1=0.01"], [12] * 4),
    "idle": (["Noop 1 1 a c", "Dropout 1 1 c b 0=0.5"], []),
    **{
        f"scalar {code}": ([f"BinaryOp 1 1 a b 0={code} 1=1 2=0.6"], [])
        for code in (0, 1, 2, 3, 4, 5, 7)
    },
    "constants": (["MemoryData 0 1 c 0=1 1=1 2=12", "BinaryOp 2 1 c a b 0=1"], [12]),
    "flat constants": (["MemoryData 0 1 c 0=12", "BinaryOp 2 1 a c b 0=2"], [12]),
    "weighted sum": ([SPLIT, "TanH 1 1 a1 c", "Eltwise 2 1 c a2 b 0=1 -23301=2,0.2,1.0"], []),
    "new arrays": ([SPLIT, "TanH 1 1 a1 c", "Eltwise 2 1 c a2 b 0=1 1=0.2,1.0"], []),
    "product": ([SPLIT, "Eltwise 2 1 a1 a2 b 0=0"], []),
    "channels": (["Slice 1 3 a c d e -23300=3,2,-233,-233", "Concat 3 1 e c d b"], []),
    **{f"Interp {mode}": ([f"Interp 1 1 a b 0={mode} 1=2.0 2=2.0"], []) for mode in (1, 2, 3)},
    **{
        f"Padding {mode}": (
            [f"Padding 1 1 a c 0=1 1=1 2=1 3=1 4={mode}", "Convolution 1 1 c b 0=12 1=3 6=1296"],
            [-1296],
        )
        for mode in (0, 1, 2)
    },
    **{
        f"shuffle {mode}": (
            ["Convolution 1 1 a c 0=48 1=1 6=576", f"PixelShuffle 1 1 c b 0=2 1={mode}"],
            [-576],
        )
        for mode in (0, 1)
    },
    **{
        f"fused {fused}": ([f"Convolution 1 1 a b 0=12 1=1 6=144 9={fused}"], [-144])
        for fused in ("1", "2 -23310=1,0.2", "3 -23310=2,0.0,0.2", "4")
    },
    "groups": (["ConvolutionDepthWise 1 1 a b 0=12 1=3 2=2 4=2 6=324 7=4"], [-324]),
    "automatic pads": (["Convolution 1 1 a b 0=12 1=2 11=3 4=-233 6=864"], [-864]),
    "Deconvolution": (["Deconvolution 1 1 a b 0=12 1=4 3=2 4=1 5=1 6=2304"], [-2304, 12]),
    "output pads": (["Deconvolution 1 1 a b 0=12 1=3 3=2 4=1 18=1 6=1296"], [-1296]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.param"


def write_ncnn(path, layers, arrays, storage="fp32"):
    """`layers` lack their names, and read `in`. `arrays` are sizes, negative for kernels."""
    lines = [line.replace(" ", f" n{n} ", 1) for n, line in enumerate(["Input 0 1 in", *layers])]
    blobs = sum(int(line.split()[3]) for line in lines)
    path.write_text("\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]))
    rng, data = np.random.default_rng(0), b""
    for size in arrays:
        if size > 0:
            data += rng.uniform(0.4, 0.6, size).astype("<f4").tobytes()
            continue
        kernels = rng.normal(0, 0.04, max(-size, 256)).astype("<f4")
        data += {
            "fp32": bytes(4) + kernels[:-size].tobytes(),
            "fp16": b"\x47\x6b\x30\x01" + kernels[:-size].astype("<f2").tobytes(),
            "table": b"\x01\0\0\0" + kernels[:256].tobytes() + rng.bytes(-size),
        }[storage]
        data += bytes(-len(data) % 4)
    path.with_suffix(".bin").write_bytes(data)


def write_between(path, layers, arrays=(), storage="fp32"):
    write_ncnn(path, [FIRST, *layers, LAST], [-324, 12, *arrays, -324, 3], storage)


@pytest.mark.parametrize("case", BETWEEN)
def test_layers_agree_with_ncnn(path, case):
    write_between(path, *BETWEEN[case])
    assert_runs_as(path, run_ncnn(path, noise()), noise())


@pytest.mark.parametrize("storage", ["fp16", "table"])
def test_small_weights(path, storage):
    write_ncnn(path, ["Convolution 1 1 in out 0=1 1=3 4=1 5=1 6=9"], [-9, 1], storage)
    assert_runs_as(path, run_ncnn(path, noise(1)), noise(1))


@pytest.mark.parametrize("mode", [0, 1])
def test_an_unshuffled_input(path, mode):
    layers = [
        f"Reorg 1 1 in a 0=2 1={mode}",
        "Convolution 1 1 a b 0=12 1=3 4=1 5=1 6=1296",
        "PixelShuffle 1 1 b out 0=2",
    ]
    write_ncnn(path, layers, [-1296, 12])
    assert_runs_as(path, run_ncnn(path, noise()), noise())


@pytest.mark.parametrize(("mode", "factor"), [(3, 0.5), (3, 0.75), (3, 0.25), (2, 0.5), (2, 0.75)])
def test_a_result_that_is_reduced_at_the_end(path, mode, factor):
    layers = [
        "Split 1 2 in a b",
        "Convolution 1 1 a c 0=48 1=3 4=1 6=1296",
        "PixelShuffle 1 1 c d 0=4",
        "Interp 1 1 b e 0=1 1=4.0 2=4.0",
        "BinaryOp 2 1 d e f",
        f"Interp 1 1 f out 0={mode} 1={factor} 2={factor}",
    ]
    write_ncnn(path, layers, [-1296])
    assert_runs_as(path, run_ncnn(path, noise()), noise())


def test_either_file_opens_it_however_an_editor_saved_the_text(path):
    write_between(path, *BETWEEN["PReLU"])
    expected, text = run_ncnn(path, noise()), path.read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(
            (text.replace("\n", " \r\n").replace(" 0=", "\t0=") + "\n").encode(encoding)
        )
        assert_runs_as(path.with_suffix(".bin"), expected, noise())


@pytest.mark.parametrize(
    ("layer", "complaint"),
    [
        ("Pooling 1 1 a b", "lacks: the operation Pooling"),
        ("Bad\x1b[2J 1 1 a b", "lacks: the operation Bad .2J"),
        ("Convolution 1 1 a b 0=12 1=1 3=2 6=144", "stride 2"),
        ("Convolution 1 1 a b 0=12 1=1 6=144 8=2", "int8"),
        ("Convolution 1 1 a b 0=12 1=1 6=144 9=5", "Mish"),
        ("Convolution 1 1 a b 0=12 1=1 6=144 18=1.0", "Convolution with the setting 18=1.0"),
        ("Interp 1 1 a b 0=2 1=2.0 2=2.0 6=1", "aligned corners"),
        ("Interp 1 1 a b 0=3 1=0.5 2=0.5", "bicubic resize by 0.5 x 0.5"),
        ("Convolution 1 1 a b 0=12 1=1 6=1440000000000", "fewer weights"),
        ("ReLU 1 1 a b", "more weights"),
    ],
)
def test_refusals_say_why(path, layer, complaint):
    write_between(path, [layer], [-144])
    with pytest.raises(ValueError, match=complaint):
        open_model(path, backend="native")


def test_missing_weights_are_named(path):
    write_between(path, *BETWEEN["ReLU"])
    path.with_suffix(".bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"beside it, in model\.bin"):
        open_model(path)
