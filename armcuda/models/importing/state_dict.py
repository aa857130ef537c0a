"""A network's tensors by name, from torch's files or from safetensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (gives numpy the bfloat16 that safetensors asks it for)
import numpy as np
from safetensors import SafetensorError, safe_open

from armcuda.models.importing.builder import Array, ImportBuilder
from armcuda.models.importing.errors import check_weight_count, intact, supported
from armcuda.models.importing.kernels import ConvWeights
from armcuda.models.importing.torch_file import is_tensor, opened_torch_file
from armcuda.networks.builder import Value
from armcuda.networks.program import Floats

# Where trainers keep the network within a checkpoint. The averaged weights come before the raw.
WRAPPERS = ("model_state_dict", "state_dict", "params_ema", "params-ema", "params", "model", "net")
PREFIXES = ("module.", "_orig_mod.", "netG.", "net_g.", "generator.", "params_ema.", "params.")
AVERAGING_COUNTERS = ("n_averaged", "initted", "step")


class StateDict:
    """Reads a tensor only when it is asked for, and remembers which were."""

    def __init__(self, stored: Mapping[str, Any], read: Callable[[Any], Array]) -> None:
        stored = {key: item for key, item in stored.items() if key not in AVERAGING_COUNTERS}
        intact(stored, "it holds no tensors by name")
        for prefix in PREFIXES * 2:  # twice, as they nest in any order
            if all(key.startswith(prefix) for key in stored):
                stored = {key.removeprefix(prefix): item for key, item in stored.items()}
        self._stored, self._read, self._unused, self._count = stored, read, {*stored}, 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __contains__(self, key: str) -> bool:
        return key in self._stored

    def __getitem__(self, key: str) -> Floats:
        return np.asarray(self.array(key), np.float32)

    def array(self, key: str) -> Array:
        """Whole numbers keep their type, and all others become float32."""
        intact(key in self, f"it lacks the tensor {key}")
        array = self._read(self._stored[key])
        if key in self._unused:
            self._count += array.size
            check_weight_count(self._count)
        self._unused.discard(key)
        return np.require(array, None if array.dtype.kind in "biu" else np.float32, ["C", "A"])

    def has_layer(self, name: str) -> bool:
        return f"{name}.weight" in self

    def convolution(self, name: str) -> ConvWeights:
        kernels = self[f"{name}.weight"]
        intact(kernels.ndim == 4, f"its layer {name} is not a convolution")
        has_bias = f"{name}.bias" in self
        return ConvWeights.of(kernels, self[f"{name}.bias"] if has_bias else None)

    def convolve(self, net: ImportBuilder, name: str, source: Value) -> Value:
        return net.convolve(source, *self.convolution(name))

    def ignore(self, *keys: str) -> None:
        self._unused -= {*keys}

    def check_all_used(self, family: str) -> None:
        """A relative of a family has the same names and more, and would run wrongly as one."""
        extra = min(self._unused, default=None)
        supported(extra is None, f"a variant of {family} that has the tensor {extra}")


@contextmanager
def torch_state_dict(path: Path) -> Iterator[StateDict]:
    with opened_torch_file(path) as file:
        content = file.content if isinstance(file.content, dict) else {}
        for _ in range(2):
            inner = [key for key, item in content.items() if isinstance(item, dict)]
            known = [key for key in WRAPPERS if key in inner]
            if known or (len(inner) == 1 and not any(map(is_tensor, content.values()))):
                content = content[(known or inner)[0]]
        yield StateDict({key: item for key, item in content.items() if is_tensor(item)}, file.array)


@contextmanager
def safetensors_state_dict(path: Path) -> Iterator[StateDict]:
    try:
        with safe_open(path, "numpy") as file:

            def read(key: str) -> Array:
                check_weight_count(math.prod(file.get_slice(key).get_shape()))
                return np.asarray(file.get_tensor(key))

            yield StateDict({key: key for key in file.keys()}, read)  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(str(error)) from error
