"""A model's widest branch in TensorRT 10 or later, in fp16, from bytes to bytes."""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper
from peer_program import peer_program
from torch import Tensor

from armcuda.models.model import Model
from armcuda.networks.to_onnx import OnnxNodes, add_program


class _HalfNodes(OnnxNodes):
    """TensorRT takes each layer's precision from the graph. Resize's scales must stay in fp32."""

    def add(self, kind: str, *operands: Any, **attributes: Any) -> str:
        halves = (
            each.astype(np.float16) if getattr(each, "dtype", None) == np.float32 else each
            for each in operands
        )
        return super().add(kind, *(operands if kind == "Resize" else halves), **attributes)


def half_precision_graph(model: Model, height: int, width: int) -> bytes:
    """TensorRT has bytes only at a graph's ends, so the casts come first and last."""
    program, nodes = peer_program(model, planar=False, fp32=False), _HalfNodes()
    levels = nodes.add("Cast", "pixels", to=TensorProto.FLOAT16)
    image = nodes.scaled(nodes.add("Transpose", levels, perm=[0, 3, 1, 2]), 1 / 255)
    x = nodes.add("Sum", *(add_program(nodes, part, image) for part in program.parts))
    x = nodes.add("Clip", nodes.add("Round", x), np.float32(0), np.float32(255))
    split, axes, shape = program.shuffle_axes(height, width)
    x = nodes.add("Transpose", nodes.add("Reshape", x, np.array(split)), perm=axes)
    x = nodes.add("Cast", nodes.add("Reshape", x, np.array(shape)), to=TensorProto.UINT8)
    source = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, height, width, 3])
    result = helper.make_tensor_value_info(x, TensorProto.UINT8, shape)
    return nodes.model("peer", source, result).SerializeToString()


class TensorRtPeer:
    """For contiguous `(H, W, 3)` bytes of the size of `like`. Each call returns the same tensor."""

    def __init__(self, model: Model, like: Tensor) -> None:
        import tensorrt as trt

        (height, width, _), self._logger = like.shape, trt.Logger(trt.Logger.ERROR)
        builder = trt.Builder(self._logger)
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(half_precision_graph(model, height, width)):
            raise RuntimeError(f"TensorRT cannot read {model.architecture}: {parser.get_error(0)}")
        plan = builder.build_serialized_network(network, builder.create_builder_config())
        if plan is None:
            raise RuntimeError(f"TensorRT cannot build {model.architecture}")
        self._runtime = trt.Runtime(self._logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context()
        self._out = like.new_empty((height * model.scale, width * model.scale, 3))
        self._context.set_tensor_address(network.get_output(0).name, self._out.data_ptr())

    def __call__(self, pixels: Tensor) -> Tensor:
        self._context.set_tensor_address("pixels", pixels.data_ptr())
        if not self._context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("TensorRT failed to run")
        return self._out
