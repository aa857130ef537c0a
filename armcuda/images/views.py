"""Arrays and tensors as the engines see them: checked, and viewed as `(H, W, C)` without a copy."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from armcuda.images.size import Size

# In the order of `SampleType` in `csrc/core/image.h`.
SAMPLE_TYPES = ("uint8", "uint16", "float16", "bfloat16", "float32", "float64")
MAX_OUTPUT_PIXELS = 2**30
MAX_OUTPUT_SIDE = 2**20
HUGE_PAGES_FROM = 2**22  # bytes, as in numpy
FULL_SCALE = {"uint8": 255, "uint16": 65535}
INTERPOLATION_RADIUS = 2

Pixels = Any  # a numpy array or a torch tensor; naming the latter would import torch
NativeImage = tuple[int, int, tuple[int, ...], tuple[int, ...]]


def is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module, which another thread may be halfway through importing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_tensor(pixels: object) -> bool:
    return type(pixels) is not np.ndarray and is_instance(pixels, "torch", "Tensor")


def array_library(pixels: Pixels) -> Any:
    """torch or numpy, for code that suits both."""
    return sys.modules["torch"] if is_tensor(pixels) else np


def device_of(pixels: Pixels) -> str:
    return str(pixels.device) if is_tensor(pixels) else "cpu"


def on_host(pixels: Pixels) -> bool:
    """Whether the CPU kernels may work on these pixels: they carry no gradients."""
    return not is_tensor(pixels) or (pixels.is_cpu and not needs_gradients(pixels))


def needs_gradients(pixels: Pixels) -> bool:
    return is_tensor(pixels) and pixels.requires_grad and sys.modules["torch"].is_grad_enabled()


def can_be_read(pixels: Pixels) -> bool:
    """A meta tensor has no values, and while a CUDA graph is captured they are not yet there."""
    if not is_tensor(pixels) or not pixels.is_cuda:
        return not getattr(pixels, "is_meta", False)
    with (cuda := sys.modules["torch"].cuda).device(pixels.device):
        return not cuda.is_current_stream_capturing()


def allows_shortcuts(pixels: Pixels) -> bool:
    """Whether the values may decide which steps run."""
    return can_be_read(pixels) and not needs_gradients(pixels)


def to_host(pixels: Pixels) -> NDArray[Any]:
    return np.asarray(pixels.cpu() if is_tensor(pixels) else pixels)


def bits_of(pixels: Pixels) -> Pixels:
    """A view as signed integers, which every library compares quickly, and NaN as itself."""
    return pixels.view(getattr(array_library(pixels), f"int{8 * pixels.itemsize}"))


def gatherable(pixels: Pixels) -> Pixels:
    """torch can do little with uint16, and the same bits as int16 serve to move it."""
    return bits_of(pixels) if is_tensor(pixels) and sample_type(pixels) == "uint16" else pixels


def spread(mask: Pixels, down: int, across: int) -> Pixels:
    """The mask grown by so many places along each axis."""
    grown = mask.clone() if is_tensor(mask) else mask.copy()
    for lines, steps in ((grown, down), (grown.T, across)):
        for _ in range(steps):
            lines[1:] = lines[1:] | lines[:-1]
            lines[:-1] = lines[:-1] | lines[1:]
    return grown


def sample_type(pixels: Pixels) -> str:
    return _type_name(pixels.dtype)


@cache
def _type_name(dtype: Any) -> str:
    """numpy works a name out anew each time, and a video frame asks a dozen times."""
    return str(dtype.name) if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


@dataclass(frozen=True)
class Image:
    """One `(H, W, C)` array or tensor, of any strides."""

    pixels: Pixels
    bgr: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def size(self) -> Size:
        return Size.of_shape(self.pixels.shape)

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in (2, 4)

    @property
    def holds_floats(self) -> bool:
        return "float" in sample_type(self.pixels)

    def blank(self, size: Size) -> Image:
        """New memory for an image like this one, of any size."""
        pixels, xp = self.pixels, array_library(self.pixels)
        shape = *size.shape, pixels.shape[2]
        return Image(xp.empty(shape, dtype=pixels.dtype, device=pixels.device), self.bgr)

    def unordered(self) -> NativeImage:
        """For work that treats the colour channels alike."""
        return Image(self.pixels).native()

    def native(self) -> NativeImage:
        """Address, type, shape and strides, in RGB order. Valid while this object lives."""
        address, strides = _layout(self.pixels)
        if self.bgr and self.pixels.shape[2] == 3:
            address, strides = address + 2 * strides[2], (*strides[:2], -strides[2])
        kind = SAMPLE_TYPES.index(sample_type(self.pixels))
        return address, kind, tuple(self.pixels.shape), strides


class Part(NamedTuple):
    """An array or tensor, as users give them, that is to be enlarged to `size`."""

    pixels: Pixels
    size: Size
    out: Pixels | None = None
    bgr: bool = False


def refuse_out(out: object, kind: str) -> None:
    if out is not None:
        raise TypeError(f"out is for arrays and tensors: {kind} gives a new one")


def check_input(pixels: Pixels) -> None:
    tensor = is_tensor(pixels)
    if not tensor and not isinstance(pixels, np.ndarray):
        raise TypeError(
            f"an image is a numpy array, a torch tensor, a PIL image or an av.VideoFrame, not "
            f"{type(pixels).__name__}: use armcuda.upscale_file for a path or a file"
        )
    if sample_type(pixels) not in SAMPLE_TYPES:
        raise TypeError(
            f"{sample_type(pixels)} pixels are not supported: convert to uint8, uint16, "
            "or floats in [0, 1]"
        )
    if tensor and str(pixels.layout) != "torch.strided":
        raise TypeError(f"a {pixels.layout} tensor is not supported: use to_dense()")
    shape = tuple(pixels.shape)
    if tensor and (len(shape) not in (3, 4) or not 1 <= shape[-3] <= 4):
        raise ValueError(
            f"a tensor is (C, H, W) or (N, C, H, W) with 1 to 4 channels, not {shape}: use "
            "permute(2, 0, 1) if channels come last, or unsqueeze(0) for grey"
        )
    if not tensor and len(shape) != 2 and (len(shape) not in (3, 4) or not 1 <= shape[-1] <= 4):
        raise ValueError(
            f"an array is (H, W), (H, W, C) or (N, H, W, C) with 1 to 4 channels, not {shape}: "
            "use transpose(1, 2, 0) if channels come first, or [..., None] for a batch of grey"
        )
    if 0 in size_of(pixels):
        raise ValueError(f"an image needs at least one pixel, but its shape is {shape}")


def size_of(pixels: Pixels) -> Size:
    """Of an array or a tensor as users give it."""
    axis = _height_axis(pixels)
    return Size(pixels.shape[axis + 1], pixels.shape[axis])


def check_output_size(height: int, width: int) -> None:
    if height * width > MAX_OUTPUT_PIXELS or max(height, width) > MAX_OUTPUT_SIDE:
        raise ValueError(
            f"the result would be {width}x{height}, beyond the limit of {MAX_OUTPUT_PIXELS:,} "
            f"pixels and {MAX_OUTPUT_SIDE:,} a side: use a smaller scale, or cut the image up"
        )


def readable(pixels: Pixels) -> Pixels:
    """The pixels themselves, or a copy if they are byte-swapped or misaligned."""
    if is_tensor(pixels):
        return pixels.resolve_neg()
    if pixels.dtype.isnative and pixels.flags.aligned:
        return pixels
    return np.array(pixels, pixels.dtype.newbyteorder("="))


def new_output(pixels: Pixels, size: Size) -> Pixels:
    """An empty result, with its channels last in memory if the input's are."""
    shape = _shape_at(pixels, size)
    if not is_tensor(pixels):
        return np.empty(shape, pixels.dtype)
    if pixels.shape[-3] > 1 and pixels.stride(-3) == 1 and not pixels.is_contiguous():
        return _empty_tensor(pixels, (*shape[:-3], *shape[-2:], shape[-3])).movedim(-1, -3)
    return _empty_tensor(pixels, shape)


