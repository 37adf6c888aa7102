"""What every importer does: from slides and their annotation files to layers of a study."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely

from histobridge.annotations import Annotations, Color
from histobridge.classes import check_classes, has_class, rename_classes
from histobridge.errors import FileError, InputError, OutputError
from histobridge.formats.frames import flipped, shifted
from histobridge.formats.geojson.class_keys import check_one_class
from histobridge.formats.tools import are_dots, are_lines
from histobridge.masks.dots import USE_POINTS, Marks, check_radius, only_dots
from histobridge.masks.labels import Labels, RegionSource, on_one_plane
from histobridge.roles import ONLY_CLASS
from histobridge.slides.archives import files_under
from histobridge.slides.discovery import find_slides
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import PixelSize, SlideInfo, check_given_mpp, remembered_mpp
from histobridge.slides.pairing import pair_files
from histobridge.slides.slide import slide_info
from histobridge.study.editor import ImportResult, StudyEditor, editing
from histobridge.study.entries import Update
from histobridge.study.layers import as_layer, layer_digest, with_predictions
from histobridge.study.scribbles import (
    check_scribbles,
    check_sparse,
    keep_background_in_training,
    known_names,
    with_names,
)
from histobridge.support.arrays import Array
from histobridge.support.files import StrPath, real_path, split_series, stem_of
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.records import stored_path
from histobridge.support.text import as_names, counted

_USE_REVIEW = "To learn from corrected predictions, use `histobridge review` on their results"

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class ImportOptions:
    """The keywords that the importers share."""

    series: int | None = None
    roi: StrPath | Annotations | None = None
    ignore: Sequence[str] = ()
    background: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    rank: Sequence[str] = ()
    sparse: bool = False
    points: float | None = None
    slide_mpp: float | None = None
    mpp: float | None = None
    offset: tuple[float, float] = (0, 0)
    flip_y: bool = False
    plane: str | None = None
    patients: StrPath | None = None
    patient_pattern: str | None = None
    scheduler: str | None = None
    force: bool = False
    only_lists: bool = False
    """For the table of layers, which shows dots and lines before anyone has said what they are."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ImportOptions":
        """From an importer's `locals()`."""
        names = (each.name for each in fields(cls))
        options = cls(**{n: arguments[n] for n in names if arguments.get(n) is not None})
        options.ignore, options.rank = as_names(options.ignore), as_names(options.rank)
        options.background = as_names(options.background)
        check_given_mpp(options.slide_mpp)
        check_radius(options.points)
        return options

    def usable(self, drawn: Annotations) -> Array:
        """The rows that may be labels."""
        rows = drawn.has_area
        if self.points is not None or self.only_lists:
            rows |= are_dots(drawn)
        if (self.sparse and self.background) or self.only_lists:
            rows |= are_lines(drawn)
        return rows


@dataclass(frozen=True)
class Source:
    slide: Path
    origin: Path
    """The file that holds the annotations."""
    read: Callable[[SlideInfo], Annotations]
    project_mpp: float | None = None


@dataclass
class Loaded:
    source: Source
    info: SlideInfo
    fingerprint: str
    annotations: Annotations
    """What people drew."""
    predictions: Annotations
    unnamed_layers: dict[str, Color] = field(default_factory=dict)


