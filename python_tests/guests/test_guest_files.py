"""ONNX and ncnn files that our kernels cannot run."""

import multiprocessing
import pickle
import sys

import numpy as np
import onnx
import pytest
import torch
from agreement import run_ncnn
from guest_networks import Enlarger, Function, export, picture, whole
from onnx import helper
from PIL import Image
from support import largest_difference, psnr, shared, staircase_tables
from test_ncnn_files import write_ncnn

from armcuda import Upscaler, extras, progress
from armcuda.cli.main import main
from armcuda.models.catalogue import model_files, open_model
from armcuda.models.container import read_container, write_container
from armcuda.models.description import describe_file
from armcuda.models.guests import ncnn_network, onnx_network

PIXELS = picture(75, 110)


@pytest.fixture(scope="module")
def onnx_file(tmp_path_factory):
    return export(Enlarger(pools=True), tmp_path_factory.mktemp("onnx") / "4x_named_wrongly.onnx")


@pytest.fixture(scope="module")
def ncnn_file(tmp_path_factory):
    """Like Real-CUGAN's x4: strided, without padding, and only a correction."""
    path = tmp_path_factory.mktemp("ncnn") / "model.param"
    layers = [
        "Convolution 1 1 in a 0=4 1=2 3=2 6=48",
        "Convolution 1 1 a b 0=4 1=3 6=144",
        "Deconvolution 1 1 b out 0=3 1=4 3=4 6=192",
    ]
    write_ncnn(path, layers, [-48, -144, -192])
    return path


def test_onnx_agrees_with_torch(onnx_file):
    upscaler = Upscaler(onnx_file)
    assert largest_difference(upscaler(PIXELS), whole(Enlarger(pools=True), PIXELS)) < 1e-5
    assert upscaler.runner.describe().endswith("x2 (convolutional network on ONNX Runtime)")
    assert upscaler.model.multiply_adds(1) == 9 * (3 * 4 + 4 * 12)


@pytest.mark.parametrize(("side", "scale"), [((48, 64), 3), ((12, 12), 3)])
def test_onnx_of_a_fixed_size_with_a_border(tmp_path, side, scale):
    """12 pixels become 24, as they also would at x2 without a border."""
    network = Enlarger(scale, border=True)
    path = export(network, tmp_path / "model.onnx", (1, 3, *side), axes=())
    assert largest_difference(Upscaler(path)(PIXELS), whole(network, PIXELS, 2)) < 1e-5


def test_onnx_of_bytes_with_channels_last(tmp_path):
    network = Enlarger()

    def in_bytes(image):
        result = network(image.float().permute(0, 3, 1, 2) / 255)
        return (result * 255).round().to(torch.uint8).permute(0, 2, 3, 1)

    path = export(Function(in_bytes), tmp_path / "m.onnx", (1, 8, 8, 3), (1, 2), torch.uint8)
    assert largest_difference(Upscaler(path)(PIXELS), whole(network, PIXELS)) < 1.5 / 255


def test_ncnn_agrees_with_ncnn_on_the_whole_picture(ncnn_file, small_tiles, monkeypatch):
    monkeypatch.setattr(ncnn_network, "WORK_BETWEEN_REPORTS", 0)
    upscaler, shares = Upscaler(ncnn_file), []
    padded = np.pad(PIXELS, [(2, 3), (2, 2), (0, 0)], "reflect").transpose(2, 0, 1)
    correction = run_ncnn(ncnn_file, padded[None])[0].transpose(1, 2, 0)[:150]
    assert np.abs(correction).max() > 1e-3
    expected = PIXELS.repeat(2, 0).repeat(2, 1) + correction
    assert largest_difference(upscaler(PIXELS), expected) < 1e-5
    with progress.observed(shares.append):
        upscaler(PIXELS[:9, :9])
    assert len({*shares}) >= 3


def test_an_ncnn_guest_on_vulkan(ncnn_file, vulkan):
    model = open_model(ncnn_file)
    assert psnr(Upscaler(model, device=vulkan)(PIXELS), Upscaler(model)(PIXELS), 1) > 60


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_starts_its_own_session(onnx_file):
    upscaler, context = Upscaler(onnx_file, threads=2), multiprocessing.get_context("fork")
    expected = upscaler(PIXELS)
    worker = context.Process(target=lambda: sys.exit(int((upscaler(PIXELS) != expected).any())))
    worker.daemon = True
    worker.start()
    worker.join(120)
    assert worker.exitcode == 0


def test_an_onnx_run_can_be_stopped(onnx_file, monkeypatch):
    """Only `terminate` can end this run, so the test does not depend on time."""

    class Endless:
        def run(self, _outputs, _inputs, options):
            while not options.terminate:
                pass

    def stop(_share):
        raise InterruptedError

    monkeypatch.setattr(onnx_network, "REPORT_SECONDS", 0)
    with progress.observed(stop), pytest.raises(InterruptedError):
        onnx_network._run(Endless(), "", {})


