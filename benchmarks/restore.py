"""Holds a student against its teacher: in nearness on damaged input, and in time beside ncnn.

python benchmarks/restore.py                   # `restore`, on the test photographs
python benchmarks/restore.py --student drawn   # `drawn`, on the test drawings
"""

from collections.abc import Callable
from pathlib import Path

import harness
import ncnn
import numpy as np
from harness import Frame, time_in_turns
from PIL import Image

from armcuda import Upscaler
from armcuda.data.codecs import compress_jpeg
from armcuda.data.folders import PictureFolder
from armcuda.data.metrics import psnr, shave
from armcuda.data.reduction import reduce_bicubic, resize

SIZE = (480, 270)
# Each student's teacher and test pictures.
STUDENTS = {
    "restore": ("RealESRGAN_General_x4_v3.param", "test/photos"),
    "drawn": ("realesr-animevideov3-x4.param", "drawn/test"),
}


def noisy(picture: Frame) -> Frame:
    noise = np.random.default_rng(0).normal(0, 18, picture.shape)
    return (picture + noise).round().clip(0, 255).astype(np.uint8)


CASES: dict[str, Callable[[Frame], Frame]] = {
    "JPEG 40": lambda picture: compress_jpeg(picture, 40),
    "JPEG 75": lambda picture: compress_jpeg(picture, 75),
    "noise of 18 levels": noisy,
    "clean": lambda picture: picture,
}


def print_nearness(models: dict[str, Upscaler], teacher: Upscaler, folder: PictureFolder) -> None:
    scale, rows = folder.scale, {}
    for example in folder:
        size, clean = example.truth.shape[:2], reduce_bicubic(example.truth, scale)
        for case, damage in CASES.items():
            small = damage(clean)
            goals = [shave(each, scale) for each in (resize(teacher(small), *size), example.truth)]
            lanczos = shave(resize(small, *size, Image.LANCZOS), scale)
            for name, model in models.items():
                result = shave(model(small), scale)
                gains = [psnr(result, goal) - psnr(lanczos, goal) for goal in goals]
                rows.setdefault((case, name), []).append(gains)
    print(
        "| Input | dB over Lanczos | Towards the teacher | Towards the truth |\n|---|---|---|---|"
    )
    for names, gains in rows.items():
        print("| {} | {} | {:+.2f} | {:+.2f} |".format(*names, *np.mean(gains, 0)))


def on_ncnn(teacher: Path, frame: Frame, threads: int) -> Callable[[], None]:
    """The teacher's own files with ncnn's defaults. Its result is left as planar floats."""
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.load_param(str(teacher))
    net.load_model(str(teacher.with_suffix(".bin")))
    image = np.ascontiguousarray(frame.transpose(2, 0, 1) / np.float32(255))

    def run() -> None:
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], ncnn.Mat(image).clone())
            extractor.extract(net.output_names()[0])

    return run


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("--student", choices=STUDENTS, default="restore")
    parser.add_argument("--beside", nargs="*", default=[], help="other models to measure")
    parser.add_argument("--scale", type=int, default=4)
    parser.add_argument("--only", choices=("nearness", "time"))
    parser.set_defaults(photos=None)
    options = parser.parse_args()
    teacher, folder = STUDENTS[options.student]
    teacher, folder = (
        harness.DATA / "models" / teacher,
        options.photos or harness.DATA / "images" / folder,
    )
    models = {
        name: Upscaler(name, options.scale, threads=options.threads)
        for name in (options.student, *options.beside)
    }
    if options.only != "time":
        taught_by = Upscaler(teacher, threads=options.threads)
        print_nearness(models, taught_by, PictureFolder(folder, options.scale))
    if options.only != "nearness":
        clips = [compress_jpeg(each, 75) for each in harness.frames(folder, *SIZE)]
        runners = {
            "ours": harness.runner(models[options.student], clips),
            "ncnn": on_ncnn(teacher, clips[0], options.threads),
        }
        times = time_in_turns(runners, options.rounds)
        ours, theirs = times["ours"] / len(clips), times["ncnn"]
        print(f"ours {ours:.1f} ms, the teacher on ncnn {theirs:.0f} ms: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
