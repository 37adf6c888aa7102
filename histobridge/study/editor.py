"""Changing a study: the one way in which slides and their layers enter and leave it."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec import structs

from histobridge.annotations import PALETTE, Annotations
from histobridge.classes import Spellings, class_key
from histobridge.errors import FileError, InputError
from histobridge.formats import read_annotations
from histobridge.formats.marks import review_verdicts
from histobridge.masks.labels import class_values
from histobridge.slides.identity import unique_name
from histobridge.slides.info import PixelSize, SlideInfo
from histobridge.slides.mask_names import tiled_slide
from histobridge.slides.names import name_key
from histobridge.study.entries import Update, write_entry
from histobridge.study.layers import layer_digest, objects_of
from histobridge.study.manifest import (
    MANIFEST,
    Manifest,
    ReviewLayer,
    Study,
    StudySlide,
    open_study,
)
from histobridge.study.migration import migrated
from histobridge.study.splits import Patients, assign_splits
from histobridge.support.files import (
    LOCK_NAME,
    StrPath,
    check_output,
    set_aside,
    sweep_partial_files,
)
from histobridge.support.in_use import check_free, remove
from histobridge.support.locking import exclusive
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.records import resolved_path, stored_path, write_record

log = logging.getLogger(__name__)


@dataclass
class ImportResult:
    """What an importer, or a review, did to a study."""

    study: Study
    imported: list[StudySlide] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    failed: list[FileError] = field(default_factory=list)

    def __repr__(self) -> str:
        counts = len(self.imported), len(self.skipped), len(self.failed)
        return "<ImportResult {}: {} imported, {} skipped, {} failed>".format(
            self.study.folder, *counts
        )

    @classmethod
    def for_folder(cls, folder: StrPath) -> "ImportResult":
        """With the study that is there, or an empty one."""
        exists = (Path(folder) / MANIFEST).exists()
        return cls(open_study(folder) if exists else Study(Path(folder), Manifest()))

    def skip(self, path: Path, why: str) -> None:
        log.warning("%s: skipped, because %s.", path, why)
        self.skipped.append((path, why))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """One bad slide does not stop the rest."""
        try:
            yield
        except FileError as error:
            self.failed.append(error)

    def require(self, found: object, where: Path, fix: str) -> None:
        """Raise the last failure if nothing is left to import. The others are logged."""
        if not found:
            *others, last = self.failed or [InputError(where, "no slide has annotations", fix)]
            for error in others:
                log.error("%s", error)
            raise last


class StudyEditor:
    """Collects updates, and then writes their files. `editing` writes the manifest last."""

    def __init__(
        self, result: ImportResult, slides: Mapping[Path, str], patients: Patients
    ) -> None:
        """`slides` has the fingerprint of every slide that the command has seen."""
        self.result, self.study, self._patients = result, result.study, patients
        # A worker on another machine has another working directory.
        self.files = Study(self.study.folder.absolute(), self.study.with_slides([]).manifest)
        self.spellings = Spellings(self.study.classes)
        self._entries = {entry.fingerprint: entry for entry in self.study.slides}
        self._updates: dict[str, Update] = {}
        self._rescanned: dict[Path, StudySlide] = {}
        for path, fingerprint in slides.items():
            if entry := self._entries.get(fingerprint):
                entry.path = stored_path(path, self.study.folder)  # it may have moved
        by_path = {entry.path: entry for entry in self.study.slides}
        for path, fingerprint in slides.items():
            old = by_path.get(stored_path(path, self.study.folder))
            if old and old.fingerprint != fingerprint:
                self._rescanned[path] = old
                with suppress(InputError):  # unless the old scan is still there, under a new name
                    old.path = stored_path(self.study.slide_path(old), self.study.folder)
        self._replaced = {
            old.fingerprint: path
            for path, old in self._rescanned.items()
            if old.path == stored_path(path, self.study.folder)
        }
        self._taken = {name_key(entry.name) for entry in self.study.slides}
        for entry in self.study.slides:
            with suppress(InputError):
                entry.patient = entry.patient or patients.of(self.path_of(entry))
        self._has_patients = any(entry.patient for entry in self.study.slides)
        assign_splits(self.study.slides, set())
        self._held_out = {
            class_key(e.patient) for e in self.study.slides if e.patient and e.split != "train"
        }

    def path_of(self, entry: StudySlide) -> Path:
        return resolved_path(entry.path, self.study.folder)

    def find(self, fingerprint: str) -> StudySlide | None:
        return self._entries.get(fingerprint)

    def replaced_by(self, path: Path) -> StudySlide | None:
        """The slide of the study whose file is now another scan."""
        return self._rescanned.get(path)

    def entry_for(self, slide: SlideInfo, fingerprint: str, size: PixelSize) -> StudySlide:
        """A copy of the slide's entry, or a new one. A rescan keeps the patient and the split."""
        known, old = self.find(fingerprint), self.replaced_by(slide.path)
        before = known or old
        patient = self._patients.of(slide.path, before.patient if before else None)
        if not (before or patient) and self._has_patients:
            cause = "the study is split by patient, but this slide has none"
            raise InputError(slide.path, cause, "Pass `patients` or `patient_pattern`")
        if known:
            return structs.replace(known, patient=patient, mpp=size.mpp, mpp_source=size.source)
        is_heir = old and old.fingerprint in self._replaced
        own = unique_name(slide.path, fingerprint, self._taken, self.study.folder)
        name = old.name if old and is_heir else own
        self._taken.add(name_key(name))
        is_held_out = old.split != "train" if old else class_key(patient or "") in self._held_out
        return StudySlide(
            name=name,
            path=stored_path(slide.path, self.study.folder),
            fingerprint=fingerprint,
            width=slide.width,
            height=slide.height,
            mpp=size.mpp,
            mpp_source=size.source,
            patient=patient,
            tile_of=tiled_slide(slide.path),
            split="validation" if is_held_out else "train",
        )

    def keep(self, path: Path) -> None:
        """Do not retire the slide that was at this path, since its successor was refused."""
        self._replaced = {old: new for old, new in self._replaced.items() if new != path}

    def add_classes(self, layers: Iterable[Annotations]) -> None:
        manifest = self.study.manifest
        for objects in map(objects_of, layers):
            present = set(objects.classes) - set(manifest.classes)
            for name in filter(present.__contains__, objects.class_names):
                choices = (objects.colors.get(name), *PALETTE)
                unused = (c for c in choices if c and c not in manifest.colors.values())
                manifest.classes.append(name)
                manifest.colors[name] = next(unused, objects.color_of(name))
        class_values(manifest.classes)

    def update(self, update: Update) -> None:
        self._updates[update.entry.fingerprint] = update

    def put_review(
        self,
        slide: SlideInfo,
        fingerprint: str,
        size: PixelSize,
        layer: Annotations,
        key: ReviewLayer,
    ) -> None:
        """Add a review's layer, or replace the one of that id."""
        known, layer = self.find(fingerprint), self.spellings.applied(layer)
        key = structs.replace(key, digest=layer_digest(layer, list(review_verdicts(layer))))
        if known and key in known.reviews:
            return self.result.skip(slide.path, "the study has this review already")
        if fingerprint in self._updates:
            raise InputError(slide.path, "a copy of this slide is reviewed too", "Withdraw one")
        size = PixelSize(known.mpp, known.mpp_source) if known else size
        entry = self.entry_for(slide, fingerprint, size)
        entry.reviews = [*(each for each in entry.reviews if each.id != key.id), key]
        self.add_classes([layer])
        self.update(Update(entry, slide.path, layers={self.files.review_path(entry, key): layer}))

    def remove_reviews(self, entry: StudySlide, layers: list[ReviewLayer]) -> None:
        """A slide that is left with no layer leaves the study."""
        entry = structs.replace(entry, reviews=[e for e in entry.reviews if e not in layers])
        if entry.imported or entry.reviews:
            self.update(Update(entry, self.study.slide_path(entry)))
        else:
            del self._entries[entry.fingerprint]
        log.warning("%s: its review was taken out of %s.", entry.name, self.study.folder)

    def write(self, scheduler: str | None = None, *, may_hold_out: bool = False) -> None:
        """Write the files of every update. With `may_hold_out`, new slides may be validation."""
        before, updates = {entry.name for entry in self.study.slides}, list(self._updates.values())
        # The updated slides' files, and those of the slides that leave.
        leaving = [
            each
            for each in self.study.slides
            if each.fingerprint in self._replaced or each.fingerprint not in self._entries
        ]
        changed = self.study.with_slides([*leaving, *(each.entry for each in updates)])
        check_free([self.study.folder / MANIFEST, *_files(changed)])
        self.add_classes(  # a class may have gone with the objects that a review replaced
            read_annotations(path)
            for update in updates
            for path in self.files.layer_paths(update.entry)
            if path not in update.layers
        )
        tasks = [(each.slide, partial(write_entry, self.files, each)) for each in updates]
        outcomes = each_slide(tasks, scheduler)
        for update, outcome in zip(track(updates, "Importing"), outcomes, strict=True):
            if isinstance(outcome, FileError):
                self.result.failed.append(outcome)
                self.keep(update.slide)
                continue
            entry, rule = outcome
            log.info(
                "%s: %g µm per pixel, from %s. %s", entry.name, entry.mpp, entry.mpp_source, rule
            )
            self._entries[entry.fingerprint] = entry
            self.result.imported.append(entry)
        for fingerprint, path in self._replaced.items():
            self._entries.pop(fingerprint, None)
            log.warning("%s is a new scan, so the old one has left %s.", path, self.study.folder)
        self.study.slides[:] = self._entries.values()
        new = {entry.name for entry in self.study.slides} - before
        assign_splits(self.study.slides, new if may_hold_out else set())
        # Only the last classes can go, since masks hold the values of the others.
        used = {name for entry in self.study.slides for name in entry.counts}
        while self.study.classes and self.study.classes[-1] not in used:
            del self.study.manifest.colors[self.study.classes.pop()]


