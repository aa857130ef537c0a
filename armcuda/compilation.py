"""Keeps `torch.compile` from tracing into a call, which works on raw addresses."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def never_traced(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`torch.compiler.disable`, without importing torch."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        # `torch.compile` imports this. torch itself may be half imported, by another thread.
        traced = "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_compiling()
        chosen = sys.modules["torch"].compiler.disable(function) if traced else function
        return chosen(*arguments, **keywords)

    return call