def paired_sources(
    paths: Sequence[Path],
    folder: StrPath | None,
    suffixes: Sequence[str],
    read: Callable[[Path, SlideInfo], Annotations],
    result: ImportResult,
    series: int | None,
    *,
    in_projects: Collection[Path] | None = None,
    other_files: Collection[Path] = (),
) -> list[Source]:
    """Each slide with its file, beside it or in `folder`.

    The slides `in_projects` need no file, and `other_files` are read for something else.
    """
    pairs = pair_files(found := find_slides(paths, series), folder, suffixes)
    usual = next(suffix for suffix in suffixes if suffix.startswith("."))
    served, sources, bare = set(map(real_path, in_projects or ())), [], []
    for slide in found:
        if isinstance(origin := pairs.get(slide), Path):
            sources.append(Source(slide, origin, partial(read, origin)))
        elif origin is None and real_path(slide) not in served:
            with result.catching():
                slide_info(slide)  # one that cannot be read has failed, with or without a file
                bare.append(slide)
        elif origin and origin not in result.failed:
            result.failed.append(origin)
    if not pairs and in_projects is None:
        for slide in bare[:1]:
            cause = f"there is no {stem_of(slide)}{usual} in {folder or slide.parent}"
            fix = "Name each slide's file after it, or pass its folder"
            result.failed.append(InputError(slide, cause, fix))
        result.require(pairs, paths[0], "Check the path")
    for slide in bare:
        result.skip(slide, f"it has no {stem_of(slide)}{usual}")
    # With single slides, the other files of a folder are simply those of other slides.
    if archives := [path for path in paths if path.is_dir() and path not in found]:
        used = [*(split_series(s)[0] for s in found), *(e.origin for e in sources), *other_files]
        _name_unused([Path(folder)] if folder else archives, suffixes, used)
    return sources


def _name_unused(folders: list[Path], suffixes: Sequence[str], used: list[Path]) -> None:
    taken = set(map(real_path, used))
    for folder in folders:
        for file in files_under(folder, suffixes):
            if real_path(file) not in taken:
                log.warning("%s: passed over, since it was paired with no slide.", file)


def load_sources(
    sources: Sequence[Source], options: ImportOptions, result: ImportResult, where: Path, fix: str
) -> list[Loaded]:
    """Read every slide's annotations. If nobody has drawn any, the error names `where`."""
    loaded, dotted = [], []
    tasks = [(each.slide, partial(_load, each, options, result.study.folder)) for each in sources]
    for each in track(each_slide(tasks, options.scheduler), "Reading annotations", len(tasks)):
        if isinstance(each, FileError):
            result.failed.append(each)
            continue
        if count := _count(each.predictions):
            said = "%s: skipped %d predicted object(s), and ignored the tissue under them. %s."
            log.warning(said, each.source.origin, count, _USE_REVIEW)
            fix = _USE_REVIEW
        if options.usable(each.annotations).any():
            loaded.append(each)
        elif cause := only_dots(each.annotations):
            dotted.append((each, cause))
        else:
            why = " ".join(("it has no annotation with an area.", *each.annotations.notes))
            result.skip(each.info.path, why.removesuffix("."))
    _skip_dotted(dotted, result, are_all=not loaded)
    result.require(loaded, where, fix)
    return loaded


def _count(objects: Annotations) -> int:
    """One row may hold many dots."""
    dots = shapely.get_num_geometries(objects.geometries[are_dots(objects)])
    return int(objects.has_area.sum() + dots.sum())


def _skip_dotted(dotted: list[tuple[Loaded, str]], result: ImportResult, *, are_all: bool) -> None:
    """Slides whose objects are dots, without `points`. If they are all there is, that fails."""
    if dotted and are_all:
        (first, cause), *others = dotted
        cause += f", like {counted(len(others), 'other file')}" * bool(others)
        result.failed.append(InputError(first.source.origin, cause, USE_POINTS))
        result.require(False, first.source.origin, USE_POINTS)
    for each, cause in dotted:
        result.skip(each.info.path, f"{cause}. {USE_POINTS}")


def _load(source: Source, options: ImportOptions, study: Path) -> Loaded:
    stored_path(source.slide, study)  # refuses a path that cannot be recorded
    info = slide_info(source.slide)
    found = source.read(info)
    found = flipped(found, info, source.origin) if options.flip_y else found
    found = shifted(found, options.offset)
    drawn = on_one_plane(found[~found.predicted], source.origin, options.plane)
    counts = found.has_area if options.points is None else found.has_area | are_dots(found)
    predictions = found[found.predicted & counts]
    return Loaded(source, info, fingerprint(source.slide), drawn, predictions)


