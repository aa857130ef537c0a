from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from armcuda.images.views import NativeImage
from armcuda.networks.program import Program

ARCHITECTURES: str

def device_names() -> list[str]: ...
def limits(device: int, /) -> tuple[int, int, int, int]: ...
def prepare(device: int, /) -> None: ...
def score(
    image: NativeImage, patch: int, operator: int, scores: int, device: int, stream: int, /
) -> None: ...
def route(
    image: NativeImage,
    patch: int,
    operator: int,
    bins: tuple[int, int, int],
    branch_of_bin: list[int],
    branches: int,
    device: int,
    stream: int,
    /,
) -> None: ...

class Engine:
    def __init__(
        self, programs: Sequence[Program], limits: tuple[int, int, int, int], /
    ) -> None: ...
    def constants(self) -> NDArray[np.uint8]: ...
    def describe(self, branch: int, /) -> dict[str, int | str]: ...
    def window_sizes(
        self, branch: int, height: int, width: int, scratch_limit: int, /
    ) -> list[tuple[int, int]]: ...
    def scratch_bytes(
        self, source: NativeImage, patch: int, branches: int, used: set[int], limit: int, /
    ) -> int: ...
    def upscale(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: int,
        used: set[int],
        scratch_limit: int,
        constants: int,
        scratch: int,
        work_counter: int,
        peak: int,
        overflow_flag: int,
        device: int,
        stream: int,
        /,
    ) -> None: ...
