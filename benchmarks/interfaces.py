"""Times each feature through each interface, as a multiple of the bare network's time.

The bare network is the engine's call alone, on RGB bytes of as many pixels, with the same model.
"""

import contextlib
import io
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import harness
import numpy as np
import torch
from harness import Frame
from PIL import Image, ImageDraw

import armcuda
from armcuda import Upscaler
from armcuda.cli.main import main as command
from armcuda.images import views
from armcuda.images.tiles import Rectangle
from armcuda.routing.dial import Dial

SIZES = ((211, 157), (1171, 739))
THUMBNAIL, FILES, FILM_FRAMES = 52, 4, 24
Work = Callable[[], object]
Case = tuple[Work, Work, float]  # the feature, the bare network, and how often the first runs that


def bare(model: str, pixels: Frame, scale: int = 4) -> Work:
    runner, source = Upscaler(model, scale).runner, views.Image(np.atleast_3d(pixels))
    target, route = source.blank(source.size.scaled(scale)), runner.planner.route(Dial(), source)
    return partial(runner.engine(source).upscale, source, target, route)


def sprite(rgb: Frame) -> Frame:
    """Opaque within an ellipse, and clear around it."""
    mask = Image.new("L", rgb.shape[1::-1])
    ImageDraw.Draw(mask).ellipse((0, 0, *mask.size), 255)
    return np.dstack([rgb, mask])


def thumbnails(rgb: Frame) -> Frame:
    rows, columns = (side // THUMBNAIL for side in rgb.shape[:2])
    cut = rgb[: rows * THUMBNAIL, : columns * THUMBNAIL].reshape(rows, THUMBNAIL, columns, -1, 3)
    return cut.swapaxes(1, 2).reshape(-1, THUMBNAIL, THUMBNAIL, 3)


def in_memory(rgb: Frame) -> dict[str, Case]:
    plain, tensor = bare("plain", rgb), torch.from_numpy(rgb).permute(2, 0, 1).contiguous()
    batch, even = thumbnails(rgb), rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]
    frame = av.VideoFrame.from_ndarray(even.copy()).reformat(format="yuv420p")
    luma = bare("video", frame.to_ndarray()[: frame.height], 2)
    pipeline = Upscaler("restore").pipeline_for(rgb)
    plan, box = pipeline.plan(rgb, Dial()), Rectangle(0, 0, 2 * rgb.shape[1], 2 * len(rgb))

    def call(image: object, share: float = 1, **options: object) -> Case:
        return partial(armcuda.upscale, image, **options), plain, share

    return {
        "Array": call(rgb),
        "Array, with `out=`": call(rgb, out=armcuda.upscale(rgb)),
        "Array of 16 bits": call(rgb.astype(np.uint16) * 257),
        "Array with alpha": call(sprite(rgb)),
        "Grey array": call(rgb[:, :, 1].copy()),
        "Batch of thumbnails": call(batch, batch.size / rgb.size),
        "Tensor of bytes": call(tensor),
        "Tensor of floats": call(tensor / 255),
        "PIL image": call(Image.fromarray(rgb), model="plain"),
        "`scale=3.5`": call(rgb, scale=3.5),
        "`scale=4.5`": call(rgb, scale=4.5),
        "`wrap=True`": call(rgb, wrap=True),
        "`strength=0.5`": call(rgb, strength=0.5),
        "Video frame": (partial(armcuda.upscale, frame, scale=2), luma, 1),
        "Video frame in a stream": (partial(Upscaler(scale=2).stream(reuse=False), frame), luma, 1),
        "A quarter of the result, as the page asks": (
            partial(pipeline.region, rgb, box, Dial(), plan),
            bare("restore", rgb),
            1 / 4,
        ),
    }


