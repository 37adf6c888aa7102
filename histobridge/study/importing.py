"""What every importer does: from slides and their annotations to a study."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import shapely

from histobridge.annotations import PALETTE, Annotations, class_key
from histobridge.errors import InputError, OutputError, UsageError
from histobridge.files import StrPath, atomic_output, check_output, exclusive
from histobridge.formats import rename_classes
from histobridge.progress import track
from histobridge.raster.labels import ONLY_CLASS, Labels, class_values
from histobridge.raster.regions import check_classes, resolve_roi
from histobridge.raster.slides import open_slide
from histobridge.records import stored_path, unique_name, write_record
from histobridge.study.entries import labels_digest, write_entry
from histobridge.study.manifest import MANIFEST, Manifest, Study, StudySlide, open_study
from histobridge.study.patients import assign_splits, patient_finder
from histobridge.study.sources import ImportOptions, ImportResult, Loaded, require_any

log = logging.getLogger(__name__)


def add_to_study(
    loaded: list[Loaded], out: StrPath, options: ImportOptions, result: ImportResult
) -> ImportResult:
    """Make the study, or add to the one that is there."""
    out = Path(out)
    if (out / MANIFEST).exists():
        with exclusive(out):
            _add(open_study(out), out, loaded, options, result)
    else:
        inputs = [path for each in loaded for path in (each.source.slide, each.source.origin)]
        check_output(out, force=options.force, inputs=inputs)
        with atomic_output(out) as folder:
            _add(Study(folder, Manifest()), out, loaded, options, result)
    for error in result.failed:
        log.error("%s", error)
    result.study = open_study(out)
    return result


def _add(
    study: Study, home: Path, loaded: list[Loaded], options: ImportOptions, result: ImportResult
) -> None:
    where = loaded[0].source.origin if len(loaded) == 1 else loaded[0].source.origin.parent
    patient_of = patient_finder(options.patients, options.patient_pattern)
    labelled = _label(study, loaded, where, options, result)
    if options.sparse and len(study.classes) < 2:
        raise UsageError("--sparse needs two classes: without background, one has no opposite.")
    before = {slide.name for slide in study.slides}
    seen: dict[str, tuple[Loaded, str]] = {}
    for each, labels in track(labelled, "Importing"):
        with result.catching():
            entry = _describe(study, home, each, labels, options)
            entry.patient = patient_of(each.info.path) or entry.patient
            twin, twin_digest = seen.setdefault(entry.fingerprint, (each, entry.labels_digest))
            if twin is each:
                _store(study, entry, each, labels, options, result)
            elif twin_digest == entry.labels_digest:
                result.skip(each.info.path, f"it is the same slide as {twin.info.path}")
            else:
                cause = f"{twin.source.origin} has other annotations on the same slide"
                raise InputError(each.source.origin, cause, "Merge the two, or leave one out")
    require_any([s for s in study.slides if s.counts], where, result, "Check --roi and --ignore")
    _drop_unused_classes(study)
    assign_splits(study.slides, {slide.name for slide in study.slides} - before)
    write_record(study.folder / MANIFEST, study.manifest)


def _label(
    study: Study, loaded: list[Loaded], where: Path, options: ImportOptions, result: ImportResult
) -> list[tuple[Loaded, Labels]]:
    """Sort each slide's areas by role, and give the study their classes."""
    check_classes(where, [each.annotations for each in loaded], {"--class": list(options.renames)})
    spellings = {class_key(name): name for name in study.classes}
    for each in loaded:
        drawn = rename_classes(each.annotations, options.renames)
        shared = {name: spellings.setdefault(class_key(name), name) for name in drawn.class_names}
        each.annotations = rename_classes(drawn, {a: b for a, b in shared.items() if a != b})
    regions = {}
    for index, each in enumerate(loaded):
        with result.catching():
            regions[index] = resolve_roi(options.roi, each.info.path, each.info)
    named = {
        "--roi": next(iter(regions.values()), None),
        "--ignore": options.ignore,
        "--rank": options.rank,
    }
    check_classes(where, [each.annotations for each in loaded], named)

    def sort_all(unclassified_is_class: bool) -> list[tuple[Loaded, Labels]]:
        return [
            (
                loaded[index],
                Labels.of(
                    loaded[index].annotations,
                    roi=roi,
                    ignore=options.ignore,
                    unclassified_is_class=unclassified_is_class,
                ),
            )
            for index, roi in regions.items()
        ]

    labelled = sort_all(False)
    if set(study.classes) <= {ONLY_CLASS} and not any(len(each.objects) for _, each in labelled):
        labelled = sort_all(True)
    usable = []
    for each, labels in labelled:
        # A region of interest with nothing in it is a statement: this is all background.
        if not len(labels.objects) and (labels.region is None or options.sparse):
            result.skip(each.info.path, "all of its annotations are ignored or unclassified")
            continue
        with result.catching():
            notes = (
                labels.check_placement(each.source.origin, each.info) if len(labels.objects) else []
            )
            usable.append(
                (each, replace(labels, notes=(*each.annotations.notes, *notes, *labels.notes)))
            )
    _add_classes(study.manifest, Annotations.concatenate([each.objects for _, each in usable]))
    return usable