@pytest.mark.parametrize("file", ["onnx_file", "ncnn_file"])
def test_a_calibrated_guest_is_one_file_that_opens_again(request, tmp_path, file):
    model = open_model(request.getfixturevalue(file))
    calibrated, path = model.with_tables(staircase_tables(2)), tmp_path / "saved.safetensors"
    calibrated.save(path)
    upscaler = pickle.loads(pickle.dumps(Upscaler(path)))
    assert upscaler.model.digest == calibrated.digest != model.digest
    assert np.array_equal(upscaler(PIXELS, 4), Upscaler(calibrated)(PIXELS, 4))
    assert describe_file(path).startswith("calibrated; runs on")


def with_external_tensor(model):
    """Within a branch within a function, where a look at the graph's own tensors finds nothing."""
    tensor = helper.make_tensor("t", onnx.TensorProto.FLOAT, [1], [0])
    tensor.external_data.add(key="location", value="secret.bin")
    branch = helper.make_graph([], "branch", [], [], [tensor])
    node = helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)
    model.functions.append(helper.make_function("mine", "F", ["x"], ["y"], [node], []))


def with_vendor_operation(model):
    node = helper.make_node("EPContext", [], ["y"], domain="com.microsoft", ep_cache_context="a")
    model.graph.node.append(node)


def with_mask(model):
    model.graph.input.append(helper.make_tensor_value_info("mask", onnx.TensorProto.FLOAT, None))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (with_external_tensor, "weights in another file"),
        (with_vendor_operation, "EPContext is no standard"),
        (with_mask, "takes input, mask"),
    ],
)
def test_onnx_refusals_hold_inside_our_own_files_too(onnx_file, tmp_path, change, complaint):
    change(model := onnx.load(onnx_file))
    (changed := tmp_path / "changed.onnx").write_bytes(model.SerializeToString())
    open_model(onnx_file).save(ours := tmp_path / "ours.safetensors")
    contents = {"guest/data": np.fromfile(changed, np.uint8)}
    write_container(ours, "model", contents, read_container(ours, "model")[1])
    for path in (changed, ours):
        with pytest.raises(ValueError, match=f"{path.name} is refused: .*{complaint}"):
            open_model(path)


@pytest.mark.parametrize(
    ("layer", "sizes", "complaint"),
    [
        ("Convolution 1 1 in out 0=3 1=2 3=2 6=36", [-8], "does not fit"),
        ("Nonesuch 1 1 in out", [], "Nonesuch"),
        ("Convolution 1 1 in out 0=3 1=2 3=2 6=48", [-48], "4 channels"),
    ],
)
def test_a_damaged_ncnn_guest_gives_one_line(tmp_path, capfd, layer, sizes, complaint):
    write_ncnn(path := tmp_path / "model.param", [layer, "Mish 1 1 out end"], sizes)
    with pytest.raises(ValueError, match=f"^{path} .*{complaint}"):
        open_model(path)
    assert capfd.readouterr().err == ""


def test_without_the_extra_one_line_names_it(onnx_file, monkeypatch, capsys):
    monkeypatch.setitem(extras.EXTRAS, "onnx", ("no_such_package",))
    assert main(["info", str(onnx_file)]) == 1
    out, error = capsys.readouterr()
    assert "runs on ONNX Runtime (needs the onnx extra)" in out
    assert error.count("\n") == 1 and 'pip install ".[onnx]"' in error and "ReduceMean" in error


def test_the_commands(onnx_file, ncnn_file, tmp_path, capsys):
    levels = (PIXELS * 255).astype(np.uint8)
    Image.fromarray(levels).save(source := tmp_path / "in.png")
    target = tmp_path / "out.png"
    assert main(["upscale", str(source), "-o", str(target), "--model", str(onnx_file)]) == 0
    assert np.array_equal(Image.open(target), Upscaler(onnx_file)(levels))
    assert "convolutional network on ONNX Runtime" in "".join(capsys.readouterr())
    assert main(["info", str(onnx_file)]) == 0
    facts = dict(
        map(str.strip, line.split(":", 1)) for line in capsys.readouterr().out.splitlines()
    )
    assert facts["Scale"] == "x2" and facts["Work"].startswith("about 540 multiply-adds")
    assert facts["Runtime"].startswith("ONNX Runtime, as it has the operations")
    assert model_files(ncnn_file.parent) == [ncnn_file]


@pytest.mark.parametrize(
    ("name", "scale", "border"),
    [
        ("waifu2x_upconv7_anime_x2", 2, 7),
        ("waifu2x-cunet-noise0-x2", 2, 18),
        ("realcugan-se-up2x-no-denoise", 2, 18),
        ("realcugan-se-up4x-conservative", 4, 19),
    ],
)
def test_waifu2x_and_cugan(name, scale, border):
    from skimage import data

    path, levels = shared("models", f"{name}.param"), data.astronaut()[90:121, 190:235]
    result = Upscaler(path)(levels)
    padded = np.pad(levels / np.float32(255), [(border, border + 1)] * 2 + [(0, 0)], "reflect")
    expected = 255 * run_ncnn(path, padded.transpose(2, 0, 1)[None])[0].transpose(1, 2, 0)
    expected = expected[: 31 * scale, : 45 * scale]
    expected += (scale == 4) * levels.repeat(scale, 0).repeat(scale, 1)
    assert psnr(result, expected.clip(0, 255)) > 55
    assert psnr(result.reshape(31, scale, 45, scale, 3).mean((1, 3)), levels) > 28
