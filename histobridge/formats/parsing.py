"""What every reader needs around its work."""

import gc
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from shapely.errors import ShapelyError

from histobridge.errors import InputError

# A file decides the type and size of every value read from it, so any of these means damage.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    ShapelyError,
    msgspec.MsgspecError,
    struct.error,
)


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a malformed file raises into one line for the user."""
    fix = "Save or export it again from the program that made it"
    try:
        with without_garbage_collection():
            yield
    except RecursionError:
        raise InputError(path, f"this {kind} is nested too deeply", fix) from None
    except _MALFORMED as error:
        raise InputError(path, f"this {kind} is damaged ({str(error)[:160]})", fix) from error


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """The collector would scan millions of new containers again and again, and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
