from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.quantising import IntegerLayer
from armcuda.images.views import NativeImage
from armcuda.networks.program import Program

def instruction_sets() -> list[str]: ...
def has_int16(instruction_set: str) -> bool: ...
def has_int8(instruction_set: str) -> bool: ...
def switches(
    work: Sequence[float], quality: NDArray[np.float64]
) -> list[tuple[int, int, float]]: ...

class Engine:
    def __init__(
        self, programs: Sequence[Program], instruction_set: str, integers: bool
    ) -> None: ...
    def uses_integers(self, branch: int) -> bool: ...
    def upscale(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: NDArray[np.uint8],
        threads: int,
    ) -> NDArray[np.uint8]: ...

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

def value_range(image: NativeImage, instruction_set: str) -> list[float]: ...
def edge_scores(
    image: NativeImage, patch: int, operator: int, instruction_set: str, threads: int
) -> NDArray[np.int32]: ...
def interpolate(
    source: NativeImage,
    target: NativeImage,
    patch: int,
    skipped: NDArray[np.bool_],
    instruction_set: str,
    threads: int,
) -> None: ...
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

def filter_planes(
    filters: Sequence[tuple[object, ...]],
    wrap: bool,
    kernels: str,
    threads: int,
    meanwhile: Callable[[], object] | None,
) -> None: ...
