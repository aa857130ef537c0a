"""How far integers and reuse move a result from that of a fresh call in fp32."""

from pathlib import Path

import harness
import numpy as np
from harness import Frame
from PIL import Image, ImageDraw, ImageFont

from armcuda import Upscaler
from armcuda.data.metrics import psnr

SIZE = 320, 192
SHIPPED = ("plain", "restore", "drawn", "video")
FILES = ("realesr-animevideov3-x4.param", "spanx2_ch48.param")


def white_text() -> Frame:
    picture = Image.new("RGB", SIZE)
    for line, top in enumerate(range(0, SIZE[1], 24)):
        font = ImageFont.load_default(10 + 2 * line)
        ImageDraw.Draw(picture).text((4, top), "Sphinx of black quartz, judge my vow", font=font)
    return np.asarray(picture)


def largest_difference(first: Frame, second: Frame) -> str:
    return str(np.abs(first.astype(int) - second).max())


def after_reuse(upscaler: Upscaler, scene: Frame) -> str:
    stream, frame = upscaler.stream(branch=-1), scene.copy()
    for left in range(0, 200, 50):
        frame[70:100, left : left + 30] = 240
        result = stream(frame)
    return largest_difference(result, upscaler(frame, branch=-1))


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("--models", type=Path, default=harness.DATA / "models")
    options = parser.parse_args()
    files = [path for name in FILES if (path := options.models / name).exists()]
    columns: dict[str, dict[str, str]] = {}
    for model in (*SHIPPED, *files):
        quick, exact = Upscaler(model), Upscaler(model, precision="fp32")
        photo, text = (
            each[:, :, : quick.model.channels]
            for each in (harness.frames(options.photos, *SIZE)[0], white_text())
        )
        columns[Path(model).stem] = {
            "A photograph, dB": f"{psnr(quick(photo), exact(photo)):.0f}",
            "A photograph, most levels": largest_difference(quick(photo), exact(photo)),
            "White text, most levels": largest_difference(quick(text), exact(text)),
            "Reuse, most levels": after_reuse(quick, photo),
            "Reuse in two passes, most levels": after_reuse(Upscaler(model, 6), photo),
        }
    harness.print_table("Difference", columns)


if __name__ == "__main__":
    main()
