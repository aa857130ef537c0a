"""A chain of 3x3 layers as a user shader for mpv and libplacebo, with one compute pass a layer.

A thread makes all of a layer's channels at one pixel, from a tile in shared memory. Between passes
the channels lie in one texture, four to a texel, so each pixel takes a small block of texels.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from string import Template
from typing import assert_never

import numpy as np

from armcuda.networks.kernel_algebra import interpolation_weights, ungrouped, widened
from armcuda.networks.program import Activation, Border, Floats, Instruction, Program, Skip

# Vulkan promises only 128 threads and 16 kB of shared memory. Four tiles and the skip's take 15.
THREADS_ACROSS, THREADS_DOWN = 16, 8
TILES_AT_ONCE = 4
# By area, so that it holds for rotated and anamorphic films.
WHEN_ENLARGING = "OUTPUT.w OUTPUT.h * HOOKED.w HOOKED.h * / 1.3 >"

COMMON = Template("""\
const ivec2 THREADS = ivec2(gl_WorkGroupSize.xy);
const ivec2 TEXELS = ivec2($across, $down);  // that a thread writes
const ivec2 TILE = THREADS + 2;
shared vec4 tiles[$tiles * TILE.x * TILE.y];

// Through HOOKED_map, as mpv may hand over a texture that is rotated, flipped or padded.
vec4 picture(ivec2 at) {
    ivec2 first = at * TEXELS * $zoom, last = first + TEXELS * $zoom - 1;
    return clamp(HOOKED_tex(0.5 * (HOOKED_map(first) + HOOKED_map(last))), 0.0, 1.0);
}

vec4 source(ivec2 at, ivec2 size, int group) {
    $border
    return $fetch;
}

void load_tiles(ivec2 corner, ivec2 size, int first, int count) {
    for (int i = int(gl_LocalInvocationIndex); i < TILE.x * TILE.y; i += THREADS.x * THREADS.y) {
        ivec2 at = corner - 1 + ivec2(i % TILE.x, i / TILE.x);
        for (int tile = 0; tile < count; tile++)
            tiles[tile * TILE.x * TILE.y + i] = source(at, size, first + tile);
    }
}
""")
BORDERS = {
    Border.ZEROS: "if (at != clamp(at, ivec2(0), size - 1)) return vec4(0.0);",
    Border.EDGE: "at = clamp(at, ivec2(0), size - 1);",
    Border.REFLECT: "at = max(size - 1 - abs(size - 1 - abs(at)), 0);",
}
SKIP = Template("""\
const ivec2 AROUND = THREADS + 4;
const float TAPS[] = float[]($taps);  // five for each sub-pixel position
shared $colour around[AROUND.x * AROUND.y];

void load_picture(ivec2 corner, ivec2 size) {
    int area = AROUND.x * AROUND.y;
    for (int i = int(gl_LocalInvocationIndex); i < area; i += THREADS.x * THREADS.y) {
        ivec2 at = corner / $zoom - 2 + ivec2(i % AROUND.x, i / AROUND.x);
        around[i] = picture(clamp(at, ivec2(0), size / $zoom - 1)).$swizzle;
    }
}

