"""Turns one width of a graph into a program, fusing each operation into a convolution.

Constants fold into weights, sums become addends or further sources, and an enlargement becomes a
pixel shuffle. What cannot join the convolution before it gets an identity convolution of its own,
so every valid graph lowers.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import assert_never

import numpy as np

from armcuda.networks.assembly import Assembler
from armcuda.networks.costs import RESIZE_RADII
from armcuda.networks.drafts import Draft, Part, View
from armcuda.networks.gates import Gate, find_gates
from armcuda.networks.graph import Graph
from armcuda.networks.kernel_algebra import resize_kernels, sub_pixel_kernels, ungrouped
from armcuda.networks.nodes import (
    INPUT,
    Activate,
    ActivationName,
    Add,
    Affine,
    Clip,
    Concat,
    Conv,
    Interpolation,
    Multiply,
    Node,
    Pad,
    Resize,
    Shuffle,
    Unshuffle,
    needed_for,
)
from armcuda.networks.program import (
    MAX_ADDENDS,
    NO_GATE,
    Activation,
    Border,
    Floats,
    Program,
    Skip,
)

Form = View | Draft


def lower(
    graph: Graph,
    weights: Mapping[str, Floats],
    branch: int,
    context: int,
    strength: float = 1.0,
    keep_grey: bool = False,
) -> Program:
    """The program makes `strength` of the network's result, and the rest by bicubic interpolation.

    Programs take RGB. A grey network enlarges the luma, and colour is interpolated; with
    `keep_grey` its program takes and makes one channel instead.
    """
    lowering = _Lowering(graph, weights, branch, graph.channels == 1 and not keep_grey)
    learned, mode = graph.ending
    result = lowering.form_of(learned)
    skip, skip_weight = Skip[(mode or "none").upper()], 1.0
    if mode != "bicubic" and (strength < 1 or lowering.assembler.reads_luma):
        # A program has one skip, and now that must be the bicubic one.
        if mode is not None:
            result = lowering.add(result, lowering.enlarged_image(mode))
        skip, skip_weight = Skip.BICUBIC, 1 - strength
        if lowering.assembler.reads_luma:
            luma = lowering.affine(lowering.enlarged_image("bicubic"), [-1], [0])
            result, skip_weight = lowering.add(result, luma), 1.0
    last = lowering.linear(lowering.affine(result, [strength], [0])).without_addends()
    if lowering.assembler.reads_luma:
        terms = (replace(term, kernels=np.tile(term.kernels, (3, 1, 1, 1))) for term in last.terms)
        last = replace(last, terms=tuple(terms), bias=np.tile(last.bias, 3))
    lowering.assembler.close(last)
    return Program(
        graph.scale,
        graph.fold,
        lowering.assembler.image_border,
        tuple(np.broadcast_to(lowering.mean, 3).tolist()),
        skip,
        skip_weight,
        lowering.assembler.finish(max(context, RESIZE_RADII["bicubic"]) / graph.fold),
    )


class _Lowering:
    def __init__(
        self, graph: Graph, weights: Mapping[str, Floats], branch: int, reads_luma: bool
    ) -> None:
        self._graph, self._weights, self._branch = graph, weights, branch
        self.assembler = Assembler(reads_luma)
        self.mean = _image_mean(graph)
        shift = self.mean.repeat(graph.fold**2)
        self._unshuffled = View((Part(INPUT, np.ones_like(shift), shift),))
        self._image: Form = self._unshuffled
        if graph.fold > 1:
            self._image = self._shuffle(self._unshuffled, graph.fold)

    def form_of(self, wanted: int) -> Form:
        graph, gates = self._graph, find_gates(self._graph)
        within_gates = {value for gate in gates.values() for value in gate.inner}
        gated_sums = {gate.sum for gate in gates.values()}
        forms = {INPUT: self._image}
        for value in needed_for(graph.nodes, wanted):
            node = graph.nodes[value - 1]
            if value in within_gates:
                continue
            if value in gates:
                form: Form = self._gated(gates[value], forms)
            else:
                form = self._apply(node, [forms[operand] for operand in node.operands])
            # A draft that two readers each closed would be computed twice.
            shared = len(graph.readers[value]) > 1 and value not in gated_sums
            forms[value] = self._view(form) if shared else form
        return forms[wanted]

    def enlarged_image(self, mode: Interpolation) -> Form:
        return self._resize(self._image, self._graph.scale, mode)

    def linear(self, form: Form) -> Draft:
        return form if isinstance(form, Draft) and form.is_linear else self._view(form).as_draft()

    def affine(self, form: Form, scale: Sequence[float], shift: Sequence[float]) -> Form:
        scales, shifts = (np.full(form.channels, each, np.float32) for each in (scale, shift))
        fused = form.affine(scales, shifts) if isinstance(form, Draft) else None
        return fused or self._view(form).affine(scales, shifts)

    def add(self, first: Form, second: Form) -> Draft:
        if not (isinstance(first, Draft) and first.is_linear):
            first, second = second, first
        draft = self.linear(first)
        if isinstance(second, Draft) and not (second.is_linear and second.upscale == draft.upscale):
            second = self._view(second)
        if isinstance(second, Draft):
            return draft.plus(second)
        if second.repeat != draft.upscale:
            draft = draft if draft.upscale == 1 else self._view(draft).as_draft()
            second = self._unrepeated(second)
        part = self._single_part(second)
        if part is None or np.ptp(part.scale) or len(draft.addends) == MAX_ADDENDS:
            return draft.plus(second.as_draft())
        addends = (*draft.addends, (part.value, float(part.scale[0])))
        return replace(draft, addends=addends, bias=draft.bias + part.shift)

    def _apply(self, node: Node, operands: list[Form]) -> Form:
        form = operands[0]
        match node:
            case Conv():
                return self._convolve(form, node)
            case Activate():
                return self._activate(self.linear(form), node)
            case Clip():
                bounds = (node.low, node.high)
                return replace(self.linear(form), activation=Activation.CLIP, bounds=bounds)
            case Affine():
                return self.affine(form, node.scale, node.shift)
            case Add():
                return self.add(*operands)
            case Multiply():
                return self._multiply(*operands)
            case Concat():
                return self._concatenate(node, operands)
            case Pad():
                return self._view(form).padded(Border[node.mode.upper()])
            case Shuffle():
                return self._shuffle(form, node.factor)
            case Unshuffle():
                return self._unshuffled
            case Resize():
                return self._resize(form, node.factor, node.mode)
            case _:
                assert_never(node)

    def _convolve(self, form: Form, conv: Conv) -> Draft:
        first, second, _, _ = self._graph.weight_shape(conv, self._branch)
        kernels = self._weights[f"{conv.name}.weight"][:first, :second]
        made = conv.channels[self._branch - 1]
        bias = self._weights[f"{conv.name}.bias"][:made] if conv.bias else np.zeros(made, "float32")
        if conv.zero_mean:
            kernels = kernels - kernels.mean((2, 3), keepdims=True)
        if (stride := conv.transposed_stride) > 1:
            kernels = sub_pixel_kernels(kernels, stride, [conv.transposed_padding] * 4)
            bias = bias.repeat(stride**2)
        view = self._padded_as(conv.source, form)
        if conv.transposed or any(part.border == Border.REFLECT for part in view.parts):
            view = self._unrepeated(view)
        if conv.radius:
            view = replace(view, parts=tuple(map(self._zero_beyond_border, view.parts)))
        return view.convolved(ungrouped(kernels, conv.groups), bias, stride, conv.groups)

    def _activate(self, draft: Draft, node: Activate) -> Draft:
        slopes = np.full(draft.channels, node.slope, np.float32)
        if node.function == "prelu":
            slopes[:] = self._weights[f"{node.name}.slope"][: draft.channels]
        activation = _activation(node.function)
        draft = replace(draft, activation=activation, slopes=draft.per_output(slopes))
        if not node.centred:
            return draft
        bias = self._weights[f"{node.name}.bias"][: draft.channels]
        return replace(draft, offset=-draft.per_output(_evaluate(node.function, bias, slopes)))

    def _gated(self, gate: Gate, forms: dict[int, Form]) -> Draft:
        if gate.addend is None:
            return replace(self.linear(forms[gate.sum]), activation=Activation.SILU)
        draft = self._activate(
            self._unshuffled_draft(self.linear(forms[gate.sum])), gate.activation
        )
        offset = draft.offset + draft.per_output(np.array(gate.shift, np.float32))
        value = self._stored(forms[gate.addend])
        return replace(draft, offset=offset, gate=value, gate_adds_sum=True)

    def _multiply(self, first: Form, second: Form) -> Draft:
        if not isinstance(first, Draft):
            first, second = second, first
        return replace(self._unshuffled_draft(first), gate=self._stored(second))

    def _concatenate(self, node: Concat, operands: list[Form]) -> View:
        views = list(map(self._padded_as, node.operands, operands))
        if len({view.repeat for view in views}) > 1:
            views = [self._unrepeated(view) for view in views]
        return View(tuple(part for view in views for part in view.parts), views[0].repeat)

    def _shuffle(self, form: Form, factor: int) -> Draft:
        return replace(self._unshuffled_draft(form).without_addends(), upscale=factor)

    def _resize(self, form: Form, factor: int, mode: Interpolation) -> Form:
        if factor == 1:
            return form
        view = self._view(form)
        if mode == "nearest":
            return replace(view, repeat=view.repeat * factor)
        kernels = resize_kernels(view.channels, factor, mode)
        view = self._unrepeated(view).padded(Border.EDGE)
        return view.convolved(kernels, np.zeros(len(kernels), np.float32), factor)

    def _view(self, form: Form) -> View:
        return self.assembler.close(form) if isinstance(form, Draft) else form

    def _padded_as(self, value: int, form: Form) -> View:
        """A `Pad` reaches a convolution through `Concat` and through nothing else."""
        view = self._view(form)
        keeps_padding = isinstance(self._graph.maker(value), Pad | Concat)
        return view if keeps_padding else view.padded(Border.ZEROS)

    def _unrepeated(self, view: View) -> View:
        if view.repeat == 1:
            return view
        return View(tuple(self._computed(part, view.repeat) for part in view.parts))

    def _zero_beyond_border(self, part: Part) -> Part:
        return self._computed(part) if part.is_shifted and part.border == Border.ZEROS else part

    def _computed(self, part: Part, repeat: int = 1) -> Part:
        made = self.assembler.close(View((part,), repeat).as_draft())
        return replace(made.parts[0], border=part.border)

    def _unshuffled_draft(self, form: Form) -> Draft:
        """The value as a draft that neither enlarges nor has a gate."""
        if isinstance(form, Draft) and form.upscale == 1 and form.gate == NO_GATE:
            return form
        return self._unrepeated(self._view(form)).as_draft()

    def _single_part(self, view: View) -> Part | None:
        """The view's only part, if an instruction can read its value pixel by pixel."""
        part = view.parts[0]
        mixed = part.value == INPUT and self.assembler.reads_luma
        return part if len(view.parts) == 1 and view.repeat == 1 and not mixed else None

    def _stored(self, form: Form) -> int:
        """A value of the program that is exactly this form."""
        view = self._view(form)
        part = self._single_part(view)
        if part is None or part.is_shifted or (part.scale != 1).any():
            part = self.assembler.close(view.as_draft()).parts[0]
        return part.value


