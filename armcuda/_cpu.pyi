from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.quantising import IntegerLayer
from armcuda.images.views import NativeImage
from armcuda.networks.program import Program

def instruction_sets() -> list[str]: ...
def gains_from_integers(instruction_set: str) -> bool: ...
def switches(
    work: Sequence[float], quality: NDArray[np.float64]
) -> list[tuple[int, int, float]]: ...

class Engine:
    def __init__(
        self, programs: Sequence[Program], instruction_set: str, integers: bool
    ) -> None: ...
    def uses_integers(self, branch: int) -> bool: ...
    def count_work(
        self, height: int, width: int, patch: int, branches: NDArray[np.uint8], threads: int
    ) -> list[float]: ...
    def value_range(self, image: NativeImage) -> tuple[float, float]: ...
    def edge_scores(
        self, image: NativeImage, patch: int, operator: int, threads: int
    ) -> NDArray[np.int32]: ...
    def upscale(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: NDArray[np.uint8],
        threads: int,
    ) -> NDArray[np.uint8]: ...
    def peak_gflops(self, threads: int) -> float: ...

class Planner:
    def __init__(self, branches: Sequence[Sequence[tuple[int, int, float]]], fold: int) -> None: ...
    def cost(self, height: int, width: int, patch: int, branches: NDArray[np.uint8]) -> float: ...
    def spend(
        self,
        height: int,
        width: int,
        patch: int,
        scores: NDArray[np.int32],
        bins: tuple[int, int, int],
        quality: NDArray[np.float64],
        budget: float,
    ) -> NDArray[np.uint8]: ...

def resample(
    source: NativeImage,
    target: NativeImage,
    rows: tuple[NDArray[np.int32], NDArray[np.float32]],
    columns: tuple[NDArray[np.int32], NDArray[np.float32]],
    wrap: bool,
    threads: int,
) -> None: ...
def find_changes(
    image: NativeImage, last: NativeImage, patch: int, reach: int
) -> NDArray[np.bool_]: ...
def copy_image(source: NativeImage, target: NativeImage, threads: int) -> None: ...

class Int8Engine:
    def __init__(
        self, networks: Sequence[Sequence[IntegerLayer]], scale: int, kernels: str
    ) -> None: ...
    def upscale(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: NDArray[np.uint8],
        threads: int,
    ) -> None: ...

def plane_kernels() -> list[tuple[str, str, bool]]: ...
def filter_planes(
    filters: Sequence[tuple[object, ...]],
    wrap: bool,
    kernels: str,
    threads: int,
    meanwhile: Callable[[], object] | None,
) -> None: ...