@contextmanager
def editing(
    result: ImportResult,
    slides: Mapping[Path, str],
    *,
    patients: StrPath | None = None,
    patient_pattern: str | None = None,
    force: bool = False,
    inputs: Iterable[Path] = (),
) -> Iterator[StudyEditor]:
    """The study of `result`, which is made if need be. A new one goes again if the work fails."""
    folder = result.study.folder
    if not (folder / MANIFEST).exists():
        set_aside(check_output(folder, force=force, inputs=[*slides, *inputs]))
    with exclusive(folder):
        is_new = not (folder / MANIFEST).exists()
        try:
            if is_new:  # at once, so that the same command can continue after a kill
                write_record(folder / MANIFEST, Manifest())
            result.study = study = migrated(open_study(folder))
            if not (patients or patient_pattern):
                patient_pattern = study.manifest.patient_pattern
            study.manifest.patient_pattern = patient_pattern
            paths = [*slides, *(resolved_path(each.path, folder) for each in study.slides)]
            before = _files(study)
            yield StudyEditor(result, slides, Patients(patients, patient_pattern, paths))
        except BaseException:
            for path in folder.iterdir() if is_new else ():
                if not path.name.startswith(LOCK_NAME):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            raise
        sweep_partial_files(folder)  # a worker may have died while it wrote
        write_record(folder / MANIFEST, study.manifest)
        after = _files(study)
        for path in before.keys() - after.keys():
            set_aside(path) if before[path] else remove(path)
    for error in result.failed:
        log.error("%s", error)


def _files(study: Study) -> dict[Path, bool]:
    """The files of the study's slides, and whether each holds a person's work."""
    files: dict[Path, bool] = {}
    for slide in study.slides:
        made = study.tissue_path(slide), study.mask_path(slide), study.preview_path(slide)
        files |= dict.fromkeys([*study.layer_paths(slide), study.annotations_path(slide)], True)
        files |= dict.fromkeys(made, False)
    return files
