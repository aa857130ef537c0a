"""Every option, declared once for Python, files, the command line and the page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from armcuda.engines.placement import BACKENDS, PRECISIONS
from armcuda.images.sizing import Box
from armcuda.images.views import MAX_OUTPUT_PIXELS
from armcuda.models.catalogue import ModelSource
from armcuda.models.tables import RULES

if TYPE_CHECKING:
    import torch

FIELDS = ("auto", "progressive", "interlaced", "telecine")
PICTURES, VIDEO = "pictures", "video"


@dataclass(frozen=True)
class Option:
    help: str
    kind: Callable[[str], Any] = str  # reads it from a command line; `bool` makes a flag
    default: Any = None
    choices: tuple[str, ...] | None = None
    limits: tuple[float, float] | None = None
    changes: tuple[str, ...] = (PICTURES, VIDEO)  # the results that depend on it

    def check(self, name: str, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise ValueError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.limits:
            whole, (lowest, highest) = self.kind is int, self.limits
            is_number = type(value) is not bool and isinstance(value, Integral if whole else Real)
            if not (is_number and lowest <= value <= highest):
                wanted = "a whole number" if whole else "a number"
                raise ValueError(
                    f"{name} must be {wanted} from {lowest:,} to {highest:,}, not {value!r}"
                )


def _flag(help: str, changes: tuple[str, ...] = (PICTURES, VIDEO)) -> Option:
    return Option(help, bool, False, changes=changes)


def _for_video(help: str, kind: Callable[[str], Any] = str, **rules: Any) -> Option:
    return Option(help, kind, changes=(VIDEO,), **rules)


class ModelOptions(TypedDict, total=False):
    model: Annotated[
        ModelSource | None,
        Option("a name or a file (default: by the input; `armcuda info` lists names)", changes=()),
    ]
    scale: Annotated[float | None, Option("any number from 1 up (default: 4)", float, changes=())]


class RunOptions(TypedDict, total=False):
    size: Annotated[
        Box | str | None,
        Option("in place of a scale, fit 1920x1080, 1920x, x1080 or 1080p", changes=()),
    ]
    strength: Annotated[float, Option("0 is interpolation, 1 the model", float, 1.0, limits=(0, 1))]
    wrap: Annotated[bool, _flag("the edges continue on the other side, as a tile's do")]
    max_pixels: Annotated[
        int | None,
        Option("refuse a larger input or result", int, limits=(1, MAX_OUTPUT_PIXELS), changes=()),
    ]
    rule: Annotated[str | None, Option("the table that routes (default: mse)", choices=RULES)]
    precision: Annotated[
        str, Option("auto lets the CPU engine use integers", default="auto", choices=PRECISIONS)
    ]
    backend: Annotated[
        str | None,
        Option("what runs the model (default: our kernels where they can)", choices=BACKENDS),
    ]
    device: Annotated[
        "str | torch.device | None",
        Option("cpu, cuda[:N], vulkan[:N], mps or xpu (default: where the image is)", changes=()),
    ]
    threads: Annotated[
        int | None,
        Option("CPU threads (default: every usable core)", int, limits=(1, 65535), changes=()),
    ]


class UpscalerOptions(RunOptions, total=False):
    channels: Annotated[
        str, Option("the order of colour in arrays", default="rgb", choices=("rgb", "bgr"))
    ]


class DialOptions(TypedDict, total=False):
    eta: Annotated[float | None, Option("how many runs of the full network a dB is worth", float)]
    budget: Annotated[float | None, Option("the largest share of the full network's work", float)]
    branch: Annotated[int | None, Option("one branch: 0 interpolates, -1 is the widest", int)]
    deadline_ms: Annotated[float | None, Option("the time for one frame", float)]


class ResultOptions(TypedDict, total=False):
    format: Annotated[
        str | None, Option("such as png, webp or mkv (default: the input's)", changes=())
    ]
    quality: Annotated[
        int | None, Option("1 to 100, for lossy formats (default: high)", int, limits=(1, 100))
    ]
    dpi: Annotated[
        float | None,
        Option("a picture's resolution", float, limits=(1, 65535), changes=(PICTURES,)),
    ]
    strip: Annotated[bool, _flag("leave out all metadata but what colour needs")]
    salvage: Annotated[bool, _flag("write all that decodes of a damaged file", changes=())]
    map: Annotated[bool, _flag("also write the result tinted by branch", changes=())]


class VideoOptions(TypedDict, total=False):
    codec: Annotated[
        str | None, _for_video("h264, hevc, av1, vp9, prores, ffv1, or an encoder's name")
    ]
    crf: Annotated[int | None, _for_video("the encoder's own quality", int, limits=(0, 255))]
    preset: Annotated[str | None, _for_video("the encoder's own preset")]
    fields: Annotated[str, _for_video("how the frames were made", default="auto", choices=FIELDS)]
    filter: Annotated[str | None, _for_video("FFmpeg filters to run before the network")]
    start: Annotated[
        float | str | None, _for_video("where a preview starts: 90 or 1:30", limits=(0, 10**7))
    ]
    duration: Annotated[
        float | str | None, _for_video("how long a preview is", limits=(0.001, 10**7))
    ]
    drop_tracks: Annotated[bool, _flag("leave out tracks that the format cannot hold", (VIDEO,))]


class FileOptions(ModelOptions, RunOptions, DialOptions, ResultOptions, VideoOptions):
    """The keywords of `upscale_file`, and the options of `armcuda upscale`."""


def declared(*groups: type) -> dict[str, Option]:
    return {
        name: hint.__metadata__[0] for each in groups for name, hint in each.__annotations__.items()
    }


UPSCALER_OPTIONS, FILE_OPTIONS = declared(UpscalerOptions), declared(FileOptions)


def checked(given: Mapping[str, Any], options: Mapping[str, Option], caller: str) -> dict[str, Any]:
    """A value for each of `options`: the given one, or the default."""
    values = {name: option.default for name, option in options.items()}
    for name, value in given.items():
        if name not in options:
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}")
        if value is not None:
            options[name].check(name, value)
            values[name] = value
    return values


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")
