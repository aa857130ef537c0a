"""What the three guest runtimes have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from armcuda.models.any_model import GUEST_NAMES
from armcuda.models.container import Tensors
from armcuda.networks.program import Floats

# Enlarges one tile of `(C, H, W)` floats, and reports its progress. Only one thread may be in it.
Session = Callable[[Floats], Floats]


@dataclass(frozen=True)
class SizeRules:
    """The sizes of tile that a network takes."""

    multiple: int = 1
    minimum: int = 1
    fixed: tuple[int, int] | None = None  # the only height and width
    window: int = 1  # of attention. Tiles that start on its multiples agree best.

    def fitted(self, shape: Sequence[int]) -> tuple[int, int]:
        """The smallest shape that it takes and that holds this one."""
        height, width = (-(-max(n, self.minimum) // self.multiple) * self.multiple for n in shape)
        return self.fixed or (height, width)


class Work(NamedTuple):
    """For each input pixel."""

    multiply_adds: int
    largest_tensor: float  # in bytes


class Network(ABC):
    """Plain data, which pickles. A runtime's own objects live in sessions."""

    runtime: ClassVar[str]
    kind: ClassVar[str | None] = None  # its name in a model file, and its extra; None for code
    has_half: ClassVar[bool] = False  # whether `start` can use fp16 on a GPU
    tensors_held: ClassVar[int] = 6  # its peak of memory, as a multiple of the largest tensor
    gpu_remedy: ClassVar[str]
    architecture: str
    parameters: int
    channels: tuple[int, ...] = (3, 1)  # the counts that it may take
    rules: SizeRules | None = None  # unless a probe must find them
    # Tried in turn. The first leaves something of a network that eats 28 pixels on each side, and
    # the others suit windows and strides of 48, 128 and 56.
    probe_shapes: tuple[tuple[int, int], ...] = ((64, 96), (96, 144), (128, 256), (112, 168))

    @staticmethod
    @abstractmethod
    def gpus() -> dict[str, str]:
        """What the runtime calls each, by device."""

    @classmethod
    def require_device(cls, device: str) -> None:
        found = cls.gpus()
        kind, index = split_device(device)
        if not {kind, f"{kind}:{index or 0}"} & found.keys():
            listed = ", ".join(["cpu", *(f"{each} ({name})" for each, name in found.items())])
            raise RuntimeError(
                f"{GUEST_NAMES[cls.runtime]} finds no {device}, only {listed}: {cls.gpu_remedy}"
            )

    @abstractmethod
    def start(self, device: str | None, threads: int | None, half: bool = False) -> Session:
        """`half` allows fp16, and a device of None leaves the choice to the runtime."""

    @abstractmethod
    def work(self, tile: Floats) -> Work:
        """An estimate. The tile is one that the network takes."""

    @abstractmethod
    def stored(self) -> Tensors: ...

    def start_probing(self) -> Session:
        """A session that raises, and never crashes, for a damaged network or a wrong size."""
        return self.start("cpu", 1)

    def uses_gpu(self, device: str | None) -> bool:
        return device not in (None, "cpu")


def structure_name(has_attention: bool, has_strides: bool) -> str:
    """ONNX and ncnn files do not say what their architecture is called."""
    return "transformer" if has_attention else "U-Net" if has_strides else "convolutional network"


def split_device(device: str) -> tuple[str, int | None]:
    kind, _, index = device.partition(":")
    return kind, int(index) if index else None
