"""How often the judge is right on pictures that it has not seen, and how long it takes."""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import av
import harness
import numpy as np

from armcuda.content import is_cartoon
from armcuda.data.codecs import compress_jpeg, compress_video, compress_webp
from armcuda.data.damage import add_noise
from armcuda.data.folders import PictureFolder
from armcuda.data.reduction import Levels, crop_to_multiple, resize
from armcuda.judge import judge, judge_frames

ZOOMS, LONGEST_SIDE = (1, 0.5, 0.3), 1024
SIDES = (1, 64, 1000, 10_000)


def zoomed(picture: Levels, zoom: float) -> Levels:
    return resize(picture, *(round(side * zoom) for side in picture.shape[:2]))


CASES: dict[str, Callable[[Levels], Levels]] = {
    "clean": lambda picture: picture,
    "JPEG 40": lambda picture: compress_jpeg(picture, 40),
    "JPEG 80": lambda picture: compress_jpeg(picture, 80),
    "JPEG 60, then resized": lambda picture: zoomed(compress_jpeg(picture, 60), 1.3),
    "WebP 70": lambda picture: compress_webp(picture, 70),
    "H.264 at QP 30": lambda picture: compress_video(picture, "h264", 30),
    "noise of 8 levels": lambda picture: add_noise(picture, 8, np.random.default_rng(0)),
}


def pictures(folder: Path) -> Iterator[Levels]:
    """Each at several sizes, or the middle of it."""
    for example in PictureFolder(folder, 1):
        for zoom in ZOOMS:
            picture = zoomed(example.truth, zoom)
            top, left = (max(side - LONGEST_SIDE, 0) // 2 for side in picture.shape[:2])
            yield crop_to_multiple(picture[top:, left:][:LONGEST_SIDE, :LONGEST_SIDE], 2)


def print_accuracy(folders: list[Path], drawn: bool) -> None:
    verdicts = np.array(
        [
            [judge(damage(picture)) for damage in CASES.values()]
            for folder in folders
            for picture in pictures(folder)
        ]
    )
    print(f"{len(verdicts)} {'drawings' if drawn else 'photographs'}: right on damage, on drawn")
    right = verdicts == [(case != "clean", drawn) for case in CASES]
    for case, shares in zip([*CASES, "all"], [*right.mean(0), right.mean((0, 1))], strict=True):
        print(f"  {case:24} {shares[0]:5.0%} {shares[1]:5.0%}")


def print_times() -> None:
    for side in SIDES:
        picture = np.random.default_rng(0).integers(256, size=(side, side, 4), dtype=np.uint8)
        judge(picture)
        start = time.perf_counter()
        judge_frames([picture] * 20)
        print(f"{side} pixels square: {(time.perf_counter() - start) * 50:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    images = harness.DATA / "images"
    photos = [images / "test/photos", images / "test/Set14"]
    parser.add_argument("--photos", type=Path, nargs="*", default=photos)
    parser.add_argument("--drawings", type=Path, nargs="*", default=[images / "drawn/test"])
    parser.add_argument("--clips", type=Path, nargs="*", default=harness.DATA.glob("video/*.mp4"))
    options = parser.parse_args()
    for drawn, folders in enumerate((options.photos, options.drawings)):
        if folders:
            print_accuracy(folders, bool(drawn))
    for clip in options.clips:
        with av.open(clip) as container:
            frames = islice(container.decode(video=0), 0, 120, 10)
            drawn = is_cartoon(frame.to_ndarray(format="rgb24") for frame in frames)
            print(clip.name, "is a cartoon" if drawn else "is no cartoon")
    print_times()


if __name__ == "__main__":
    main()
