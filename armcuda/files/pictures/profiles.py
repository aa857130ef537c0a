"""Keeps a picture's colours when its result cannot describe them as its file did."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from armcuda.files.pictures import vips
from armcuda.files.pictures.picture import CMYK, Page, Raster

D65, D50 = (0.3127, 0.3290), (0.9642, 1.0, 0.8249)
# White, red, green and blue, by their number in ITU-T H.273.
_PRIMARIES = {
    1: (*D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06),
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    7: (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    9: (*D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_SPACES = {1: b"GRAY", 3: b"RGB ", CMYK: b"CMYK"}


def profile_of(page: Page) -> bytes | None:
    """Its own if that suits its channels, or one that says what its gamma and primaries say."""
    metadata = page.metadata
    if metadata.icc and metadata.icc[16:20] == _SPACES[page.colours]:
        return metadata.icc
    chunks, gamma = dict(metadata.png_chunks), None
    transfer = metadata.cicp[1] if metadata.cicp and metadata.is_hdr else None
    primaries: Sequence[float] = _PRIMARIES[1]
    if metadata.cicp:
        primaries = _PRIMARIES.get(metadata.cicp[0], primaries)
        gamma = _GAMMAS.get(metadata.cicp[1])
    elif b"sRGB" not in chunks:
        stored = int.from_bytes(chunks.get(b"gAMA", b""))
        # Writers say 1/2.2 when they mean sRGB, and viewers know that.
        gamma = 1e5 / stored if stored > 1000 and abs(stored - 45455) > 500 else None
        if len(chunks.get(b"cHRM", b"")) == 32:
            primaries = [value / 1e5 for value in struct.unpack(">8I", chunks[b"cHRM"])]
    unusable = page.colours == 1 or min(primaries[1::2]) <= 0
    if unusable or np.allclose(primaries, _PRIMARIES[1], 0, 2e-3):
        primaries = _PRIMARIES[1]
    if gamma is None and transfer is None and primaries is _PRIMARIES[1]:
        return None
    return _matrix_profile(primaries, _to_linear(gamma, transfer), grey=page.colours == 1)


def to_srgb(frame: Raster, page: Page, profile: bytes | None) -> Raster:
    colour, rest = frame[:, :, : page.colours], frame[:, :, page.colours :]
    if profile is None:  # inks with no profile, shown as browsers show them
        full = np.iinfo(frame.dtype).max
        paper = (full - colour).astype(np.uint32)
        shown = ((paper[:, :, :3] * paper[:, :, 3:] + full // 2) // full).astype(frame.dtype)
    else:
        image = vips.from_raster(colour, page.colours == CMYK, icc_profile_data=profile)
        options = {"embedded": True, "intent": "perceptual", "depth": 8 * frame.itemsize}
        shown = vips.to_raster(image.icc_transform("srgb", **options))
    return np.concatenate([shown, rest], axis=2)


def unpremultiplied(raster: Raster, colours: int) -> Raster:
    """Straight colour, from colour that is stored multiplied by the alpha that follows it."""
    whole, alpha = raster.dtype.kind != "f", raster[:, :, colours, None].astype(np.float64)
    full = np.iinfo(raster.dtype).max if whole else 1
    straight = raster[:, :, :colours] * (full / np.where(alpha > 0, alpha, full))
    straight = straight.round().clip(max=full) if whole else straight
    return np.concatenate([straight.astype(raster.dtype), raster[:, :, colours:]], axis=2)


def _to_linear(gamma: float | None, hdr_transfer: int | None) -> Raster:
    """A table of 1024 levels: sRGB's curve, a gamma, or HDR with its highlights rolled off."""
    encoded = np.linspace(0, 1, 1024)
    if hdr_transfer is None:
        srgb = np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
        return srgb if gamma is None else encoded**gamma
    # In nits, by ITU-R BT.2100, and then relative to the reference white of 203.
    root = encoded ** (32 / 2523)
    pq = 1e4 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    bright = (np.exp((encoded - 0.55991073) / 0.17883277) + 0.28466892) / 12
    hlg = 1e3 * np.where(encoded <= 0.5, encoded**2 / 3, bright) ** 1.2
    light = (pq if hdr_transfer == 16 else hlg) / 203
    return np.where(light < 0.5, light, 1 - 0.25 / light.clip(0.5))


def _matrix_profile(primaries: Sequence[float], linear: Raster, grey: bool) -> bytes:
    """An ICC version 2 display profile."""
    curve = b"curv" + struct.pack(">4xI", 1024) + (linear * 65535).round().astype(">u2").tobytes()
    name = b"From the picture's gamma and primaries\0"
    parts = {
        b"desc": b"desc" + struct.pack(">4xI", len(name)) + name + bytes(78),
        b"cprt": b"text" + bytes(4) + b"No copyright\0",
        b"wtpt": b"XYZ " + bytes(4) + _fixed(D50),
    }
    if grey:
        parts[b"kTRC"] = curve
    else:
        white, *colours = ([x / y, 1, (1 - x - y) / y] for x, y in np.reshape(primaries, (4, 2)))
        to_xyz = np.transpose(colours) * np.linalg.lstsq(np.transpose(colours), white)[0]
        cones = np.diag(_BRADFORD @ D50 / (_BRADFORD @ white))
        adapted = np.linalg.inv(_BRADFORD) @ cones @ _BRADFORD @ to_xyz
        for letter, column in zip((b"r", b"g", b"b"), adapted.T, strict=True):
            parts |= {letter + b"XYZ": b"XYZ " + bytes(4) + _fixed(column), letter + b"TRC": curve}
    table, body, start = struct.pack(">I", len(parts)), b"", 132 + 12 * len(parts)
    for tag, data in parts.items():
        table += struct.pack(">4sII", tag, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = struct.pack(
        ">I4xI4s4s4s6H4s28x12s48x",
        *(start + len(body), 0x02100000, b"mntr", _SPACES[1 if grey else 3], b"XYZ "),
        *(2000, 1, 1, 0, 0, 0, b"acsp", _fixed(D50)),
    )
    return header + table + body


def _fixed(values: Sequence[float]) -> bytes:
    return bytes((np.array(values) * 65536).round().astype(">i4").tobytes())
