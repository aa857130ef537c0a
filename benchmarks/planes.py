"""Times streams of video frames from 540p to 1080p, and measures what int8 costs in quality."""

import io
import time
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import av
import harness
import numpy as np

from armcuda import Upscaler, _cpu
from armcuda.engines.engine import patch_grid
from armcuda.engines.quantising import quantise
from armcuda.images.frames.layouts import samples
from armcuda.images.views import Image
from armcuda.models.catalogue import open_model
from armcuda.native import finish, instruction_set

Frames = list[av.VideoFrame]

SMALL, CRF = (960, 540), "23"
DEADLINE_MS, SETTLING_FRAMES = 16, 10


def damaged(frames: Frames, size: tuple[int, int]) -> Frames:
    """Reduced, and through H.264."""
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("libx264", 30, {"crf": CRF, "preset": "veryfast"})
        stream.width, stream.height, stream.thread_count = *size, 1
        for index, frame in enumerate(frames):
            small = frame.reformat(*size, "yuv420p", interpolation="BICUBIC")
            small.pts, small.time_base, small.pict_type = index, Fraction(1, 30), 0
            container.mux(stream.encode(small))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        return list(container.decode(video=0))


def played(stream: Callable[[Any], Any], frames: Sequence[Any]) -> Callable[[], None]:
    def play() -> None:
        for frame in frames:
            stream(frame)

    play()
    return play


def report_speed(frames: Frames, threads: int, rounds: int) -> None:
    def stream(model: str = "video", branch: int | None = None, **options: Any) -> Any:
        options = {"size": "1080p", "threads": threads} | options
        return Upscaler(model, **options).stream(branch=branch)

    baseline = "plain-lossy in fp32"
    contestants = {
        baseline: (stream("plain-lossy", precision="fp32"), frames),
        "  given RGB arrays": (
            stream("plain-lossy", precision="fp32"),
            [frame.to_ndarray(format="rgb24") for frame in frames],
        ),
        "video": (stream(), frames),
        "  widest branch": (stream(branch=-1), frames),
        "  in fp32": (stream(precision="fp32"), frames),
        "  10 bits": (stream(), [frame.reformat(format="yuv420p10le") for frame in frames]),
        "  NV12": (stream(), [frame.reformat(format="nv12") for frame in frames]),
        "  to 900p": (stream(size="900p"), frames),
    }
    runners = {name: played(*contestant) for name, contestant in contestants.items()}
    times = harness.time_in_turns(runners, rounds, settle=0)
    print(f"  {'':20} {'ms':>6} {'frames/s':>9} {'speed':>6} {'work':>5} {'reused':>7}")
    for name, (last, _) in contestants.items():
        each, speed = times[name] / len(frames), times[baseline] / times[name]
        shares = f"{last.plan.cost:5.0%} {last.reused:7.0%}"
        print(f"  {name:20} {each:6.2f} {1000 / each:9.0f} {speed:5.1f}x {shares}")


def report_deadline(frames: Frames, threads: int) -> None:
    stream = Upscaler("video", 2, threads=threads).stream(deadline_ms=DEADLINE_MS)
    times, costs = [], []
    for frame in frames + frames[-2::-1] + frames[1:]:
        start = time.perf_counter()
        stream(frame)
        times.append((time.perf_counter() - start) * 1000)
        costs.append(stream.plan.cost)
    settled = np.array(times[SETTLING_FRAMES:])
    print(
        f"  deadline_ms={DEADLINE_MS} from {frames[0].height}p: "
        f"{np.mean(settled <= DEADLINE_MS):.0%} of {len(settled)} frames in time, the median in "
        f"{np.median(settled):.1f} ms with {np.median(costs[SETTLING_FRAMES:]):.0%} of the work"
    )


def report_quality(truths: Frames, threads: int) -> None:
    size = truths[0].width, truths[0].height
    frames = damaged(truths, (size[0] // 2, size[1] // 2))

    def psnr(enlarge: Callable[[av.VideoFrame], av.VideoFrame]) -> float:
        errors = [
            np.mean((samples(enlarge(frame).planes[0], 8) / 1.0 - samples(truth.planes[0], 8)) ** 2)
            for frame, truth in zip(frames, truths, strict=True)
        ]
        return float(10 * np.log10(255**2 / np.mean(errors)))

    def stream(model: str, precision: str, branch: int | None = None) -> Any:
        return Upscaler(model, 2, precision=precision, threads=threads).stream(branch=branch)

    lanczos = psnr(lambda frame: frame.reformat(*size, interpolation="LANCZOS"))
    print(f"  luma PSNR from {size[1] // 2}p: Lanczos {lanczos:.3f}", end="")
    print(f", plain-lossy {psnr(stream('plain-lossy', 'fp32')):.3f}")
    for name, branch in (("default", None), ("widest", -1)):
        exact, rounded = (psnr(stream("video", each, branch)) for each in ("fp32", "auto"))
        print(f"    video's {name}: {rounded:.3f}, and {exact - rounded:+.3f} in fp32")


def report_kernels(threads: int, rounds: int) -> None:
    model = open_model("video", 2)
    programs, shape = model.programs(), SMALL[::-1]
    assert model.peaks is not None
    networks = list(map(quantise, model.programs(keep_grey=True), model.peaks))
    plane = Image(np.random.default_rng(0).integers(256, size=(*shape, 1), dtype=np.uint8))
    out = Image(np.zeros((2 * shape[0], 2 * shape[1], 1), np.uint8))
    widest = np.full(patch_grid(shape, model.patch), len(networks), np.uint8)
    arguments = plane.native(), out.native(), model.patch, widest, threads
    print("the widest branch alone")

    def run(engine: _cpu.Int8Engine | _cpu.FloatEngine) -> None:
        finish(engine.upscaling(*arguments))

    for name in filter(_cpu.has_int8, _cpu.instruction_sets()):
        runners = {
            "int8": partial(run, _cpu.Int8Engine(networks, 2, name)),
            "fp32": partial(run, finish(_cpu.packing(programs, name, False, threads))),
        }
        times = harness.time_in_turns(runners, 3 * rounds, settle=0)
        print(f"  {name}: {times['int8']:.1f} ms, and {times['fp32']:.1f} in fp32")


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="8-bit 4:2:0 videos")
    parser.add_argument("--frames", type=int, default=24, help="taken from the start of each")
    parser.add_argument("--only", choices=("kernels", "speed", "deadline", "quality"))
    parser.set_defaults(rounds=3)
    options = parser.parse_args()
    clips = options.clips or sorted((harness.DATA / "video").glob("*.mp4"))
    if not clips:
        parser.error("name at least one clip")
    print(f"{harness.processor()}, {instruction_set()}, {options.threads} threads")
    if options.only in (None, "kernels"):
        report_kernels(options.threads, options.rounds)
    for path in clips if options.only != "kernels" else []:
        print(path.name)
        with av.open(path) as container:
            truths = list(islice(container.decode(video=0), options.frames))
        if options.only in (None, "speed"):
            report_speed(damaged(truths, SMALL), options.threads, options.rounds)
        if options.only in (None, "deadline"):
            report_deadline(damaged(truths, SMALL), options.threads)
            report_deadline(truths, options.threads)
        if options.only in (None, "quality"):
            report_quality(truths, options.threads)


if __name__ == "__main__":
    main()
