"""EXIF: its turn and resolution, and making its sizes those of the result."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from armcuda.files.pictures.picture import Metadata, Resolution
from armcuda.images.size import Size

PREFIX = b"Exif\0\0"
INCH = 2
SHORT, LONG, RATIONAL = 3, 4, 5
WIDTH, HEIGHT, ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = (
    256,
    257,
    274,
    282,
    283,
    296,
)
CAMERA, GPS, INTEROPERABILITY, PIXEL_WIDTH, PIXEL_HEIGHT = 34665, 34853, 40965, 40962, 40963
Tags = dict[int, tuple[int, Any]]  # each tag's type and value; the value may be more Tags
CLASSIC, BIG = b"II*\0\x08\0\0\0", b"II+\0\x08\0\0\0" + bytes(8)  # headers of TIFF and BigTIFF
_CHILDREN = {None: (CAMERA, GPS), CAMERA: (INTEROPERABILITY,)}


def metadata(icc: bytes | None, block: bytes | None, xmp: bytes | None) -> Metadata:
    """What most formats have, with the resolution that the EXIF block states."""
    block = bytes(block).removeprefix(PREFIX) if block else None
    return Metadata(icc, exif=block, xmp=xmp, resolution=resolution(parse(block)))


def read_tags(file: IO[bytes], header: bytes, at: int, order: bytes, parent: Any = None) -> Tags:
    directory = _pillow().ImageFileDirectory_v2(header, order, parent)
    file.seek(at)
    directory.load(file)
    tags: Tags = {}
    for tag, value in directory.items():
        if tag in _CHILDREN.get(parent, ()) and isinstance(value, int):
            tags[tag] = LONG, read_tags(file, header, value, order, tag)
        else:  # Pillow reads text as Latin-1, but would write only its ASCII
            text = isinstance(value, str)
            tags[tag] = directory.tagtype[tag], value.encode("latin-1") if text else value
    return tags


def packed(tags: Tags, at: int, header: bytes = CLASSIC) -> bytes:
    """A directory, its values and its children, to be put at the offset `at`."""
    directory, children = _pillow().ImageFileDirectory_v2(header), b""
    for tag, (kind, value) in tags.items():
        directory.tagtype[tag] = kind
        directory[tag] = 0 if isinstance(value, dict) else value
    end = at + len(directory.tobytes(at))
    for tag, (_, value) in tags.items():
        if isinstance(value, dict):
            directory[tag] = end + len(children)
            children += packed(value, end + len(children), header)
    return bytes(directory.tobytes(at)) + children


def parse(block: bytes | None) -> Tags:
    """Empty for a block that cannot be read, which does not spoil the picture."""
    with suppress(SyntaxError, struct.error):
        if block:
            first = _pillow().ImageFileDirectory_v2(block[:8]).next
            return read_tags(io.BytesIO(block), CLASSIC, first, block[:2])
    return {}


def build(tags: Tags) -> bytes:
    return CLASSIC + packed(tags, len(CLASSIC))


def shrunk(block: bytes, room: int) -> bytes:
    """Without its thumbnail, and then without its largest values, until it fits."""
    tags = parse(block)

    def values(directory: Tags) -> Iterator[tuple[int, int, Tags]]:
        for tag, (kind, value) in directory.items():
            is_child = isinstance(value, dict)
            yield from (
                values(value)
                if is_child
                else [(len(packed({tag: (kind, value)}, 0)), tag, directory)]
            )

    excess = len(build(tags)) - room
    for size, tag, directory in sorted(values(tags), key=lambda found: -found[0]):
        if excess > 0:
            del directory[tag]
            excess -= size - 6  # less the count and the link of the directory that measured it
    return build(tags)


def orientation(tags: Tags) -> int:
    found = _number(tags, ORIENTATION, 1)
    return int(found) if found in range(1, 9) else 1


def resolution(tags: Tags) -> Resolution | None:
    across, down = (_number(tags, tag, 0) for tag in (X_RESOLUTION, Y_RESOLUTION))
    unit = _number(tags, RESOLUTION_UNIT, INCH)
    return Resolution.stated(across, down, "inch" if unit == INCH else "cm" if unit == 3 else None)


def resolution_tags(stated: Resolution) -> Tags:
    return {
        X_RESOLUTION: (RATIONAL, _pillow().IFDRational(*stated.ratios[0])),
        Y_RESOLUTION: (RATIONAL, _pillow().IFDRational(*stated.ratios[1])),
        RESOLUTION_UNIT: (SHORT, INCH if stated.physical else 1),
    }


def with_resolution(block: bytes | None, stated: Resolution | None) -> bytes | None:
    """For formats that have no other place for it. Their writers fail on an unreadable block."""
    tags = parse(block)
    if stated is None or resolution(tags) or stated == (stated.across, stated.across, False):
        return block if tags else None
    return build(tags | resolution_tags(stated))


def for_result(block: bytes, size: Size, turned: bool, changed: Resolution | None) -> bytes:
    """Edits values where they stand: a maker's note breaks when it is moved, as Pillow would."""
    order, edited = "<" if block[:2] == b"II" else ">", bytearray(block)

    def word(at: int) -> int:
        return int(struct.unpack_from(order + "I", block, at)[0])

    def entries(pointer: int) -> dict[int, int]:
        """Where each tag's type, count and value stand. Under -1, the link to the next."""
        (count,) = struct.unpack_from(order + "H", block, word(pointer))
        starts = range(word(pointer) + 2, min(word(pointer) + 2 + 12 * count, len(block) - 11), 12)
        found = {struct.unpack_from(order + "H", block, at)[0]: at + 2 for at in starts}
        return found | {-1: starts.start + 12 * count}

    def put(at: int | None, kind: int, value: int) -> None:
        if at:
            layout = "HIH2x" if kind == SHORT else "HII"
            struct.pack_into(order + layout, edited, at, kind, 1, value)

    with suppress(struct.error):  # what lies outside the block is lost to every reader
        main = entries(4)
        put(main.get(ORIENTATION), SHORT, 1)
        put(main.get(WIDTH), LONG, size[0])
        put(main.get(HEIGHT), LONG, size[1])
        for tag, (kind, value) in (resolution_tags(changed) if changed else {}).items():
            if kind == SHORT:
                put(main.get(tag), kind, value)
            elif parse(block).get(tag, [None])[0] == RATIONAL:
                fraction = value.numerator, value.denominator
                struct.pack_into(order + "II", edited, word(main[tag] + 6), *fraction)
        with suppress(KeyError, struct.error):
            camera = entries(main[CAMERA] + 6)
            put(camera.get(PIXEL_WIDTH), LONG, size[0])
            put(camera.get(PIXEL_HEIGHT), LONG, size[1])
        if turned and word(main[-1]):  # the thumbnail would lie on its side
            struct.pack_into("4x", edited, main[-1])
            thumbnail = read_tags(io.BytesIO(block), CLASSIC, word(main[-1]), block[:2])
            for start, length in ((513, 514), (273, 279)):  # a JPEG, or plain rows
                at = int(_number(thumbnail, start, len(block)))
                span = slice(at, at + int(_number(thumbnail, length, 0, sum)))
                edited[span] = bytes(len(block[span]))
    return bytes(edited)


def _pillow() -> Any:
    """A PNG without EXIF need not wait for Pillow's import."""
    from PIL import TiffImagePlugin

    return TiffImagePlugin


def _number(tags: Tags, tag: int, default: float, choose: Any = min) -> float:
    value = tags.get(tag, (0, default))[1]
    with suppress(TypeError, ValueError):
        return float(choose(value) if isinstance(value, tuple) else value)
    return default
