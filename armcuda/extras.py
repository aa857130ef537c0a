"""The parts of the install that are optional."""

from __future__ import annotations

from importlib.util import find_spec

EXTRAS = {
    "torch": ("torch",),
    "train": ("torch", "matplotlib"),
    "lpips": ("torch", "matplotlib", "lpips", "huggingface_hub"),
}


def require_extra(extra: str, user: str) -> None:
    """Says what to install if `user`, a command or an option, cannot work without it."""
    if not all(map(find_spec, EXTRAS[extra])):
        raise ModuleNotFoundError(
            f'{user} needs the {extra} extra: run pip install ".[{extra}]" in armcuda\'s checkout'
        )
