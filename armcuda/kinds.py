"""The kinds of image that users have, and each one's way through a chain."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from armcuda.chain import Chain
from armcuda.images import views as images
from armcuda.images.pil import enlarge_pil_image, is_pil_image, samples_of, was_lossy
from armcuda.images.views import Size
from armcuda.models.defaults import Content
from armcuda.routing.dial import Dial
from armcuda.routing.planner import Plan
from armcuda.runner import Painter

if TYPE_CHECKING:
    from av import VideoFrame
    from PIL.Image import Image as PilImage
    from torch import Tensor

    from armcuda.images.frames.adapter import FrameEnlarger

# Tensor comes first: without torch it is Any, and a type checker prefers a later match.
AnyImage = TypeVar("AnyImage", "Tensor", NDArray[Any], "PilImage", "VideoFrame")


def is_frame(image: object) -> bool:
    return images.is_instance(image, "av", "VideoFrame")


def describe(image: Any, moving: bool) -> tuple[Size, Content]:
    """Refuses what is no image."""
    if is_pil_image(image):
        if 0 in image.size:
            raise ValueError(f"an image needs at least one pixel, but its size is {image.size}")
        lossy = Content.LOSSY_MOTION if moving else Content.LOSSY_STILL
        return image.size, lossy if was_lossy(image) else Content.CLEAN
    if is_frame(image):
        if 0 in (size := (image.width, image.height)):
            raise ValueError(f"a frame needs at least one pixel, but its size is {size}")
        return size, Content.LOSSY_MOTION if image.format.is_rgb else Content.YUV_VIDEO
    images.check_input(image)
    return images.size_of(image), Content.CLEAN


def format_of(image: Any) -> object:
    """All but the size that sets one kind of frame apart from another."""
    if is_pil_image(image):
        return image.mode
    if is_frame(image):
        return image.format.name, image.colorspace, image.color_range
    return tuple(image.shape), image.dtype, images.device_of(image)


def enlarge(
    image: Any, chain: Chain, painters: Sequence[Painter], out: Any = None, check: bool = True
) -> Any:
    return enlarger(image, chain)(image, painters, out, check)


def enlarger(like: Any, chain: Chain) -> Callable[[Any, Sequence[Painter], Any, bool], Any]:
    """Takes an image of the same size and format, its painters, `out` and `check`."""
    if not is_pil_image(like) and not is_frame(like):
        return chain.enlarge
    in_rgb_order = replace(chain, bgr=False)
    frames = _frame_enlarger(like, in_rgb_order) if is_frame(like) else None

    def enlarge_anew(image: Any, painters: Sequence[Painter], out: Any, _check: bool) -> Any:
        if out is not None:
            kind = "a frame" if frames else "a PIL image"
            raise TypeError(f"out is for arrays and tensors: {kind} gives a new one")
        if frames:
            return frames.enlarge(image, painters)
        return enlarge_pil_image(image, partial(in_rgb_order.enlarge, painters=painters))

    return enlarge_anew


def plan(image: Any, chain: Chain, dial: Dial, check: bool = True) -> Plan:
    if is_pil_image(image):
        return replace(chain, bgr=False).plan(samples_of(image), dial)
    if is_frame(image):
        return replace(chain, bgr=False).plan(_frame_enlarger(image, chain).pixels_of(image), dial)
    return chain.plan(image, dial, check)


def _frame_enlarger(like: VideoFrame, chain: Chain) -> FrameEnlarger:
    from armcuda.images.frames.adapter import FrameEnlarger  # which imports PyAV

    return FrameEnlarger(like, chain)
