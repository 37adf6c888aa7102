"""The names and lengths of paths that Windows allows. Elsewhere only a name's length is limited."""

import os
import re
from functools import cache
from pathlib import Path

from histobridge.errors import FileError, OutputError

IS_WINDOWS = os.name == "nt"

# The most that we put around a slide's name, as in corrected/NAME.geojson.backup-10.
AROUND_A_NAME = 32
SHORTEST_NAME = 32
_LONGEST_PATH = 259
# File systems allow 255, and our suffixes and backups need the rest.
_LONGEST_NAME_BYTES = 200
_DEVICE = r"(?:con|prn|aux|nul|com[1-9¹²³]|lpt[1-9¹²³])"
_FORBIDDEN = re.compile(rf'[<>:"/\\|?*\x00-\x1f]|(?i:^{_DEVICE})(?= *(?:\.|$))')


def allowed_stem(stem: str) -> str:
    """With _ for each forbidden character, and after the name of a device such as CON."""
    if not IS_WINDOWS:
        return stem
    return _FORBIDDEN.sub(lambda found: found[0] + "_" if found[0][1:] else "_", stem)


def usable_stem(stem: str, folder: Path, *, spare: int = 0) -> str:
    """The stem as it is, if files in `folder` can be named after it and `spare` more characters."""
    stem = allowed_stem(stem).encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    if (room := _room_after(folder)) is not None:
        units = 2 * (max(room - AROUND_A_NAME, SHORTEST_NAME) - spare)
        stem = stem.encode("utf-16-le")[:units].decode("utf-16-le", "ignore")
    return stem


def check_path(path: Path, *, spare: int = 0) -> None:
    """Refuse a path that cannot be made, or that leaves no room for `spare` more characters."""
    if not IS_WINDOWS:
        return
    for part in path.parts[bool(path.anchor) :]:
        if _FORBIDDEN.search(part) or (part != ".." and part.endswith((" ", "."))):
            fix = 'Avoid < > : " | ? *, a final space or dot, and names such as CON or AUX'
            raise OutputError(path, f"Windows does not allow the name '{part}'", fix)
    check_length(path, spare=spare)


def check_length(path: Path, *, spare: int = 0, kind: type[FileError] = OutputError) -> None:
    if (room := _room_after(path)) is not None and room < spare:
        cause = f"this needs paths of {_LONGEST_PATH - room + spare} characters"
        fix = "Use a folder nearer the drive's root, or turn on long paths in Windows"
        raise kind(path, f"{cause}, and Windows allows {_LONGEST_PATH}", fix)


def _room_after(path: Path) -> int | None:
    """None if there is no limit. Windows counts in UTF-16."""
    if not IS_WINDOWS or has_long_paths() or str(path).startswith("\\\\?\\"):
        return None
    return _LONGEST_PATH - len(os.path.realpath(path).encode("utf-16-le", "replace")) // 2


@cache
def has_long_paths() -> bool:
    import ctypes

    try:
        ask = ctypes.windll.ntdll.RtlAreLongPathsEnabled  # type: ignore[attr-defined]
    except AttributeError:  # before Windows 10
        return False
    ask.restype = ctypes.c_bool
    return bool(ask())
