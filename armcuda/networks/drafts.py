"""The two forms that a graph's value has during lowering, and the algebra on them.

A `View` costs nothing: it is values that a program has already made, seen with constants applied.
A `Draft` is an instruction that is still open to the operations after its convolution.
Values here are those of the program, not of the graph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from armcuda.networks.kernel_algebra import identity_kernels, kernels_after_repeat
from armcuda.networks.program import NO_GATE, Activation, Border, Floats

# A mean that is taken from the image and added back cancels only to float32's rounding.
NEGLIGIBLE_SHIFT = 1e-6


@dataclass(frozen=True, eq=False)
class Part:
    """`value * scale + shift`, with one constant for each channel."""

    value: int
    scale: Floats
    shift: Floats
    border: Border = Border.ZEROS

    @property
    def is_shifted(self) -> bool:
        return bool((np.abs(self.shift) > NEGLIGIBLE_SHIFT * np.abs(self.scale)).any())


@dataclass(frozen=True, eq=False)
class Term:
    """One value's share of a convolution."""

    value: int
    kernels: Floats
    border: Border = Border.ZEROS


@dataclass(frozen=True, eq=False)
class View:
    parts: tuple[Part, ...]  # concatenated
    repeat: int = 1  # the factor of a nearest-neighbour enlargement

    @staticmethod
    def of(value: int, channels: int) -> View:
        return View((Part(value, np.ones(channels, np.float32), np.zeros(channels, np.float32)),))

    @property
    def channels(self) -> int:
        return sum(len(part.scale) for part in self.parts)

    def affine(self, scale: Floats, shift: Floats) -> View:
        parts = (
            replace(part, scale=part.scale * scale[own], shift=part.shift * scale[own] + shift[own])
            for part, own in zip(self.parts, self._slices(), strict=True)
        )
        return replace(self, parts=tuple(parts))

    def padded(self, border: Border) -> View:
        return replace(self, parts=tuple(replace(part, border=border) for part in self.parts))

    def convolved(self, kernels: Floats, bias: Floats, upscale: int = 1, groups: int = 1) -> Draft:
        """Beyond a border of zeros a part must have no shift, as the bias would add it there."""
        terms = []
        for part, own in zip(self.parts, self._slices(), strict=True):
            if part.is_shifted:
                bias = bias + kernels[:, own].sum((2, 3)) @ part.shift
            scaled = kernels[:, own] * part.scale[:, None, None]
            terms.append(Term(part.value, kernels_after_repeat(scaled, self.repeat), part.border))
        bias = bias.repeat(self.repeat**2)
        return Draft(tuple(terms), bias, upscale * self.repeat, groups)

    def as_draft(self) -> Draft:
        return self.convolved(identity_kernels(self.channels), np.zeros(self.channels, np.float32))

    def _slices(self) -> list[slice]:
        ends = np.cumsum([len(part.scale) for part in self.parts])
        return [slice(end - len(p.scale), end) for p, end in zip(self.parts, ends, strict=True)]


@dataclass(frozen=True, eq=False)
class Draft:
    """The fields are those of an instruction. Its arrays count outputs before the shuffle."""

    terms: tuple[Term, ...]
    bias: Floats
    upscale: int = 1
    groups: int = 1  # worth trying, when the instruction is made
    addends: tuple[tuple[int, float], ...] = ()
    activation: Activation = Activation.NONE
    slopes: Floats | float = 0.0
    bounds: tuple[float, float] = (0.0, 0.0)
    offset: Floats | float = 0.0
    gate: int = NO_GATE
    gate_adds_sum: bool = False

    @property
    def channels(self) -> int:
        return len(self.bias) // self.upscale**2

    @property
    def is_linear(self) -> bool:
        return self.activation == Activation.NONE and self.gate == NO_GATE

    def per_output(self, per_channel: Floats) -> Floats:
        return np.broadcast_to(per_channel, self.channels).repeat(self.upscale**2)

    def affine(self, scale: Floats, shift: Floats) -> Draft | None:
        """None where the constants cannot move in front of the activation or the gate."""
        scale, shift = self.per_output(scale), self.per_output(shift)
        if self.is_linear:
            scaled = self._scaled(scale)
            return replace(scaled, bias=scaled.bias + shift)
        commutes = self.activation == Activation.LEAKY and (scale > 0).all()
        if self.gate != NO_GATE or not (commutes or (scale == 1).all()):
            return None
        return replace(self._scaled(scale), offset=self.offset * scale + shift)

    def plus(self, other: Draft) -> Draft:
        """Both must be linear, and enlarge alike."""
        other = other.without_addends()
        return replace(self, terms=self.terms + other.terms, bias=self.bias + other.bias)

    def without_addends(self) -> Draft:
        terms = (Term(v, weight * identity_kernels(len(self.bias))) for v, weight in self.addends)
        return replace(self, terms=(*self.terms, *terms), addends=())

    def _scaled(self, scale: Floats) -> Draft:
        if (scale == 1).all():
            return self
        whole = self.without_addends() if np.ptp(scale) else self
        factors = scale[:, None, None, None]
        return replace(
            whole,
            terms=tuple(replace(term, kernels=term.kernels * factors) for term in whole.terms),
            addends=tuple((value, weight * float(scale[0])) for value, weight in whole.addends),
            bias=whole.bias * scale,
        )
