"""Arrays and tensors as the engines see them: checked, and viewed as `(H, W, C)` without a copy."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

# In the order of `SampleType` in `csrc/core/image.h`.
SAMPLE_TYPES = ("uint8", "uint16", "float16", "bfloat16", "float32", "float64")
MAX_OUTPUT_PIXELS = 2**30
MAX_OUTPUT_SIDE = 2**20
# Resampling and augmentation overshoot a little; 0 to 255, or -1 to 1, is a mistake.
FLOAT_RANGE = (-0.5, 1.5)

Pixels = Any  # a numpy array or a torch tensor; naming the latter would import torch
Shape = tuple[int, int]  # height, width
NativeImage = tuple[int, int, tuple[int, ...], tuple[int, ...]]


def is_tensor(pixels: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(pixels, torch.Tensor)


def sample_type(pixels: Pixels) -> str:
    return str(pixels.dtype).removeprefix("torch.") if is_tensor(pixels) else pixels.dtype.name


@dataclass(frozen=True)
class Image:
    """One `(H, W, C)` array or tensor, of any strides."""

    pixels: Pixels
    bgr: bool = False

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in (2, 4)

    @property
    def holds_floats(self) -> bool:
        return "float" in sample_type(self.pixels)

    def native(self) -> NativeImage:
        """Address, type, shape and strides, in RGB order. Valid while this object lives."""
        address, strides = _layout(self.pixels)
        if self.bgr and self.pixels.shape[2] == 3:
            address, strides = address + 2 * strides[2], (*strides[:2], -strides[2])
        kind = SAMPLE_TYPES.index(sample_type(self.pixels))
        return address, kind, tuple(self.pixels.shape), strides


def check_input(pixels: Pixels, scale: int) -> None:
    tensor = is_tensor(pixels)
    if not tensor and not isinstance(pixels, np.ndarray):
        raise TypeError(
            f"an image is a numpy array or a torch tensor, not {type(pixels).__name__}: "
            "use numpy.asarray(image), or armcuda.upscale_file for a path"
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
    if not tensor and len(shape) != 2 and (len(shape) != 3 or not 1 <= shape[2] <= 4):
        raise ValueError(
            f"an array is (H, W) or (H, W, C) with 1 to 4 channels, not {shape}: use "
            "transpose(1, 2, 0) if channels come first, or a tensor for a batch"
        )
    height, width = shape[-2:] if tensor else shape[:2]
    if height == 0 or width == 0:
        raise ValueError(f"an image needs at least one pixel, but its shape is {shape}")
    check_output_size(height * scale, width * scale)


def check_output_size(height: int, width: int) -> None:
    if height * width > MAX_OUTPUT_PIXELS or max(height, width) > MAX_OUTPUT_SIDE:
        raise ValueError(
            f"the result would be {width}x{height}, beyond the limit of {MAX_OUTPUT_PIXELS:,} "
            f"pixels and {MAX_OUTPUT_SIDE:,} a side: use a smaller scale, or cut the image up"
        )


def check_range(lowest: float, highest: float) -> None:
    if math.isnan(lowest) or math.isnan(highest):
        raise ValueError("the image holds NaN: replace it, for example with nan_to_num")
    if lowest < FLOAT_RANGE[0] or highest > FLOAT_RANGE[1]:
        raise ValueError(
            f"float pixels must lie in [0, 1], but these run from {lowest:.4g} to {highest:.4g}: "
            "divide 0 to 255 by 255, or map -1 to 1 with (x + 1) / 2"
        )


def readable(pixels: Pixels) -> Pixels:
    """The pixels themselves, or a copy if they are byte-swapped or misaligned."""
    if is_tensor(pixels):
        return pixels.resolve_neg()
    if pixels.dtype.isnative and pixels.flags.aligned:
        return pixels
    return np.array(pixels, pixels.dtype.newbyteorder("="))


def enlarged_shape(pixels: Pixels, scale: int) -> tuple[int, ...]:
    shape = tuple(pixels.shape)
    if is_tensor(pixels):
        return (*shape[:-2], shape[-2] * scale, shape[-1] * scale)
    return (shape[0] * scale, shape[1] * scale, *shape[2:])


def new_output(pixels: Pixels, scale: int) -> Pixels:
    """An empty result, with its channels last in memory if the input's are."""
    shape = enlarged_shape(pixels, scale)
    if not is_tensor(pixels):
        return np.empty(shape, pixels.dtype)
    if pixels.shape[-3] > 1 and pixels.stride(-3) == 1 and not pixels.is_contiguous():
        return pixels.new_empty((*shape[:-3], *shape[-2:], shape[-3])).movedim(-1, -3)
    return pixels.new_empty(shape)


def check_output(out: Pixels, pixels: Pixels, scale: int) -> None:
    tensor = is_tensor(pixels)
    if not (is_tensor(out) if tensor else isinstance(out, np.ndarray)):
        kind = "a tensor" if tensor else "an array"
        raise TypeError(f"out must be {kind}, as the image is, not {type(out).__name__}")
    if out.dtype != pixels.dtype:
        raise TypeError(f"out must have the image's type, {pixels.dtype}, not {out.dtype}")
    if tuple(out.shape) != (shape := enlarged_shape(pixels, scale)):
        raise ValueError(f"out must have shape {shape}, not {tuple(out.shape)}")
    if tensor and out.device != pixels.device:
        raise ValueError(f"out must be on the image's device, {pixels.device}, not {out.device}")
    if not tensor and not (out.flags.writeable and out.flags.aligned):
        raise ValueError("out must be writeable and aligned: make it with numpy.empty")
    if any(step == 0 and size > 1 for step, size in zip(_layout(out)[1], shape, strict=True)):
        raise ValueError("out is a broadcast view: give each pixel its own memory")


def may_overlap(first: Pixels, second: Pixels) -> bool:
    (first_start, first_end), (second_start, second_end) = _extent(first), _extent(second)
    return first_start < second_end and second_start < first_end


def image_at(pixels: Pixels, index: int, bgr: bool) -> Image:
    """A view of one image of a batch, or of the only one."""
    if not is_tensor(pixels):
        return Image(np.asarray(pixels if pixels.ndim == 3 else pixels[:, :, None]), bgr)
    return Image((pixels[index] if pixels.ndim == 4 else pixels).permute(1, 2, 0), bgr)


def _layout(pixels: Pixels) -> tuple[int, tuple[int, ...]]:
    if is_tensor(pixels):
        return pixels.data_ptr(), tuple(step * pixels.itemsize for step in pixels.stride())
    return pixels.__array_interface__["data"][0], pixels.strides


def _extent(pixels: Pixels) -> tuple[int, int]:
    address, strides = _layout(pixels)
    spans = [step * (size - 1) for step, size in zip(strides, pixels.shape, strict=True)]
    below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return address + below, address + above + pixels.itemsize
