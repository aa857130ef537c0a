"""Closes drafts into the instructions of one program."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from armcuda.networks.drafts import Draft, Term, View
from armcuda.networks.graph import LUMA
from armcuda.networks.kernel_algebra import regrouped, widened
from armcuda.networks.nodes import INPUT
from armcuda.networks.program import Border, Floats, Instruction


class Assembler:
    """With `reads_luma`, drafts take value 0 for grey, and the instructions mix that from RGB."""

    def __init__(self, reads_luma: bool) -> None:
        self.reads_luma = reads_luma
        self._instructions: list[Instruction] = []
        self._zooms = [1]
        # The engines store a value with its border, so the first reader to need one decides it.
        self._borders: dict[int, Border] = {}

    @property
    def image_border(self) -> Border:
        return self._borders.get(INPUT, Border.ZEROS)

    def close(self, draft: Draft) -> View:
        if draft.upscale > 1:
            draft = draft.without_addends()
        side = max(term.kernels.shape[2] for term in draft.terms)
        shares: dict[int, Floats] = {}
        for term in draft.terms:
            value, kernels = self._with_border(term), widened(term.kernels, side)
            if value == INPUT and self.reads_luma:
                kernels = np.concatenate([kernels * np.float32(share) for share in LUMA], 1)
            shares[value] = shares[value] + kernels if value in shares else kernels
        dense = np.concatenate(list(shares.values()), 1)
        weights, groups = regrouped(dense, draft.groups)
        outputs, zoom = len(draft.bias), self._zooms[next(iter(shares))]
        self._zooms.append(zoom * draft.upscale)
        self._instructions.append(
            Instruction(
                sources=tuple(shares),
                addends=draft.addends,
                gate=draft.gate,
                gate_adds_sum=draft.gate_adds_sum,
                inputs=dense.shape[1],
                outputs=outputs,
                kernel=side,
                groups=groups,
                upscale=draft.upscale,
                zoom=zoom,
                halo=0,
                border=Border.ZEROS,
                activation=draft.activation,
                low=draft.bounds[0],
                high=draft.bounds[1],
                weights=np.ascontiguousarray(weights, np.float32),
                bias=np.full(outputs, draft.bias, np.float32),
                slopes=np.full(outputs, draft.slopes, np.float32),
                offset=np.full(outputs, draft.offset, np.float32),
            )
        )
        return View.of(len(self._instructions), draft.channels)

    def finish(self, context: float) -> tuple[Instruction, ...]:
        """Gives each its border, and its halo of at most `context` pixels of value 0."""
        reaches = [0] * len(self._zooms)
        finished = []
        for value, step in reversed(list(enumerate(self._instructions, 1))):
            needed = math.ceil(reaches[value] / step.upscale)
            for source in step.sources:
                reaches[source] = max(reaches[source], needed + step.kernel // 2)
            for operand in step.pointwise_operands:
                reaches[operand] = max(reaches[operand], needed)
            halo = min(needed, math.ceil(context * step.zoom))
            finished.append(replace(step, halo=halo, border=self._borders.get(value, Border.ZEROS)))
        return tuple(reversed(finished))

    def _with_border(self, term: Term) -> int:
        """The term's value, or a copy of it if that already has another border."""
        _, channels, side, _ = term.kernels.shape
        if side == 1 or self._borders.setdefault(term.value, term.border) == term.border:
            return term.value
        copy = self.close(View.of(term.value, channels).as_draft()).parts[0].value
        self._borders[copy] = term.border
        return copy
