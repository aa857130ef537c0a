"""Makes the README's picture: a small JPEG through Lanczos, and through armcuda's defaults."""

import argparse
import io

import skimage.data
from PIL import Image, ImageDraw

import armcuda

QUALITY = 30
SHOWN = (580, 260, 1220, 900)  # of the enlarged picture
GAP = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="a .png file")
    output = parser.parse_args().output
    # NASA's photograph of Eileen Collins, which is in the public domain.
    file = io.BytesIO()
    Image.fromarray(skimage.data.astronaut()).save(file, "JPEG", quality=QUALITY)
    small = Image.open(file)
    result = armcuda.upscale(small)
    sides = {"Lanczos": small.resize(result.size, Image.LANCZOS), "armcuda": result}
    width, height = result.crop(SHOWN).size
    sheet = Image.new("RGB", (2 * width + GAP, height), "white")
    for index, (title, picture) in enumerate(sides.items()):
        left = index * (width + GAP)
        sheet.paste(picture.crop(SHOWN), (left, 0))
        outline = {"stroke_width": 2, "stroke_fill": "black"}
        ImageDraw.Draw(sheet).text((left + 12, 8), title, "white", font_size=26, **outline)
    sheet.save(output, optimize=True)


if __name__ == "__main__":
    main()
