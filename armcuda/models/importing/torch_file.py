"""The files of `torch.save`, read without torch: its zip format, and the one before that."""

from __future__ import annotations

import io
import math
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import ml_dtypes
import numpy as np

from armcuda.models.importing.builder import Array
from armcuda.models.importing.errors import check_weight_bytes, intact, supported
from armcuda.models.importing.pickles import LARGEST_PICKLE, STORED, Call, read_pickle

OLD_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
STORAGE_TYPES = {
    "Float": np.float32,
    "Half": np.float16,
    "BFloat16": ml_dtypes.bfloat16,
    "Double": np.float64,
    "Long": np.int64,
    "Int": np.int32,
    "Short": np.int16,
    "Char": np.int8,
    "Byte": np.uint8,
    "Bool": np.bool_,
}


class TorchFile:
    """`content` is what was saved, with a `Call` for each tensor, which `array` then reads."""

    def __init__(self, content: Any, read_storage: Callable[[str, int], bytes]) -> None:
        self.content, self._read_storage, self._bytes_read = content, read_storage, 0
        self._storage = cache(self._counted_storage)

    def array(self, tensor: Call) -> Array:
        if tensor.function.endswith("_reconstruct"):
            return _numpy_array(tensor)
        if tensor.function.endswith("_rebuild_parameter"):
            tensor = tensor.arguments[0]
        storage, offset, shape, strides = tensor.arguments[:4]
        key, kind, count = _described(storage)
        view = storage.arguments[5:6]  # in the old format: None, or a key, an offset and a size
        start = view[0][1] if view and view[0] else 0
        numbers = (start, offset, *shape[:8], *strides[:8])
        intact(all(type(n) is int and 0 <= n < 2**31 for n in numbers), "a tensor is malformed")
        intact(len(shape) < 8 and math.prod(shape) <= count, "a tensor exceeds its storage")
        data, size = self._storage(key, count * kind.itemsize), kind.itemsize
        return np.ndarray(
            shape, kind, data, (start + offset) * size, [size * n for n in strides[:8]]
        )

    def _counted_storage(self, key: str, size: int) -> bytes:
        self._bytes_read += size
        check_weight_bytes(self._bytes_read)
        data = self._read_storage(key, size)
        intact(len(data) == size, "a tensor is cut short")
        return data


def is_tensor(thing: object) -> bool:
    return isinstance(thing, Call) and "_rebuild_" in thing.function


@contextmanager
def opened_torch_file(path: Path) -> Iterator[TorchFile]:
    with path.open("rb") as file:
        start = file.read(32)
        file.seek(0)
        if not start.startswith(b"PK"):
            intact(OLD_MAGIC in start, "it is not a file that torch saved")
            yield _old_format(file)
            return
        try:
            yield _zip_format(ZipFile(file))
        # zipfile has this many ways to say that an archive is damaged.
        except (BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise ValueError(f"its archive cannot be read ({error})") from error


def _zip_format(archive: ZipFile) -> TorchFile:
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}

    def read(name: str, most: int) -> bytes:
        intact(name in entries, f"its archive lacks {name}")
        entry = entries[name]
        intact(entry.compress_type in (ZIP_STORED, ZIP_DEFLATED), "its archive is not plain zip")
        intact(entry.file_size <= most, f"its {name} is too large")
        with archive.open(entry) as file:
            return file.read(entry.file_size)

    little_endian = "byteorder" not in entries or read("byteorder", 6) == b"little"
    supported(little_endian, "big-endian numbers")
    content = read_pickle(io.BytesIO(read("data.pkl", LARGEST_PICKLE)), [])
    return TorchFile(content, lambda key, size: read(f"data/{key}", size))


def _old_format(file: BinaryIO) -> TorchFile:
    """Five pickles, of which the last lists the storages. Each follows, after its length."""
    head, stored = io.BytesIO(file.read(LARGEST_PICKLE)), list[Call]()
    _magic, _version, system, content, keys = (read_pickle(head, stored) for _ in range(5))
    supported(system["little_endian"], "big-endian numbers")
    sizes = {key: count * kind.itemsize for key, kind, count in map(_described, stored)}
    starts, end = {}, head.tell()
    for key in keys:
        intact(isinstance(key, str), "its list of storages is malformed")
        starts[key], end = end + 8, end + 8 + sizes[key]
    intact(end <= os.fstat(file.fileno()).st_size, "it is cut short")

    def read(key: str, size: int) -> bytes:
        file.seek(starts[key])
        return file.read(min(size, sizes[key]))

    return TorchFile(content, read)


def _described(storage: Call) -> tuple[str, np.dtype[Any], int]:
    """Its key, the type of its numbers, and their count."""
    _, kind, key, _device, count = storage.arguments[:5]
    valid = storage.function == STORED and type(key) is str and type(count) is int and count >= 0
    intact(valid, "a tensor is malformed")
    name = kind.text.rpartition(".")[2].removesuffix("Storage")
    supported(name in STORAGE_TYPES, f"tensors of type {name}")
    return key, np.dtype(STORAGE_TYPES[name]), count


def _numpy_array(array: Call) -> Array:
    _, shape, kind, is_fortran, data = array.state
    code, order = kind.arguments[0], kind.state[1]
    intact(code in ("f4", "f8", "i4", "i8") and order in ("<", ">"), "an array holds no numbers")
    data = data.arguments[0] if isinstance(data, Call) else data
    numbers = np.frombuffer(data.encode("latin-1") if isinstance(data, str) else data, order + code)
    return numbers.reshape(shape, order="F" if is_fortran else "C")
