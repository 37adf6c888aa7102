"""Which files are slides, which slide is which, and which file is whose.

A slide is its fingerprint, and its name is only a label. A file or a typed name belongs to the one
slide that it fits best. Where several fit equally well it is refused, and never guessed.
"""

import hashlib
import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, product
from pathlib import Path, PurePath, PureWindowsPath
from typing import TYPE_CHECKING, TypeVar

from histobridge.errors import InputError
from histobridge.slides.archives import files_under, walk
from histobridge.slides.kinds import (
    MASK_SUFFIXES,
    PICTURE_SUFFIXES,
    SCAN_SUFFIXES,
    SLIDE_SUFFIXES,
    TIFF_SUFFIXES,
    UNREAD_SUFFIXES,
    ZARR_SUFFIX,
    is_zarr,
)
from histobridge.slides.mask_names import image_stem, is_mask_name, looks_like_labels, mask_stem
from histobridge.support.files import (
    MASK_ENDING,
    StrPath,
    as_paths,
    files_in,
    real_path,
    require_file,
    split_series,
    stem_of,
    with_series,
)
from histobridge.support.text import counted

if TYPE_CHECKING:
    from histobridge.slides.readers import ImageSummary

Item = TypeVar("Item")

_WHOLE_FINGERPRINT_BYTES = 64 << 20
_CHUNK_NAME, _CHUNKS_SAMPLED = re.compile(r"(c\.)?[\d.]+"), 64
_SERIES_ENDING = re.compile(r"\.series-\d+$")
_MAY_BE_MASKS = (*MASK_SUFFIXES, *PICTURE_SUFFIXES, ".gif")
_VMS_PART = re.compile(r"(\(\d+,\d+\)|_map\d*)$")
_SIDE_PICTURE = re.compile(r"[-_. ](label|macro|thumb(nail)?|preview|overview)$")
# File systems allow 255, and our suffixes and backups need the rest.
_LONGEST_NAME_BYTES = 200

log = logging.getLogger(__name__)


def find_slides(paths: StrPath | Iterable[StrPath], series: int | None = None) -> list[Path]:
    """The given files and the slides under the given folders, each once, scene by scene.

    With `series`, that image of each file.
    """
    found: dict[Path, Path] = {}
    for path in as_paths(paths):
        if not os.path.lexists(split_series(path)[0]):
            raise InputError(path, "no such file or folder", "Check the path")
        files = _searched(path) if _is_plain_folder(path) else [path]
        for scene in (each for file in files for each in _chosen_scenes(file, series)):
            found.setdefault(_real_slide(scene), scene)
    return list(found.values())


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _real_slide(slide: Path) -> Path:
    file, series = split_series(slide)
    return with_series(real_path(file), series)


def _searched(folder: Path) -> list[Path]:
    files = list(walk(folder))
    if not (slides := slides_among(filter(_may_be_slide, files))):
        fix = "Give the folder that holds the slide files"
        raise InputError(folder, "there are no slides in this folder or below it", fix)
    # A file that is named after a slide is its annotations, and is no news.
    names = set(chain.from_iterable(map(_name_keys, slides)))
    others = [f for f in files if not _may_be_slide(f) and name_key(stem_of(f)) not in names]
    if kinds := Counter(each.suffix.lower() or each.name for each in others):
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8))
        log.info("%s: passed over %s: %s.", folder, counted(len(others), "other file"), listed)
    return slides


def _may_be_slide(path: Path) -> bool:
    return _has_suffix(path, SLIDE_SUFFIXES) or is_zarr(path)


def _has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return split_series(path)[0].name.lower().endswith(suffixes)


def _chosen_scenes(file: Path, series: int | None) -> list[Path]:
    if series is None and split_series(file)[1] is None:
        for image in (
            each for each in _images(file) if not (each.is_scene or each.copy_of is not None)
        ):
            log.info("%s: passed over series %d, its %s.", file, image.series, image.kind)
    return scenes_of(with_series(file, series))


def scenes_of(path: Path) -> list[Path]:
    """scan.tif#1 and scan.tif#2 if it holds several, and otherwise the file itself."""
    file, series = split_series(path)
    numbers = [image.series for image in _images(file) if image.is_scene] or [0]
    wanted = numbers if series is None else [series]
    return [file] if wanted == numbers[:1] == numbers else [with_series(file, n) for n in wanted]


def one_scene(path: Path) -> Path:
    if len(scenes := scenes_of(path)) > 1:
        numbers = ", ".join(str(split_series(scene)[1]) for scene in scenes)
        fix = f"Give `series` one of {numbers}, or call the slide {scenes[0].name}"
        raise InputError(path, f"it holds {len(scenes)} scenes", fix)
    return scenes[0]


def _images(file: Path) -> "list[ImageSummary]":
    """None for a kind of file that has one image, or for one that whoever opens it will refuse."""
    if _has_suffix(file, TIFF_SUFFIXES) or is_zarr(file):
        from histobridge.slides.readers import list_images  # slow to load

        with suppress(InputError):
            return list_images(file)
    return []


def slides_in(folder: Path) -> list[Path]:
    """Those directly in the folder."""
    return _scenes_among(walk(folder, deep=False))


