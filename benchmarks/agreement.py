"""How closely armcuda agrees with a file's own runtime, which runs it on the whole picture."""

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
from armcuda.models.guests.model import Guest, GuestModel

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


def run_spandrel(path: Path, image: np.ndarray) -> np.ndarray:
    import spandrel
    import torch

    return spandrel.ModelLoader().load_from_file(path)(torch.tensor(image)).numpy()


def completed(run: Runtime, guest: Guest) -> Runtime:
    """Adds what the programs of waifu2x and Real-CUGAN do around their networks."""

    def whole(path: Path, image: np.ndarray) -> np.ndarray:
        result = run(path, np.pad(image, [(0, 0)] * 2 + [(guest.border,) * 2] * 2, "reflect"))
        return result + guest.adds_source * image.repeat(guest.scale, 2).repeat(guest.scale, 3)

    return whole


def expected_picture(run: Runtime, path: Path, picture: np.ndarray) -> np.ndarray:
    result = run(path, np.ascontiguousarray(picture.transpose(2, 0, 1)[None] / np.float32(255)))
    return (result[0].transpose(1, 2, 0).clip(0, 1) * 255).round()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".param, .onnx or .pth files")
    parser.add_argument("--device")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto")
    options = parser.parse_args()
    clean = skimage.data.coffee()[
        100:260
    ]  # wider than a block or a tile, so that a seam would count
    Image.fromarray(clean).save(jpeg := io.BytesIO(), "JPEG", quality=50)
    picture = np.asarray(Image.open(jpeg))
    print("| File | Runs on | PSNR, dB | Largest difference, levels |\n|---|---|---|---|")
    for path in options.models:
        upscaler = Upscaler(path, precision=options.precision, device=options.device)
        run = {".onnx": run_onnx_runtime, ".param": run_ncnn}.get(path.suffix, run_spandrel)
        if isinstance(model := upscaler.model, GuestModel):
            run = completed(run, model.guest)
        result, expected = upscaler(picture), expected_picture(run, path, picture)
        runtime = model.runtime_name(upscaler.placement.runtime())
        figures = f"{psnr(result, expected):.0f} | {np.abs(result - expected).max():.0f}"
        print(f"| `{path.name}` | {runtime} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
