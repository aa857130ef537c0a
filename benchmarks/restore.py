"""Holds `restore` x4 against its teacher: in nearness on JPEGs, and in time beside ncnn."""

from collections.abc import Callable
from pathlib import Path

import harness
import ncnn
import numpy as np
from harness import Frame, time_in_turns
from PIL import Image

from armcuda import Upscaler
from armcuda.data.codecs import compress_jpeg
from armcuda.data.inputs import Inputs
from armcuda.data.metrics import psnr, shave
from armcuda.data.reduction import resize

SCALE = 4
QUALITIES = (40, 75)
SIZE = (480, 270)


def print_nearness(student: Upscaler, teacher: Upscaler, photos: Path, quality: int) -> None:
    inputs, lossy, rows = Inputs(jpeg=quality), Upscaler("plain-lossy", SCALE), {}
    for example in inputs.folder(photos, SCALE):
        pair = next(inputs.of(example, SCALE))
        references = [shave(each, SCALE) for each in (teacher(pair.small), pair.target)]
        lanczos = shave(resize(pair.small, *pair.target.shape[:2], Image.LANCZOS), SCALE)
        results = {
            "restore": student(pair.small),
            "restore, branch 1": student(pair.small, branch=1),
            "plain-lossy": lossy(pair.small),
        }
        for name, result in results.items():
            gains = [psnr(shave(result, SCALE), each) - psnr(lanczos, each) for each in references]
            rows.setdefault(name, []).append(gains)
    for name, gains in rows.items():
        print("| {} | {} | {:+.2f} | {:+.2f} |".format(quality, name, *np.mean(gains, 0)))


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
    parser.add_argument(
        "--teacher", type=Path, default=harness.DATA / "models/RealESRGAN_General_x4_v3.param"
    )
    parser.add_argument("--only", choices=("nearness", "time"))
    options = parser.parse_args()
    student = Upscaler("restore", SCALE, threads=options.threads)
    if options.only != "time":
        print("| JPEG | dB over Lanczos | Towards the teacher | Towards the truth |")
        print("|---|---|---|---|")
        for quality in QUALITIES:
            print_nearness(student, Upscaler(options.teacher), options.photos, quality)
    if options.only != "nearness":
        clips = [compress_jpeg(each, 75) for each in harness.frames(options.photos, *SIZE)]
        runners = {
            "ours": harness.runner(student, clips),
            "ncnn": on_ncnn(options.teacher, clips[0], options.threads),
        }
        times = time_in_turns(runners, options.rounds)
        ours, theirs = times["ours"] / len(clips), times["ncnn"]
        print(f"restore {ours:.1f} ms, the teacher on ncnn {theirs:.0f} ms: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
