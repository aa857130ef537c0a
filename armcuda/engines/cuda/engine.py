"""The CUDA engine: the kernels on torch's memory and streams. Importing it needs neither."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from armcuda import _cpu
from armcuda.engines.cuda.device import TorchDevice, shared_overflow_flag
from armcuda.engines.cuda.kernels import Kernels, Limits, require_unset
from armcuda.engines.cuda.probe import verify
from armcuda.models.model import Model

_REBUILD = "install the CUDA toolkit (12 or later), put nvcc on PATH, and reinstall armcuda"
_BUILD_NOTE = Path(_cpu.__file__).with_name("_no_cuda.txt")


def _built() -> ModuleType | None:
    return import_module("armcuda._cuda") if find_spec("armcuda._cuda") else None


def _why_not_built() -> str:
    """The build's own reason, and the cure on a system that has one."""
    reason = "the build gave no reason"
    with suppress(OSError):
        reason = " ".join(_BUILD_NOTE.read_text("utf-8", "replace").split())
    return f"{reason} ({_REBUILD})" if sys.platform == "linux" else reason


def describe_cuda() -> str:
    native = _built()
    if native is None:
        return f"not built: {_why_not_built()}"
    try:
        devices = ", ".join(native.device_names()) or "no device"
    except RuntimeError as error:
        devices = str(error)
    return f"built for architectures {native.ARCHITECTURES}; {devices}"


def require_cuda(device: str, native: bool) -> None:
    if native and _built() is None:
        raise RuntimeError(
            f"armcuda was built without its CUDA engine: {_why_not_built()}. "
            'Without it, use backend="torch" or device="cpu"'
        )
    import torch

    if not torch.backends.cuda.is_built():
        raise RuntimeError(
            f"torch {torch.__version__} has no CUDA: install a CUDA build of torch, "
            'or use device="cpu"'
        )
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if count == 0:
        raise RuntimeError(
            "torch finds no CUDA device: check the driver with nvidia-smi, and "
            'CUDA_VISIBLE_DEVICES, or use device="cpu"'
        )
    # Not through torch.device, which wraps a large index round.
    if int(device.partition(":")[2] or 0) >= count:
        raise RuntimeError(f"there is no device {device}: choose cuda:0 to cuda:{count - 1}")


class CudaEngine(Kernels):
    """`limits` stands in for the device's own, to plan as for a smaller one."""

    def __init__(
        self, model: Model, device: str, limits: Limits | None = None, *, strength: float = 1.0
    ) -> None:
        import torch

        require_cuda(device, native=True)
        memory, name = TorchDevice(device), torch.cuda.get_device_name(device)
        if not memory.runs_our_kernels():
            raise RuntimeError(
                "the CUDA engine needs an NVIDIA GPU of compute capability 7.5 or later, "
                f'which {name} is not: use backend="torch"'
            )
        super().__init__(model, import_module("armcuda._cuda"), memory, limits, strength)
        verify(self, name)


def check_overflow() -> None:
    """For a caller that has waited for a result, and so can refuse one that overflowed."""
    require_unset(shared_overflow_flag())