def _add_classes(manifest: Manifest, objects: Annotations) -> None:
    present = set(objects.classes)
    for name in objects.class_names:
        if name in present and name not in manifest.classes:
            choices = (objects.colors.get(name), *PALETTE)
            unused = (color for color in choices if color and color not in manifest.colors.values())
            manifest.classes.append(name)
            manifest.colors[name] = next(unused, objects.color_of(name))
    class_values(manifest.classes)


def _drop_unused_classes(study: Study) -> None:
    """Classes of slides that failed. Only the last can go, since masks hold the others' values."""
    used = {name for slide in study.slides for name in slide.counts}
    while study.classes[-1] not in used:
        del study.manifest.colors[study.classes.pop()]


def _describe(
    study: Study, home: Path, each: Loaded, labels: Labels, options: ImportOptions
) -> StudySlide:
    mpp, mpp_source = each.info.calibration(
        options.slide_mpp, each.source.project_mpp, each.annotations.mpp
    )
    earlier = next((slide for slide in study.slides if slide.fingerprint == each.fingerprint), None)
    taken = {slide.name.casefold() for slide in study.slides}
    objects = labels.objects
    area = shapely.area(objects.geometries) * mpp**2
    counts = dict(Counter(objects.classes))
    return StudySlide(
        name=earlier.name if earlier else unique_name(each.info.path, each.fingerprint, taken),
        path=stored_path(each.info.path, home),
        fingerprint=each.fingerprint,
        width=each.info.width,
        height=each.info.height,
        mpp=mpp,
        mpp_source=mpp_source,
        patient=earlier.patient if earlier else None,
        objects_on_glass=earlier.objects_on_glass if earlier else False,
        split=earlier.split if earlier else "train",
        unannotated="sparse" if options.sparse else "sections" if labels.region is None else "roi",
        rank=list(options.rank),
        counts=counts,
        areas={name: round(float(area[objects.classes == name].sum()), 1) for name in counts},
        unnamed_layers=each.unnamed_layers,
        labels_digest=labels_digest(labels, mpp, options.sparse, list(options.rank)),
    )


def _store(
    study: Study,
    entry: StudySlide,
    each: Loaded,
    labels: Labels,
    options: ImportOptions,
    result: ImportResult,
) -> None:
    index = next((i for i, slide in enumerate(study.slides) if slide.name == entry.name), None)
    if index is not None and not options.force:
        if study.slides[index].labels_digest != entry.labels_digest:
            cause = f"it is in the study as {entry.name}, with other annotations or settings"
            raise OutputError(each.info.path, cause, "Pass --force to replace them")
        study.slides[index] = entry  # the slide may have moved, or gained a patient
        result.skip(each.info.path, f"it is already in the study as {entry.name}")
        return
    with open_slide(each.info.path) as slide:
        slide.calibrate(entry.mpp)
        rule = write_entry(study, entry, slide, labels, each.source.origin, options.mpp)
    log.info("%s: %g µm per pixel, from %s. %s", entry.name, entry.mpp, entry.mpp_source, rule)
    for note in labels.notes:
        log.warning("%s: %s", each.source.origin, note)
    if index is None:
        study.slides.append(entry)
    else:
        study.slides[index] = entry
    result.imported.append(entry)
