"""Which files are slides, and which of a file's images."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.errors import InputError
from histobridge.slides.archives import files_under, walk
from histobridge.slides.kinds import (
    MASK_SUFFIXES,
    MAY_BE_MASKS,
    PICTURE_SUFFIXES,
    SCAN_SUFFIXES,
    TIFF_SUFFIXES,
    UNREAD_SUFFIXES,
    ZARR_SUFFIX,
    has_suffix,
    is_dicom,
    is_plain_folder,
    is_slide,
    is_zarr,
)
from histobridge.slides.mask_names import image_stem, is_mask_name, looks_like_labels, mask_stem
from histobridge.slides.names import name_key, name_keys
from histobridge.support.files import (
    MASK_ENDING,
    StrPath,
    as_paths,
    real_path,
    split_series,
    stem_of,
    with_series,
)
from histobridge.support.text import counted

if TYPE_CHECKING:
    from histobridge.slides.readers import ImageSummary

_VMS_PART = re.compile(r"(\(\d+,\d+\)|_map\d*)$")
_SIDE_PICTURE = re.compile(r"[-_. ](label|macro|thumb(nail)?|preview|overview)$")
log = logging.getLogger(__name__)


def find_slides(paths: StrPath | Iterable[StrPath], series: int | None = None) -> list[Path]:
    """The given files and the slides under the given folders, each once, scene by scene.

    With `series`, that image of each file.
    """
    found: dict[Path, Path] = {}
    for path in as_paths(paths):
        if not os.path.lexists(split_series(path)[0]):
            raise InputError(path, "no such file or folder", "Check the path")
        files = _searched(path) if is_plain_folder(path) else [path]
        for scene in (each for file in files for each in _chosen_scenes(file, series)):
            found.setdefault(real_slide(scene), scene)
    return list(found.values())


def real_slide(slide: Path) -> Path:
    file, series = split_series(slide)
    return with_series(real_path(file), series)


def _searched(folder: Path) -> list[Path]:
    files = list(walk(folder))
    if not (slides := slides_among(filter(is_slide, files))):
        fix = "Give the folder that holds the slide files"
        raise InputError(folder, "there are no slides in this folder or below it", fix)
    # A file that is named after a slide is its annotations, and is no news.
    names = set(chain.from_iterable(map(name_keys, slides)))
    others = [f for f in files if not is_slide(f) and name_key(stem_of(f)) not in names]
    if kinds := Counter(each.suffix.lower() or each.name for each in others):
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8))
        log.info("%s: passed over %s: %s.", folder, counted(len(others), "other file"), listed)
    return slides


def _chosen_scenes(file: Path, series: int | None) -> list[Path]:
    if series is None and split_series(file)[1] is None:
        for image in images_of(file):
            if not image.is_scene and image.copy_of is None:
                place = with_series(file, image.series)
                log.info("%s: passed over as its file's %s.", place, image.kind)
    return scenes_of(with_series(file, series))


def scenes_of(path: Path) -> list[Path]:
    """scan.tif#1 and scan.tif#2 if it holds several, and otherwise the file itself."""
    file, series = split_series(path)
    numbers = [image.series for image in images_of(file) if image.is_scene] or [0]
    wanted = numbers if series is None else [series]
    return [file] if wanted == numbers[:1] == numbers else [with_series(file, n) for n in wanted]


def one_scene(path: Path) -> Path:
    if len(scenes := scenes_of(path)) > 1:
        numbers = ", ".join(str(split_series(scene)[1]) for scene in scenes)
        fix = f"Give `series` one of {numbers}, or call the slide {scenes[0].name}"
        raise InputError(path, f"it holds {len(scenes)} scenes", fix)
    return scenes[0]


def images_of(file: Path) -> "list[ImageSummary]":
    """None for a kind of file that has one image, or for one that whoever opens it will refuse."""
    if has_suffix(file, TIFF_SUFFIXES) or is_zarr(file):
        from histobridge.slides.readers import list_images  # slow to load

        with suppress(InputError):
            return list_images(file)
    return []


def slides_in(folder: Path) -> list[Path]:
    """Those directly in the folder."""
    return scenes_among(walk(folder, deep=False))


def slides_under(folder: StrPath) -> list[Path]:
    """Those of the folder and of all below it."""
    if not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give `slides` the folder of the slides")
    return scenes_among(walk(Path(folder)) if is_plain_folder(Path(folder)) else [Path(folder)])


def scenes_among(files: Iterable[Path]) -> list[Path]:
    slides = slides_among(filter(is_slide, files))
    return list(chain.from_iterable(map(scenes_of, slides)))


def slides_among(images: Iterable[Path]) -> list[Path]:
    """Without masks, thumbnails, what has been converted, and all but one file of a DICOM slide."""
    files = [path for path in images if not path.name.endswith(MASK_ENDING)]
    namesakes: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in files:
        namesakes[path.parent, name_key(stem_of(split_series(path)[0]))].append(path)
    masks = {path for path in files if has_suffix(path, MAY_BE_MASKS) and is_mask_name(path)}
    stems = (stem(path) for path in files if path not in masks for stem in (stem_of, image_stem))
    imaged = set(map(name_key, stems))
    slides: dict[object, Path] = {}
    for path in files:
        is_mask = path in masks and name_key(mask_stem(path)) in imaged
        if what := "the mask" if is_mask else _companion_kind(path, namesakes):
            log.info("%s: not taken for a slide, but for %s of the one with that name.", path, what)
        else:
            slides.setdefault((path.parent, _dicom_series(path) or path.name), path)
    return list(slides.values())


def _companion_kind(path: Path, namesakes: Mapping[tuple[Path, str], list[Path]]) -> str | None:
    def beside(key: str, *suffixes: str) -> bool:
        return any(has_suffix(each, suffixes) for each in namesakes.get((path.parent, key), ()))

    key = name_key(stem_of(path))
    if has_suffix(path, UNREAD_SUFFIXES) and beside(key, ZARR_SUFFIX, ".svs", *TIFF_SUFFIXES):
        return "the unconverted form"
    if not has_suffix(path, PICTURE_SUFFIXES):
        return None
    if beside(key, *SCAN_SUFFIXES):
        return "the thumbnail"
    if beside(_SIDE_PICTURE.sub("", key), *SCAN_SUFFIXES):
        return "a side picture"
    if beside(_VMS_PART.sub("", key), ".vms", ".vmu"):
        return "a part"
    if has_suffix(path, MASK_SUFFIXES) and beside(key, ".jpg", ".jpeg"):
        return "the mask" if looks_like_labels(path) else None
    return None


def masks_in(folder: Path) -> list[Path]:
    """The images under a folder of masks. One that has a likelier mask of its name is the slide."""
    files = files_under(folder, MASK_SUFFIXES)
    found: dict[tuple[Path, str], list[Path]] = {}
    tiers = (
        [path for path in files if path.name.lower().endswith(MASK_ENDING)],
        [path for path in files if mask_stem(path) != stem_of(path)],
        [path for path in files if has_suffix(path, PICTURE_SUFFIXES)],
        files,
    )
    for tier in tiers:
        taken = set(found)
        for path in tier:
            if (key := (path.parent, name_key(mask_stem(path)))) not in taken:
                found.setdefault(key, []).append(path)
    return list(chain.from_iterable(found.values()))


def _dicom_series(path: Path) -> str | None:
    if is_dicom(path):
        import openslide

        with suppress(openslide.OpenSlideError), openslide.OpenSlide(path) as slide:
            return slide.properties.get("dicom.SeriesInstanceUID")
    return None
