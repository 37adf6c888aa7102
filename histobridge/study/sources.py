"""The importers: ImageScope's XML, QuPath's projects and files, and label maps."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import PALETTE, Annotations
from histobridge.classes import has_class, rename_classes
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats import read_annotations
from histobridge.formats.class_table import (
    HEADER,
    ClassTable,
    check_layers_agree,
    layer_rows,
    unnamed_layers,
)
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.masks.files import MaskFile, meaning_of_255, on_slide, trace_mask
from histobridge.roles import ONLY_CLASS, REGION_CLASS, Role, roles_of
from histobridge.slides.discovery import MASK_SUFFIXES, name_key
from histobridge.slides.info import SlideInfo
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
from histobridge.support.files import MASK_ENDING, StrPath, as_paths, atomic_output, check_output
from histobridge.support.tables import write_table

_XML_SUFFIXES = (".xml", ".annotations", ".ndpa")
_QUPATH_SUFFIXES = (".geojson", ".qpdata", ".json")

log = logging.getLogger(__name__)


def import_xml(
    slides: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    classes: StrPath | None = None,
    class_from: str = "auto",
    roi: StrPath | Annotations | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    rank: Sequence[str] = (),
    sparse: bool = False,
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
    plane: str | None = None,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
) -> ImportResult:
    """Make a study, or add to one, from slides that have `<stem>.xml` beside them.

    `annotations` is another folder for the XML. `classes` is a table from `write_layer_table`.
    Unannotated tissue is background inside `roi`, and with `sparse` nowhere. `ignore`, `rank` and
    `background` name classes, and `renames` maps them. `slide_mpp` is the slides' pixel size, and
    `mpp` that of the mask files. A slide that fails is listed in the result.
    """
    slides, slide_mpp = with_given_mpp(slides, slide_mpp)
    settings, result = ImportOptions.among(locals()), ImportResult.for_folder(out)
    loaded = _load_xml(slides, annotations, class_from, settings, result)
    table = ClassTable(Path(classes), [each.info.path for each in loaded]) if classes else None
    for each in loaded:
        if table:
            each.annotations = table.apply(each.info.path, each.annotations)
        each.unnamed_layers = unnamed_layers(each.annotations)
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
    class_from: str = "auto",
    renames: Mapping[str, str] | None = None,
    force: bool = False,
) -> list[FileError]:
    """Write a CSV of slide, layer, colour, count and class, to edit and pass to `import_xml`.

    Returns the slides that failed.
    """
    table, result = check_output(table, force=force), ImportResult(Study(Path(), Manifest()))
    loaded = _load_xml(slides, annotations, class_from, ImportOptions(), result)
    uses = Counter(name_key(each.info.path.name) for each in loaded)
    rows: list[tuple[object, ...]] = []
    for each in loaded:
        path, renamed = each.info.path, rename_classes(each.annotations, renames or {})
        name = path.name if uses[name_key(path.name)] == 1 else path.as_posix()
        rows += layer_rows(name, each.annotations, renamed)
    with atomic_output(table, backup=True) as partial:
        write_table(partial, HEADER, rows)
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
        return read_annotations(path, slide=slide, class_from=class_from)

    sources = paired_sources(paths, folder, _XML_SUFFIXES, read, result)
    fix = "Draw closed regions, and save the XML"
    return load_sources(sources, settings, result, Path(folder or paths[0]), fix)


def import_qupath(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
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
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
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
        found += paired_sources(loose, annotations, _QUPATH_SUFFIXES, read_file, result)
    fix = "Save the images in QuPath" + ("" if detections else ", or pass `detections=True`")
    loaded = load_sources(found, settings, result, paths[0], fix)
    return add_to_study(loaded, settings, result)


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


def import_masks(
    images: StrPath | Iterable[StrPath],
    labels: StrPath,
    out: StrPath,
    *,
    instances: bool = False,
    roi: StrPath | Annotations | None = None,
    ignore: Sequence[str] = (),
    background: Sequence[str] = (),
    renames: Mapping[str, str] | None = None,
    rank: Sequence[str] = (),
    sparse: bool = False,
    slide_mpp: float | None = None,
    mpp: float | None = None,
    offset: tuple[float, float] = (0, 0),
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    force: bool = False,
) -> ImportResult:
    """Make a study, or add to one, from images and a folder of masks with the same stems.

    Each value is a class, or with `instances` an object. 0 is background unless `ignore` or
    `renames` names it. The other keywords are those of `import_xml`.
    """
    images, slide_mpp = with_given_mpp(images, slide_mpp)
    settings, result = ImportOptions.among(locals()), ImportResult.for_folder(out)
    named = [*settings.ignore, *settings.background, *settings.renames]

    def read(path: Path, image: SlideInfo) -> Annotations:
        if path.samefile(image.path):
            raise UsageError("`labels` must be another folder than that of the images.")
        with MaskFile(path, image) as mask:
            traced = on_slide(trace_mask(mask, instances=instances, zero="0" in named), mask)
        # A map labels every pixel, so all that it leaves at 0 is background.
        whole = shapely.box(0, 0, image.width, image.height)
        region = Annotations.of([whole], classes=REGION_CLASS, predicted=traced.predicted.any())
        return Annotations.concatenate([traced, region])

    sources = paired_sources(images, labels, (".png", MASK_ENDING, *MASK_SUFFIXES), read, result)
    fix = "Give masks that people made, with values above 0"
    loaded = load_sources(sources, settings, result, Path(labels), fix)
    found = {name for each in loaded for name in each.annotations.class_names} - {REGION_CLASS}
    implied = {} if "255" in named else meaning_of_255(found)
    known = result.study.classes
    if (
        {implied.get(name, name) for name in found} == {ONLY_CLASS}
        and len(known) == 1
        and not settings.renames
    ):
        log.info("The masks name no class, so their objects join the study's, '%s'.", known[0])
        implied = dict.fromkeys(found, known[0])
    numbers = sorted((name for name in found if name.isdecimal()), key=int)
    for each in loaded:
        # Declaring the values in order keeps it in the study, whichever image comes first.
        colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(numbers)}
        traced = replace(each.annotations, colors=colors | each.annotations.colors)
        each.annotations = rename_classes(traced, implied)
    return add_to_study(loaded, settings, result)
