"""Finding the file that goes with a slide."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from histobridge.files import StrPath, stem_of

ANNOTATION_SUFFIXES = (".xml", ".geojson", ".json", ".qpdata", ".annotations", ".ndpa")


def annotation_file_for(
    slide_path: StrPath,
    folder: StrPath | None = None,
    suffixes: Iterable[str] = ANNOTATION_SUFFIXES,
) -> Path | None:
    """<stem>.<suffix> or <slide's name>.<suffix>, beside the slide or in `folder`.

    Letter case and Unicode normal form do not matter. Earlier suffixes win.
    """
    slide = Path(slide_path)
    stems = dict.fromkeys([stem_of(slide), slide.stem, slide.name])
    names = (stem + suffix for suffix in suffixes for stem in stems)
    return first_file(slide.parent if folder is None else Path(folder), names)


def first_file(folder: Path, names: Iterable[str]) -> Path | None:
    """The first of `names` that the folder holds, however another system has spelled it."""
    try:
        listing = _listing(folder.absolute(), folder.stat().st_mtime_ns)
    except (OSError, ValueError):  # a project may name any folder, such as another user's home
        return None
    for name in names:
        # The exact name is tried too, since a file may be newer than the folder's time shows.
        for spelling in (name, listing.get(name_key(name))):
            if spelling and (folder / spelling).is_file():
                return folder / spelling
    return None


def name_key(name: str) -> str:
    """What a file's name keeps when it is copied between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", name).casefold()


@lru_cache(maxsize=16)
def _listing(folder: Path, modified: int) -> dict[str, str]:
    return {name_key(path.name): path.name for path in sorted(folder.iterdir())}
