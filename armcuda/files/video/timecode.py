"""Moves a timecode to a result's first frame, and to its frame rate."""

from __future__ import annotations

import re
from fractions import Fraction


def moved(timecode: str, seconds: Fraction, rate: Fraction, new_rate: Fraction) -> str:
    found = re.fullmatch(r"(\d+):(\d+):(\d+)([:;.])(\d+)", timecode)
    if found is None or (not seconds and rate == new_rate) or min(rate, new_rate) < 1:
        return timecode
    hours, minutes, second, frame = (int(found[group]) for group in (1, 2, 3, 5))
    per_second, minutes = round(rate), 60 * hours + minutes
    # Drop-frame timecode skips two numbers in each minute but every tenth, to keep to the clock.
    skipped = per_second // 15 if found[4] != ":" else 0
    count = (60 * minutes + second) * per_second + frame - skipped * (minutes - minutes // 10)
    count += -(-seconds * rate // 1)
    tens, rest = divmod(count, 600 * per_second - 9 * skipped)
    count += skipped * (9 * tens + max(rest - skipped, 0) // (60 * per_second - skipped))
    second, frame = divmod(count, per_second)
    mark = ";" if skipped and round(new_rate) % 30 == 0 else ":"
    frame = frame * round(new_rate) // per_second
    return f"{second // 3600 % 24:02}:{second // 60 % 60:02}:{second % 60:02}{mark}{frame:02}"
