"""A torch module as a guest: a user's own, or the one that spandrel builds for a state dict."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from armcuda import progress
from armcuda.models.container import Tensors
from armcuda.models.guests.network import Network, Session, SizeRules, Work
from armcuda.models.importing.errors import RefusedError
from armcuda.models.model import Model
from armcuda.networks.program import Floats
from armcuda.networks.supernet import Supernet

REFUSED_PURPOSES = {"FaceSR": "restores aligned faces", "Inpainting": "fills holes in a picture"}


class ModuleNetwork(Network):
    """Keeps a copy, so the caller's module keeps its mode and device, and may train on."""

    runtime = "torch"
    gpu_remedy = "install the build of torch for your GPU"

    def __init__(self, module: nn.Module) -> None:
        # A compiled module would compile again for each size of tile.
        module = getattr(module, "_orig_mod", module)
        self._home = str(next((each.device for each in module.parameters()), "cpu"))
        self._module = _copy(module).cpu().float().eval()
        self.architecture = getattr(module, "original_name", type(module).__name__)
        self.parameters = sum(each.numel() for each in module.parameters())

    @staticmethod
    def gpus() -> dict[str, str]:
        found = {"mps:0": "Apple GPU"} if torch.backends.mps.is_available() else {}
        for kind, library in (("cuda", torch.cuda), ("xpu", torch.xpu)):
            count = library.device_count() if library.is_available() else 0
            found |= {f"{kind}:{index}": library.get_device_name(index) for index in range(count)}
        return found

    @classmethod
    def require_device(cls, device: str) -> None:
        """Any device that holds a tensor will do, as other packages add kinds to torch."""
        try:
            torch.empty(1, device=device)
        except (RuntimeError, AssertionError, ImportError):  # each kind has its own way to fail
            super().require_device(device)
            raise

    def uses_gpu(self, device: str | None) -> bool:
        return (device or self._home) != "cpu"

    def start(self, device: str | None, threads: int | None, half: bool = False) -> Session:
        return _Session(_copy(self._module), device or self._home, threads)

    def work(self, tile: Floats) -> Work:
        from torch.utils.flop_counter import FlopCounterMode  # slow to import

        session = self.start_probing()
        with FlopCounterMode(display=False) as counter, _LargestTensor() as largest:
            session(tile)
        pixels = tile[0].size
        return Work(counter.get_total_flops() // (2 * pixels), largest.size / pixels)

    def stored(self) -> Tensors:
        state = self._module.state_dict().items()
        return {key: each.detach().numpy() for key, each in state if isinstance(each, Tensor)}


class SpandrelNetwork(ModuleNetwork):
    """spandrel is given only arrays that we read, and never opens the file."""

    kind = "spandrel"
    probe_shapes = ((31, 63),)  # some networks pad a multiple of their window by a whole window

    def __init__(self, state: Tensors) -> None:
        descriptor = _described(state)
        name, channels = descriptor.architecture.name, descriptor.input_channels
        if purpose := REFUSED_PURPOSES.get(descriptor.purpose):
            raise RefusedError(f"it is {name}, which {purpose} and is no upscaler")
        if channels not in (1, 3) or descriptor.output_channels != channels:
            raise RefusedError(
                f"it is {name} from {channels} channels to {descriptor.output_channels}, but a "
                "model must take and give RGB, or grey"
            )
        super().__init__(_Padded(descriptor))
        self.architecture, self.channels, self._state = name, (channels,), state
        settings = getattr(descriptor.model, "hyperparameters", {})
        sides = [np.ravel(settings.get(key) or 1) for key in ("window_size", "split_size")]
        window = math.lcm(descriptor.size_requirements.multiple_of, *np.concatenate(sides).tolist())
        self.rules = SizeRules(window=window)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpandrelNetwork, (self._state,)

    def stored(self) -> Tensors:
        return self._state


class BranchModule(nn.Module):
    """One width of one of our graphs."""

    def __init__(self, model: Model, branch: int) -> None:
        super().__init__()
        self.supernet, self.branch = Supernet(model.graph, model.weights), branch

    def forward(self, image: Tensor) -> Any:
        return self.supernet(image, self.branch)


class _Session:
    def __init__(self, module: nn.Module, device: str, threads: int | None) -> None:
        self._module, self._device, self._threads = module.to(device), device, threads
        self._layers = [m for m in module.modules() if not isinstance(m, torch.jit.ScriptModule)]
        self._calls = 0
        for layer in self._layers:
            layer.register_forward_pre_hook(self._report)

    def __call__(self, tile: Floats) -> Floats:
        self._calls, source = 0, torch.tensor(tile[None], device=self._device)
        # A caller's autocast would take the picture's depth down to 8 or 11 bits.
        with (
            torch.no_grad(),
            torch.autocast(source.device.type, enabled=False),
            _thread_count(self._threads),
        ):
            result = self._module(source)
        result = result[0] if isinstance(result, tuple | list) else result
        return np.asarray(result[0].float().cpu().numpy())

    def _report(self, *_: object) -> None:
        """A tile may take a minute, so each layer gives the caller a chance to stop."""
        progress.report(min(self._calls / len(self._layers), 1))
        self._calls += 1


class _Padded(nn.Module):
    """A descriptor's call, which pads to the network's size rules."""

    def __init__(self, descriptor: Any) -> None:
        super().__init__()
        self.model, self._descriptor = descriptor.model, descriptor

    def forward(self, image: Tensor) -> Any:
        return self._descriptor(image)


class _LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        made = function(*arguments, **(named or {}))
        if isinstance(made, Tensor) and made._base is None and not isinstance(made, nn.Parameter):
            self.size = max(self.size, made.nbytes)
        return made


def _described(state: Tensors) -> Any:
    try:
        import spandrel
    except RuntimeError as error:
        raise ImportError(
            f"spandrel does not load ({error}): install torch and torchvision of one release"
        ) from error
    tensors = {key: torch.tensor(array) for key, array in state.items()}
    try:
        # Building a network draws weights, which must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            return spandrel.MAIN_REGISTRY.load(tensors)
    except spandrel.UnsupportedModelError as error:
        raise RefusedError("neither armcuda nor spandrel knows its architecture") from error
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"spandrel cannot build it: {' '.join(str(error).split())}") from error


def _copy(module: nn.Module) -> nn.Module:
    """`deepcopy` refuses computed tensors, such as those that `weight_norm` leaves in a layer."""
    kept = (each for layer in module.modules() for each in vars(layer).values())
    computed = [each for each in kept if isinstance(each, Tensor) and not each.is_leaf]
    return copy.deepcopy(module, {id(each): each.detach().clone() for each in computed})


@contextmanager
def _thread_count(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    if threads is None or threads == before:
        yield
        return
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