def _empty_tensor(like: Pixels, shape: tuple[int, ...]) -> Pixels:
    """Large ones come from numpy: it asks for huge pages, which are far quicker to fill."""
    size = math.prod(shape) * like.element_size()
    if like.device.type != "cpu" or size < HUGE_PAGES_FROM:
        return like.new_empty(shape)
    memory = sys.modules["torch"].from_numpy(np.empty(size, np.uint8)).untyped_storage()
    return like.new_empty(0).set_(memory, 0, shape)


def check_output(out: Pixels, pixels: Pixels, size: Size) -> None:
    tensor = is_tensor(pixels)
    if not (is_tensor(out) if tensor else isinstance(out, np.ndarray)):
        kind = "a tensor" if tensor else "an array"
        raise TypeError(f"out must be {kind}, as the image is, not {type(out).__name__}")
    if out.dtype != pixels.dtype:
        raise TypeError(f"out must have the image's type, {pixels.dtype}, not {out.dtype}")
    if tuple(out.shape) != (shape := _shape_at(pixels, size)):
        raise ValueError(f"out must have shape {shape}, not {tuple(out.shape)}")
    if tensor and out.device != pixels.device:
        raise ValueError(f"out must be on the image's device, {pixels.device}, not {out.device}")
    if not tensor and not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writeable and aligned: make it with numpy.empty")
    if any(step == 0 and count > 1 for step, count in zip(_layout(out)[1], shape, strict=True)):
        raise ValueError("out is a broadcast view: give each pixel its own memory")


