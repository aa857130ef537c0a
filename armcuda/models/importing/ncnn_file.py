"""ncnn's two files: the text of a `.param`, which lists layers, and the weights in its `.bin`."""

from __future__ import annotations

import codecs
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np

from armcuda.models.importing.builder import Array, image_channels
from armcuda.models.importing.errors import check_weight_bytes, intact, supported

MAGIC = "7767517"
LARGEST_PARAM_FILE = 2**23
ARRAY_KEYS = -23300  # an array's key is this less the setting's, and its first item is its length
HINTS = (30, 31)  # the shapes that a converter saw, and which optimisations to leave out

FLOAT32_TAGS = (0, 0x0002C056)
FLOAT16_TAG = 0x01306B47
BFLOAT16_TAG = 0x01348B83
INT8_TAG = 0x000D4B38


@dataclass
class Layer:
    kind: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[int, list[str]]
    _read: set[int] = field(default_factory=lambda: {*HINTS})

    def numbers(self, key: int) -> list[float]:
        self._read.add(key)
        return [float(item) for item in self.settings.get(key, ())]

    def number(self, key: int, default: float = 0.0) -> float:
        return next(iter(self.numbers(key)), default)

    def whole(self, key: int, default: int = 0) -> int:
        return int(self.number(key, default))

    def pair(self, key: int) -> tuple[int, int]:
        """A setting for rows and columns. That for rows has a key ten higher, and is optional."""
        columns = self.whole(key, 1)
        return self.whole(key + 10, columns), columns

    def kernel_shape(self) -> tuple[int, int, int, int]:
        outputs, (rows, columns) = self.whole(0), self.pair(1)
        intact(min(outputs, rows, columns) > 0, "a convolution has no outputs, or no kernel")
        return outputs, self.whole(6) // (outputs * rows * columns), rows, columns

    def check_all_read(self) -> None:
        """A setting that we do not know could change the result, unless it is zero."""
        for key in sorted(self.settings.keys() - self._read):
            text = ",".join(self.settings[key])
            supported(not text.strip("0.,e+-"), f"{self.kind} with the setting {key}={text}")


def read_param(path: Path) -> str:
    intact(path.stat().st_size <= LARGEST_PARAM_FILE, "it is too large for an ncnn .param")
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    return "\n".join(" ".join(line.split()) for line in text.splitlines()) + "\n"


def weights_beside(param: Path) -> Path:
    weights = param.with_suffix(".bin")
    if not weights.is_file():
        raise FileNotFoundError(f"{param} needs its weights beside it, in {weights.name}")
    return weights


def parsed_layers(text: str) -> list[Layer]:
    lines = [words for line in text.splitlines() if (words := line.split())]
    intact(lines[:1] == [[MAGIC]], f"an ncnn .param begins with the line {MAGIC}")
    intact(len(lines) > 2 and int(lines[1][0]) == len(lines) - 2, "it miscounts its layers")
    return [_layer(words) for words in lines[2:]]


def input_channels(layers: list[Layer]) -> int:
    """ncnn's files do not state them, but their first convolution shows them."""
    first = next((layer for layer in layers if "onvolution" in layer.kind), None)
    inputs = first.kernel_shape()[1] * first.whole(7, 1) if first else 3
    is_rgba = inputs == 4 and not any(layer.kind == "Reorg" for layer in layers)
    return inputs if is_rgba else image_channels(inputs)


def _layer(words: list[str]) -> Layer:
    kind, name, input_count, output_count, *rest = words
    fed, named = int(input_count), int(input_count) + int(output_count)
    intact(0 <= fed < named <= len(rest), f"layer {name} miscounts its inputs or outputs")
    settings = {}
    for word in rest[named:]:
        key, _, items = word.partition("=")
        counted = int(key) <= ARRAY_KEYS
        settings[ARRAY_KEYS - int(key) if counted else int(key)] = items.split(",")[counted:]
    return Layer(kind, rest[:fed], rest[fed:named], settings)


class Weights:
    """Reads a `.bin`, which is the layers' arrays in order, with nothing to name them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._left = file, os.fstat(file.fileno()).st_size
        check_weight_bytes(self._left)

    def plain(self, count: int) -> Array:
        return self._take("<f4", count)

    def tagged(self, count: int) -> Array:
        tag = self._take("<u4", 1)[0]
        supported(tag != INT8_TAG, "weights quantised to int8")
        if tag in FLOAT32_TAGS:
            return self.plain(count)
        if tag == FLOAT16_TAG:
            return self._take("<f2", count)
        if tag == BFLOAT16_TAG:
            return self._take(ml_dtypes.bfloat16, count)
        table = self.plain(256)
        return table[self._take("u1", count)]

    def check_all_read(self) -> None:
        intact(self._left == 0, "its .bin holds more weights than its .param uses")

    def _take(self, kind: Any, count: int) -> Array:
        size = 4 * math.ceil(np.dtype(kind).itemsize * count / 4)
        intact(0 < size <= self._left, "its .bin holds fewer weights than its .param needs")
        self._left -= size
        return np.frombuffer(self._file.read(size), kind, count)
