"""Pixel formats and colour tags."""

from __future__ import annotations

from typing import Any, NamedTuple

# FFmpeg numbers colour tags as ITU-T H.273 does.
RGB_MATRIX, BT709, UNSPECIFIED, RESERVED, BT470BG, SMPTE170M = 0, 1, 2, 3, 5, 6
LIMITED, FULL = 1, 2


class Sampling(NamedTuple):
    """What a pixel format can hold."""

    chroma: str  # "grey", "420", "422", "444" or "rgb"
    depth: int
    alpha: bool

    @staticmethod
    def of(pixel_format: Any) -> Sampling:
        if pixel_format.has_palette:
            return Sampling("rgb", 8, False)
        parts = pixel_format.components
        halved = pixel_format.chroma_width(16) < 16, pixel_format.chroma_height(16) < 16
        chroma = {(True, True): "420", (True, False): "422"}.get(halved, "444")
        alpha = any(part.is_alpha for part in parts)
        if pixel_format.is_rgb or len(parts) < 3:
            chroma = "rgb" if pixel_format.is_rgb or alpha else "grey"
        return Sampling(chroma, max(8, *(part.bits for part in parts)), alpha)

    @property
    def plain_format(self) -> str:
        """The format in which the network gets such frames."""
        if self.chroma == "rgb":
            return [["rgb24", "rgba"], ["rgb48le", "rgba64le"]][self.depth > 8][self.alpha]
        depths = (8, 10, 16) if self.alpha and self.chroma == "420" else (8, 10, 12, 16)
        depth = next((each for each in depths if each >= self.depth), 16)
        name = "gray" if self.chroma == "grey" else f"yuv{'a' * self.alpha}{self.chroma}p"
        return name + (f"{depth}le" if depth > 8 else "")


def guessed_matrix(size: tuple[int, int]) -> int:
    """What players take for video without a tag."""
    if size[0] >= 1280 or size[1] > 576:
        return BT709
    return BT470BG if size[1] in (288, 576) else SMPTE170M
