"""Prints each CUDA kernel's registers, spills and instruction mix, from the built engine.

It needs no GPU: only cuobjdump and nvdisasm, from the CUDA toolkit or from the wheels
nvidia-cuda-cuobjdump and nvidia-cuda-nvdisasm.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

MIX = {
    "Tensor": ("HMMA",),
    "ldmatrix": ("LDSM",),
    "cp.async": ("LDGSTS",),
    "Shared": ("LDS", "STS"),
    "Global": ("LDG", "STG"),
    "fp32": ("FFMA", "FADD", "FMUL"),
    "Barriers": ("BAR",),
}
STEPS_IN_A_LOOP = 2  # of `WarpConvolution::accumulate`
NO_SIGNAL = 7


class Instruction(NamedTuple):
    """A slow instruction signals one of six scoreboards when it is done; others wait on those."""

    address: int
    opcode: str
    operands: str
    high_word: int  # of its encoding

    @property
    def signal(self) -> int:
        return self.high_word >> 46 & 7

    def waits_for(self, signal: int) -> bool:
        return bool(self.high_word >> 52 + signal & 1)


class Usage(NamedTuple):
    architecture: str
    kernel: str
    registers: int
    local_bytes: int  # stack and spills


def tool_path() -> str:
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    wheels = [folder for root in sys.path for folder in Path(root).glob("nvidia/*/bin")]
    return os.pathsep.join([*map(str, wheels), os.environ["PATH"], str(toolkit)])


def find_tool(name: str) -> str | None:
    return shutil.which(name, path=tool_path())


def _dump(*arguments: str | Path) -> str:
    environment = os.environ | {"PATH": tool_path()}
    return subprocess.check_output(["cuobjdump", *arguments], env=environment, text=True)


def _readable(mangled: str) -> str:
    name, arguments = re.findall(r"\d([a-z_]+_kernel)(I(?:Li\d+E)+)?", mangled)[-1]
    numbers = re.findall(r"\d+", arguments)
    return f"{name}<{', '.join(numbers)}>" if numbers else name


def usages(library: str | Path) -> list[Usage]:
    found = []
    for part in _dump("--dump-resource-usage", library).split("\narch = ")[1:]:
        pattern = r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:\d+ LOCAL:(\d+)"
        for name, registers, stack, local in re.findall(pattern, part):
            used = int(registers), int(stack) + int(local)
            found.append(Usage(part.split()[0], _readable(name), *used))
    return sorted(found)


def listings(library: str | Path, architecture: str) -> dict[str, list[Instruction]]:
    pattern = r"/\*(\w{4,})\*/\s+(?:@!?U?P\d\s+)?([A-Z0-9]+)(.*?);\s+/\* \w+ \*/\s+/\* (\w+) \*/"
    return {
        _readable(part.split()[0]): [
            Instruction(int(address, 16), opcode, operands, int(high_word, 16))
            for address, opcode, operands, high_word in re.findall(pattern, part)
        ]
        for part in _dump("--dump-sass", "-arch", architecture, library).split("Function : ")[1:]
    }


def prefetch_distances(code: list[Instruction]) -> list[float]:
    """For each convolution, the fewest steps between a load of weights and the wait for it."""
    distances, places = [], {each.address: index for index, each in enumerate(code)}
    for end, jump in enumerate(code):
        if jump.opcode != "BRA":
            continue
        loop = code[places[int(jump.operands.split()[-1], 16)] : end]
        counts = Counter(each.opcode for each in loop)
        if counts["HMMA"] and not (counts["BAR"] or counts["FADD"]):
            loads = [i for i, each in enumerate(loop) if each.opcode == "LDG"]
            least = min(_work_before_wait(loop[i:] + loop[:i]) for i in loads)
            distances.append(least * STEPS_IN_A_LOOP / counts["HMMA"])
    return distances


def _work_before_wait(code: list[Instruction]) -> int:
    """The tensor instructions that run while the first instruction is pending."""
    signal = next(each.signal for each in code if each.opcode == "LDG" and each.signal != NO_SIGNAL)
    pending = takewhile(lambda each: not each.waits_for(signal), code[1:])
    return sum(each.opcode == "HMMA" for each in pending)


def table(library: str | Path, architecture: str) -> str:
    mixes = {
        kernel: Counter(each.opcode for each in code)
        for kernel, code in listings(library, architecture).items()
    }
    header = ["Kernel", "Registers", "Spilled bytes", "Instructions", *MIX]
    rows = [header, ["---"] * len(header)]
    for usage in usages(library):
        if usage.architecture == architecture:
            mix = mixes[usage.kernel]
            counts = [sum(mix[opcode] for opcode in opcodes) for opcodes in MIX.values()]
            numbers = usage.registers, usage.local_bytes, mix.total(), *counts
            rows.append([f"`{usage.kernel}`", *map(str, numbers)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", default="sm_90")
    parser.add_argument("--library", help="by default, the installed armcuda._cuda")
    options = parser.parse_args()
    installed = find_spec("armcuda._cuda")
    library = options.library or (installed and installed.origin)
    if not library:
        parser.error("armcuda was built without its CUDA engine")
    if not (find_tool("cuobjdump") and find_tool("nvdisasm")):
        parser.error("run: pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm")
    built = sorted({usage.architecture for usage in usages(library)})
    if options.architecture not in built:
        parser.error(f"the engine holds code for {', '.join(built)}")
    print(table(library, options.architecture))


if __name__ == "__main__":
    main()
