from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from armcuda.engines.quantising import IntegerLayer
from armcuda.images.lanczos import NativeResampling
from armcuda.images.views import NativeImage
from armcuda.networks.program import Program

_Result_co = TypeVar("_Result_co", covariant=True)

# Does nothing until it is started or advanced. Leaving its `with` block cancels what is left.
class Job(Generic[_Result_co]):
    def start(self) -> None: ...
    def advance(self, milliseconds: int) -> bool: ...
    def share_done(self) -> float: ...
    def result(self) -> _Result_co: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...

def instruction_sets() -> list[str]: ...
def has_int16(isa: str) -> bool: ...
def has_int8(isa: str) -> bool: ...
def comparing(
    first: NativeImage, second: NativeImage, isa: str, threads: int
) -> Job[NDArray[np.float64]]: ...
def copying(
    source: NativeImage,
    target: NativeImage,
    threads: int,
    where: NDArray[np.bool_] | None = None,
    cell: int = 1,
) -> Job[None]: ...
def finding_contrasts(
    image: NativeImage, patch: int, wanted: NDArray[np.bool_], enough: int, isa: str, threads: int
) -> Job[NDArray[np.uint8]]: ...
def finding_changes(
    image: NativeImage, last: NativeImage, patch: int, reach: int
) -> Job[NDArray[np.bool_]]: ...
def finding_ranges(image: NativeImage, isa: str) -> Job[NDArray[np.float32]]: ...
def interpolating(
    source: NativeImage,
    target: NativeImage,
    patch: int,
    skipped: NDArray[np.bool_],
    isa: str,
    threads: int,
) -> Job[None]: ...
def resampling(
    resamplings: Sequence[NativeResampling], wrap: bool, isa: str, threads: int
) -> Job[None]: ...
def scoring(
    image: NativeImage, patch: int, operator: int, isa: str, threads: int
) -> Job[NDArray[np.int32]]: ...
def packing(
    programs: Sequence[Program], isa: str, integers: bool, threads: int
) -> Job[FloatEngine]: ...

class FloatEngine:
    def uses_integers(self, branch: int) -> bool: ...
    # The result marks the patches on which the network was unstable.
    def upscaling(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: NDArray[np.uint8],
        threads: int,
    ) -> Job[NDArray[np.uint8]]: ...

class Int8Engine:
    def __init__(
        self, networks: Sequence[Sequence[IntegerLayer]], channels: int, scale: int, isa: str
    ) -> None: ...
    def upscaling(
        self,
        source: NativeImage,
        target: NativeImage,
        patch: int,
        branches: NDArray[np.uint8],
        threads: int,
    ) -> Job[None]: ...

def switches(
    work: Sequence[float], quality: NDArray[np.float64]
) -> list[tuple[int, int, float]]: ...

class Planner:
    def __init__(self, branches: Sequence[Sequence[tuple[int, int, float]]], fold: int) -> None: ...
    # The result has no axes.
    def costing(
        self, height: int, width: int, patch: int, branches: NDArray[np.uint8]
    ) -> Job[NDArray[np.float64]]: ...
    def spending(
        self,
        height: int,
        width: int,
        patch: int,
        scores: NDArray[np.int32],
        bins: tuple[int, int, int],
        quality: NDArray[np.float64],
        budget: float,
    ) -> Job[NDArray[np.uint8]]: ...
