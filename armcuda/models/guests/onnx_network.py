"""An ONNX file as a guest, on ONNX Runtime."""

from __future__ import annotations

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message  # type: ignore[import-untyped]

from armcuda import progress
from armcuda.models.container import Tensors
from armcuda.models.guests.network import (
    Network,
    Session,
    SizeRules,
    Work,
    split_device,
    structure_name,
)
from armcuda.models.importing.errors import RefusedError, check_channels, intact
from armcuda.models.importing.onnx_constants import (
    FLOAT_TYPES,
    STANDARD_DOMAINS,
    parsed_model,
    refuse_external_data,
)
from armcuda.networks.program import Floats

# Best first, each with the devices that it serves.
GPU_PROVIDERS = {
    "CUDAExecutionProvider": ("cuda",),
    "MIGraphXExecutionProvider": ("cuda",),
    "ROCMExecutionProvider": ("cuda",),
    "DmlExecutionProvider": ("cuda", "xpu"),  # any maker's card, on Windows
    "CoreMLExecutionProvider": ("mps",),
    "OpenVINOExecutionProvider": ("xpu",),
}
CPU_PROVIDER = "CPUExecutionProvider"
# Shapes that are computed in the graph hide its largest tensor. This is that of DAT and SwinIR.
ATTENTION_BYTES = 6000
REPORT_SECONDS = 0.1
FATAL_ONLY = 4  # errors are raised, so they need not be logged too


class OnnxNetwork(Network):
    runtime = kind = "onnx"
    gpu_remedy = "replace onnxruntime by a build for your GPU, such as onnxruntime-gpu"

    def __init__(self, data: bytes) -> None:
        model = parsed_model(data)
        nodes = _checked_nodes(model)
        # The runtime gets only what was checked: it would read other bytes as its own format.
        model.DiscardUnknownFields()
        self._data, self._input = model.SerializeToString(), _picture_input(model.graph)
        self.parameters = sum(math.prod(each.dims) for each in model.graph.initializer)
        self._has_attention = any(node.op_type in ("Softmax", "Attention") for node in nodes)
        self.architecture = structure_name(self._has_attention, any(map(_is_strided, nodes)))
        port = self._input.type.tensor_type
        self._type = onnx.helper.tensor_dtype_to_np_dtype(port.elem_type)
        _, first, *rest = [max(each.dim_value, 0) for each in port.shape.dim] or [0] * 4
        self._channels_last = first not in (1, 3) and rest[-1] in (1, 3)
        height, width, channels = (first, *rest) if self._channels_last else (*rest, first)
        check_channels(channels or 3)
        self.channels = (channels,) if channels else (3, 1)
        self.rules = SizeRules(fixed=(height, width)) if height and width else None

    @staticmethod
    def gpus() -> dict[str, str]:
        """It does not count a provider's devices."""
        import onnxruntime

        installed = [
            name for name in GPU_PROVIDERS if name in onnxruntime.get_available_providers()
        ]
        return {kind: name for name in reversed(installed) for kind in GPU_PROVIDERS[name]}

    def start(self, device: str | None, threads: int | None, half: bool = False) -> Session:
        import onnxruntime

        options, (provider, settings) = onnxruntime.SessionOptions(), _provider(device)
        options.intra_op_num_threads, options.log_severity_level = threads or 0, FATAL_ONLY
        # Either would keep memory for each size of tile.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(
            self._data, options, [(provider, settings)], enable_fallback=False
        )
        if provider not in session.get_providers():
            raise RuntimeError(f'ONNX Runtime cannot start its {provider}: use device="cpu"')
        output = session.get_outputs()[0].name
        return lambda tile: self._planes(_run(session, output, {self._input.name: self._fed(tile)}))

    def uses_gpu(self, device: str | None) -> bool:
        return _provider(device)[0] != CPU_PROVIDER

    def work(self, tile: Floats) -> Work:
        """A layer whose size cannot be inferred is taken to have the picture's."""
        model, pixels = parsed_model(self._data), tile[0].size
        shape = onnx.helper.make_tensor_type_proto(0, self._fed(tile).shape).tensor_type.shape
        _picture_input(model.graph).type.tensor_type.shape.CopyFrom(shape)
        del model.graph.value_info[:]  # they may be those of another size
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        weights = {each.name: each.dims for each in graph.initializer}
        shapes = {
            each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
            for each in (*graph.input, *graph.value_info, *graph.output)
        }
        total = 0.0
        for node in graph.node:
            if node.op_type in ("Conv", "ConvTranspose", "MatMul") and node.input[1] in weights:
                value = node.output[0] if node.op_type == "Conv" else node.input[0]
                sides = shapes.get(value) or [0] * 3
                area = math.prod(sides[:-1] if node.op_type == "MatMul" else sides[2:])
                total += math.prod(weights[node.input[1]]) * (area or pixels) / pixels
        sizes = (math.prod(sides) for name, sides in shapes.items() if name not in weights)
        return Work(
            round(total), max(4 * max(sizes) / pixels, ATTENTION_BYTES * self._has_attention)
        )

    def stored(self) -> Tensors:
        return {"data": np.frombuffer(self._data, np.uint8)}

    def _fed(self, tile: Floats) -> Any:
        pixels = tile.transpose(1, 2, 0) if self._channels_last else tile
        pixels = (pixels.clip(0, 1) * 255).round() if self._type == np.uint8 else pixels
        return np.ascontiguousarray(pixels[None], self._type)

    def _planes(self, result: Any) -> Floats:
        planes = result[0].transpose(2, 0, 1) if self._channels_last else result[0]
        return np.asarray(planes / 255 if planes.dtype == np.uint8 else planes, np.float32)


