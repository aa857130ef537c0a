"""How closely armcuda agrees with ncnn or ONNX Runtime, which run a file on the whole picture."""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np
import onnxruntime
import skimage.data
from PIL import Image

from armcuda import Upscaler
from armcuda.data.metrics import psnr
from armcuda.engines.placement import PRECISIONS

# From and to `(1, C, H, W)` floats.
Runtime = Callable[[Path, np.ndarray], np.ndarray]


def run_ncnn(path: Path, image: np.ndarray) -> np.ndarray:
    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise ValueError(f"ncnn cannot load {path}")
    pixels = np.ascontiguousarray(image[0])
    owned = ncnn.Mat(pixels).clone()
    with net.create_extractor() as extractor:
        extractor.input(net.input_names()[0], owned)
        return np.array(extractor.extract(net.output_names()[0])[1])[None]


def run_onnx_runtime(path: Path, image: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: image})[0]


def expected_picture(run: Runtime, path: Path, picture: np.ndarray) -> np.ndarray:
    result = run(path, np.ascontiguousarray(picture.transpose(2, 0, 1)[None] / np.float32(255)))
    return (result[0].transpose(1, 2, 0).clip(0, 1) * 255).round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".param or .onnx files")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")
    options = parser.parse_args()
    clean = skimage.data.coffee()[100:260]  # wider than a block, so that a seam would count
    Image.fromarray(clean).save(jpeg := io.BytesIO(), "JPEG", quality=50)
    print("| PSNR, dB (largest difference, levels) | Clean | JPEG 50 |\n|---|---|---|")
    for path in options.models:
        run = run_onnx_runtime if path.suffix == ".onnx" else run_ncnn
        upscaler, cells = Upscaler(path, precision=options.precision), []
        for picture in (clean, np.asarray(Image.open(jpeg))):
            result, expected = upscaler(picture), expected_picture(run, path, picture)
            cells.append(f"{psnr(result, expected):.0f} ({np.abs(result - expected).max():.0f})")
        print(f"| `{path.name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