def slides_under(folder: StrPath) -> list[Path]:
    """Those of the folder and of all below it."""
    if not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give `slides` the folder of the slides")
    return _scenes_among(walk(Path(folder)) if _is_plain_folder(Path(folder)) else [Path(folder)])


def _scenes_among(files: Iterable[Path]) -> list[Path]:
    slides = slides_among(filter(_may_be_slide, files))
    return list(chain.from_iterable(map(scenes_of, slides)))


def slides_among(images: Iterable[Path]) -> list[Path]:
    """Without masks, thumbnails, what has been converted, and all but one file of a DICOM slide."""
    files = [path for path in images if not path.name.endswith(MASK_ENDING)]
    namesakes: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in files:
        namesakes[path.parent, name_key(stem_of(split_series(path)[0]))].append(path)
    masks = {path for path in files if _has_suffix(path, _MAY_BE_MASKS) and is_mask_name(path)}
    stems = (stem(path) for path in files if path not in masks for stem in (stem_of, image_stem))
    imaged = set(map(name_key, stems))
    slides: dict[object, Path] = {}
    for path in files:
        is_mask = path in masks and name_key(mask_stem(path)) in imaged
        if what := "the mask" if is_mask else _companion_kind(path, namesakes):
            log.info("%s: passed over, as %s of the slide with that name.", path, what)
        else:
            slides.setdefault((path.parent, _dicom_series(path) or path.name), path)
    return list(slides.values())


def _companion_kind(path: Path, namesakes: Mapping[tuple[Path, str], list[Path]]) -> str | None:
    def beside(key: str, *suffixes: str) -> bool:
        return any(_has_suffix(each, suffixes) for each in namesakes.get((path.parent, key), ()))

    key = name_key(stem_of(path))
    if _has_suffix(path, UNREAD_SUFFIXES) and beside(key, ZARR_SUFFIX, ".svs", *TIFF_SUFFIXES):
        return "the unconverted form"
    if not _has_suffix(path, PICTURE_SUFFIXES):
        return None
    if beside(key, *SCAN_SUFFIXES):
        return "the thumbnail"
    if beside(_SIDE_PICTURE.sub("", key), *SCAN_SUFFIXES):
        return "a side picture"
    if beside(_VMS_PART.sub("", key), ".vms", ".vmu"):
        return "a part"
    if _has_suffix(path, MASK_SUFFIXES) and beside(key, ".jpg", ".jpeg"):
        return "the mask" if looks_like_labels(path) else None
    return None


def masks_in(folder: Path) -> list[Path]:
    """The images under a folder of masks. One that has a likelier mask of its name is the slide."""
    files = files_under(folder, MASK_SUFFIXES)
    found: dict[tuple[Path, str], list[Path]] = {}
    tiers = (
        [path for path in files if path.name.lower().endswith(MASK_ENDING)],
        [path for path in files if mask_stem(path) != stem_of(path)],
        [path for path in files if _has_suffix(path, PICTURE_SUFFIXES)],
        files,
    )
    for tier in tiers:
        taken = set(found)
        for path in tier:
            if (key := (path.parent, name_key(mask_stem(path)))) not in taken:
                found.setdefault(key, []).append(path)
    return list(chain.from_iterable(found.values()))


def _dicom_series(path: Path) -> str | None:
    if path.suffix.lower() == ".dcm":
        import openslide

        with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    return None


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
    if series is not None and (images := _images(file)):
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


def unique_name(slide: Path, fingerprint: str, taken: Container[str]) -> str:
    """The stem for a slide's outputs. `taken` holds the `name_key` of each name in use."""
    stem = stem_of(slide)
    short = stem.encode(errors="replace")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return stem if short == stem and name_key(stem) not in taken else f"{short}-{fingerprint[:8]}"


def name_key(name: str) -> str:
    """What a file's name keeps when it is copied between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", name).casefold()


def _name_keys(slide: Path) -> set[str]:
    file = split_series(slide)[0]
    return {name_key(n) for n in (stem_of(slide), slide.name, stem_of(file), file.stem, file.name)}


class SlideNames:
    """Slides by the names that people and files give them: a, a.svs, or case-1/a.svs."""

    def __init__(self, slides: Iterable[Path]) -> None:
        # Each key stands alone, and before each number of the slide's folders, innermost first.
        self._by_key: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._image_stems: dict[str, str] = {}
        for slide in slides:
            self._image_stems[name_key(image_stem(slide))] = stem_of(slide)
            folders = _keys_upwards(slide.absolute())[1:]
            for key, depth in product(_name_keys(slide), range(len(folders) + 1)):
                self._by_key[key, *folders[:depth]].append(slide)

    def fitting(self, name: StrPath) -> list[Path]:
        """The slides that fit the name best. More than one means that it is ambiguous."""
        keys = _keys_upwards(PureWindowsPath(name))
        nearest = (self._by_key.get(keys[:depth]) for depth in range(len(keys), 0, -1))
        return _best({slide: _fit(slide, name) for slide in next(filter(None, nearest), [])})

    def owners(self, file: Path) -> list[Path]:
        """Like `fitting`, for an annotation or mask file: a.xml, a.svs.xml or a_mask.png."""
        return self.fitting(self.named_after(file))

    def named_after(self, file: Path) -> Path:
        name = stem_of(file)
        if (name_key(name),) not in self._by_key and _has_suffix(file, _MAY_BE_MASKS):
            name = mask_stem(file)
            if (name_key(name),) not in self._by_key:
                name = self._image_stems.get(name_key(name), name)
        return file.absolute().with_name(name or file.name)


def _keys_upwards(path: PurePath) -> tuple[str, ...]:
    return tuple(map(name_key, reversed(path.parts)))


def _fit(slide: Path, name: StrPath) -> tuple[int, bool, bool]:
    """The most folders in common win, and then a name with the slide's suffix."""
    named, own = _keys_upwards(PureWindowsPath(name)), _keys_upwards(slide.absolute())
    shared = len(os.path.commonprefix([named[1:], own[1:]]))  # noqa: RUF071
    spelled = {own[0], name_key(slide.stem)} - {name_key(stem_of(slide))}
    return shared, PureWindowsPath(name).name == slide.name, named[0] in spelled


