"""`armcuda info`."""

from __future__ import annotations

import argparse

from armcuda import __version__, _cpu
from armcuda.engines.cuda.engine import describe_cuda
from armcuda.engines.int8 import plane_kernels
from armcuda.model_set import NEAREST
from armcuda.models.catalogue import open_model, shipped_models
from armcuda.models.fetching import FETCHED
from armcuda.native import default_threads, instruction_set
from armcuda.networks.costs import multiply_adds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    usable = ", ".join(_cpu.instruction_sets())
    print(f"armcuda {__version__}")
    print(f"CPU engine:   {instruction_set()} (of {usable}), threads: {default_threads()}")
    planes = plane_kernels()
    print(f"Video planes: {planes.name}, {'in int8' if planes.has_int8 else 'in fp32'}")
    print(f"CUDA engine:  {describe_cuda()}")
    print("Models:")
    for name, scales in shipped_models().items():
        graph = open_model(name, scales[-1]).graph
        work = multiply_adds(graph, graph.branches - 1)
        print(
            f"  {name:12} {' '.join(f'x{scale}' for scale in scales):12}"
            f"widths {', '.join(map(str, graph.widths))}; "
            f"up to {work / 1000:.0f}K multiply-adds a pixel at x{graph.scale}"
        )
    print(f"  {NEAREST:12} any scale; makes each pixel a block")
    print(f"Fetched on first use: {', '.join(FETCHED)}")
    return 0
