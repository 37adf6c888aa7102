"""Which files are slides, which slide is which, and which file is whose.

A slide is its fingerprint, and its name is only a label. A file or a typed name belongs to the one
slide that it fits best. Where several fit equally well it is refused, and never guessed.
"""

import hashlib
import logging
import os
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from histobridge.errors import InputError
from histobridge.support.files import (
    MASK_ENDING,
    StrPath,
    as_paths,
    files_in,
    real_path,
    require_file,
    stem_of,
)

Item = TypeVar("Item")

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")
SLIDE_SUFFIXES = (
    *(".svs", ".tif", ".tiff", ".btf", ".tf8", ".ndpi", ".scn", ".mrxs", ".vms", ".vmu"),
    *(".bif", ".svslide", ".czi", ".dcm", ".qptiff"),
    *PICTURE_SUFFIXES,
)
MASK_SUFFIXES = (".tif", ".tiff", ".png", ".bmp")

_WHOLE_FINGERPRINT_BYTES = 64 << 20
# File systems allow 255, and our suffixes and backups need the rest.
_LONGEST_NAME_BYTES = 200

log = logging.getLogger(__name__)


def find_slides(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The given files, and the slides directly inside the given folders, each once."""
    found: dict[Path, Path] = {}
    for path in as_paths(paths):
        if not os.path.lexists(path):
            raise InputError(path, "no such file or folder", "Check the path")
        slides = slides_in(path) if path.is_dir() else [path]
        if not slides:
            fix = "Give the folder that holds the slide files themselves"
            raise InputError(path, "there are no slides in this folder", fix)
        for slide in slides:
            found.setdefault(real_path(slide), slide)
    return list(found.values())


def slides_in(folder: Path) -> list[Path]:
    return slides_among(files_in(folder, SLIDE_SUFFIXES))


def slides_among(images: Iterable[Path]) -> list[Path]:
    """Without our masks, thumbnails named like a scan, and all but one file of a DICOM slide."""
    files = [path for path in images if not path.name.endswith(MASK_ENDING)]
    scans = {name_key(stem_of(p)) for p in files if p.suffix.lower() not in PICTURE_SUFFIXES}
    slides: dict[object, Path] = {}
    for path in files:
        if path.suffix.lower() in PICTURE_SUFFIXES and name_key(stem_of(path)) in scans:
            log.info("%s is taken for the thumbnail of the slide with that name.", path)
        else:
            slides.setdefault(_dicom_series(path) or path, path)
    return list(slides.values())


def masks_in(folder: Path) -> list[Path]:
    """The images of a folder of masks. One that has a likelier mask of its name is the slide."""
    found: dict[str, list[Path]] = {}
    for suffixes in ([MASK_ENDING], [".png", ".bmp"], MASK_SUFFIXES):
        taken = set(found)
        for path in files_in(folder, suffixes):
            if (key := name_key(stem_of(path))) not in taken:
                found.setdefault(key, []).append(path)
    return list(chain.from_iterable(found.values()))


def slides_under(folder: StrPath) -> list[Path]:
    """Those of the folder and of all below it."""
    if not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give `slides` the folder of the slides")
    return sorted(chain.from_iterable(slides_in(Path(each)) for each, _, _ in os.walk(folder)))


def _dicom_series(path: Path) -> str | None:
    if path.suffix.lower() == ".dcm":
        import openslide

        with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    return None


def fingerprint(path: Path) -> str:
    """Tells a slide under any name, and reveals nothing about it. Large files are sampled."""
    # An MRXS file is only a preview; the slide is in the folder beside it.
    if path.suffix.lower() == ".mrxs" and path.with_suffix("").is_dir():
        path = max(path.with_suffix("").iterdir(), key=lambda p: p.stat().st_size, default=path)
    size = require_file(path).stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, 1 << 16 if size <= _WHOLE_FINGERPRINT_BYTES else size // 256):
            file.seek(offset)
            digest.update(file.read(1 << 16))
    return digest.hexdigest()[:32]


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
        for candidate in (path, *self._by_name.fitting(path.name)):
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


def unique_name(slide: Path, fingerprint: str, taken: Container[str]) -> str:
    """The stem for a slide's outputs. `taken` holds the `name_key` of each name in use."""
    stem = stem_of(slide)
    short = stem.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return stem if short == stem and name_key(stem) not in taken else f"{short}-{fingerprint[:8]}"


def name_key(name: str) -> str:
    """What a file's name keeps when it is copied between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", name).casefold()


def _name_keys(slide: Path) -> set[str]:
    return {name_key(name) for name in (stem_of(slide), slide.stem, slide.name)}


class SlideNames:
    """Slides by the names that people and files give them: a, a.svs, or case-1/a.svs."""

    def __init__(self, slides: Iterable[Path]) -> None:
        self._by_key: dict[str, list[Path]] = defaultdict(list)
        for slide in slides:
            for key in _name_keys(slide):
                self._by_key[key].append(slide)

    def fitting(self, name: StrPath) -> list[Path]:
        """The slides that fit the name best. More than one means that it is ambiguous."""
        slides = self._by_key.get(name_key(PureWindowsPath(name).name), [])
        return _best({slide: _fit(slide, name) for slide in slides})

    def owners(self, file: Path) -> list[Path]:
        """Like `fitting`, for an annotation or mask file: a.xml, a.svs.xml or a.mask.ome.tif."""
        return self.fitting(file.absolute().with_name(stem_of(file)))


def _fit(slide: Path, name: StrPath) -> tuple[int, bool, bool]:
    """The most folders in common win, and then a name with the slide's suffix."""
    named, own = (
        [name_key(part) for part in reversed(path.parts)]
        for path in (PureWindowsPath(name), slide.absolute())
    )
    shared = len(os.path.commonprefix([named[1:], own[1:]]))  # noqa: RUF071
    spelled = {own[0], name_key(slide.stem)} - {name_key(stem_of(slide))}
    return shared, PureWindowsPath(name).name == slide.name, named[0] in spelled


def _best(fits: Mapping[Item, tuple[int, bool, bool]]) -> list[Item]:
    best = max(fits.values(), default=None)
    return [item for item, fit in fits.items() if fit == best]


class RowNames:
    """The names in a table's column of slides, paired with the slides."""

    def __init__(self, table: Path, names: Iterable[str], slides: Iterable[Path]) -> None:
        self._table, index = table, SlideNames(slides)
        self._claims: dict[Path, dict[str, list[Path]]] = defaultdict(dict)
        for name in names:
            owners, file = index.fitting(name), PureWindowsPath(name)
            if not owners and name.lower().endswith(SLIDE_SUFFIXES):  # converted since
                owners = index.fitting(file.with_name(stem_of(Path(file.name))))
            for slide in owners:
                self._claims[slide][name] = owners

    def of(self, slide: Path) -> list[str]:
        """The names that fit the slide best."""
        claims = self._claims[slide]
        best = _best({name: _fit(slide, name) for name in claims})
        if shared := [name for name in best if len(claims[name]) > 1]:
            raise ambiguity(f"{self._table}, row {shared[0]}", claims[shared[0]])
        return best


def ambiguity(name: object, slides: Sequence[Path]) -> InputError:
    """The error for a file, or a row of a table, that fits several slides."""
    cause = f"it fits both {slides[0]} and {slides[1]}"
    if slides[0].name == slides[1].name:
        fix = "Keep each slide's file beside it, or name the slide with its folder"
    else:
        fix = f"Name it after its slide with the suffix, as {slides[0].name}"
    return InputError(str(name), cause, fix)


def pair_files(
    slides: Sequence[Path], folder: StrPath | None, suffixes: Sequence[str]
) -> dict[Path, Path | InputError]:
    """The file of each slide that has one, beside it or in `folder`. Earlier suffixes win.

    A file that fits several slides gives each of them an error, unless it has a file of its own.
    """
    if folder is not None and not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give the folder that holds the annotations")
    by_folder = defaultdict(list)
    for slide in slides:
        by_folder[slide.parent if folder is None else Path(folder)].append(slide)
    pairs: dict[Path, Path | InputError] = {}
    refused: dict[Path, Path | InputError] = {}
    for place, group in by_folder.items():
        names = SlideNames(group)
        for file in chain.from_iterable(files_in(place, [suffix]) for suffix in suffixes):
            owners = names.owners(file)
            if len(owners) == 1:
                pairs.setdefault(owners[0], file)
            elif owners:
                refused |= dict.fromkeys(owners, ambiguity(file, owners))
    return refused | pairs


def slides_for(files: Sequence[Path], folder: StrPath | None = None) -> dict[Path, list[Path]]:
    """The slides that fit each annotation or mask file best, beside it or under `folder`."""
    wanted, own = {name_key(stem_of(file)) for file in files}, set(map(real_path, files))
    found = []
    for place in dict.fromkeys(file.parent for file in files):
        named = [path for path in files_in(place, SLIDE_SUFFIXES) if wanted & _name_keys(path)]
        found += slides_among(path for path in named if real_path(path) not in own)
    found += [path for path in slides_under(folder) if real_path(path) not in own] if folder else []
    names = SlideNames(found)
    # A slide may have been found twice, as when `folder` holds the files too.
    return {f: list({real_path(slide): slide for slide in names.owners(f)}.values()) for f in files}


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


@lru_cache(maxsize=16)
def _listing(folder: Path, modified: int) -> dict[str, str]:
    return {name_key(path.name): path.name for path in sorted(folder.iterdir())}