def _best(fits: Mapping[Item, tuple[int, ...]]) -> list[Item]:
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
        # A row for a file stands for each of its scenes.
        if shared := [n for n in best if len({split_series(s)[0] for s in claims[n]}) > 1]:
            raise ambiguity(f"{self._table}, row {shared[0]}", claims[shared[0]])
        return best


def ambiguity(name: object, slides: Sequence[Path]) -> InputError:
    """The error for a file, or a row of a table, that fits several slides."""
    cause = f"it fits both {slides[0]} and {slides[1]}"
    if split_series(slides[0])[0] == split_series(slides[1])[0]:
        fix = f"Pass `series`, or name the file after its scene, as {stem_of(slides[0])}"
    elif slides[0].name == slides[1].name:
        fix = "Keep each slide's file beside it, or name the slide with its folder"
    else:
        fix = f"Name it after its slide with the suffix, as {slides[0].name}"
    return InputError(str(name), cause, fix)


def pair_files(
    slides: Sequence[Path], folder: StrPath | None, suffixes: Sequence[str]
) -> dict[Path, Path | InputError]:
    """The file of each slide that has one, beside it or under `folder`.

    The most folders in common win, and then the earlier suffix. A file that fits several slides
    gives each of them an error, unless it has a file of its own.
    """
    if folder is not None and not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give the folder that holds the annotations")
    by_folder = defaultdict(list)
    for slide in slides:
        by_folder[slide.parent if folder is None else Path(folder)].append(slide)
    claims: dict[Path, dict[Path, tuple[int, int]]] = defaultdict(dict)
    refused: dict[Path, Path | InputError] = {}
    own = {split_series(slide)[0].absolute() for slide in slides}
    for place, group in by_folder.items():
        names = SlideNames(group)
        for file in (files_in if folder is None else files_under)(place, suffixes):
            owners = [] if file.absolute() in own else names.owners(file)
            if len(owners) > 1:
                refused |= dict.fromkeys(owners, ambiguity(file, owners))
            elif owners and (file.parent == place or not _is_anothers(file, owners[0])):
                rank = next(n for n, each in enumerate(suffixes) if _has_suffix(file, (each,)))
                claims[owners[0]][file] = _fit(owners[0], names.named_after(file))[0], -rank
    return refused | {slide: _best_file(slide, files) for slide, files in claims.items()}


def _is_anothers(file: Path, slide: Path) -> bool:
    """It is in another case's folder, and that case has a slide of the same name."""
    slide = split_series(slide.absolute())[0]
    places = (file.parent, slide.parent.parent / file.parent.name)
    namesakes = filter(None, (first_file(place, [slide.name]) for place in places))
    return any(real_path(each) not in (real_path(slide), real_path(file)) for each in namesakes)


def _best_file(slide: Path, files: Mapping[Path, tuple[int, int]]) -> Path | InputError:
    first, *others = _best(files)
    if elsewhere := [file for file in others if file.parent != first.parent]:
        cause = f"both {first} and {elsewhere[0]} are named after it"
        return InputError(slide, cause, "Give the folder that holds the right one")
    return first


def slides_for(files: Sequence[Path], folder: StrPath | None = None) -> dict[Path, list[Path]]:
    """The slides that fit each annotation or mask file best, beside it or under `folder`."""
    stems = (stem for file in files for stem in (stem_of(file), mask_stem(file)))
    wanted = {name_key(_SERIES_ENDING.sub("", stem)) for stem in stems}
    own = set(map(real_path, files))
    found = []
    for place in dict.fromkeys(file.parent for file in files):
        named = (path for path in walk(place, deep=False) if wanted & _name_keys(path))
        found += _scenes_among(path for path in named if real_path(path) not in own)
    found += [path for path in slides_under(folder) if real_path(path) not in own] if folder else []
    names = SlideNames(found)
    # A slide may have been found twice, as when `folder` holds the files too.
    return {f: list({_real_slide(s): s for s in names.owners(f)}.values()) for f in files}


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