def add_to_study(
    loaded: list[Loaded], options: ImportOptions, result: ImportResult
) -> ImportResult:
    """Make the study, or add to the one that is there."""
    check_given_mpp(options.slide_mpp, [each.info for each in loaded])
    slides = {each.info.path: each.fingerprint for each in loaded}
    for path, _ in result.skipped if result.study.slides else ():  # it may be a rescan, or moved
        with suppress(InputError):
            stored_path(path, result.study.folder)
            slides[path] = fingerprint(path)
    origins = [each.source.origin for each in loaded]
    where = origins[0] if len(origins) == 1 else origins[0].parent
    with editing(
        result,
        slides,
        patients=options.patients,
        patient_pattern=options.patient_pattern,
        force=options.force,
        inputs=origins,
    ) as editor:
        labelled = _labelled(editor, loaded, options, where)
        editor.add_classes([Annotations.concatenate([labels.objects for _, labels in labelled])])
        if options.sparse and labelled:
            check_sparse(editor.study, {each.fingerprint: labels for each, labels in labelled})
        before = {entry.fingerprint for entry in editor.study.slides}
        seen: dict[str, tuple[Loaded, str]] = {}
        for each, labels in labelled:
            try:
                _import_slide(editor, each, labels, options, seen)
            except FileError as error:
                result.failed.append(error)
                editor.keep(each.info.path)
        editor.write(options.scheduler, may_hold_out=True)
        keep_background_in_training(editor.study, before)
        # Scribbles may come first, since a sparse class is refused without them.
        has_scribbles = options.sparse and labelled and editor.study.slides
        result.require(editor.study.classes or has_scribbles, where, "Check `roi` and `ignore`")
        if not editor.study.classes:
            log.warning(
                "%s has only background so far. Import the objects too.", result.study.folder
            )
    return result


def _labelled(
    editor: StudyEditor, loaded: list[Loaded], options: ImportOptions, where: Path
) -> list[tuple[Loaded, Labels]]:
    """Each usable slide's areas by role, in the study's spelling."""
    result, sources = editor.result, RegionSource(options.roi, [e.info.path for e in loaded])
    check_classes(where, [each.annotations for each in loaded], {"`renames`": [*options.renames]})
    regions = []
    for each in loaded:
        each.annotations = editor.spellings.applied(
            rename_classes(each.annotations, options.renames)
        )
    _check_names(editor, [each.annotations for each in loaded], options, sources.class_name, where)
    for each in loaded:
        with result.catching():
            roi = sources.of(each.info.path, each.info)
            _widen_marks(editor, each, roi, options)
            regions.append((each, roi))

    def sort_all(unclassified_is_class: bool) -> list[tuple[Loaded, Labels]]:
        sort = partial(
            Labels.drawn,
            ignore=options.ignore,
            background=options.background,
            unclassified_is_class=unclassified_is_class,
        )
        return [(each, sort(each.annotations, roi=roi)) for each, roi in regions]

    labelled = sort_all(False)
    if set(editor.study.classes) <= {ONLY_CLASS} and not any(len(e.objects) for _, e in labelled):
        for each, _ in regions:
            check_one_class(each.annotations, each.source.origin)
        labelled = sort_all(True)
    usable, dotted = [], []
    for each, labels in labelled:
        has_objects = bool(len(labels.objects))
        # A region of interest with nothing in it says that all of it is background.
        says_something = bool(labels.background) if options.sparse else labels.region is not None
        if not has_objects and (cause := only_dots(_unused_dots(each, labels, options))):
            dotted.append((each, cause))
        elif not (has_objects or says_something):
            why = "all of its annotations are ignored or unclassified"
            alone = "it has background and no object, which counts only with `sparse` or a `roi`"
            result.skip(each.info.path, alone if labels.background else why)
        else:
            with result.catching():
                origin = each.source.origin
                if has_objects:
                    notes = labels.check_placement(origin, each.info)
                    each.annotations = each.annotations.with_notes(*notes)
                elif options.sparse:
                    check_scribbles(labels, origin, each.info)
                usable.append((each, labels))
    _skip_dotted(dotted, result, are_all=not any(len(labels.objects) for _, labels in usable))
    return usable


