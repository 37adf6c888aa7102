"""The importers of ImageScope's XML, and of QuPath's projects and files."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations
from histobridge.classes import has_class
from histobridge.errors import FileError, InputError
from histobridge.formats import read_annotations
from histobridge.formats.class_table import (
    ClassTable,
    check_layers_agree,
    unnamed_layers,
    write_class_table,
)
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.table import QUPATH_SUFFIXES, read_with_strokes
from histobridge.roles import REGION_CLASS, Role, roles_of
from histobridge.slides.archives import files_under
from histobridge.slides.discovery import scenes_of, slides_under
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import is_plain_folder
from histobridge.slides.slide import with_given_mpp
from histobridge.study.editor import ImportResult
from histobridge.study.importer import (
    ImportOptions,
    Loaded,
    Source,
    add_to_study,
    load_sources,
    paired_sources,
)
from histobridge.study.manifest import Manifest, Study
from histobridge.support.files import (
    StrPath,
    as_paths,
    check_output,
    real_path,
    with_series,
)

_XML_SUFFIXES = (".xml", ".annotations", ".ndpa", ".xml.gz", ".xml.zip")

log = logging.getLogger(__name__)


def import_xml(
    slides: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    series: int | None = None,
    classes: StrPath | None = None,
    class_from: str = "auto",
    roi: StrPath | Annotations | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    rank: Sequence[str] = (),
    sparse: bool = False,
    points: float | None = None,
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
    flip_y: bool = False,
    plane: str | None = None,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> ImportResult:
    """Make a study, or add to one, from slides that have `<stem>.xml` beside them.

    Folders are searched, and `series` picks one image of each file. `flip_y` is for files whose y
    axis runs up. `annotations` is another folder for the XML. `classes` is a table from
    `write_layer_table`. Unannotated tissue is background inside `roi`, and with `sparse` nowhere.
    `ignore`, `rank` and `background` name classes, and `renames` maps them. With `points`, each dot
    is an object of that radius in µm. `slide_mpp` is the slides' pixel size, and `mpp` that of the
    mask files. A slide that fails is listed in the result.
    """
    slides, slide_mpp = with_given_mpp(slides, slide_mpp)
    settings, result = ImportOptions.among(locals()), ImportResult.for_folder(out)
    loaded = _load_xml(slides, annotations, class_from, settings, result)
    table = ClassTable(Path(classes), [each.info.path for each in loaded]) if classes else None
    dots = points is not None
    for each in loaded:
        if table:
            each.annotations = table.apply(each.info.path, each.annotations, dots=dots)
        each.unnamed_layers = unnamed_layers(each.annotations, dots=dots)
    if not table:
        again = {each.fingerprint for each in loaded}
        others = [slide for slide in result.study.slides if slide.fingerprint not in again]
        layers = {Path(slide.path): slide.unnamed_layers for slide in others}
        layers |= {each.info.path: each.unnamed_layers for each in loaded}
        check_layers_agree(layers, settings.renames)
    return add_to_study(loaded, settings, result)


def write_layer_table(
    slides: StrPath | Iterable[StrPath],
    table: StrPath,
    *,
    annotations: StrPath | None = None,
    series: int | None = None,
    class_from: str = "auto",
    renames: Mapping[str, str] | None = None,
    force: bool = False,
) -> list[FileError]:
    """Write a CSV of slide, layer, colour, count and class, to edit and pass to `import_xml`.

    Returns the slides that failed.
    """
    table, result = check_output(table, force=force), ImportResult(Study(Path(), Manifest()))
    settings = ImportOptions(series=series, only_lists=True)
    loaded = _load_xml(slides, annotations, class_from, settings, result)
    drawn = {each.info.path: each.annotations for each in loaded}
    write_class_table(table, drawn.items(), drawn, renames or {}, marks=True)
    for error in result.failed:
        log.error("%s", error)
    return result.failed


def _load_xml(
    slides: StrPath | Iterable[StrPath],
    folder: StrPath | None,
    class_from: str,
    settings: ImportOptions,
    result: ImportResult,
) -> list[Loaded]:
    paths = as_paths(slides)
    if settings.scheduler:  # workers have another working directory
        paths, folder = [path.absolute() for path in paths], folder and Path(folder).absolute()

    def read(path: Path, slide: SlideInfo) -> Annotations:
        if settings.sparse and settings.background:
            return read_with_strokes(path, slide, class_from)
        return read_annotations(path, slide=slide, class_from=class_from)

    sources = paired_sources(paths, folder, _XML_SUFFIXES, read, result, settings.series)
    fix = "Draw closed regions, and save the XML"
    return load_sources(sources, settings, result, Path(folder or paths[0]), fix)


def import_qupath(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    series: int | None = None,
    slides: StrPath | None = None,
    path_map: Mapping[str, str] | None = None,
    detections: bool = False,
    class_from: str = "auto",
    roi: StrPath | Annotations | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    rank: Sequence[str] = (),
    sparse: bool = False,
    points: float | None = None,
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
    flip_y: bool = False,
    plane: str | None = None,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    force: bool = False,
) -> ImportResult:
    """Make a study, or add to one, from projects or from slides with `<stem>.geojson` or `.qpdata`.

    `slides` is a folder in which to look for a project's images. With `detections`, those are
    the objects, and the annotations that hold them are the regions of interest. The other
    keywords are those of `import_xml`. A slide that fails is listed in the result.
    """
    paths, slide_mpp = with_given_mpp(sources, slide_mpp)
    settings, result = ImportOptions.among(locals()), ImportResult.for_folder(out)
    kept_roles = [*settings.ignore, *settings.background, *([roi] if isinstance(roi, str) else [])]

    def read_file(path: Path, slide: SlideInfo) -> Annotations:
        return _chosen(
            read_annotations(path, slide=slide, class_from=class_from), detections, kept_roles
        )

    def read_entries(entries: list[ProjectEntry], slide: SlideInfo) -> Annotations:
        parts = []
        for entry in entries:
            objects = _chosen(entry.read(slide, class_from=class_from), detections, kept_roles)
            has_region = roi is not None or Role.REGION in roles_of(objects)
            # Nobody saw the slide outside a cropped view, so it is not background there.
            crop = entry.view.outline(slide, entry.data_file)
            if crop and len(objects) and not has_region:
                view = Annotations.of([crop], classes=REGION_CLASS, planes=objects.planes[0])
                objects = Annotations.concatenate([objects, view])
            parts.append(objects)
        return Annotations.concatenate(parts)

    projects, loose = _projects_and_slides(paths, search=annotations is None)
    found, entries = [], []
    for project in projects:
        own = []
        with result.catching():
            own = read_project(project, slides=slides, path_map=path_map)
        entries += own
        for group in _by_slide(own, series, result):
            first = group[0]
            assert first.slide_path
            found.append(
                Source(first.slide_path, first.data_file, partial(read_entries, group), first.mpp)
            )
    if loose:
        served = [entry.slide_path for entry in entries if entry.slide_path] if projects else None
        found += paired_sources(
            loose, annotations, QUPATH_SUFFIXES, read_file, result, series, in_projects=served
        )
    fix = "Save the images in QuPath" + ("" if detections else ", or pass `detections=True`")
    loaded = load_sources(found, settings, result, paths[0], fix)
    return add_to_study(loaded, settings, result)


def _projects_and_slides(paths: list[Path], *, search: bool) -> tuple[list[Path], list[Path]]:
    """With `search`, a folder that is no project stands for the projects below it too."""
    projects: dict[Path, Path] = {}
    loose = []
    for path in paths:
        project = project_file(path)
        is_archive = search and not project and is_plain_folder(path)
        found = [project] if project else files_under(path, [".qpproj"]) if is_archive else []
        projects |= {real_path(each): each for each in found}
        if not project and (not found or slides_under(path)):
            loose.append(path)
    return list(projects.values()), loose


def _by_slide(
    entries: list[ProjectEntry], series: int | None, result: ImportResult
) -> list[list[ProjectEntry]]:
    """Different crops of one slide go together. Duplicate entries stay apart, to be noticed."""
    groups: dict[Path, list[list[ProjectEntry]]] = defaultdict(list)
    for entry in entries:
        if not entry.was_saved:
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
        elif series is not None and scenes_of(with_series(entry.slide_path, series)) != [
            entry.slide_path
        ]:
            result.skip(entry.slide_path, f"it is not series {series}")
        else:
            same = groups[entry.slide_path]
            if same and all(_crops_are_apart(entry, other) for other in same[0]):
                same[0].append(entry)
            else:
                same.append([entry])
    return [group for same in groups.values() for group in same]


def _crops_are_apart(first: ProjectEntry, second: ProjectEntry) -> bool:
    # Bio-Formats gives each scan of an SCN or CZI file as a series.
    is_alike = first.view.provider == second.view.provider and first.mpp == second.mpp
    if is_alike and first.view.series != second.view.series:
        return first.linked_path.suffix.lower() in (".scn", ".czi")
    a, b = first.view.crop, second.view.crop
    return a is not None and b is not None and a.intersection(b).area == 0


def _chosen(objects: Annotations, detections: bool, kept_roles: list[str]) -> Annotations:
    drawn = np.isin(objects.kinds, ["annotation", "tma_core"])
    if not detections:
        left_out = int((~drawn & ~objects.predicted).sum())
        notes = [f"Left out {left_out} detection(s); `detections` imports them."] * bool(left_out)
        return objects[drawn | objects.predicted].with_notes(*notes)
    has_role = has_class(objects, kept_roles) | np.isin(
        roles_of(objects), [Role.IGNORED, Role.REGION]
    )
    # Detections are complete inside the annotations in which they were made, and only there.
    centres = shapely.centroid(objects.geometries[~drawn & ~objects.predicted])
    holders = np.zeros(len(objects), bool)
    holders[shapely.STRtree(centres).query(objects.geometries, predicate="contains")[0]] = True
    holders &= drawn & ~has_role
    regions = Annotations.of(
        objects.geometries[holders], classes=REGION_CLASS, planes=objects.planes[holders]
    )
    if Role.REGION in roles_of(objects):
        regions = regions[:0]
    kept = ~drawn | has_role | (objects.predicted & ~holders)
    left_out = max(int((drawn & ~has_role & ~objects.predicted).sum()) - len(regions), 0)
    notes = [f"Left out {left_out} annotation(s), since `detections` was given."] * bool(left_out)
    return Annotations.concatenate([objects[kept], regions]).with_notes(*notes)
