"""The limits of a network, and the checks of one node's own fields. Nodes may come from a file."""

from __future__ import annotations

import re
from typing import assert_never, get_args

from armcuda.networks.nodes import (
    INPUT,
    Activate,
    ActivationName,
    Add,
    Affine,
    Clip,
    Concat,
    Conv,
    Interpolation,
    Multiply,
    Node,
    Pad,
    Padding,
    Resize,
    Shuffle,
    Unshuffle,
)

MAX_SCALE = 8
MAX_WIDTHS = 15
MAX_LAYERS = 1024
MAX_NODES = 8 * MAX_LAYERS
MAX_CHANNELS = 4096
MAX_CONCATENATED = 64
MAX_KERNEL = 9
MAX_WEIGHTS = 2**27  # after lowering, counting shared and grouped layers in full
LARGEST_FLOAT = 3.4e38


class InvalidNetworkError(ValueError):
    """Beyond a limit of our graphs, or no network at all."""


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise InvalidNetworkError(f"invalid network: {complaint}")


def is_whole(value: object, lowest: int, highest: int) -> bool:
    return type(value) is int and lowest <= value <= highest


def describe(node: Node, value: int) -> str:
    return f"layer {node.name}" if isinstance(node, Conv) else f"{type(node).__name__} {value}"


def check_fields(node: Node, value: int, width_count: int) -> None:
    """`value` is the one that the node makes."""
    checks = _checks(node, width_count)
    checks["reads a value not yet made"] = all(
        is_whole(operand, 0, value - 1) for operand in node.operands
    )
    for complaint, holds in checks.items():
        require(holds, f"{describe(node, value)} {complaint}")


def _checks(node: Node, width_count: int) -> dict[str, bool]:
    match node:
        case Conv():
            return _convolution_checks(node, width_count)
        case Activate():
            named = node.function == "prelu" or node.centred
            return {
                f"needs an activation among {get_args(ActivationName)}": (
                    node.function in get_args(ActivationName)
                ),
                "needs a finite slope": _are_finite(node.slope),
                **_flags(node.per_channel, node.centred),
                **(_name(node.name) if named else {}),
            }
        case Clip():
            finite = _are_finite(node.low, node.high)
            return {"needs finite bounds, the lower first": finite and node.low <= node.high}
        case Affine():
            return {"needs finite constants": _are_finite(*node.scale, *node.shift)}
        case Add() | Multiply():
            return {"takes two values": len(node.operands) == 2}
        case Concat():
            count = len(node.operands)
            return {f"takes 1 to {MAX_CONCATENATED} sources": 1 <= count <= MAX_CONCATENATED}
        case Pad():
            return {f"needs a padding among {get_args(Padding)}": node.mode in get_args(Padding)}
        case Shuffle():
            return {f"can enlarge 2 to {MAX_SCALE} times": is_whole(node.factor, 2, MAX_SCALE)}
        case Unshuffle():
            return {
                "needs a factor of 2 or 4": is_whole(node.factor, 2, 4) and node.factor != 3,
                "can unshuffle only the image itself": node.source == INPUT,
            }
        case Resize():
            return {
                f"can enlarge 1 to {MAX_SCALE} times": is_whole(node.factor, 1, MAX_SCALE),
                f"needs a mode among {get_args(Interpolation)}": (
                    node.mode in get_args(Interpolation)
                ),
            }
        case _:
            assert_never(node)


def _convolution_checks(conv: Conv, width_count: int) -> dict[str, bool]:
    odd_kernel = is_whole(conv.kernel, 1, MAX_KERNEL) and conv.kernel % 2 == 1
    return {
        **_name(conv.name),
        f"needs 1 to {MAX_CHANNELS} channels at each width, never fewer at a larger one": (
            len(conv.channels) == width_count
            and all(is_whole(count, 1, MAX_CHANNELS) for count in conv.channels)
            and list(conv.channels) == sorted(conv.channels)
        ),
        f"needs an odd kernel of at most {MAX_KERNEL}": odd_kernel,
        "needs a positive number of groups": is_whole(conv.groups, 1, MAX_CHANNELS),
        "is transposed, which needs one group and a stride from 2 to the kernel's size": (
            odd_kernel
            and is_whole(conv.transposed_stride, 1, min(conv.kernel, MAX_SCALE))
            and (conv.transposed_stride == 1 or conv.groups == 1)
        ),
        **_flags(conv.bias, conv.zero_mean),
    }


def _name(name: str) -> dict[str, bool]:
    valid = re.fullmatch(r"[A-Za-z0-9_]{1,64}", name) is not None
    return {f"needs a name of letters, digits and underscores, not {name!r}": valid}


def _flags(*flags: bool) -> dict[str, bool]:
    return {"has a flag that is neither true nor false": all(type(flag) is bool for flag in flags)}


def _are_finite(*numbers: float) -> bool:
    return all(abs(number) <= LARGEST_FLOAT for number in numbers)
