"""The kinds of image that users have, and each one's way through a chain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import NDArray

from armcuda.inference import images
from armcuda.inference.chain import Chain
from armcuda.inference.defaults import Content
from armcuda.inference.dial import Dial
from armcuda.inference.images import Size
from armcuda.inference.pil_images import enlarge_pil_image, is_pil_image, samples_of, was_lossy
from armcuda.inference.planning import Plan
from armcuda.inference.runner import Painter

if TYPE_CHECKING:
    from av import VideoFrame
    from PIL.Image import Image as PilImage
    from torch import Tensor

# Tensor comes first: without torch it is Any, and a type checker prefers a later match.
AnyImage = TypeVar("AnyImage", "Tensor", NDArray[Any], "PilImage", "VideoFrame")


def describe(image: Any, moving: bool) -> tuple[Size, Content]:
    """Refuses what is no image."""
    if is_pil_image(image):
        if 0 in image.size:
            raise ValueError(f"an image needs at least one pixel, but its size is {image.size}")
        lossy = Content.LOSSY_MOTION if moving else Content.LOSSY_STILL
        return image.size, lossy if was_lossy(image) else Content.CLEAN
    images.check_input(image)
    return images.size_of(image), Content.CLEAN


def format_of(image: Any) -> object:
    """All but the size that sets one kind of frame apart from another."""
    if is_pil_image(image):
        return image.mode
    return tuple(image.shape), image.dtype, images.device_of(image)


def enlarge(
    image: Any, chain: Chain, painters: Sequence[Painter], out: Any = None, check: bool = True
) -> Any:
    if not is_pil_image(image):
        return chain.enlarge(image, painters, out, check)
    if out is not None:
        raise TypeError("out is for arrays and tensors: a PIL image gives a new one")
    in_rgb_order = replace(chain, bgr=False)
    return enlarge_pil_image(image, partial(in_rgb_order.enlarge, painters=painters))


def plan(image: Any, chain: Chain, dial: Dial, check: bool = True) -> Plan:
    if is_pil_image(image):
        return replace(chain, bgr=False).plan(samples_of(image), dial)
    return chain.plan(image, dial, check)
