"""A model's widest branch in torch, ONNX Runtime, OpenVINO and ncnn, from bytes to bytes."""

import io
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import ncnn
import numpy as np
import onnx
import onnxruntime
import torch
from harness import Frame, time_in_turns
from peer_program import peer_program
from torch_peer import TorchPeer

from armcuda.data.metrics import psnr
from armcuda.models.model import Model
from armcuda.networks.to_ncnn import INPUT_BLOB, OUTPUT_BLOB, NcnnLayers
from armcuda.networks.to_onnx import OnnxNodes, add_program

os.environ["CI"] = "true"  # or importing OpenVINO reports to its makers
import openvino

Runner = Callable[[], Frame]
LAYOUTS = ("interleaved", "planar")
INT8_PEER = "OpenVINO int8"
LEAST_PSNR = 25  # against fp32: int8 stays above this, and a wrongly built network does not


def best_peers(
    model: Model,
    frame: Frame,
    expected: Frame,
    threads: int,
    names: Sequence[str] | None = None,
    layouts: Sequence[str] = LAYOUTS,
) -> dict[str, Runner]:
    """Each peer with its faster layout of pixels, once it has given the expected picture."""
    best = {}
    for name in USUAL_PEERS if names is None else names:
        own = ["planar"] if name.startswith("ncnn") else layouts
        forms = [_in_layout(name, model, frame, layout == "planar", threads) for layout in own]
        for run in forms:
            if (agreement := psnr(run(), expected)) < LEAST_PSNR:
                raise SystemExit(f"{name} and armcuda agree to only {agreement:.0f} dB")
        times = time_in_turns(dict(enumerate(forms)), rounds=2) if len(forms) > 1 else {0: 0}
        best[name] = forms[min(times, key=times.__getitem__)]
    return best


def openvino_precision() -> str:
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # it would still ask for bf16, and fail
        return "f32"
    return openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()


def _in_layout(name: str, model: Model, frame: Frame, planar: bool, threads: int) -> Runner:
    """A planar peer is spared both conversions: it gives an `(H, W, 3)` view."""
    pixels = np.array(frame.transpose(2, 0, 1) if planar else frame, order="C")
    run = PEERS[name](model, pixels, planar, threads)
    return (lambda: run().transpose(1, 2, 0)) if planar else run


def _torch(model: Model, pixels: Frame, planar: bool, threads: int, bf16: bool = False) -> Runner:
    peer = TorchPeer(model, "cpu", torch.bfloat16 if bf16 else torch.float32, planar)

    @torch.inference_mode()
    def run() -> Frame:
        torch.set_num_threads(threads)
        return peer(torch.from_numpy(pixels)).numpy()

    return run


def _onnx_graph(model: Model, pixels: Frame, planar: bool, fp32: bool) -> bytes:
    program, nodes = peer_program(model, planar, fp32), OnnxNodes()
    source = "pixels" if planar else nodes.add("Transpose", "pixels", perm=[0, 3, 1, 2])
    image = nodes.scaled(nodes.add("Cast", source, to=onnx.TensorProto.FLOAT), 1 / 255)
    x, *others = (add_program(nodes, part, image) for part in program.parts)
    for other in others:
        x = nodes.add("Add", x, other)
    x = nodes.add("Round", x) if program.rounds else x
    x = nodes.add("Clip", x, np.float32(0), np.float32(255))
    x = nodes.add("Cast", x, to=onnx.TensorProto.UINT8)
    split, axes, shape = program.shuffle_axes(*(pixels.shape[1:] if planar else pixels.shape[:2]))
    x = nodes.add("Transpose", nodes.add("Reshape", x, np.array(split)), perm=axes)
    x = nodes.add("Reshape", x, np.array(shape))
    ports = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, dimensions)
        for name, dimensions in (("pixels", [1, *pixels.shape]), (x, shape))
    )
    return nodes.model("peer", *ports).SerializeToString()


def _onnx_runtime(model: Model, pixels: Frame, planar: bool, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    graph = _onnx_graph(model, pixels, planar, fp32=True)
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"pixels": pixels[None]})[0][0]


def _openvino(
    model: Model, pixels: Frame, planar: bool, threads: int, precision: str | None = None
) -> Runner:
    core, in_int8 = openvino.Core(), precision == "i8"
    precision = openvino_precision() if in_int8 or not precision else precision
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    graph = core.read_model(_onnx_graph(model, pixels, planar, precision == "f32"))
    if in_int8:  # calibrated on the very frame that it is timed on, which favours it
        import nncf

        with redirect_stdout(io.StringIO()):
            samples, preset = nncf.Dataset([pixels[None]]), nncf.QuantizationPreset.MIXED
            graph = nncf.quantize(graph, samples, preset=preset, subset_size=1)
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer([pixels[None]], share_inputs=True, share_outputs=True)[0][0]


def _ncnn(model: Model, pixels: Frame, planar: bool, threads: int, bf16: bool = False) -> Runner:
    """ncnn is always planar, and its Python package leaves bytes to numpy."""
    program, layers = peer_program(model, planar, fp32=not bf16), NcnnLayers()
    x = layers.sum([(layers.add_program(part), 1) for part in program.parts])
    x = layers.add("UnaryOp", [x], "0=18") if program.rounds else x
    x = layers.add("Clip", [x], "0=0.0 1=255.0")
    if program.shuffle > 1:
        layers.add("PixelShuffle", [x], f"0={program.shuffle}")
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_bf16_storage = threads, bf16
    with tempfile.TemporaryDirectory() as folder:
        text, weights = layers.files()
        Path(folder, "peer.param").write_text(text)
        Path(folder, "peer.bin").write_bytes(weights)
        net.load_param(f"{folder}/peer.param")
        net.load_model(f"{folder}/peer.bin")

    def run() -> Frame:
        image = np.multiply(pixels, np.float32(1 / 255))
        owned = ncnn.Mat(image).clone()  # a layer that works in place crashes on borrowed memory
        with net.create_extractor() as extractor:
            extractor.input(INPUT_BLOB, owned)
            return np.asarray(extractor.extract(OUTPUT_BLOB)[1]).astype(np.uint8)

    return run


PEERS = {
    "torch": _torch,
    "ONNX Runtime": _onnx_runtime,
    "ncnn": _ncnn,
    "OpenVINO": _openvino,
    "OpenVINO fp32": partial(_openvino, precision="f32"),
    INT8_PEER: partial(_openvino, precision="i8"),
    "torch bf16": partial(_torch, bf16=True),
    "ncnn bf16": partial(_ncnn, bf16=True),
}
# Each at its default precision, which is fp32 for all but OpenVINO.
USUAL_PEERS = ("OpenVINO", "ncnn", "ONNX Runtime", "torch")
