"""Values as they come back from tables.

geopandas, GDAL and R's sf keep properties in typed columns. A flag with gaps becomes a float, a
gap becomes null or a word, and a nested object becomes text in JSON's or Python's spelling.
"""

import ast
import math
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from histobridge.classes import packed

_GAPS = ("", "nan", "NaN", "<NA>")
_GAPS_FOR_OBJECTS = (*_GAPS, "None", "NA", "null", "NULL")  # words that may be a label elsewhere
_TRUE = ("true", "t", "yes", "1")
_PYTHON_NAMES = {"nan": None, "inf": math.inf}
_LONGEST_PYTHON_TEXT = 200_000
_GDAL_LIST = re.compile(r"\(\d+:(.*)\)")
_NUMPY_WORDS = re.compile(r"\[('[^']*+'\s*+)++]")  # with no commas between them
_HEX_COLOR = re.compile(r"#([0-9a-fA-F]{6})(?:[0-9a-fA-F]{2})?")
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?")


def restored(value: Any) -> Any:
    """The object or list that a text spells, or None for a gap. Any other value stays."""
    if not isinstance(value, str):
        return value
    return None if value in _GAPS_FOR_OBJECTS else _spelled(value)


def _spelled(text: str) -> Any:
    return _parsed(text) if text.startswith(("{", "[", "(")) else text


@lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    if listed := _GDAL_LIST.fullmatch(text):
        return listed[1].split(",")
    if _NUMPY_WORDS.fullmatch(text):
        return text.split("'")[1::2]
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    if len(text) < _LONGEST_PYTHON_TEXT and not text.startswith("("):
        with (
            suppress(SyntaxError, ValueError, MemoryError, RecursionError),
            warnings.catch_warnings(action="ignore"),
        ):
            return _literal(ast.parse(text, mode="eval").body)
    return text


def _literal(node: ast.expr | None) -> Any:
    """Like `ast.literal_eval`, for what NumPy prints too: array([1, 2]), np.float64(1) and nan."""
    match node:
        case ast.Constant(value=str() as text):
            return text.encode(errors="replace").decode()
        case ast.Constant(value=int() | float() | None as value):
            return value
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            return {as_text(_literal(key)): _literal(value) for key, value in pairs}
        case ast.List() | ast.Tuple():
            return list(map(_literal, node.elts))
        case ast.Call(func=ast.Name(id="array") | ast.Attribute(ast.Name(id="np")), args=[inner]):
            return _literal(inner)
        case ast.Name(id=name) if name in _PYTHON_NAMES:
            return _PYTHON_NAMES[name]
        case ast.UnaryOp(op=ast.USub()) if isinstance(size := _literal(node.operand), int | float):
            return -size
    raise ValueError("not a literal")


def as_text(value: Any) -> str:
    """A whole number has no decimals, whichever type its column had."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and len(value) == 1:  # R has no single values
        return as_text(value[0])
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else msgspec.json.encode(value).decode()


def as_flag(value: Any) -> bool:
    return value is True or as_text(value).lower().removesuffix(".0") in _TRUE


def as_rgb(color: Any) -> int:
    """0xRRGGBB from channels, Java's packed integer, or either as text. Else -1."""
    if isinstance(color, list) and len(color) == 1:
        return as_rgb(color[0])
    if isinstance(color, str):
        if found := _HEX_COLOR.fullmatch(color):
            return int(found[1], 16)
        if not isinstance(spelled := _spelled(color), str):
            return as_rgb(spelled)
        numbers = _NUMBER.findall(color)  # as in rgb(1, 2, 3), c(1, 2, 3) or [1 2 3]
        color = float(color) if numbers == [color] else numbers
    if isinstance(color, list) and len(color) in (3, 4):
        try:
            channels = [float(each) for each in color[:3]]
            scale = 255 if max(channels) <= 1 and "." in str(color[:3]) else 1
            red, green, blue = (round(each * scale) & 255 for each in channels)
        except (OverflowError, TypeError, ValueError):
            return -1
        return packed((red, green, blue))
    is_packed = type(color) in (int, float) and abs(color) < 2**32
    return int(color) & 0xFFFFFF if is_packed else -1


def flattened(key: str, value: Any) -> list[tuple[str, float | str]]:
    """A property as numbers and texts. Those inside an object are called `key.inner`."""
    if isinstance(value, str):
        value = None if value in _GAPS else _spelled(value)
    if type(value) in (str, float) or (type(value) is int and abs(value) <= 2**53):
        return [(key, value)]
    if isinstance(value, dict):
        return [pair for inner, each in value.items() for pair in flattened(f"{key}.{inner}", each)]
    if isinstance(value, list) and len(value) < 2:
        return flattened(key, value[0]) if value else []
    return [] if value is None else [(key, as_text(value))]
