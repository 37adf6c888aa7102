"""Telling which slide a name means. What fits several equally well is refused, never guessed."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path, PurePath, PureWindowsPath

from histobridge.errors import InputError
from histobridge.slides.kinds import (
    MAY_BE_MASKS,
    SLIDE_SUFFIXES,
    has_suffix,
)
from histobridge.slides.mask_names import image_stem, mask_stem
from histobridge.support.files import (
    StrPath,
    real_path,
    split_series,
    stem_of,
)


def name_key(name: str) -> str:
    """What a file's name keeps when it is copied between Windows, macOS and Linux."""
    return unicodedata.normalize("NFC", name).casefold()


def name_keys(slide: Path) -> set[str]:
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
            for key, depth in product(name_keys(slide), range(len(folders) + 1)):
                self._by_key[key, *folders[:depth]].append(slide)

    def fitting(self, name: StrPath) -> list[Path]:
        """The slides that fit the name best. More than one means that it is ambiguous."""
        keys = _keys_upwards(PureWindowsPath(name))
        nearest = (self._by_key.get(keys[:depth]) for depth in range(len(keys), 0, -1))
        return best_fits({slide: _fit(slide, name) for slide in next(filter(None, nearest), [])})

    def owners(self, file: Path) -> list[Path]:
        """Like `fitting`, for an annotation or mask file: a.xml, a.svs.xml or a_mask.png."""
        return self.fitting(self.named_after(file))

    def named_after(self, file: Path) -> Path:
        name = stem_of(file)
        if (name_key(name),) not in self._by_key and has_suffix(file, MAY_BE_MASKS):
            name = mask_stem(file)
            if (name_key(name),) not in self._by_key:
                name = self._image_stems.get(name_key(name), name)
        return file.absolute().with_name(name or file.name)


def _keys_upwards(path: PurePath) -> tuple[str, ...]:
    return tuple(map(name_key, reversed(path.parts)))


def shared_folders(first: Path, second: Path) -> int:
    """How many of the folders around two files, from the innermost, have the same names."""
    ways = [_keys_upwards(real_path(each.parent)) for each in (first, second)]
    return len(os.path.commonprefix(ways))  # noqa: RUF071


def _fit(slide: Path, name: StrPath) -> tuple[int, bool, bool]:
    """The most folders in common win, and then a name with the slide's suffix."""
    named, own = _keys_upwards(PureWindowsPath(name)), _keys_upwards(slide.absolute())
    shared = len(os.path.commonprefix([named[1:], own[1:]]))  # noqa: RUF071
    spelled = {own[0], name_key(slide.stem)} - {name_key(stem_of(slide))}
    return shared, PureWindowsPath(name).name == slide.name, named[0] in spelled


def best_fits[Item](fits: Mapping[Item, tuple[int, ...]]) -> list[Item]:
    best = max(fits.values(), default=None)
    return [item for item, each in fits.items() if each == best]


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
        best = best_fits({name: _fit(slide, name) for name in claims})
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
