"""Turns each kind of image that users have into arrays for the networks, and back."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from numpy.typing import NDArray

from armcuda.images import views
from armcuda.images.pil import PilAdapter, is_pil_image
from armcuda.images.size import Size
from armcuda.images.sizing import Sizing
from armcuda.images.views import Part, Pixels

if TYPE_CHECKING:
    from av import VideoFrame
    from PIL.Image import Image as PilImage
    from torch import Tensor

# Tensor comes first: without torch it is Any, and a type checker prefers a later match.
AnyImage = TypeVar("AnyImage", "Tensor", NDArray[Any], "PilImage", "VideoFrame")


class Adapter(Protocol):
    """For images of one size and format, one at a time."""

    def first_part(self, image: Any) -> Part:
        """What a plan is made from."""

    def split(self, image: Any, out: Any) -> AbstractContextManager[list[Part]]: ...

    def join(self, enlarged: Sequence[Pixels]) -> Any:
        """The result, once the last `split` has closed."""


class ArrayAdapter:
    def __init__(self, size: Size, bgr: bool) -> None:
        self._size, self._bgr = size, bgr

    def first_part(self, image: Pixels) -> Part:
        return Part(image, self._size, None, self._bgr)

    def split(self, image: Pixels, out: Pixels | None) -> nullcontext[list[Part]]:
        if out is not None:
            views.check_output(out, image, self._size)
        return nullcontext([Part(image, self._size, out, self._bgr)])

    def join(self, enlarged: Sequence[Pixels]) -> Pixels:
        return enlarged[0]


def adapter_for(
    like: Any, sizing: Sizing, channels: int, bgr: bool, wrap: bool, threads: int
) -> Adapter:
    """`channels` is the most that any of the networks takes, or 0 if there is none."""
    if is_pil_image(like):
        return PilAdapter(sizing.result)
    if is_frame(like):
        from armcuda.images.frames.adapter import FrameAdapter  # which imports PyAV

        return FrameAdapter(like, sizing, channels, wrap, threads)
    return ArrayAdapter(sizing.result, bgr)


def is_frame(image: object) -> bool:
    return views.is_instance(image, "av", "VideoFrame")


def checked_size(image: Any) -> Size:
    """Refuses what is no image."""
    if not is_pil_image(image) and not is_frame(image):
        views.check_input(image)
        return views.size_of(image)
    if 0 in (size := Size(image.width, image.height)):
        raise ValueError(f"an image needs at least one pixel, but its size is {size}")
    return size


def format_of(image: Any) -> object:
    """All but the size that sets one kind of frame apart from another."""
    if is_pil_image(image):
        return image.mode, image.format
    if is_frame(image):
        return image.format.name, image.colorspace, image.color_range
    return tuple(image.shape), image.dtype, views.device_of(image)
