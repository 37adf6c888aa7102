"""A slide is its fingerprint, and its name is only a label."""

import hashlib
import os
import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from histobridge.errors import InputError
from histobridge.slides.discovery import images_of, scenes_of, slides_in, slides_under
from histobridge.slides.kinds import is_zarr
from histobridge.slides.names import SlideNames, name_key
from histobridge.support.files import (
    StrPath,
    require_file,
    split_series,
    stem_of,
)
from histobridge.support.windows import usable_stem

_WHOLE_FINGERPRINT_BYTES = 64 << 20
_CHUNK_NAME, _CHUNKS_SAMPLED, _MOST_CHUNKS_WHOLE = re.compile(r"(c\.)?[\d.]+"), 64, 2000


def fingerprint(path: Path) -> str:
    """Tells a slide under any name, and reveals nothing about it. Large files are sampled.

    The largest scene of a file has the file's own.
    """
    file, series = split_series(path)
    digest = hashlib.sha256()
    for part, samples in _fingerprinted(file):
        size = require_file(part).stat().st_size
        digest.update(str(size).encode())
        step = 1 << 16 if size <= _WHOLE_FINGERPRINT_BYTES else size // 256
        with part.open("rb") as opened:
            for offset in range(0, size, step)[:samples]:
                opened.seek(offset)
                digest.update(opened.read(1 << 16))
    if series is not None and (images := images_of(file)):
        from histobridge.slides.readers.scenes import largest_scene

        digest.update(b"#%d" % series * (series != largest_scene(images).series))
    return digest.hexdigest()[:32]


def _fingerprinted(path: Path) -> list[tuple[Path, int | None]]:
    """The files that hold a slide's pixels, each with the most samples to take from it."""
    # An MRXS file is only a preview; the slide is in the folder beside it.
    if path.suffix.lower() == ".mrxs" and path.with_suffix("").is_dir():
        path = max(path.with_suffix("").iterdir(), key=lambda p: p.stat().st_size, default=path)
    if not is_zarr(path):
        return [(path, None)]
    chunks = []
    for folder, below, names in os.walk(path):
        below[:] = sorted(set(below) - {"labels", "tables"})  # viewers add these
        chunks += [(folder, name) for name in sorted(names) if _CHUNK_NAME.fullmatch(name)]
    if len(chunks) <= _MOST_CHUNKS_WHOLE:
        files = [Path(*chunk) for chunk in chunks]
        if sum(require_file(each).stat().st_size for each in files) <= _WHOLE_FINGERPRINT_BYTES:
            return [(each, None) for each in files]
    return [(Path(*chunk), 2) for chunk in chunks[:: len(chunks) // _CHUNKS_SAMPLED + 1]]


class SlideLocator:
    """Finds slides again by fingerprint, after they were renamed or moved."""

    def __init__(self, folder: StrPath | None = None) -> None:
        """Slides are looked for where they were, in that folder, and anywhere under `folder`."""
        self._elsewhere = slides_under(folder) if folder else []
        self._by_name = SlideNames(self._elsewhere)
        self._unread: dict[Path | None, list[Path]] = {None: list(self._elsewhere)}
        self._fingerprints: dict[Path, str] = {}
        self._found: dict[str, Path] = {}

    def find(self, path: Path, wanted: str) -> Path | None:
        for candidate in (*scenes_of(path), *self._by_name.fitting(path.name)):
            if self._read(candidate) == wanted:
                return candidate
        if path.parent not in self._unread:
            self._unread[path.parent] = slides_in(path.parent) if path.parent.is_dir() else []
        for unread in (self._unread[path.parent], self._unread[None]):
            while unread and wanted not in self._found:
                self._read(unread.pop())
        return self._found.get(wanted)

    def _read(self, path: Path) -> str | None:
        if path not in self._fingerprints:
            with suppress(InputError):
                self._fingerprints[path] = fingerprint(path)
                self._found.setdefault(self._fingerprints[path], path)
        return self._fingerprints.get(path)


def unique_name(slide: Path, fingerprint: str, taken: Container[str], folder: Path) -> str:
    """The stem for a slide's outputs. `taken` holds the `name_key` of each name in use."""
    stem = stem_of(slide)
    if usable_stem(stem, folder) == stem and name_key(stem) not in taken:
        return stem
    return f"{usable_stem(stem, folder, spare=9)}-{fingerprint[:8]}"
