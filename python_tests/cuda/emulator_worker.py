"""Serves the emulated kernels over a pipe, in a process that AddressSanitizer watches.

Each buffer is its own allocation of exactly its size, so that one byte too far is an error.
"""

import contextlib
import ctypes
import importlib.util
import math
import pickle
import sys

import numpy as np

from armcuda.engines.cuda.kernels import Kernels
from armcuda.engines.cuda.probe import verify
from armcuda.engines.cuda.scores import score_patches

COUNTERS = ("launches", "matrix_loads", "load_wavefronts", "multiplies", "warp_time", "launch_time")


class HostDevice:
    index, is_captured, free_bytes = 0, False, math.inf
    flag = np.zeros(1, np.uint8)

    def __init__(self):
        self.largest_buffer = 0
        self.transfers = 0

    def queue(self, *kept):
        return contextlib.nullcontext(0)

    def is_capturing(self):
        return self.is_captured

    def overflow_flag(self):
        return self.flag

    def empty(self, size):
        if size > self.free_bytes:
            raise MemoryError
        self.largest_buffer = max(self.largest_buffer, size)
        return np.full(size, 0xFF, np.uint8)  # NaN

    def upload(self, data):
        self.transfers += 1
        return data.copy()

    def download(self, buffer):
        self.transfers += 1
        return buffer

    def address(self, buffer):
        return buffer.ctypes.data


class SentImage:
    def __init__(self, memory, offset, layout):
        self.memory, self._offset, self._layout = memory.copy(), offset, layout
        self.shape = layout[1][:2]

    def native(self):
        return self.memory.ctypes.data + self._offset, *self._layout


class Worker:
    def __init__(self, library):
        spec = importlib.util.spec_from_file_location("_cuda", library)
        self.native = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.native)
        self.controls = ctypes.CDLL(library)
        self.device = HostDevice()
        self.engines = []

    def limits(self):
        return self.native.limits(0)

    def open(self, model, limits, strength, checked):
        self.engines.append(Kernels(model, self.native, self.device, limits, strength))
        if checked:
            verify(self.engines[-1], "the emulator")
        return len(self.engines) - 1

    def call(self, engine, method, images, arguments):
        images = [SentImage(*image) for image in images]
        result = getattr(self.engines[engine], method)(*images, *arguments)
        return result, [image.memory for image in images[1:]]

    def edge_scores(self, image, patch, operator):
        image = SentImage(*image)
        return score_patches(self.native, self.device, image.native(), patch, operator)

    def set_device(self, name, value):
        before = getattr(HostDevice, name)
        setattr(HostDevice, name, value)
        return before

    def reverse_warps(self, reverse):
        self.controls.emulator_reverse_warps(reverse)

    def misplace_fragments(self, misplaced):
        self.controls.emulator_misplace_fragments(misplaced)

    def remove(self, file, line):
        self.controls.emulator_remove(file.encode(), line)

    def take_counters(self):
        values = (ctypes.c_int64 * len(COUNTERS))()
        self.controls.emulator_take_counters(values)
        taken = dict(zip(COUNTERS, values, strict=True)) | vars(self.device)
        self.device.__init__()
        return taken


def serve(library):
    worker = Worker(library)
    while sys.stdin.buffer.peek():
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = getattr(worker, method)(*arguments)
        except (ValueError, RuntimeError, MemoryError) as error:
            reply = error
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
