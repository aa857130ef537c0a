"""Whole files, from the command line: time, luma PSNR and VMAF, beside ffmpeg with Lanczos.

python benchmarks/video.py speed     # each clip downscaled, and then enlarged to 1080p
python benchmarks/video.py quality   # each clip halved, enlarged and scored against itself
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import av
import numpy as np
from harness import DATA, print_table, processor, time_in_turns
from PIL import Image, ImageOps

from armcuda.ffmpeg.formats import Sampling
from armcuda.files.settings import Settings
from armcuda.files.video.encoders import USUAL
from armcuda.images.size import Size
from armcuda.native import default_threads

INPUT_CRF, SHOT_FRAMES = 20, 30
RACES = ((540, "video"), (480, "drawn"))  # the lines of the input, and the model
Contestant = Callable[[Path, Path], object]  # (source, result)


def ffmpeg(*words: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, words)], check=True)


def lanczos(size: tuple[int, int], source: Path, result: Path) -> None:
    """With the encoder's settings that the command has by default."""
    options = USUAL["h264"].options(Settings(), Sampling("420", 8, False), Size(*size), {})
    words = [word for name, value in options.items() for word in (f"-{name}", value)]
    scale = "scale={}:{}:flags=lanczos".format(*size)
    ffmpeg("-i", source, "-vf", scale, "-vsync", "passthrough", "-c:v", "libx264", *words, result)


def armcuda(options: Sequence[str], source: Path, result: Path, site: Path | None = None) -> None:
    line = [sys.executable, "-m", "armcuda", "upscale", str(source), "-o", str(result), *options]
    environment = os.environ | ({"PYTHONPATH": str(site)} if site else {})
    subprocess.run(line, cwd=result.parent, env=environment, check=True, capture_output=True)


def contestants(
    size: tuple[int, int], target: Sequence[str], arguments: argparse.Namespace
) -> dict[str, Contestant]:
    found: dict[str, Contestant] = {
        "ffmpeg": partial(lanczos, size),
        "default": partial(armcuda, target),
    }
    if arguments.deadline_ms:
        deadline = ["--deadline-ms", str(arguments.deadline_ms)]
        found["deadline"] = partial(armcuda, [*target, *deadline])
    if arguments.other_version:
        found["other version"] = partial(armcuda, target, site=arguments.other_version.resolve())
    return found


def reduced(clip: Path, size: tuple[int, int], frames: int, path: Path) -> Path:
    """So many of a clip's frames, going round it again if it is too short."""
    scale = "scale={}:{}:flags=bicubic,setpts=N/30/TB".format(*size)
    coding = ["-r", 30, "-an", "-c:v", "libx264", "-preset", "veryfast", "-crf", INPUT_CRF]
    ffmpeg("-stream_loop", -1, "-i", clip, "-vf", scale, "-frames:v", frames, *coding, path)
    return path


