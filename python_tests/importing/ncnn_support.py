"""Writes small ncnn files, and runs any in ncnn."""

import ncnn
import numpy as np


def write_ncnn(path, layers, arrays, storage="fp32"):
    """`layers` lack their names, and read `in`. `arrays` are sizes, negative for kernels."""
    lines = [line.replace(" ", f" n{n} ", 1) for n, line in enumerate(["Input 0 1 in", *layers])]
    blobs = sum(int(line.split()[3]) for line in lines)
    path.write_text("\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]))
    rng, data = np.random.default_rng(0), b""
    for size in arrays:
        if size > 0:
            data += rng.uniform(0.4, 0.6, size).astype("<f4").tobytes()
            continue
        kernels = rng.normal(0, 0.04, max(-size, 256)).astype("<f4")
        data += {
            "fp32": bytes(4) + kernels[:-size].tobytes(),
            "fp16": b"\x47\x6b\x30\x01" + kernels[:-size].astype("<f2").tobytes(),
            "table": b"\x01\0\0\0" + kernels[:256].tobytes() + rng.bytes(-size),
        }[storage]
        data += bytes(-len(data) % 4)
    path.with_suffix(".bin").write_bytes(data)


def run_ncnn(path, image):
    """From and to `(1, C, H, W)` floats."""
    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    assert net.load_param(str(path)) == net.load_model(str(path.with_suffix(".bin"))) == 0
    pixels = np.ascontiguousarray(image[0])
    owned = ncnn.Mat(pixels).clone()
    with net.create_extractor() as extractor:
        extractor.input(net.input_names()[0], owned)
        return np.array(extractor.extract(net.output_names()[0])[1])[None]
