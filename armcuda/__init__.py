"""Any-time super-resolution on fused CUDA and SIMD kernels."""

from __future__ import annotations

import pkgutil

# Run from a checkout, this folder hides the installed one, which holds the compiled engines.
__path__ = pkgutil.extend_path(__path__, __name__)

from typing import TYPE_CHECKING

from armcuda.networks.builder import Builder
from armcuda.routing.planner import Plan
from armcuda.stream import Stream
from armcuda.upscaler import Upscaler, upscale

__version__ = "0.3.0"
__all__ = ["Builder", "FolderError", "Plan", "Stream", "Upscaler", "upscale", "upscale_file"]

if TYPE_CHECKING:
    from armcuda.files.api import FolderError, upscale_file
else:

    def __getattr__(name: str) -> object:
        """A program that only enlarges arrays need not wait for the code for files."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from armcuda.files import api

        return getattr(api, name)