$colour interpolated(ivec2 corner, ivec2 at, ivec2 sub_pixel) {
    ivec2 first = at / $zoom - corner / $zoom, taps = 5 * (at % $zoom * TEXELS + sub_pixel);
    $colour sum = $colour(0.0);
    for (int y = 0; y < 5; y++) {
        $colour row = $colour(0.0);
        for (int x = 0; x < 5; x++)
            row += TAPS[taps.x + x] * around[(first.y + y) * AROUND.x + first.x + x];
        sum += TAPS[taps.y + y] * row;
    }
    return sum;
}
""")


def to_glsl(program: Program, name: str) -> str:
    """A program of one channel hooks the luma plane, and one of three hooks RGB."""
    if obstacle := _obstacle(program):
        raise ValueError(
            f"{name} cannot be a shader, which takes a chain of 3x3 layers: {obstacle}"
        )
    title = "armcuda " + re.sub(r"[^\w-]", "_", name, flags=re.ASCII)  # it may come from a file
    passes = (_Pass(program, index).text(title) for index in range(len(program.instructions)))
    return "\n".join([f"// {title}, for mpv's --glsl-shader and FFmpeg's libplacebo\n", *passes])


def _obstacle(program: Program) -> str | None:
    if program.fold > 1:
        return "it unshuffles its input"
    for index, step in enumerate(program.instructions):
        if step.kernel > 3:
            return f"its layer {index + 1} is {step.kernel}x{step.kernel}"
        if step.sources != (index,) or step.pointwise_operands:
            return f"its layer {index + 1} has a skip connection or a gate"
    return None


class _Pass:
    def __init__(self, program: Program, index: int) -> None:
        steps = program.instructions
        self.program, self.index, self.step = program, index, steps[index]
        self.before = steps[index - 1] if index else None
        self.is_last, self.colours = index == len(steps) - 1, steps[-1].channels
        self.has_skip = self.is_last and program.skip != Skip.NONE
        self.block = (1, 1) if self.is_last else _block(self.step)
        self.across, self.down = (side * self.step.upscale for side in self.block)
        # The instruction's output in each component of each sum, or -1. A sum that is stored as a
        # texel holds four channels of one sub-pixel.
        rows = self.step.outputs if self.is_last else self.step.channels
        order = np.arange(self.step.outputs).reshape(rows, -1).T
        padded = np.pad(order, ((0, 0), (0, -order.shape[1] % 4)), constant_values=-1)
        self.sums = padded.reshape(-1, 4)

    def text(self, title: str) -> str:
        body = [*self._convolution(), *self._activation(), *self._stores()]
        hook = ["void hook() {", *(f"    {line}" for line in body), "}", ""]
        return "\n".join([*self._directives(title), *self._definitions(), *hook])

    def _directives(self, title: str) -> Iterator[str]:
        yield f"//!DESC {title}, layer {self.index + 1} of {len(self.program.instructions)}"
        yield f"//!HOOK {'LUMA' if self.colours == 1 else 'MAIN'}"
        yield "//!BIND HOOKED"
        if self.before:
            yield f"//!BIND {_texture(self.index - 1)}"
        if not self.is_last:
            yield f"//!SAVE {_texture(self.index)}"
            yield "//!COMPONENTS 4"
        yield f"//!WIDTH HOOKED.w {self.across * self.step.zoom} *"
        yield f"//!HEIGHT HOOKED.h {self.down * self.step.zoom} *"
        if self.program.scale > 1:
            yield f"//!WHEN {WHEN_ENLARGING}"
        texels = f"{THREADS_ACROSS * self.across} {THREADS_DOWN * self.down}"
        yield f"//!COMPUTE {texels} {THREADS_ACROSS} {THREADS_DOWN}"

    def _definitions(self) -> Iterator[str]:
        program, zoom = self.program, self.step.zoom
        fetch = f"picture(at) - vec4({_numbers(program.mean)}, 0)"
        if self.before:
            across, down = _block(self.before)
            texel = f"at * ivec2({across}, {down}) + ivec2(group % {across}, group / {across})"
            fetch = f"texelFetch({_texture(self.index - 1)}_raw, {texel}, 0)"
        yield COMMON.substitute(
            across=self.across,
            down=self.down,
            zoom=zoom,
            tiles=min(math.ceil(self.step.inputs / 4), TILES_AT_ONCE),
            border=BORDERS[self.before.border if self.before else program.border],
            fetch=fetch,
        )
        if self.has_skip:
            colour, swizzle = ("float", "x") if self.colours == 1 else ("vec3", "xyz")
            taps = ", ".join(f"{tap:.7f}" for tap in _skip_taps(program).flat)
            yield SKIP.substitute(colour=colour, swizzle=swizzle, taps=taps, zoom=zoom)

    def _convolution(self) -> Iterator[str]:
        yield "ivec2 size = imageSize(out_image) / TEXELS, own = ivec2(gl_LocalInvocationID.xy);"
        yield "ivec2 corner = ivec2(gl_WorkGroupID.xy) * THREADS, at = corner + own;"
        if self.has_skip:
            yield "load_picture(corner, size);"
        for index, bias in enumerate(self._by_sum(self.step.bias)):
            yield f"vec4 s{index} = vec4({_numbers(bias)});"
        yield "vec4 v;"
        weights = self._by_sum(widened(ungrouped(self.step.weights, self.step.groups), 3))
        groups = math.ceil(self.step.inputs / 4)
        for group in range(groups):
            tile = group % TILES_AT_ONCE
            if tile == 0:
                if group:
                    yield "barrier();"
                yield f"load_tiles(corner, size, {group}, {min(groups - group, TILES_AT_ONCE)});"
                yield "barrier();"
            for y, x in np.ndindex(3, 3):
                matrices = weights[:, :, 4 * group : 4 * group + 4, y, x]
                if matrices.any():
                    yield f"v = tiles[({tile} * TILE.y + own.y + {y}) * TILE.x + own.x + {x}];"
                    yield from (
                        f"s{i} += {_product(m)};" for i, m in enumerate(matrices) if m.any()
                    )

    def _activation(self) -> Iterator[str]:
        constants = zip(self._by_sum(self.step.slopes), self._by_sum(self.step.offset), strict=True)
        for index, (slopes, offset) in enumerate(constants):
            value = _activated(self.step, f"s{index}", slopes)
            value += f" + vec4({_numbers(offset)})" if offset.any() else ""
            if value != f"s{index}":
                yield f"s{index} = {value};"

    def _stores(self) -> Iterator[str]:
        yield "if (at.x >= size.x || at.y >= size.y) return;"
        upscale, (across, down) = self.step.upscale, self.block
        for phase in range(upscale**2):
            y, x = divmod(phase, upscale)
            if self.is_last:
                yield self._store_pixel(phase, f"ivec2({x}, {y})")
                continue
            groups = len(self.sums) // upscale**2
            for group in range(groups):
                texel = f"ivec2({x * across + group % across}, {y * down + group // across})"
                yield f"imageStore(out_image, at * TEXELS + {texel}, s{phase * groups + group});"

    def _store_pixel(self, phase: int, sub_pixel: str) -> str:
        outputs = range(phase, self.step.outputs, self.step.upscale**2)
        samples = ", ".join(f"s{output // 4}.{'xyzw'[output % 4]}" for output in outputs)
        value = f"vec3({samples})"
        if self.has_skip:
            value += f" + {self.program.skip_weight:.7f} * interpolated(corner, at, {sub_pixel})"
        texel = f"at * TEXELS + {sub_pixel}"
        alpha = "1.0" if self.colours == 1 else f"HOOKED_tex(HOOKED_map(({texel}))).a"
        return f"imageStore(out_image, {texel}, vec4(clamp({value}, 0.0, 1.0), {alpha}));"

    def _by_sum(self, per_output: Floats) -> Floats:
        """`[sum, component, ...]`, with zeros in the components that no output uses."""
        return np.concatenate([per_output, np.zeros_like(per_output[:1])])[self.sums]


def _texture(layer: int) -> str:
    return f"ARMCUDA_{'AB'[layer % 2]}"


def _block(step: Instruction) -> tuple[int, int]:
    """A pixel's texels, across and down. A near square keeps both of a texture's sides short."""
    texels = math.ceil(step.channels / 4)
    across = math.isqrt(texels)
    return across, math.ceil(texels / across)


def _product(matrix: Floats) -> str:
    """Of `[output, input]` weights and `v`. GLSL lists a matrix by columns."""
    inputs, numbers = matrix.shape[1], _numbers(matrix.T.ravel().tolist())
    if inputs == 1:
        return f"vec4({numbers}) * v.x"
    return (
        f"mat4({numbers}) * v" if inputs == 4 else f"mat{inputs}x4({numbers}) * v.{'xyz'[:inputs]}"
    )


def _activated(step: Instruction, x: str, slopes: Floats) -> str:
    match step.activation:
        case Activation.NONE:
            return x
        case Activation.LEAKY:
            negative = f" + vec4({_numbers(slopes)}) * min({x}, 0.0)" if slopes.any() else ""
            return f"max({x}, 0.0){negative}"
        case Activation.TANH:
            return f"tanh(clamp({x}, -10.0, 10.0))"  # some drivers give NaN for large values
        case Activation.SIGMOID:
            return f"1.0 / (1.0 + exp(-{x}))"
        case Activation.SILU:
            return f"{x} / (1.0 + exp(-{x}))"
        case Activation.CLIP:
            return f"clamp({x}, {step.low:e}, {step.high:e})"
        case _:
            assert_never(step.activation)


def _skip_taps(program: Program) -> Floats:
    phases, offsets = np.ogrid[: program.scale, -2:3]
    distances = np.abs((phases + 0.5) / program.scale - 0.5 - offsets)
    if program.skip == Skip.NEAREST:
        return np.asarray(distances < 0.5, np.float32)
    return interpolation_weights(
        distances, "bicubic" if program.skip == Skip.BICUBIC else "bilinear"
    )


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.6g}" for value in values)
