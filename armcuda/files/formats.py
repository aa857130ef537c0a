"""The formats' names and suffixes, and deciding what a file is from its first bytes."""

from __future__ import annotations

import re
from pathlib import Path

# What we write. The first suffix of each is the one that we give.
PICTURE_SUFFIXES = {
    "png": (".png", ".apng"),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "webp": (".webp",),
    "tiff": (".tif", ".tiff"),
    "avif": (".avif", ".avifs"),
    "gif": (".gif",),
    "bmp": (".bmp",),
}
VIDEO_SUFFIXES = {
    "mp4": (".mp4", ".m4v"),
    "mkv": (".mkv",),
    "mov": (".mov",),
    "webm": (".webm",),
    "y4m": (".y4m",),
}
SUFFIXES = PICTURE_SUFFIXES | VIDEO_SUFFIXES
VIDEO = "video"  # what `identify` calls all of them
HEAD_BYTES = 512  # what `identify` needs

_OTHER_PICTURE_SUFFIXES = (".heic", ".heif", ".hif", ".tga", ".dds")
_OTHER_VIDEO_SUFFIX = re.compile(
    r"\.(3g[2p]|asf|avi|divx|dv|f4v|flv|h26[45]|hevc|ivf|m2ts?|m2v|mpe?g|mts|mxf|nut|og[mv]|qt"
    r"|rm|rmvb|ts|vob|wmv|wtv)"
)
_CAMERA_RAW_SUFFIX = re.compile(
    r"\.(3fr|arw|cr[23w]|dcr|dng|erf|fff|iiq|kdc|mef|mos|mrw|nef|nrw|orf|pef|raf|rw[2l]|sr[2fw]|x3f)"
)
CAMERA_RAW = "it is a camera raw file: develop it into a TIFF or a JPEG first"
_NOT_READ = "it is {}, which is not read: convert it to PNG or TIFF first"
_REFUSED = {
    rb"II\*\0....CR\x02|II(RO|RS|U\0)|FUJIFILMCCD|....ftypcrx ": CAMERA_RAW,
    rb"PK\x03\x04|Rar!\x1a|7z\xbc\xaf|\x1f\x8b\x08|.{257}ustar": (
        "it is an archive: unpack it, and name the folder"
    ),
    rb"%PDF-": _NOT_READ.format("a PDF"),
    rb"8BPS": _NOT_READ.format("a Photoshop document"),
    rb"\xff\x0a|\0\0\0\x0cJXL ": _NOT_READ.format("JPEG XL"),
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": _NOT_READ.format("JPEG 2000"),
    rb"v/1\x01": _NOT_READ.format("OpenEXR"),
    rb"#\?(RADIANCE|RGBE)": _NOT_READ.format("Radiance HDR"),
    rb"P[1-7Ff]\s": _NOT_READ.format("a Netpbm picture"),
    rb"qoif": _NOT_READ.format("QOI"),
    rb"\0\0\x01\0[^\0]\0|icns": _NOT_READ.format("an icon"),
    rb"(\xef\xbb\xbf)?\s*(<[?!].*)?<svg": _NOT_READ.format("SVG"),
    rb"....ftyp(hev[cx]|msf1(?!(....){1,8}avi[fs]))": _NOT_READ.format("a HEIF sequence"),
}
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "avif": rb"....ftyp(avi[fs]|(m[is]f1|miaf)(....){1,8}avi[fs])",
    "heic": rb"....ftyp(hei[cxms]|mif[12]|miaf)",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{13}\0\0\0",
    "dds": rb"DDS \x7c\0\0\0",
    VIDEO: (
        rb"....(ftyp|styp|moov|moof|mdat|free|skip|wide)|\x1a\x45\xdf\xa3|RIFF....AVI |FLV\x01|OggS"
        rb"|\x30\x26\xb2\x75|\x06\x0e\x2b\x34|\.RMF|DKIF|YUV4MPEG2|nut/multimedia|BIK|SMK[24]"
        rb"|\0\0\0?\x01[^\0]|(G.{187}){2}G|(....G.{187}){2}"  # MPEG's start codes and packets
    ),
}
# TGA has no signature: this is a header with a known type of picture and size of pixel.
_TGA_HEADER = rb".(\0[\x02\x03\x0a\x0b]|\x01[\x01\x09]).{13}[\x01\x08\x10\x18\x20]"


def format_of_suffix(suffix: str) -> str | None:
    return next((name for name, known in SUFFIXES.items() if suffix.lower() in known), None)


def named_format(name: str) -> str:
    """The format that a user means by "JPG", ".tif" or "mkv"."""
    found = format_of_suffix("." + name.removeprefix("."))
    if found is None:
        raise ValueError(f"cannot write the format {name!r}: use one of {', '.join(SUFFIXES)}")
    return found


def is_picture_name(path: Path) -> bool:
    suffix = path.suffix.lower()
    return format_of_suffix(suffix) in PICTURE_SUFFIXES or suffix in _OTHER_PICTURE_SUFFIXES


def is_video_name(path: Path) -> bool:
    suffix = path.suffix.lower()
    return format_of_suffix(suffix) in VIDEO_SUFFIXES or bool(_OTHER_VIDEO_SUFFIX.fullmatch(suffix))


def is_media_name(path: Path) -> bool:
    return is_picture_name(path) or is_video_name(path)


def identify(source: Path | bytes) -> str:
    """A picture format's name or VIDEO, by content, as downloads often carry the wrong suffix.

    Anything else is a ValueError that says what it is.
    """
    if isinstance(source, Path):
        with source.open("rb") as file:
            head, name = file.read(HEAD_BYTES), source
    else:
        head, name = source[:HEAD_BYTES], Path()
    suffix = name.suffix.lower()
    if suffix in (".tga", "") and re.match(_TGA_HEADER, head, re.S) and b"ftyp" not in head[:8]:
        return "tga"
    if _CAMERA_RAW_SUFFIX.fullmatch(suffix):  # most are TIFFs that begin with a preview
        raise ValueError(CAMERA_RAW)
    for signature, reason in _REFUSED.items():
        if re.match(signature, head, re.S):
            raise ValueError(reason)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.S):
            return kind
    if is_video_name(name):  # a recording may begin anywhere
        return VIDEO
    known = ", ".join([*(kind for kind in _SIGNATURES if kind != VIDEO), "tga"])
    raise ValueError(f"it is damaged, or neither a video nor a picture in one of {known}")


def result_format(source: Path | bytes, kind: str) -> str:
    """The format that a result gets unless one is asked for. `kind` is from `identify`."""
    if kind == VIDEO:
        own = format_of_suffix(source.suffix) if isinstance(source, Path) else None
        return own if own in VIDEO_SUFFIXES and own != "y4m" else "mkv"
    if kind == "heic":
        from armcuda.files.pictures.reading import read_picture

        page = read_picture(source, kind).pages[0]
        return "png" if page.alpha or page.bits > 8 or page.metadata.is_hdr else "jpeg"
    return kind if kind in PICTURE_SUFFIXES else "png"


def refusal(wanted: str, obstacle: str, alternatives: list[str]) -> ValueError:
    cure = f"use --format {' or '.join(alternatives)}" if alternatives else "no other format can"
    return ValueError(f"{wanted.upper()} cannot hold {obstacle}: {cure}")