def on_disk(rgb: Frame, folder: Path) -> dict[str, Case]:
    picture, plain, restore = Image.fromarray(rgb), bare("plain", rgb), bare("restore", rgb)
    for name in ("many", "truth"):
        (folder / name).mkdir()
    picture.save(folder / "a.png")
    picture.resize((4 * picture.width, 4 * picture.height)).save(folder / "truth/a.bmp")
    for index in range(FILES):
        picture.save(folder / f"many/{index}.jpg")
    with av.open(folder / "a.mp4", "w") as film:
        stream = film.add_stream("libx264", 24, {"preset": "ultrafast"})
        stream.width, stream.height = (side // 2 * 2 for side in picture.size)
        for step in range(FILM_FRAMES):
            frame = av.VideoFrame.from_ndarray(np.roll(rgb, step, 1))
            film.mux(stream.encode(frame))
        film.mux(stream.encode())

    def file(name: str, **options: object) -> Work:
        def run() -> None:
            with tempfile.TemporaryDirectory() as out:
                armcuda.upscale_file(folder / name, Path(out, name), **options)

        return run

    def evaluate(*words: str) -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert command(["eval", str(folder / "truth"), "--eta", "8", *words]) == 0

    luma = bare("video", rgb[:, :, 1].copy(), 2)
    return {
        "PNG file": (file("a.png", model="plain"), plain, 1),
        "JPEG file": (file("many/0.jpg", model="restore"), restore, 1),
        "Folder of JPEGs": (file("many", model="restore"), restore, FILES),
        "Film": (file("a.mp4", model="video", scale=2), luma, FILM_FRAMES),
        # It reports the widest branch and interpolation too.
        "`eval`": (evaluate, plain, 2),
        "`eval --protocol paper`": (partial(evaluate, "--protocol", "paper"), plain, 2),
    }


def ratio(case: Case, rounds: int) -> float:
    *runs, share = case
    for run in runs:
        run()
    feature, network = harness.time_in_turns(dict(enumerate(runs)), rounds, settle=0).values()
    return feature / network / share


def report_command(photos: Path, folder: Path, rounds: int) -> None:
    def python(*words: object) -> Work:
        line = [sys.executable, *map(str, words)]
        return partial(subprocess.run, line, check=True, capture_output=True, text=True)

    Image.fromarray(harness.frames(photos, 32, 32)[0]).save(folder / "tiny.png")
    Image.fromarray(harness.frames(photos, 4000, 3000)[0]).save(folder / "large.jpg")
    tiny = python("-m", "armcuda", "upscale", folder / "tiny.png", "-o", folder / "out.png")
    times = harness.time_in_turns({0: tiny, 1: python("-c", "import numpy")}, 3 * rounds, settle=0)
    script = "import armcuda, sys; armcuda.upscale_file(*sys.argv[1:]); "
    script += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    peak = python("-c", script, folder / "large.jpg", folder / "out.jpg")().stdout
    print("\n| The command | |\n|---|---|")
    print(f'| A tiny picture, over `python -c "import numpy"` | {times[0] / times[1]:.1f} |')
    print(f"| Peak memory for a 12-megapixel JPEG at x4 | {int(peak) * 1024 / 1e6:.0f} MB |")


def main() -> None:
    parser = harness.common_options(__doc__)
    parts = ["memory", "disk", "command"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.set_defaults(rounds=5)
    options = parser.parse_args()
    columns: dict[str, dict[str, str]] = {}
    for width, height in SIZES if {"memory", "disk"} & {*options.only} else ():
        rgb, cells = harness.frames(options.photos, width, height)[-1], {}
        for name, case in (in_memory(rgb) if "memory" in options.only else {}).items():
            cells[name] = f"{ratio(case, options.rounds):.2f}"
        with tempfile.TemporaryDirectory() as folder:
            cases = on_disk(rgb, Path(folder)) if "disk" in options.only else {}
            for name, case in cases.items():
                cells[name] = f"{ratio(case, max(options.rounds // 3, 1)):.1f}"
        columns[f"{width}x{height}"] = cells
    if columns:
        harness.print_table("Time over the bare network's", columns)
    if "command" in options.only:
        with tempfile.TemporaryDirectory() as folder:
            report_command(options.photos, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