def _image_mean(graph: Graph) -> Floats:
    """The colour that the graph first takes from the image, which the engines do as they read."""
    scale, shift = np.ones(graph.channels), np.zeros(graph.channels)
    value = INPUT
    while reader := next(
        (r for r in graph.readers[value] if isinstance(graph.maker(r), Affine)), 0
    ):
        node, value = graph.maker(reader), reader
        assert isinstance(node, Affine)
        scale, shift = scale * node.scale, shift * node.scale + node.shift
    with np.errstate(all="ignore"):
        mean = -shift / scale
    # A mean far from any colour would cost the pixels their precision.
    return np.where(np.abs(mean) <= 2, mean + 0.0, 0).astype(np.float32)


def _activation(function: ActivationName) -> Activation:
    match function:
        case "relu" | "leaky" | "prelu":
            return Activation.LEAKY
        case "tanh" | "sigmoid" | "silu":
            return Activation[function.upper()]
        case _:
            assert_never(function)


def _evaluate(function: ActivationName, x: Floats, slopes: Floats) -> Floats:
    sigmoid: Floats = (np.tanh(x / 2) / 2 + 0.5).astype(np.float32)
    match function:
        case "relu" | "leaky" | "prelu":
            return np.where(x < 0, x * slopes, x)
        case "tanh":
            return np.tanh(x)
        case "sigmoid":
            return sigmoid
        case "silu":
            return x * sigmoid
        case _:
            assert_never(function)
