"""The parts of the install that are optional."""

from __future__ import annotations

from importlib.util import find_spec

EXTRAS = {
    "torch": ("torch",),
    "train": ("torch", "matplotlib"),
    "lpips": ("torch", "matplotlib", "lpips", "huggingface_hub"),
    "spandrel": ("torch", "spandrel"),
    "onnx": ("onnxruntime",),
    "ncnn": ("ncnn",),
}


def has_extra(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def require_extra(extra: str, user: str) -> None:
    """Says what to install if `user`, a command or an option, cannot work without it."""
    if not has_extra(extra):
        raise ModuleNotFoundError(
            f'{user} needs the {extra} extra: run pip install ".[{extra}]" in armcuda\'s checkout'
        )
