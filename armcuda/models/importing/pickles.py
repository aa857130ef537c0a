"""Reads a pickle as plain data. Nothing that it names is imported, and nothing is called.

Python's own unpickler can be restricted to a list of names, but a few bytes still make it take
gigabytes. Here time and memory are in proportion to the pickle's length.
"""

from __future__ import annotations

import pickletools
import re
from dataclasses import dataclass
from typing import IO, Any

from armcuda.models.importing.errors import UnsupportedError, intact

LARGEST_PICKLE = 2**23

_DICTIONARIES = ("collections.OrderedDict", "collections.Counter")
# What state dicts and training states hold. A file with anything else is not one of those.
_EXPECTED = re.compile(
    r"torch\._utils\._rebuild_(tensor|tensor_v2|parameter)"
    r"|torch(\.cuda)?\.\w+Storage|torch\.(Size|device)"
    r"|numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar))"
    r"|_codecs\.encode|(builtins|__builtin__)\.set|collections\.(OrderedDict|Counter)"
)
_LITERALS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_WITH_VALUE = {
    opcode.name
    for opcode in pickletools.opcodes
    if re.fullmatch(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES)\d?", opcode.name)
}


@dataclass(frozen=True, eq=False, repr=False)
class Name:
    """Stands for a class or a function."""

    text: str


@dataclass(eq=False, repr=False)
class Call:
    """Stands for the object that `function(*arguments)` would have made."""

    function: str
    arguments: tuple[Any, ...]
    state: Any = None


STORED = "stored"  # the function of a `Call` for what the pickle leaves to the file around it


def read_pickle(file: IO[bytes], stored: list[Call]) -> Any:
    """Leaves the file just after the pickle, and adds each `STORED` call to the list."""
    machine = _Machine(stored)
    for opcode, argument, _ in pickletools.genops(file):
        machine.step(opcode.name, argument)
    return machine.stack.pop()


class _Machine:
    def __init__(self, stored: list[Call]) -> None:
        self.stack: list[Any] = []
        self._stored = stored
        self._marks: list[int] = []
        self._memo: dict[str, Any] = {}  # by text, as a file can choose numbers that hash alike

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[str(argument)] = stack[-1]
            case "MEMOIZE":
                self._memo[str(len(self._memo))] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[str(argument)])
            case _ if opcode in _WITH_VALUE:
                stack.append(argument)
            case _ if opcode in _LITERALS:
                stack.append(_LITERALS[opcode])
            case "MARK":
                self._marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(self._marked()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._top(int(opcode[-1]))))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._top(1) if opcode == "APPEND" else self._marked()
                stack[-1].extend(items)
            case "EMPTY_DICT":
                stack.append({})
            case "SETITEM" | "SETITEMS":
                items = self._top(2) if opcode == "SETITEM" else self._marked()
                stack[-1].update(_with_text_keys(zip(items[::2], items[1::2], strict=True)))
            case "GLOBAL":
                stack.append(_name(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(_name(".".join(self._top(2))))
            case "BINPERSID":
                stack.append(Call(STORED, stack.pop()))
                self._stored.append(stack[-1])
            case "REDUCE":
                stack.append(_called(*self._top(2)))
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], Call):
                    stack[-1].state = state
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise _not_tensors(f"pickle's {opcode}")

    def _top(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        return self._top(len(self.stack) - self._marks.pop())


def _name(text: str) -> Name:
    if len(text) > 100 or not _EXPECTED.fullmatch(text):
        raise _not_tensors(text)
    return Name(text)


def _called(function: Name, arguments: tuple[Any, ...]) -> Any:
    if function.text not in _DICTIONARIES:
        return Call(function.text, arguments)
    pairs = arguments[0] if arguments else []  # Python 2 listed the items here
    intact(isinstance(pairs, list | dict), "it has a malformed dictionary")
    made = _with_text_keys(pairs) if isinstance(pairs, list) else {**pairs}
    pairs.clear()  # or a pickle could have one long list copied many times
    return made


def _with_text_keys(pairs: Any) -> dict[str, Any]:
    """No other key names a tensor, and hashing a nested one can take for ever."""
    return {key: item for key, item in pairs if isinstance(key, str)}


def _not_tensors(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what[:100]}. Objects other than tensors are never unpickled: save the network's "
        "state_dict(), or export it to ONNX"
    )
