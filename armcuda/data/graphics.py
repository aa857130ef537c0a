"""Random text, line art and interface graphics, which a folder of photographs lacks."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from armcuda.data.reduction import Levels, from_pillow

FINENESS = 8  # canvas pixels to a pixel of the screen, which antialias the truth
SKY_SHARE = 0.25  # these are only a smooth shading, in which a codec leaves steps
CARTOON_SHARE = 0.25  # of the others
INKED_SHARE = 0.75  # of screentone crops, which are black on white. The rest have any colours.
SCREENTONE_PITCHES = (2.2, 10.0)  # in input pixels
FONTS = (  # those that come with matplotlib, so that every machine draws the same
    *("DejaVuSans", "DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono"),
    *("DejaVuSerif", "STIXGeneral", "STIXGeneralItalic", "cmss10"),
)
LETTERS = [*string.ascii_lowercase * 3, *string.ascii_uppercase, *string.digits, *"     .,:()/-=%"]

Colour = tuple[int, ...]


def draw_graphics(side: int, scale: int, rng: np.random.Generator) -> Levels:
    """A square RGB truth: what a screen shows in `side` pixels, at `scale` times the size."""
    if rng.random() < SKY_SHARE:
        return from_pillow(_shading(side * scale, rng.integers(20, 236, 3), rng))
    draw = draw_cartoon if rng.random() < CARTOON_SHARE else draw_interface
    return draw(side, scale, rng)


def draw_interface(side: int, scale: int, rng: np.random.Generator) -> Levels:
    """Text, rules, buttons and dither."""
    canvas = _Canvas(side, scale, rng)
    return canvas.draw_one_of(
        (canvas.panel, canvas.rule, canvas.text, canvas.rule, canvas.text),
        # Beside text, whose error is far larger, a lone line would teach little.
        (canvas.rule, canvas.rule),
        (canvas.panel, canvas.panel, canvas.rule),
        (canvas.text, canvas.text, canvas.text),
        (canvas.panel, canvas.paragraph, canvas.rule),
        (canvas.pattern, canvas.panel, canvas.rule),
    )


def draw_cartoon(side: int, scale: int, rng: np.random.Generator) -> Levels:
    """Inked shapes and thin lines."""
    canvas = _Canvas(side, scale, rng)
    return canvas.draw_one_of(
        (canvas.shape, canvas.shape, canvas.stroke, canvas.curve),
        (canvas.stroke, canvas.stroke, canvas.curve, canvas.rule),
    )


def draw_screentone(side: int, scale: int, rng: np.random.Generator) -> Levels:
    """A piece of a printed comic: fields of dots, with ink over them."""
    canvas = _Canvas(side, scale, rng, inked=rng.random() < INKED_SHARE)
    canvas.screentone(everywhere=rng.random() < 0.6)
    for draw in (canvas.screentone, canvas.shape, canvas.curve, canvas.stroke, canvas.text):
        if rng.random() < 0.35:
            draw()
    return canvas.truth()


def dot_screen(shape: tuple[int, ...], pitch: float, degrees: float) -> NDArray[np.float32]:
    """Thresholds from 0 to 1. Those below any level form round dots on a turned square grid."""
    down, across = (np.arange(side) * 2 * np.pi / pitch for side in shape)
    sine, cosine = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    # The sum of two plane waves, as a matrix product: a cosine for each pixel is far slower.
    rows, columns = np.outer((sine, cosine), down), np.outer((cosine, -sine), across)
    left = np.concatenate([np.cos(rows), -np.sin(rows)]).astype(np.float32)
    right = np.concatenate([np.cos(columns), np.sin(columns)]).astype(np.float32)
    return np.asarray(0.5 + np.einsum("ky,kx->yx", left / 4, right), np.float32)


def _shading(side: int, colour: ArrayLike, rng: np.random.Generator) -> Image.Image:
    corners = np.asarray(colour) + rng.normal(0, 8, (2, 2, 1)) + rng.normal(0, 5, (2, 2, 3))
    coarse = Image.fromarray(corners.clip(0, 255).astype(np.uint8))
    # The box runs between the pixels' centres, beyond which the shading would be flat.
    return coarse.resize((side, side), Image.Resampling.BILINEAR, (0.5, 0.5, 1.5, 1.5))


class _Canvas:
    """Lengths are drawn in input pixels, each of which is `unit` pixels of the image."""

    def __init__(
        self, side: int, scale: int, rng: np.random.Generator, inked: bool = False
    ) -> None:
        self._fineness = math.ceil(FINENESS / scale) if scale > 1 else FINENESS // 2
        unit = scale * self._fineness
        self._side, self._unit, self._rng = side, unit, rng
        self._ink = (int(rng.integers(-20, 40).clip(0)),) * 3 if inked else None
        if inked:
            paper = (int(rng.integers(225, 285).clip(max=255)),) * 3
            self.image = Image.new("RGB", (side * unit, side * unit), paper)
        elif rng.random() < 0.3:
            self.image = _shading(side * unit, self._colour(), rng)
        else:
            self.image = Image.new("RGB", (side * unit, side * unit), self._colour())
        self._pen = ImageDraw.Draw(self.image)

    def draw_one_of(self, *scenes: Sequence[Callable[[], None]]) -> Levels:
        for draw in scenes[self._rng.integers(len(scenes))]:
            for _ in range(self._rng.integers(3) if draw != self.paragraph else 1):
                draw()
        return self.truth()

    def truth(self) -> Levels:
        return from_pillow(self.image.reduce(self._fineness))

    def panel(self) -> None:
        """A button or a window, whose sides lie on the pixel grid."""
        radius = int(self._rng.choice((0, 0, 2, 5))) * self._unit
        border = int(self._rng.choice((0, 1, 1, 1, 2))) * self._unit
        self._pen.rounded_rectangle(self._box(), radius, self._colour(), self._colour(), border)

    def rule(self) -> None:
        """A level or upright line on the pixel grid."""
        left, top, right, bottom = self._box()
        last = int(self._rng.choice((1, 1, 1, 2))) * self._unit - 1
        upright = self._rng.random() < 0.5
        box = (left, top, left + last, bottom) if upright else (left, top, right, top + last)
        self._pen.rectangle(box, self._colour())

    def stroke(self) -> None:
        """A thin line, as often as not nearly level or upright."""
        rng = self._rng
        nearly_straight = rng.integers(2) * math.pi / 2 + rng.normal(0, 0.08)
        angle = nearly_straight if rng.random() < 0.6 else rng.uniform(0, math.pi)
        reach = (
            np.array([math.cos(angle), math.sin(angle)]) * self.image.width * rng.uniform(0.3, 1)
        )
        middle = rng.uniform(0, self.image.width, 2)
        self._pen.line([*(middle - reach), *(middle + reach)], self._colour(), self._thickness())

    def curve(self) -> None:
        self._pen.line(self._bezier(self._points(4)), self._colour(), self._thickness(), "curve")

    def shape(self) -> None:
        """A cartoon's patch of flat colour, mostly inked."""
        outline = self._outline()
        self._pen.polygon(outline, self._colour())
        if self._rng.random() < 0.7:
            ink = tuple(level // 4 for level in self._colour())
            self._pen.line(outline, ink, self._thickness(), "curve")

    def text(self) -> None:
        size = int(self._rng.choice((9, 10, 11, 12, 13, 14, 16, 20, 28)))
        self._write(size, [int(self._rng.integers(4, self._side + 4))])

    def paragraph(self) -> None:
        size = int(self._rng.integers(9, 18))
        self._write(size, range(size // 2, self._side + size, size * 4 // 3))

    def pattern(self) -> None:
        """Dither, hatching or pixel art, whose truth is whole blocks."""
        rng, side = self._rng, self._side
        if rng.random() < 0.3:
            grey = Image.new("L", (side, side), int(rng.integers(20, 236)))
            mask = np.asarray(grey.convert("1"))
        else:
            rows, columns = rng.choice((1, 2, 2, 2, 3, 4), 2)
            cell = np.eye(2) > 0 if rng.random() < 0.4 else rng.random((rows, columns)) < 0.5
            mask = np.tile(cell, (side, side))[:side, :side]
        blocks = Image.fromarray(mask).resize(self.image.size, Image.Resampling.NEAREST)
        left, top, right, bottom = self._box()
        self.image.paste(
            self._colour(), (left, top), blocks.crop((left, top, right + 1, bottom + 1))
        )

    def screentone(self, everywhere: bool = False) -> None:
        """Dots of one pitch, even or in a gradient, over the canvas or within an outline."""
        rng, (width, _) = self._rng, self.image.size
        pitch = self._unit * math.exp(rng.uniform(*np.log(SCREENTONE_PITCHES)))
        degrees = rng.choice((45, 45, 45, 0, rng.uniform(0, 90))) + rng.choice((0, rng.normal()))
        # A margin moves the dots off the pixel grid.
        top, left = rng.integers(int(pitch), size=2)
        screen = dot_screen((width + top, width + left), pitch, degrees)[top:, left:]
        ends = rng.uniform(0.1, 0.75, 2 if rng.random() < 0.3 else 1)
        dots = screen < np.linspace(ends[0], ends[-1], width, dtype=np.float32)
        dots = dots.T if rng.integers(2) else dots
        if not everywhere:
            outline = self._outline()
            area = Image.new("1", self.image.size)
            ImageDraw.Draw(area).polygon(outline, 1)
            dots &= np.asarray(area)
            self._pen.polygon(outline, self.image.getpixel((0, 0)) if self._ink else self._colour())
            self._pen.line(outline, self._colour(), self._thickness(), "curve")
        self.image.paste(self._colour(), mask=Image.fromarray(dots))

    def _outline(self) -> list[float]:
        points = self._points(5)
        return self._bezier(np.concatenate([points, points[:1]]))

    def _write(self, size: int, baselines: Iterable[int]) -> None:
        rng, unit = self._rng, self._unit
        font, colour = _font(str(rng.choice(FONTS)), size * unit), self._colour()
        for baseline in baselines:
            words = "".join(rng.choice(LETTERS, 2 * self._side // size + 1))
            place = rng.uniform(-4, self._side / 4) * unit, baseline * unit
            self._pen.text(place, words, colour, font, "ls")

    def _colour(self) -> Colour:
        """The ink if there is one. Else near white, near black, any grey, or any colour."""
        if self._ink:
            return self._ink
        rng = self._rng
        grey = (rng.integers(215, 270), rng.integers(-15, 45), rng.integers(256))
        kind = rng.integers(5)
        levels = np.full(3, grey[kind]) if kind < len(grey) else rng.integers(-20, 276, 3)
        return tuple(levels.clip(0, 255).tolist())

    def _thickness(self) -> int:
        return round(self._unit * float(self._rng.choice((0.8, 1, 1, 1.3, 1.7, 2.5))))

    def _box(self) -> tuple[int, int, int, int]:
        left, top = (self._rng.integers(-self._side // 4, self._side * 3 // 4, 2)).tolist()
        width, height = self._rng.integers(self._side // 4, self._side + 1, 2).tolist()
        unit = self._unit
        return left * unit, top * unit, (left + width + 1) * unit - 1, (top + height + 1) * unit - 1

    def _points(self, count: int) -> np.ndarray:
        return self._rng.uniform(-0.4, 1.4, (count, 2)) * self.image.width

    @staticmethod
    def _bezier(controls: np.ndarray) -> list[float]:
        along, degree = np.linspace(0, 1, 40)[:, None], len(controls) - 1
        points = sum(
            math.comb(degree, index) * along**index * (1 - along) ** (degree - index) * control
            for index, control in enumerate(controls)
        )
        return list(np.ravel(points))


@lru_cache(maxsize=128)
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
