"""Words as a command line that the user's shell reads back unchanged."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path


def path_word(path: Path) -> str:
    """A name that starts with a dash would be read as an option, or as the pipe."""
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def users_shell() -> str:
    """On Windows, Git Bash sets SHELL, and only cmd sets PROMPT."""
    if os.name != "nt" or "SHELL" in os.environ:
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "PowerShell"


def command_line(words: Iterable[str], shell: str) -> str:
    return " ".join(
        map({"sh": _for_sh, "cmd": _for_cmd, "PowerShell": _for_powershell}[shell], words)
    )


def _for_sh(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Control characters, and bytes that are not text, would not survive a copy from the page.
    plain = [byte for byte in range(32, 127) if byte not in b"\\'!"]
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(word)) + "'"


def _is_plain_on_windows(word: str) -> bool:
    return bool(re.fullmatch(r"[\w./\\:-]+", word))


def _for_cmd(word: str) -> str:
    if _is_plain_on_windows(word):
        return word
    # Quotes do not stop %NAME%, and a backslash before a quote would escape it.
    return "^%".join('"' + re.sub(r"(\\+)$", r"\1\1", part) + '"' for part in word.split("%"))


def _for_powershell(word: str) -> str:
    if _is_plain_on_windows(word):
        return word
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"  # curly quotes count too
