"""Times streams of video frames, with and without reuse, and under a deadline."""

import io
import time
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import harness
import numpy as np

from armcuda import Stream, Upscaler
from armcuda.data.metrics import psnr

Frames = list[av.VideoFrame]

SMALL, CRFS = (960, 540), (20, 23, 26, 29)
DEADLINE_MS, SETTLING_FRAMES = 16, 10
FIRST_FRAME = 30  # of a clip: its encoder has settled by then


def damaged(frames: Frames, size: tuple[int, int] = SMALL, crf: int = 23) -> Frames:
    """Downscaled, and through H.264."""
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("libx264", 30, {"crf": str(crf)})
        stream.width, stream.height, stream.thread_count = *size, 1
        for index, frame in enumerate(frames):
            small = frame.reformat(*size, "yuv420p", interpolation="BICUBIC")
            small.pts, small.time_base, small.pict_type = index, Fraction(1, 30), 0
            container.mux(stream.encode(small))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file) as container:
        return list(container.decode(video=0))


def played(stream: Stream, frames: Sequence[Any]) -> Callable[[], None]:
    def play() -> None:
        for frame in frames:
            stream(frame)

    play()
    return play


def frame_times(frames: Frames, threads: int, rounds: int) -> dict[str, str]:
    def stream(model: str = "video", precision: str = "auto", **dial: Any) -> Stream:
        return Upscaler(model, 2, precision=precision, threads=threads).stream(**dial)

    deep = [frame.reformat(format="yuv420p10le") for frame in frames]
    runners = {
        "`video`": played(stream(), frames),
        "`video`, 10 bits": played(stream(), deep),
        "`video` without reuse": played(stream(reuse=False), frames),
        "`video` without reuse, widest": played(stream(reuse=False, branch=-1), frames),
        '`video` with `precision="fp32"`': played(stream(precision="fp32"), frames),
        "`drawn`": played(stream("drawn"), frames),
    }
    times = harness.time_in_turns(runners, rounds, settle=0)
    return {f"{name}, ms": f"{taken / len(frames):.1f}" for name, taken in times.items()}


def under_a_deadline(frames: Frames, threads: int) -> dict[str, str]:
    stream = Upscaler("video", 2, threads=threads).stream(deadline_ms=DEADLINE_MS)
    times, costs = [], []
    for frame in frames + frames[-2::-1] + frames[1:]:
        start = time.perf_counter()
        stream(frame)
        times.append((time.perf_counter() - start) * 1000)
        costs.append(stream.plan.cost)
    in_time, dial = np.array(times[SETTLING_FRAMES:]) <= DEADLINE_MS, f"`deadline_ms={DEADLINE_MS}`"
    return {
        f"{dial}: frames in time": f"{in_time.mean():.0%}",
        f"{dial}: share of the full work": f"{np.median(costs[SETTLING_FRAMES:]):.0%}",
    }


def gains(truths: Frames, threads: int) -> dict[str, str]:
    """Each clip is halved, coded and enlarged again."""
    size, cells = (truths[0].width, truths[0].height), {}

    def luma_psnr(results: Iterable[av.VideoFrame]) -> float:
        pairs = [[each.to_ndarray()[: size[1]] for each in frames] for frames in (results, truths)]
        return psnr(*map(np.stack, pairs))

    for crf in CRFS:
        frames = damaged(truths, (size[0] // 2, size[1] // 2), crf)
        ours = luma_psnr(map(Upscaler("video", 2, threads=threads).stream(), frames))
        lanczos = luma_psnr(frame.reformat(*size, interpolation="LANCZOS") for frame in frames)
        cells[f"`video` at CRF {crf}"] = f"{ours - lanczos:+.2f}"
    return cells


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="videos")
    parser.add_argument("--frames", type=int, default=24, help="taken from each")
    parser.add_argument("--quality", action="store_true", help="measure that in place of speed")
    parser.set_defaults(rounds=3)
    options = parser.parse_args()
    clips = options.clips or sorted((harness.DATA / "video").glob("*.mp4"))
    if not clips:
        parser.error("name at least one clip")
    columns = {}
    for path in clips:
        with av.open(path) as container:
            decoded = islice(container.decode(video=0), FIRST_FRAME, FIRST_FRAME + options.frames)
            truths = list(decoded)
        if options.quality:
            columns[path.stem] = gains(truths, options.threads)
            continue
        frames = damaged(truths)
        columns[path.stem] = frame_times(frames, options.threads, options.rounds)
        columns[path.stem] |= under_a_deadline(frames, options.threads)
    harness.print_table("Luma over Lanczos, dB" if options.quality else "540p to 1080p", columns)


if __name__ == "__main__":
    main()
