"""HDR10's mastering data. PyAV cannot attach it to a frame, but the encoders take it as text."""

from __future__ import annotations

import struct

# By encoder: its names for the mastering display and for the content's light level.
PARAMETER_NAMES = {
    "libx264": ("mastering-display", "cll"),
    "libx265": ("master-display", "max-cll"),
    "libsvtav1": ("mastering-display", "content-light"),
}


def parameters(encoder: str, side_data: dict[str, bytes]) -> list[str]:
    if encoder not in PARAMETER_NAMES:
        return []
    display_key, light_key = PARAMETER_NAMES[encoder]
    found = []
    if data := side_data.get("MASTERING_DISPLAY_METADATA"):
        # AVMasteringDisplayMetadata: red, green, blue, white, darkest, brightest, and two flags.
        *pairs, has_primaries, has_luminance = struct.unpack_from("=22i", data)
        if has_primaries and has_luminance:
            values = [
                top / (bottom or 1) for top, bottom in zip(pairs[::2], pairs[1::2], strict=True)
            ]
            units = [50000] * 8 + [10000] * 2
            shown = [
                f"{value:.5f}" if encoder == "libsvtav1" else round(value * unit)
                for value, unit in zip(values, units, strict=True)
            ]
            layout = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})"
            found.append(f"{display_key}={layout.format(*shown)}")
    if data := side_data.get("CONTENT_LIGHT_LEVEL"):
        found.append("{}={},{}".format(light_key, *struct.unpack_from("=2I", data)))
    return found
