"""Makes every speed table and plot of docs/performance.md in one run."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# Holds both armcuda and OpenVINO to the instructions that most processors have.
AVX2 = {"ARMCUDA_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
SECTIONS = {
    "peers": ("compare.py --only compact span fsrcnn carn plain defaults restore", {}),
    "esrgan": ("compare.py --only esrgan --layouts interleaved --rounds 3", {}),
    "avx2": ("compare.py --only compact defaults --peers openvino --rounds 3", AVX2),
    "dial": ("compare.py --only dial scaling", {}),
    "interfaces": ("interfaces.py", {}),
    "streams": ("streams.py", {}),
    "gains": ("streams.py --quality", {}),
    "films": ("video.py speed", {}),
    "rounding": ("rounding.py", {}),
    "deadline": ("deadline.py -o {images}/deadline.png", {}),
    "plot": ("dial.py -o {images}/dial.png", {}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--images", type=Path, default=Path(), help="where the plots go")
    options = parser.parse_args()
    for name in options.only:
        line, environment = SECTIONS[name]
        script, *words = (word.format(images=options.images) for word in line.split())
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, HERE / script, *words]
        subprocess.run(command, env=os.environ | environment, check=True)


if __name__ == "__main__":
    main()