def may_overlap(first: Pixels, second: Pixels) -> bool:
    (first_start, first_end), (second_start, second_end) = _extent(first), _extent(second)
    return first_start < second_end and second_start < first_end


def image_at(pixels: Pixels, index: int, bgr: bool) -> Image:
    """A view of one image of a batch, or of the only one."""
    one = pixels[index] if pixels.ndim == 4 else pixels
    return Image(one.permute(1, 2, 0) if is_tensor(one) else np.atleast_3d(np.asarray(one)), bgr)


def has_equal_channels(image: Image) -> bool:
    """Whether this is a grey picture stored as colour."""
    pixels = image.pixels
    if pixels.shape[2] < 3:
        return False
    # Nearly every picture in colour shows that in a few of its pixels.
    for step in (max(max(image.shape) // 16, 1), 1):
        bits = bits_of(pixels[::step, ::step])
        coloured = (bits[:, :, 0] != bits[:, :, 1]) | (bits[:, :, 0] != bits[:, :, 2])
        if coloured.any():
            return False
    return True


def _height_axis(pixels: Pixels) -> int:
    return int(pixels.ndim - 2 if is_tensor(pixels) else pixels.ndim == 4)


def _shape_at(pixels: Pixels, size: Size) -> tuple[int, ...]:
    axis = _height_axis(pixels)
    return (*pixels.shape[:axis], size[1], size[0], *pixels.shape[axis + 2 :])


def _layout(pixels: Pixels) -> tuple[int, tuple[int, ...]]:
    if is_tensor(pixels):
        return pixels.data_ptr(), tuple(step * pixels.itemsize for step in pixels.stride())
    return pixels.__array_interface__["data"][0], pixels.strides


def _extent(pixels: Pixels) -> tuple[int, int]:
    address, strides = _layout(pixels)
    spans = [step * (size - 1) for step, size in zip(strides, pixels.shape, strict=True)]
    below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return address + below, address + above + pixels.itemsize
