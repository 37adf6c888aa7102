"""Text as users save it, and the wording shared by every reader and writer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import SupportsInt

from histobridge.errors import InputError, Malformed
from histobridge.support.files import require_file

_MOST_NAMED = 3
MAX_FILE_BYTES = 8 * 10**9  # a million cells with 100 measurements each are 5 GB of GeoJSON


def within_size_limit(path: Path) -> Path:
    if require_file(path).stat().st_size > MAX_FILE_BYTES:
        cause = f"the file is over the limit of {MAX_FILE_BYTES // 10**9} GB"
        raise InputError(path, cause, "Export fewer objects or measurements")
    return path


def read_utf8(path: Path) -> bytes:
    """The file's text as UTF-8 with no byte order mark, whichever way it was saved."""
    return as_utf8(within_size_limit(path).read_bytes())


def as_utf8(data: bytes) -> bytes:
    if data.isascii():
        return data
    from bs4.dammit import EncodingDetector, UnicodeDammit

    # UTF-8 goes before an XML declaration, because editors convert files without updating that.
    declared = EncodingDetector.find_declared_encoding(data) or "cp1252"
    text = UnicodeDammit(data, user_encodings=["utf-8", declared, "cp1252", "latin-1"])
    return str(text.unicode_markup).encode()


def printable(text: str) -> str:
    """Without the bytes of a file name that are not Unicode, which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def number(text: str | None) -> float:
    """Parse a coordinate, which programs in many locales write with a decimal comma."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        raise Malformed(f"{(text or '')[:40]!r} stands where a number should") from None


def counted(count: SupportsInt, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def first_few(names: Sequence[object]) -> str:
    """As in 'a, b, c and 4 more'."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(str, names[:_MOST_NAMED])) + more


def sentences(counts: Mapping[str, SupportsInt], noun: str = "object") -> list[str]:
    """Fill each template's {} with its count of `noun`, leaving out those that count none."""
    return [text.replace("{}", counted(n, noun), 1) for text, n in counts.items() if n]


def as_names(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)