def _provider(device: str | None) -> tuple[str, dict[str, str]]:
    """Without a device, the best that is installed."""
    gpus, (kind, index) = OnnxNetwork.gpus(), split_device(device or "")
    best = next((name for name in GPU_PROVIDERS if name in gpus.values()), CPU_PROVIDER)
    name = gpus.get(kind, CPU_PROVIDER) if device else best
    if name == "OpenVINOExecutionProvider":
        return name, {"device_type": "GPU" if index is None else f"GPU.{index}"}
    return name, {"device_id": str(index)} if index else {}


def _run(session: Any, output: str, inputs: dict[str, Any]) -> Any:
    """In a thread of its own, so that the caller can stop it."""
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.log_severity_level = FATAL_ONLY
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(session.run, [output], inputs, options)
        try:
            while not wait([running], REPORT_SECONDS).done:
                progress.report(0)
        finally:
            options.terminate = True
    return running.result()[0]


def _checked_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """All, however deep. Neither a tensor nor a vendor's operation may name a file."""
    domains, nodes = {(each.domain, each.name) for each in model.functions}, []
    for part in _parts(model):
        if isinstance(part, onnx.TensorProto):
            refuse_external_data(part)
        elif isinstance(part, onnx.NodeProto):
            nodes.append(part)
            is_own = (part.domain, part.op_type) in domains and not part.domain.startswith("com.")
            if part.domain not in STANDARD_DOMAINS and not is_own:
                raise RefusedError(f"{part.domain}.{part.op_type} is no standard ONNX operation")
    return nodes


def _parts(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if isinstance(value, Message) else value:
                yield from _parts(each)


def _picture_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    constants = {each.name for each in graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [x for x in graph.input if x.name not in constants]
    intact(inputs, "it has no input")
    if len(inputs) > 1:
        names = ", ".join(each.name for each in inputs)
        raise RefusedError(f"it takes {names}, but an upscaler takes only a picture")
    port = inputs[0].type.tensor_type
    is_picture = port.elem_type in (*FLOAT_TYPES, onnx.TensorProto.UINT8)
    if not is_picture or len(port.shape.dim) not in (0, 4):
        raise RefusedError("its input is not a batch of pictures in floats or bytes")
    return inputs[0]


def _is_strided(node: onnx.NodeProto) -> bool:
    strides = (each.ints for each in node.attribute if each.name == "strides")
    return node.op_type != "ConvTranspose" and max(next(strides, None) or [1]) > 1
