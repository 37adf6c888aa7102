"""What every importer does: from slides and their annotations to a study."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from histobridge.annotations import PALETTE, Annotations
from histobridge.classes import check_classes, class_key, rename_classes
from histobridge.errors import FileError, InputError, OutputError, UsageError
from histobridge.masks.labels import Labels, class_values, resolve_roi
from histobridge.roles import ONLY_CLASS
from histobridge.slides.discovery import unique_name
from histobridge.slides.info import GIVEN_MPP, check_given_mpp
from histobridge.study.entries import Addition, labels_digest, write_entry
from histobridge.study.manifest import MANIFEST, Manifest, Study, StudySlide, open_study
from histobridge.study.sources import ImportOptions, ImportResult, Loaded, require_any
from histobridge.study.splits import assign_splits, patient_finder
from histobridge.support.files import StrPath, atomic_output, check_output, sweep_partial_files
from histobridge.support.locking import exclusive
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.records import stored_path, write_record

log = logging.getLogger(__name__)


def add_to_study(
    loaded: list[Loaded], out: StrPath, options: ImportOptions, result: ImportResult
) -> ImportResult:
    """Make the study, or add to the one that is there."""
    patient_of = patient_finder(options.patients, options.patient_pattern)
    check_given_mpp(options.slide_mpp, [each.info for each in loaded])
    with editing(Path(out), loaded, options.force, result) as study:
        labelled = label_slides(study, loaded, options, result)
        if options.sparse and len(study.classes) < 2:
            raise UsageError("`sparse` needs two classes: without background, one has no opposite.")
        additions: list[Addition] = []
        seen: dict[str, tuple[Loaded, str]] = {}
        for each, labels in labelled:
            with result.catching():
                entry = describe(study, Path(out), each, labels, options, additions)
                entry.patient = patient_of(each.info.path) or entry.patient
                twin, twin_digest = seen.setdefault(entry.fingerprint, (each, entry.labels_digest))
                if twin is not each and twin_digest != entry.labels_digest:
                    cause = f"{twin.origin} has other annotations on the same slide"
                    raise InputError(each.origin, cause, "Merge the two, or leave one out")
                if twin is not each:
                    result.skip(each.info.path, f"it is the same slide as {twin.info.path}")
                elif _is_news(study, entry, each, options.force, result):
                    additions.append(Addition(entry, each.info.path, each.origin, labels))
        store(study, additions, options, result, may_hold_out=True)
    return result


@contextmanager
def editing(out: Path, loaded: list[Loaded], force: bool, result: ImportResult) -> Iterator[Study]:
    """The study at `out`, or a new one. Its manifest is written last."""
    with ExitStack() as stack:
        if (out / MANIFEST).exists():
            stack.enter_context(exclusive(out))
            study = open_study(out)
        else:
            inputs = [path for each in loaded for path in (each.info.path, each.origin)]
            check_output(out, force=force, inputs=inputs)
            study = Study(stack.enter_context(atomic_output(out)), Manifest())
        yield study
        with_objects = [slide for slide in study.slides if slide.counts]
        require_any(with_objects, _place_of(loaded), result, "Check `roi` and `ignore`")
        _drop_unused_classes(study)
        sweep_partial_files(study.folder)  # a worker may have died while it wrote
        write_record(study.folder / MANIFEST, study.manifest)
    for error in result.failed:
        log.error("%s", error)
    result.study = open_study(out)


def _place_of(loaded: list[Loaded]) -> Path:
    return loaded[0].origin if len(loaded) == 1 else loaded[0].origin.parent


def label_slides(
    study: Study, loaded: list[Loaded], options: ImportOptions, result: ImportResult
) -> list[tuple[Loaded, Labels]]:
    """Sort each slide's areas by role, and give the study their classes."""
    where = _place_of(loaded)
    check_classes(
        where, [each.annotations for each in loaded], {"`renames`": list(options.renames)}
    )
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
        "`roi`": next(iter(regions.values()), None),
        "`ignore`": options.ignore,
        "`rank`": options.rank,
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
            notes = labels.check_placement(each.origin, each.info) if len(labels.objects) else []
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


def describe(
    study: Study,
    home: Path,
    each: Loaded,
    labels: Labels,
    options: ImportOptions,
    additions: list[Addition],
) -> StudySlide:
    """The slide's entry, under a name that neither the study nor the additions have taken."""
    earlier, given = study.find(each.fingerprint), options.slide_mpp
    if earlier and earlier.mpp_source == GIVEN_MPP and not options.force:
        given = given or earlier.mpp
    mpp, source = each.info.calibration(given, each.project_mpp, each.annotations.mpp)
    taken = {slide.name.casefold() for slide in (*study.slides, *(a.entry for a in additions))}
    return StudySlide(
        name=earlier.name if earlier else unique_name(each.info.path, each.fingerprint, taken),
        path=stored_path(each.info.path, home),
        fingerprint=each.fingerprint,
        width=each.info.width,
        height=each.info.height,
        mpp=mpp,
        mpp_source=source,
        patient=earlier.patient if earlier else None,
        split=earlier.split if earlier else "train",
        unannotated="sparse" if options.sparse else "sections" if labels.region is None else "roi",
        rank=list(options.rank),
        unnamed_layers=each.unnamed_layers,
        labels_digest=labels_digest(labels, mpp, options.sparse, list(options.rank)),
    )


def store(
    study: Study,
    additions: list[Addition],
    options: ImportOptions,
    result: ImportResult,
    *,
    may_hold_out: bool,
) -> None:
    """Write each slide's files and list it. With `may_hold_out`, new ones may be validation."""
    rows = {slide.name: row for row, slide in enumerate(study.slides)}
    shared = Study(study.folder.absolute(), study.with_slides([]).manifest)
    tasks = [(each.slide, partial(write_entry, shared, each, options.mpp)) for each in additions]
    outcomes = each_slide(tasks, options.scheduler)
    for each, outcome in zip(track(additions, "Importing"), outcomes, strict=True):
        if isinstance(outcome, FileError):
            result.failed.append(outcome)
            continue
        entry, rule = outcome
        log.info("%s: %g µm per pixel, from %s. %s", entry.name, entry.mpp, entry.mpp_source, rule)
        for note in each.labels.notes:
            log.warning("%s: %s", each.origin, note)
        if entry.name in rows:
            study.slides[rows[entry.name]] = entry
        else:
            study.slides.append(entry)
        result.imported.append(entry)
    new = {slide.name for slide in study.slides} - set(rows)
    assign_splits(study.slides, new if may_hold_out else set())


def _is_news(
    study: Study, entry: StudySlide, each: Loaded, force: bool, result: ImportResult
) -> bool:
    earlier = study.find(entry.fingerprint)
    if earlier and force and earlier.review_digest:
        log.warning("%s: this replaces its review too. Run review `into` again.", entry.name)
    if not earlier or force:
        return True
    if earlier.labels_digest != entry.labels_digest:
        other = "other annotations or settings"
        other = other if earlier.mpp == entry.mpp else f"{earlier.mpp:g} µm per pixel"
        cause = f"it is in the study as {entry.name}, with {other}"
        raise OutputError(each.info.path, cause, "Pass `force=True` to replace them")
    earlier.path, earlier.patient = entry.path, entry.patient  # it may have moved, or gained one
    result.skip(each.info.path, f"it is already in the study as {entry.name}")
    return False
