"""ONNX's tensors, and the arithmetic on them that exporters leave in a graph: mostly on shapes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from armcuda.models.importing.builder import Array
from armcuda.models.importing.errors import RefusedError, intact, supported

FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
NUMBER_TYPES = (*FLOAT_TYPES, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
NUMBERS_FOR_SHAPES = 2**20
STANDARD_DOMAINS = ("", "ai.onnx")


class Attributes:
    """A node's, which remember which were read."""

    def __init__(self, node: NodeProto) -> None:
        self.kind, self.output_count = node.op_type, len(node.output)
        self._unread = {each.name: helper.get_attribute_value(each) for each in node.attribute}

    def take(self, name: str, default: Any = None) -> Any:
        found = self._unread.pop(name, default)
        return found.decode(errors="replace") if isinstance(found, bytes) else found

    def expect(self, name: str, usual: Any) -> None:
        found = self.take(name, usual)
        supported(found == usual, f"{self.kind} with {name} = {found}")

    def check_all_read(self) -> None:
        supported(not self._unread, f"{self.kind} with {', '.join(self._unread)}")


def parsed_model(data: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(data)
    except DecodeError as error:
        raise ValueError("it does not parse as ONNX") from error
    intact(model.graph.node and model.graph.output, "it holds no network")
    return model


def refuse_external_data(tensor: TensorProto) -> None:
    if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
        raise RefusedError(
            "it has weights in another file, which is never read. Save it as one file, with "
            "onnx.save(onnx.load(path), new_path)"
        )


def tensor_array(tensor: TensorProto) -> Array:
    refuse_external_data(tensor)
    _number_type(tensor.data_type)
    return numpy_helper.to_array(tensor)


def reshaped(shape: Sequence[int], wanted: Array, attributes: Attributes) -> tuple[int, ...]:
    """The shape that a Reshape gives."""
    intact(wanted.shape < (9,) and wanted.ndim == 1, "a Reshape has too many dimensions")
    keeps = not attributes.take("allowzero", 0)
    sizes = [shape[axis] if size == 0 and keeps else int(size) for axis, size in enumerate(wanted)]
    sizes = [math.prod(shape) // -math.prod(sizes) if size == -1 else size for size in sizes]
    intact(math.prod(sizes) == math.prod(shape), "a Reshape changes the number of values")
    return tuple(sizes)


def placeholder(shape: Sequence[int]) -> Array:
    """An array of this shape that takes no memory."""
    return np.broadcast_to(False, tuple(shape))


def unsqueezed(attributes: Attributes, data: Array, axes: Array | None = None) -> Array:
    return np.expand_dims(data, tuple(attributes.take("axes", axes)))


def squeezed(attributes: Attributes, data: Array, axes: Array | None = None) -> Array:
    axes = attributes.take("axes", axes)
    return data.squeeze(None if axes is None else tuple(axes))


def slices(attributes: Attributes, rank: int, *bounds: Array | None) -> list[slice]:
    """One for each axis. Before opset 10 the bounds are attributes."""
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = map(attributes.take, names, (*bounds, *[None] * 4))
    intact(len(starts) <= rank, "a Slice has too many bounds")
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    chosen = [slice(None)] * rank
    for axis, *each in zip(axes, starts, ends, steps, strict=True):
        chosen[axis] = slice(*map(int, each))
    return chosen


class Calculator:
    """Counts each result before making it, as a few bytes can ask for a tensor of any size."""

    def __init__(self, file_size: int) -> None:
        self._numbers_left = file_size + NUMBERS_FOR_SHAPES

    def constant(self, attributes: Attributes) -> Array:
        for name in ("value_float", "value_floats", "value_int", "value_ints"):
            if (numbers := attributes.take(name)) is not None:
                return np.array(numbers)
        return tensor_array(attributes.take("value"))

    def of_shape(self, attributes: Attributes, shape: Array) -> Array:
        tensor = attributes.take("value")
        return self.expand(attributes, tensor_array(tensor)[0] if tensor else np.zeros(()), shape)

    def expand(self, _: Attributes, data: Array, shape: Array) -> Array:
        return np.broadcast_to(data, self._common_shape(data, placeholder(shape[:9].tolist())))

    def cast(self, attributes: Attributes, data: Array, like: Any = None) -> Array:
        attributes.take("saturate")
        kind = attributes.take("to")
        kind = getattr(like, "dtype", np.float32) if kind is None else _number_type(kind)
        self._spend(data.size)
        return data.astype(kind)

    def gather(self, attributes: Attributes, data: Array, indices: Array) -> Array:
        axis = attributes.take("axis", 0)
        self._spend(data.size + indices.size * data.size // data.shape[axis])
        return np.asarray(data.take(indices, axis))

    def concat(self, attributes: Attributes, *parts: Array) -> Array:
        self._spend(sum(part.size for part in parts))
        return np.concatenate(parts, attributes.take("axis"))

    def reshape(self, attributes: Attributes, data: Array, wanted: Array) -> Array:
        self._spend(data.size)
        return data.reshape(reshaped(data.shape, wanted, attributes))

    def modulo(self, attributes: Attributes, *operands: Array) -> Array:
        return self.elementwise(np.fmod if attributes.take("fmod") else np.mod, *operands)

    def elementwise(self, function: Callable[..., Any], *operands: Array) -> Array:
        self._common_shape(*operands)
        return np.asarray(function(*operands))

    def _common_shape(self, *operands: Array) -> tuple[int, ...]:
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        self._spend(math.prod(shape))
        return shape

    def _spend(self, count: int) -> None:
        self._numbers_left -= count
        supported(self._numbers_left >= 0, "computed constants far larger than its file")


def _elementwise(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda calculator, _, *operands: calculator.elementwise(function, *operands)


def _divide(first: Array, second: Array) -> Array:
    return np.asarray(first / second).astype(first.dtype)  # integers round towards zero


def _number_type(kind: int) -> np.dtype[Any]:
    supported(kind in NUMBER_TYPES, f"numbers of type {TensorProto.DataType.Name(kind)}")
    return helper.tensor_dtype_to_np_dtype(kind)


CALCULATIONS: dict[str, Callable[..., Array]] = {
    "Constant": Calculator.constant,
    "ConstantOfShape": Calculator.of_shape,
    "Expand": Calculator.expand,
    "Cast": Calculator.cast,
    "CastLike": Calculator.cast,
    "Gather": Calculator.gather,
    "Concat": Calculator.concat,
    "Reshape": Calculator.reshape,
    "Mod": Calculator.modulo,
    "Identity": lambda _calculator, _, data: data,
    "Unsqueeze": lambda _, *arguments: unsqueezed(*arguments),
    "Squeeze": lambda _, *arguments: squeezed(*arguments),
    "Transpose": lambda _, attributes, data: data.transpose(attributes.take("perm")),
    "Slice": lambda _, attributes, data, *bounds: data[*slices(attributes, data.ndim, *bounds)],
    "Add": _elementwise(lambda first, second: first + second),
    "Sub": _elementwise(lambda first, second: first - second),
    "Mul": _elementwise(lambda first, second: first * second),
    "Div": _elementwise(_divide),
    "Neg": _elementwise(lambda data: -data),
    "Floor": _elementwise(lambda data: np.floor(data)),
    "Ceil": _elementwise(lambda data: np.ceil(data)),
    "Equal": _elementwise(lambda first, second: first == second),
    "Where": _elementwise(np.where),
}
