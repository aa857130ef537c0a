"""How one frame spreads over more cores than are at hand, by counting the engine's own schedule."""

import harness
import numpy as np

from armcuda import Upscaler
from armcuda.engines.cpu import CpuEngine

CORES = (2, 8, 32, 64)


def main() -> None:
    parser = harness.common_options(__doc__)
    parser.add_argument("models", nargs="*", default=["plain", "restore"], help="names or files")
    options = parser.parse_args()
    frame = harness.frames(options.photos, 960, 540)[0]
    print(f"| Work | Longest task | Context | Cores kept busy, of {', '.join(map(str, CORES))} |")
    print("|---|---|---|---|")
    for name in options.models:
        upscaler = Upscaler(name)
        engine = CpuEngine(upscaler.model)
        for label, dial in (("default", {}), ("widest", {"branch": -1})):
            plan = upscaler.plan(frame, **dial).branches.astype(np.uint8)
            counts = [engine.count_work(frame.shape[:2], plan, cores) for cores in CORES]
            busy = ", ".join(f"{count.total / count.elapsed:.1f}" for count in counts)
            total, longest, context, _ = counts[0]
            print(f"| {name}, {label} | {longest / total:.3%} | {context / total:.1%} | {busy} |")


if __name__ == "__main__":
    main()
