"""Importing QuPath projects, and slides with QuPath's GeoJSON or .qpdata."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import has_class
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.roles import REGION_CLASS
from histobridge.slides.info import SlideInfo
from histobridge.study.importing import add_to_study
from histobridge.study.sources import (
    ImportOptions,
    ImportResult,
    Source,
    load_sources,
    paired_sources,
    require_any,
)
from histobridge.support.files import StrPath, as_paths

_SUFFIXES = (".geojson", ".qpdata", ".json")

log = logging.getLogger(__name__)


def import_qupath(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    slides: StrPath | None = None,
    path_map: Mapping[str, str] | None = None,
    detections: bool = False,
    class_from: str = "auto",
    **options: Any,
) -> ImportResult:
    """Make a study, or add to one, from projects or from slides with `<stem>.geojson` or `.qpdata`.

    `slides` is a folder in which to look for a project's images. With `detections`, those are
    the objects, and the annotations that hold them are the regions of interest. The other
    keywords are those of `ImportOptions`. A slide that fails is listed in the result.
    """
    settings, result, paths = ImportOptions(**options), ImportResult(), as_paths(sources)
    kept_roles = [*settings.ignore, *([str(settings.roi)] if settings.roi else [])]

    def read_file(path: Path, slide: SlideInfo) -> Annotations:
        return _chosen(
            read_annotations(path, slide=slide, class_from=class_from), detections, kept_roles
        )

    def read_entries(entries: list[ProjectEntry], slide: SlideInfo) -> Annotations:
        parts = []
        for entry in entries:
            objects = _chosen(entry.read(slide, class_from=class_from), detections, kept_roles)
            has_region = settings.roi or has_class(objects, [REGION_CLASS]).any()
            # Nobody saw the slide outside a cropped view, so it is not background there.
            if (crop := _crop(entry, slide)) and len(objects) and not has_region:
                view = Annotations.of([crop], classes=REGION_CLASS, planes=objects.planes[0])
                objects = Annotations.concatenate([objects, view])
            parts.append(objects)
        return Annotations.concatenate(parts)

    found = []
    for project in filter(None, map(project_file, paths)):
        entries = read_project(project, slides=slides, path_map=path_map)
        for group in _by_slide(entries, result):
            first = group[0]
            assert first.slide_path
            found.append(
                Source(first.slide_path, first.data_file, partial(read_entries, group), first.mpp)
            )
    if loose := [path for path in paths if not project_file(path)]:
        found += paired_sources(loose, annotations, _SUFFIXES, read_file, result)
    loaded = load_sources(found, settings, result)
    fix = "Save the images in QuPath" + ("" if detections else ", or pass `detections=True`")
    require_any(loaded, paths[0], result, fix)
    return add_to_study(loaded, out, settings, result)


def _by_slide(entries: list[ProjectEntry], result: ImportResult) -> list[list[ProjectEntry]]:
    """Different crops of one slide go together. Duplicate entries stay apart, to be noticed."""
    groups: dict[Path, list[list[ProjectEntry]]] = defaultdict(list)
    for entry in entries:
        if not entry.has_data:
            result.skip(Path(entry.name), "it was never saved in QuPath")
        elif entry.slide_path is None:
            with result.catching():
                if not len(entry.read()):
                    result.skip(Path(entry.name), "it has no objects")
                    continue
                cause = f"the image of '{entry.name}' was not found at {entry.uri}"
                raise InputError(
                    entry.project, cause, "Pass `slides` with its folder, or `path_map`"
                )
        else:
            same = groups[entry.slide_path]
            if same and all(_crops_are_apart(entry, other) for other in same[0]):
                same[0].append(entry)
            else:
                same.append([entry])
    return [group for same in groups.values() for group in same]


def _crop(entry: ProjectEntry, slide: SlideInfo | None) -> shapely.Polygon | None:
    if entry.view.crop_size is None or entry.view.transform:
        return None
    x, y = entry.view.origin(slide, entry.data_file)
    return shapely.box(x, y, x + entry.view.crop_size[0], y + entry.view.crop_size[1])


def _crops_are_apart(first: ProjectEntry, second: ProjectEntry) -> bool:
    a, b = _crop(first, None), _crop(second, None)
    return a is not None and b is not None and a.intersection(b).area == 0


def _chosen(objects: Annotations, detections: bool, kept_roles: list[str]) -> Annotations:
    drawn = np.isin(objects.kinds, ["annotation", "tma_core"])
    if not detections:
        left_out = int((~drawn & ~objects.predicted).sum())
        notes = [f"Left out {left_out} detection(s); `detections` imports them."] * bool(left_out)
        return objects[drawn | objects.predicted].with_notes(*notes)
    has_role = has_class(objects, kept_roles) | np.array(
        [n.endswith("*") for n in objects.classes], bool
    )
    # Detections are complete inside the annotations in which they were made, and only there.
    centres = shapely.centroid(objects.geometries[~drawn & ~objects.predicted])
    holders = np.zeros(len(objects), bool)
    holders[shapely.STRtree(centres).query(objects.geometries, predicate="contains")[0]] = True
    holders &= drawn & ~has_role
    regions = Annotations.of(
        objects.geometries[holders], classes=REGION_CLASS, planes=objects.planes[holders]
    )
    if has_class(objects, [REGION_CLASS]).any():
        regions = regions[:0]
    left_out = int((drawn & ~has_role).sum()) - len(regions)
    notes = [f"Left out {left_out} annotation(s), since `detections` was given."] * bool(left_out)
    return Annotations.concatenate([objects[~drawn | has_role], regions]).with_notes(*notes)
