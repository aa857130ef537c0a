"""The size of a picture."""

from __future__ import annotations

from typing import NamedTuple


class Size(NamedTuple):
    """In the order of Pillow and FFmpeg. `shape` gives numpy's."""

    width: int
    height: int

    @staticmethod
    def of_shape(shape: tuple[int, ...]) -> Size:
        """Of an `(H, W)` or `(H, W, C)` array."""
        return Size(shape[1], shape[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    def scaled(self, factor: int) -> Size:
        return Size(self.width * factor, self.height * factor)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"