def _check_names(
    editor: StudyEditor,
    sets: list[Annotations],
    options: ImportOptions,
    roi: str | None,
    where: Path,
) -> None:
    check_classes(where, sets, {"`roi`": roi, "`ignore`": options.ignore, "`rank`": options.rank})
    try:
        check_classes(where, sets, {"`background`": options.background})
    except InputError:
        known = known_names(editor.study)  # the scribbles may be on a slide of an earlier import
        check_classes(
            where, sets, {"`background`": [n for n in options.background if not known.get(n)]}
        )


def _widen_marks(
    editor: StudyEditor, each: Loaded, roi: str | Annotations | None, options: ImportOptions
) -> None:
    """Turn the slide's dots and background scribbles into areas."""
    both = [each.annotations, each.predictions]
    if all(part.has_area.all() for part in both):
        return
    sides = each.info.with_mpp(_pixel_size(editor, each, options).mpp).pixel_sides
    assert sides
    joined = replace(Annotations.concatenate(both), notes=both[0].notes, colors=both[0].colors)
    marks = Marks(joined, roi, options.ignore, options.background)
    areas = marks.as_areas(sides, options.points, each.source.origin)
    each.annotations, each.predictions = areas[~areas.predicted], areas[areas.predicted]


def _unused_dots(each: Loaded, labels: Labels, options: ImportOptions) -> Annotations:
    """Dots that may be objects. A region that holds some must not pass for background."""
    dots = each.annotations[are_dots(each.annotations) & (options.points is None)]
    dots = dots[~has_class(dots, [*options.ignore, *options.background])]
    return (
        dots if labels.region is None else dots[shapely.intersects(labels.region, dots.geometries)]
    )


def _pixel_size(editor: StudyEditor, each: Loaded, options: ImportOptions) -> PixelSize:
    given, known = options.slide_mpp, editor.find(each.fingerprint)
    if known and not options.force:
        given = given or remembered_mpp(known.mpp, known.mpp_source)
    return each.info.calibration(given, each.source.project_mpp, each.annotations.mpp)


def _import_slide(
    editor: StudyEditor,
    each: Loaded,
    labels: Labels,
    options: ImportOptions,
    seen: dict[str, tuple[Loaded, str]],
) -> None:
    path, origin, known = each.info.path, each.source.origin, editor.find(each.fingerprint)
    size = _pixel_size(editor, each, options)
    # Without the predictions, so that adding some to a file does not change what was imported.
    digest = layer_digest(as_layer(labels), size.mpp, options.sparse, list(options.rank))
    twin, twin_digest = seen.setdefault(each.fingerprint, (each, digest))
    if twin is not each and twin_digest != digest:
        cause = f"{twin.source.origin} has other annotations on the same slide"
        raise InputError(origin, cause, "Merge the two, or leave one out")
    if twin is not each:
        return editor.result.skip(path, f"it is the same slide as {twin.info.path}")
    entry, old = editor.entry_for(each.info, each.fingerprint, size), editor.replaced_by(path)
    if old and old.labels_digest == digest and not options.force:
        cause = f"these were drawn on the scan that {path.name} has replaced"
        raise InputError(origin, cause, "If they fit the new scan too, pass `force=True`")
    if known and known.imported and not options.force:
        if known.labels_digest != digest:
            other = "other annotations or settings"
            other = other if known.mpp == size.mpp else f"{known.mpp:g} µm per pixel"
            cause = f"it is in the study as {entry.name}, with {other}"
            raise OutputError(path, cause, "Pass `force=True` to replace them")
        known.patient = entry.patient
        return editor.result.skip(path, f"it is already in the study as {entry.name}")
    entry.imported = "sparse" if options.sparse else "sections" if labels.region is None else "roi"
    entry.rank, entry.mask_mpp = list(options.rank), options.mpp
    entry.unnamed_layers, entry.labels_digest = each.unnamed_layers, digest
    labels = labels.counted(options.rank)
    for note in (*each.annotations.notes, *labels.notes):
        log.warning("%s: %s", origin, note)
    predictions = each.predictions.geometries[each.predictions.has_area]
    layer = with_predictions(with_names(as_layer(labels), options.background), predictions)
    layers = {editor.files.imported_path(entry): layer}
    editor.update(Update(entry, path, origin, layers))
