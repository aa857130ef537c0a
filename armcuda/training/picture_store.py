"""Decoded pictures, kept on disk so that memory does not grow with their number."""

from __future__ import annotations

import mmap
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armcuda.atomic import naming_a_full_disk
from armcuda.data.reduction import Levels


@dataclass(frozen=True)
class StoredPicture:
    offset: int
    height: int
    width: int


class PictureStore:
    """RGB pictures in one nameless file in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Unbuffered, so that a full disk fails in `add` and not again in `close`.
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.checksum = 0

    def close(self) -> None:
        self._file.close()

    def add(self, picture: Levels) -> StoredPicture:
        stored = StoredPicture(self._file.tell(), picture.shape[0], picture.shape[1])
        data = memoryview(picture.tobytes())
        self.checksum = zlib.crc32(data, self.checksum)
        with naming_a_full_disk(self._folder):
            while data:
                data = data[self._file.write(data) :]
        return stored

    def square(self, stored: StoredPicture, top: int, left: int, side: int) -> Levels:
        # Each square has its own mapping, so pages read once do not stay resident.
        start, length = stored.offset + top * stored.width * 3, side * stored.width * 3
        slack = start % mmap.ALLOCATIONGRANULARITY
        rows = mmap.mmap(
            self._file.fileno(), slack + length, access=mmap.ACCESS_COPY, offset=start - slack
        )
        pixels = np.frombuffer(rows, np.uint8, length, slack).reshape(side, stored.width, 3)
        return pixels[:, left : left + side]
