"""Which annotation or mask file belongs to which slide. One file never serves two."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from histobridge.errors import InputError
from histobridge.slides.archives import files_under, walk
from histobridge.slides.discovery import real_slide, scenes_among, slides_under
from histobridge.slides.kinds import has_suffix
from histobridge.slides.mask_names import mask_stem
from histobridge.slides.names import (
    SlideNames,
    ambiguity,
    best_fits,
    first_file,
    name_key,
    name_keys,
    shared_folders,
)
from histobridge.support.files import (
    StrPath,
    files_in,
    real_path,
    split_series,
    stem_of,
)

_SERIES_ENDING = re.compile(r"\.series-\d+$")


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
                rank = next(n for n, each in enumerate(suffixes) if has_suffix(file, (each,)))
                claims[owners[0]][file] = shared_folders(owners[0], file), -rank
    return refused | {slide: _best_file(slide, files) for slide, files in claims.items()}


def _is_anothers(file: Path, slide: Path) -> bool:
    """It is in another case's folder, and that case has a slide of the same name."""
    slide = split_series(slide.absolute())[0]
    places = (file.parent, slide.parent.parent / file.parent.name)
    namesakes = filter(None, (first_file(place, [slide.name]) for place in places))
    return any(real_path(each) not in (real_path(slide), real_path(file)) for each in namesakes)


def _best_file(slide: Path, files: Mapping[Path, tuple[int, int]]) -> Path | InputError:
    first, *others = best_fits(files)
    if elsewhere := [file for file in others if file.parent != first.parent]:
        cause = f"both {first} and {elsewhere[0]} are named after it"
        return InputError(slide, cause, "Give the folder that holds the right one")
    return first


def slides_for(files: Sequence[Path], folder: StrPath | None = None) -> dict[Path, list[Path]]:
    """The slides that fit each annotation or mask file best, beside it or under `folder`."""
    stems = (stem for file in files for stem in (stem_of(file), mask_stem(file)))
    wanted = {name_key(_SERIES_ENDING.sub("", stem)) for stem in stems}
    own = set(map(real_path, files))
    under = [path for path in slides_under(folder) if real_path(path) not in own] if folder else []
    elsewhere, beside = SlideNames(under), {}
    for place in dict.fromkeys(file.parent for file in files):
        named = (path for path in walk(place, deep=False) if wanted & name_keys(path))
        beside[place] = SlideNames(scenes_among(p for p in named if real_path(p) not in own))
    fitting = {file: beside[file.parent].owners(file) or elsewhere.owners(file) for file in files}
    # Links may lead to one slide twice.
    return {file: [*{real_slide(s): s for s in found}.values()] for file, found in fitting.items()}
