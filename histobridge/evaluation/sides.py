"""What one side of a comparison holds for each slide: a file, results or a project's entries."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats.convert.sources import project_sources, shown_path
from histobridge.formats.qupath import ProjectEntry, project_file
from histobridge.formats.table import SUFFIXES, annotation_files
from histobridge.results.folder import CORRECTED_FOLDER, RECORD, open_results
from histobridge.slides.discovery import masks_in
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import MAY_BE_MASKS, has_suffix, is_plain_folder
from histobridge.slides.mask_names import image_stem, is_mask_name, mask_stem
from histobridge.slides.names import name_key
from histobridge.slides.pairing import slides_for
from histobridge.support.files import StrPath, real_path, require_file, stem_of, with_series

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Side:
    path: Path
    """The file to read. If there are `objects` or `entries`, it only names them in messages."""
    objects: Callable[[], Annotations | None] | None = None
    """Gives None for a slide on which a reviewer has confirmed nothing."""
    slide: Path | None = None
    """As a results folder or a project records it. It may not be on this machine."""
    fingerprint: str = ""
    """The slide's, if a results folder records it."""
    entries: tuple[ProjectEntry, ...] = ()
    below: tuple[str, ...] = ()
    """The folders between the one that was given and the file, or those of an entry's slide."""

    def __str__(self) -> str:
        if self.entries:
            return f"{self.entries[0].name} (entry {self.entries[0].entry_id})"
        return str(self.path)

    @property
    def is_mask(self) -> bool:
        return has_suffix(self.path, MAY_BE_MASKS)

    @property
    def is_file(self) -> bool:
        return not (self.objects or self.entries)

    @property
    def named(self) -> Path:
        """The path that has the slide's name."""
        return self.slide if self.entries and self.slide else self.path


def is_folder(source: object) -> bool:
    """An OME-Zarr slide is none."""
    return isinstance(source, str | os.PathLike) and is_plain_folder(Path(source))


def sides_of(
    source: Annotations | StrPath, keyword: str, slide: Path | None, others: Sequence[Path]
) -> list[Side]:
    """`slide` is the slide or their folder. `others` are folders that hold something else."""
    if isinstance(source, Annotations):
        return [Side(Path(f"`{keyword}`"), lambda: source)]
    path, is_whole = Path(source), is_folder(source)
    if not os.path.lexists(path):
        raise InputError(path, "no such file or folder", "Check the path")
    place = real_path(path if is_whole else path.parent)
    sides = []
    if place.name == CORRECTED_FOLDER and (place.parent / RECORD).is_file():
        results = open_results(place.parent)
        for each in results.finished:
            file, is_truth = results.corrected_file(each), keyword == "truth"
            if (is_truth or file.exists()) if is_whole else file.name == path.name:
                objects = partial(results.reference, each) if is_truth else None
                sides.append(Side(file, objects, results.slide_path(each), each.fingerprint))
    elif is_whole and (path / RECORD).is_file():
        results = open_results(path)
        for each in results.finished:
            sides.append(Side(results.file(each), None, results.slide_path(each), each.fingerprint))
    elif project := project_file(path):
        # People keep a project in the folder of their slides and annotation files.
        files = annotation_files(path) if is_whole else []
        if not any(slides_for(files).values()):
            return _entries(project, slide)
        log.warning("%s: scored its files. To score the project, give %s.", path, project.name)
        sides = _files(path, files)
    elif is_whole:
        inner = [each for each in map(real_path, others) if place in each.parents]

        def own(files: list[Path]) -> list[Path]:
            return [f for f in files if not any(map(real_path(f.parent).is_relative_to, inner))]

        # Beside annotation files, images are slides and not masks.
        sides = _files(path, own(annotation_files(path)) or _without_images(own(masks_in(path))))
    if is_whole and not sides:
        raise InputError(path, "it holds no annotations, masks or results", "Give another folder")
    return sides or [Side(require_file(path))]


def _files(folder: Path, files: list[Path]) -> list[Side]:
    """The likeliest file of a slide comes first."""
    rank = {suffix: place for place, suffix in enumerate(SUFFIXES)}
    files = sorted(files, key=lambda file: rank.get(file.suffix.lower(), 0))
    return [Side(file, below=file.parent.relative_to(folder).parts) for file in files]


def _without_images(files: list[Path]) -> list[Path]:
    """Data sets keep images/a.png beside masks/a.png."""
    masked = {name_key(mask_stem(file)) for file in files if is_mask_name(file)}
    unmarked = (file for file in files if not is_mask_name(file))
    images = {f for f in unmarked if masked & {name_key(stem_of(f)), name_key(image_stem(f))}}
    return [file for file in files if file not in images]


def _entries(project: Path, slide: Path | None) -> list[Side]:
    one, folder = (None, slide) if is_folder(slide) else (slide, None)
    scenes: dict[Path, dict[int, list[ProjectEntry]]] = defaultdict(lambda: defaultdict(list))
    for entry in (source.entry for source in project_sources(project, one, folder, None)):
        if entry and entry.was_saved:
            series = 0 if entry.slide_path else entry.view.series or 0
            scenes[shown_path(entry)][series].append(entry)
    if not scenes:
        raise InputError(project, "no image of this project has saved data", "Save it in QuPath")
    return [
        Side(
            entries[0].data_file,
            slide=with_series(path, series) if len(groups) > 1 else path,
            entries=tuple(entries),
            below=path.parent.parts[-1:],
        )
        for path, groups in scenes.items()
        for series, entries in groups.items()
    ]


def read_entries(
    entries: Sequence[ProjectEntry], slide: SlideInfo | None, class_from: str
) -> tuple[Annotations, shapely.Geometry | None]:
    """The objects on one slide, and the part of it that was shown, unless that is all of it."""
    read = {entry: objects for entry in entries if len(objects := _read(entry, slide, class_from))}
    views = [entry.view.outline(slide, entry.data_file) for entry in read]
    shown = shapely.union_all(views) if views and None not in views else None
    if len(read) > 1 and (shown is None or shown.area < shapely.area(views).sum() - 1):
        first, second, *_ = read
        cause = f"entries {first.entry_id} and {second.entry_id} both have objects on {first.name}"
        raise InputError(first.project, cause, "Remove one, or export the right one as GeoJSON")
    return Annotations.concatenate(list(read.values())), shown


def _read(entry: ProjectEntry, slide: SlideInfo | None, class_from: str) -> Annotations:
    try:
        return entry.read(slide, class_from=class_from)
    except InputError:
        # QuPath adds a file's label and macro as entries too, which cannot be placed on the slide.
        if len(unplaced := entry.read()):
            raise
        return unplaced
