"""Times a stream, which reuses what has not changed, against one that does not."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import harness
import numpy as np
from harness import Frame

from armcuda import Upscaler

SQUARE = 48
WARM_UP_FRAMES = 3
FIRST_FRAME = 60  # of a clip: its encoder has settled by then


def moving_square(scene: Frame, width: int) -> Iterator[Frame]:
    for step in range(0, 10**6, 5):
        frame, left = scene[:, :width].copy(), step % (width - SQUARE)
        frame[100 : 100 + SQUARE, left : left + SQUARE] = 250, 40, 40
        yield frame


def pan(scene: Frame, width: int) -> Iterator[Frame]:
    for step in range(10**6):
        yield np.roll(scene, step, 1)[:, :width].copy()


def decoded(path: Path, repeats: int, **size: int) -> Iterator[Frame]:
    with av.open(path) as container:
        for frame in islice(container.decode(video=0), FIRST_FRAME, None):
            pixels = frame.to_ndarray(format="rgb24", **size)
            yield from (pixels.copy() for _ in range(repeats))


def compare(name: str, upscaler: Upscaler, frames: list[Frame]) -> None:
    """Frame by frame in turns, and into two buffers, as a player would."""
    streams = upscaler.stream(), upscaler.stream(reuse=False)
    buffers = [upscaler(frames[0], branch=0) for _ in range(4)]
    times, reused, error = np.zeros((len(frames), 2)), [], 0
    for index, frame in enumerate(frames):
        outs = buffers[index % 2], buffers[2 + index % 2]
        # Two frames in each order, so that neither a warm cache nor a pair of frames favours one.
        for side in (0, 1) if index // 2 % 2 else (1, 0):
            start = time.perf_counter()
            streams[side](frame, out=outs[side])
            times[index, side] = 1000 * (time.perf_counter() - start)
        reused.append(streams[0].reused)
        error = max(error, (np.maximum(*outs) - np.minimum(*outs)).max())
    with_reuse, without = times[WARM_UP_FRAMES:].mean(0)
    print(
        f"| {name} | {np.mean(reused[WARM_UP_FRAMES:]):.0%} | {without:.2f} | {with_reuse:.2f} "
        f"| {without / with_reuse:.2f} | {error} |",
        flush=True,
    )


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("--model", default="plain")
    parser.add_argument("--scale", type=int)
    parser.add_argument("--size", default="960x540", help="of the frames")
    parser.add_argument("--frames", type=int, default=43)
    parser.add_argument("--screen", type=Path, default=harness.DATA / "video/screen.mp4")
    parser.add_argument("--film", type=Path, default=harness.DATA / "video/bunny.mp4")
    parser.add_argument("--only", nargs="+", default=["square", "pan", "screen", "pairs"])
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    scene = harness.frames(options.photos, width + 64, height)[0]
    clips = {
        "square": (f"A square of {SQUARE} pixels moves", moving_square(scene, width)),
        "pan": ("Everything moves", pan(scene, width)),
        "screen": ("A screen recording, at its own size", decoded(options.screen, 1)),
        "pairs": (
            "A film in pairs of frames",
            decoded(options.film, 2, width=width, height=height),
        ),
    }
    upscaler = Upscaler(options.model, options.scale, threads=options.threads)
    print(f"{harness.processor()}, {options.threads} threads, {upscaler}, {options.size}")
    print("| Frames | Patches reused | Without, ms | With, ms | Ratio | Largest difference |")
    print("|---|---|---|---|---|---|")
    for key in options.only:
        name, frames = clips[key]
        if upscaler.model.graph.channels == 1:
            frames = (frame[:, :, 1].copy() for frame in frames)
        compare(name, upscaler, list(islice(frames, options.frames)))


if __name__ == "__main__":
    main()
