"""What every importer does: from slides and their annotation files to layers of a study."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

from histobridge.annotations import Annotations, Color
from histobridge.classes import check_classes, rename_classes
from histobridge.errors import FileError, InputError, OutputError, UsageError
from histobridge.formats.frames import flipped, shifted
from histobridge.formats.geojson.class_keys import check_one_class
from histobridge.geometry import Geometries
from histobridge.masks.labels import Labels, RegionSource, on_one_plane
from histobridge.roles import ONLY_CLASS
from histobridge.slides.archives import files_under
from histobridge.slides.discovery import find_slides
from histobridge.slides.identity import fingerprint
from histobridge.slides.info import SlideInfo, check_given_mpp, remembered_mpp
from histobridge.slides.pairing import pair_files
from histobridge.slides.slide import slide_info
from histobridge.study.editor import ImportResult, StudyEditor, editing
from histobridge.study.entries import Update
from histobridge.study.layers import as_layer, layer_digest, with_predictions
from histobridge.support.files import StrPath, real_path, split_series, stem_of
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.records import stored_path
from histobridge.support.text import as_names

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
    slide_mpp: float | None = None
    mpp: float | None = None
    offset: tuple[float, float] = (0, 0)
    flip_y: bool = False
    plane: str | None = None
    patients: StrPath | None = None
    patient_pattern: str | None = None
    scheduler: str | None = None
    force: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ImportOptions":
        """From an importer's `locals()`."""
        names = (each.name for each in fields(cls))
        options = cls(**{n: arguments[n] for n in names if arguments.get(n) is not None})
        options.ignore, options.rank = as_names(options.ignore), as_names(options.rank)
        options.background = as_names(options.background)
        check_given_mpp(options.slide_mpp)
        return options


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
    predictions: Geometries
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
    loaded = []
    tasks = [(each.slide, partial(_load, each, options, result.study.folder)) for each in sources]
    for each in track(each_slide(tasks, options.scheduler), "Reading annotations", len(tasks)):
        if isinstance(each, FileError):
            result.failed.append(each)
            continue
        if count := len(each.predictions):
            said = "%s: skipped %d predicted object(s), and ignored the tissue under them. %s."
            log.warning(said, each.source.origin, count, _USE_REVIEW)
            fix = _USE_REVIEW
        if each.annotations.has_area.any():
            loaded.append(each)
        else:
            why = " ".join(("it has no annotation with an area.", *each.annotations.notes))
            result.skip(each.info.path, why.removesuffix("."))
    result.require(loaded, where, fix)
    return loaded


def _load(source: Source, options: ImportOptions, study: Path) -> Loaded:
    stored_path(source.slide, study)  # refuses a path that cannot be recorded
    info = slide_info(source.slide)
    found = source.read(info)
    found = flipped(found, info, source.origin) if options.flip_y else found
    found = shifted(found, options.offset)
    drawn = on_one_plane(found[~found.predicted], source.origin, options.plane)
    predictions = found.geometries[found.predicted & found.has_area]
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
        if options.sparse and len(editor.study.classes) < 2:
            raise UsageError("`sparse` needs two classes: without background, one has no opposite.")
        seen: dict[str, tuple[Loaded, str]] = {}
        for each, labels in labelled:
            try:
                _import_slide(editor, each, labels, options, seen)
            except FileError as error:
                result.failed.append(error)
                editor.keep(each.info.path)
        editor.write(options.scheduler, may_hold_out=True)
        result.require(editor.study.classes, where, "Check `roi` and `ignore`")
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
        with result.catching():
            regions.append((each, sources.of(each.info.path, each.info)))
    named = {"`roi`": sources.class_name, "`ignore`": options.ignore, "`rank`": options.rank}
    named["`background`"] = options.background
    check_classes(where, [each.annotations for each in loaded], named)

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
    usable = []
    for each, labels in labelled:
        # A region of interest with nothing in it says that all of it is background.
        if not len(labels.objects) and (labels.region is None or options.sparse):
            result.skip(each.info.path, "all of its annotations are ignored or unclassified")
            continue
        with result.catching():
            origin = each.source.origin
            notes = labels.check_placement(origin, each.info) if len(labels.objects) else []
            each.annotations = each.annotations.with_notes(*notes)
            usable.append((each, labels))
    return usable


def _import_slide(
    editor: StudyEditor,
    each: Loaded,
    labels: Labels,
    options: ImportOptions,
    seen: dict[str, tuple[Loaded, str]],
) -> None:
    path, origin, known = each.info.path, each.source.origin, editor.find(each.fingerprint)
    given = options.slide_mpp
    if known and not options.force:
        given = given or remembered_mpp(known.mpp, known.mpp_source)
    size = each.info.calibration(given, each.source.project_mpp, each.annotations.mpp)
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
    layer = with_predictions(as_layer(labels), each.predictions)
    layers = {editor.files.imported_path(entry): layer}
    editor.update(Update(entry, path, origin, layers))
