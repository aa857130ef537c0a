"""XMP, OME-XML and Photoshop's resources: correcting what would be untrue of the result."""

from __future__ import annotations

import re
import struct

from armcuda.files.pictures.picture import Resolution
from armcuda.images.size import Size

_ATTACHMENT_MARKS = rb"hdrgm:|hdr-gain-map|HDRGainMap|hdrgainmap|ts:21496|MotionPhoto|MicroVideo"
# Namespaces that only describe gain maps, depth maps and clips stored behind the picture.
_ATTACHMENT_SPACES = rb"hdr-gain-map|HDRGainMap|pixeldatainfo|photos/1\.0/container"
_PHOTOSHOP_RESOLUTION = re.compile(rb"(?<=8BIM\x03\xed\0\0\0\0\0\x10).{4}(.{4}).{4}", re.S)
_PHOTOSHOP_THUMBNAIL = re.compile(rb"8BIM\x04[\x09\x0c]\0\0(.{4})", re.S)


def attachment_notes(file: bytes) -> list[str]:
    """Looks through the whole file, as only the gain map itself may say what it is."""
    found = b"tmap" in file[:64] or any(mark in file for mark in _ATTACHMENT_MARKS.split(b"|"))
    return ["its HDR gain map or motion clip is not carried over"] * found


def for_result(packet: bytes, size: Size, turned: bool, changed: Resolution | None) -> bytes:
    values: dict[bytes, object] = {
        b"exif:PixelXDimension|tiff:ImageWidth": size[0],
        b"exif:PixelYDimension|tiff:ImageLength|tiff:ImageHeight": size[1],
    }
    if turned:
        values[b"tiff:Orientation"] = 1
    if changed:
        across, down = (f"{round(n * 100)}/100" for n in changed.dpi)
        values |= {b"tiff:XResolution": across, b"tiff:YResolution": down}
        values[b"tiff:ResolutionUnit"] = 2  # the inch
    # A property is either name="value" or <name>value</name>.
    for names, value in values.items():
        pattern = rb"""(\b(?:%s)(?:\s*=\s*["']|>))[\d./]+""" % names
        packet = re.sub(pattern, rb"\g<1>" + str(value).encode(), packet)
    spaces = re.findall(rb"""xmlns:(\w+)\s*=\s*["'][^"']*(?:%s)""" % _ATTACHMENT_SPACES, packet)
    gone = [rb"\w+:(?:MotionPhoto|MicroVideo)\w*", *[rb"x[am]p:Thumbnails"] * turned]
    gone += [rb"%s:\w+|xmlns:%s" % (prefix, prefix) for prefix in {b"hdrgm", *spaces}]
    attribute = rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % b"|".join(gone)
    element = rb"<(%s)(?:\s[^<>]*?)?(?:/>|>.*?</\1\s*>)" % b"|".join(gone)
    return re.sub(element + b"|" + attribute, b"", packet, flags=re.S)


def ome_for_result(text: bytes, before: Size, after: Size) -> bytes:
    """There are more pixels, and each is smaller."""

    def scaled(found: re.Match[bytes]) -> bytes:
        axis, old = b"XY".index(found[3]), float(found[4])
        growth = after[axis] / before[axis]
        return found[1] + b"%.12g" % (old / growth if found[2] else round(old * growth))

    return re.sub(rb"""(\s(Physical)?Size([XY])=["'])([\d.eE+-]+)""", scaled, text)


def photoshop_for_result(resources: bytes, turned: bool, changed: Resolution | None) -> bytes:
    if changed:
        across, down = (struct.pack(">I", min(round(n * 2**16), 2**32 - 1)) for n in changed.dpi)
        resources = _PHOTOSHOP_RESOLUTION.sub(lambda old: across + old[1] + down, resources)
    if turned and (thumbnail := _PHOTOSHOP_THUMBNAIL.search(resources)):
        length = int.from_bytes(thumbnail[1])
        return resources[: thumbnail.start()] + resources[thumbnail.end() + length + length % 2 :]
    return resources