def animate(drawings: Path, path: Path) -> Path:
    """A cartoon: shots of a figure that moves in every other frame. The last one pans as well."""
    files = sorted(drawings.iterdir())
    figures = [each for each in files if each.name.startswith("clipart")]
    scenes = [each for each in files if each not in figures]
    with av.open(path, "w") as film:
        stream = film.add_stream("libx264", 30, {"crf": "8", "preset": "ultrafast"})
        stream.width, stream.height = 1280, 720
        for scene, figure in zip(scenes, figures, strict=False):
            behind = ImageOps.fit(Image.open(scene).convert("RGB"), (1400, 720))
            before = ImageOps.contain(Image.open(figure).convert("RGB"), (480, 480))
            inked = before.convert("L").point(lambda level: 255 * (level < 245))
            for step in range(SHOT_FRAMES):
                left = 4 * step * (scene == scenes[-1])
                frame = behind.crop((left, 0, left + 1280, 720))
                frame.paste(before, (150 + 25 * (step // 2), 200 + 7 * (step // 2 % 3)), inked)
                film.mux(stream.encode(av.VideoFrame.from_image(frame)))
        film.mux(stream.encode())
    return path


def speed(clip: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, str]:
    cells = {}
    for lines, model in RACES:
        size = (lines * 16 // 9 // 2 * 2, lines)
        source = reduced(clip, size, arguments.frames, folder / "in.mp4")
        runs = contestants((1920, 1080), ["--size", "1080p", "--model", model], arguments)
        runners = {name: partial(run, source, folder / "out.mp4") for name, run in runs.items()}
        times = time_in_turns(runners, arguments.rounds)
        peer = times.pop("ffmpeg")
        for name, taken in times.items():
            row = f"`{model}` from {lines}p" + f", {name}" * (name != "default")
            cells[f"{row}, frames a second"] = f"{1000 * arguments.frames / taken:.0f}"
            cells[f"{row}, time over ffmpeg's"] = f"{taken / peer:.2f}"
    return cells


def quality(clip: Path, folder: Path, arguments: argparse.Namespace) -> dict[str, str]:
    with av.open(clip) as container:
        stream = container.streams.video[0]
        size, frames = (stream.width, stream.height), min(arguments.frames, stream.frames)
    source, cells = reduced(clip, (size[0] // 2, size[1] // 2), frames, folder / "in.mp4"), {}
    for name, run in contestants(size, ["--scale", "2"], arguments).items():
        run(source, folder / "out.mp4")
        psnr, vmaf = scores(folder / "out.mp4", clip, folder / "vmaf.json")
        cells |= {f"{name}, luma PSNR": f"{psnr:.2f}", f"{name}, VMAF": f"{vmaf:.2f}"}
    return cells


def scores(result: Path, truth: Path, log: Path, step: int = 4) -> tuple[float, float]:
    """The means over frames of luma PSNR, and of VMAF on every `step`th frame."""
    graph, errors = av.filter.Graph(), []
    with av.open(result) as made, av.open(truth) as true:
        vmaf = graph.add("libvmaf", log_path=str(log), log_fmt="json", n_subsample=str(step))
        for place in range(2):
            graph.add_buffer(template=made.streams.video[0]).link_to(vmaf, 0, place)
        vmaf.link_to(graph.add("buffersink"))
        for number, pair in enumerate(
            zip(made.decode(video=0), true.decode(video=0), strict=False)
        ):
            ours, theirs = (frame.to_ndarray()[: frame.height].astype(np.float32) for frame in pair)
            errors.append(np.square(ours - theirs).mean())
            for place, frame in enumerate(pair):
                frame.pts, frame.colorspace, frame.color_range = number, 2, 0  # untagged, alike
                graph.vpush(frame, place)
            with suppress(av.BlockingIOError):
                graph.vpull()
        graph.vpush(None)
        with suppress(av.EOFError):
            while True:
                graph.vpull()
    del graph, vmaf
    gc.collect()  # the filter writes its log when it is freed
    mean_vmaf = json.loads(log.read_text())["pooled_metrics"]["vmaf"]["mean"]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors)))), mean_vmaf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "quality"])
    parser.add_argument("clips", nargs="*", type=Path, default=sorted(DATA.glob("video/*.mp4")))
    parser.add_argument("--drawings", type=Path, default=DATA / "images/drawn/test")
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--deadline-ms", type=float, help="also run with this deadline")
    parser.add_argument("--other-version", type=Path, help="a folder with another armcuda in it")
    arguments = parser.parse_args()
    print(f"{processor()}, {default_threads()} threads")
    measure, columns = {"speed": speed, "quality": quality}[arguments.measure], {}
    with tempfile.TemporaryDirectory() as folder:
        cartoon = animate(arguments.drawings, Path(folder, "cartoon.mp4"))
        for clip in (*arguments.clips, cartoon):
            columns[clip.stem] = measure(clip, Path(folder), arguments)
    print_table("Whole files", columns)


if __name__ == "__main__":
    main()
