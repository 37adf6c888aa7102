"""Which of the files that a slide's predictions went to has its corrections."""

import logging
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec import structs

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.storage import for_imagescope
from histobridge.masks.labels import on_one_plane
from histobridge.results.corrections import Corrections, compare, differences
from histobridge.results.record import Handover, SlideResult, as_geometry
from histobridge.results.saved import MISSING, Saved, SavedFiles, result_tag
from histobridge.support.files import real_path
from histobridge.support.records import resolved_path, stored_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Candidate:
    handover: Handover
    saved: Saved
    digest: str
    is_named: bool
    """By `annotations`, in this command."""
    corrections: Corrections | None = field(default=None, compare=False)
    """None if the file shows no work."""


def find_corrections(
    slide: SlideResult, files: SavedFiles, *, accept: bool, withdraw: bool, needed: bool
) -> tuple[str | None, Corrections | None]:
    """The place that has the corrections, and those. The slide's handovers are brought up to date.

    Where nobody has done anything there is no place, and the objects only if they are `needed`.
    """
    search = _Search(slide, files)
    source = slide.review and slide.review.source
    worked = [each for each in search.candidates if each.corrections]
    chosen = [each for each in worked if each.is_named]
    worked = [e for e in chosen or worked if e.handover.passed_over != e.digest] or chosen
    worked.sort(key=lambda each: each.handover.place != source)
    for other in worked[1:]:
        assert worked[0].corrections and other.corrections
        if not worked[0].corrections.equals(other.corrections):
            cause = f"both this and {other.saved} hold corrections to {slide.name}"
            is_one_project = other.saved.place == worked[0].saved.place
            fix = "Remove one" if is_one_project else "Choose one with `annotations`"
            raise InputError(str(worked[0].saved), cause, fix)

    has_named = any(each.is_named for each in search.candidates)
    for handover, error in search.missing:
        is_source = handover.place == source
        if chosen or (has_named and not is_source) or (withdraw and handover.way == "named"):
            handover.passed_over = MISSING
        elif (is_source and not withdraw) or (accept and not worked and not handover.passed_over):
            raise error
        elif not handover.passed_over:
            log.warning("%s", error)
    if worked:
        for other in search.candidates:
            if other.handover is worked[0].handover:
                other.handover.passed_over = ""
            elif other.corrections and (chosen or other in worked):
                other.handover.passed_over = other.digest
        return worked[0].handover.place, worked[0].corrections
    if accept and not has_named:
        if files.annotations:
            cause = f"it has no file with the predictions of {slide.name}, which is not accepted"
            raise InputError(files.annotations, cause, "Give its file, or leave out `annotations`")
        search.refuse_unread_work()
    return None, search.unchanged(accept) if needed else None


class _Search:
    def __init__(self, slide: SlideResult, files: SavedFiles) -> None:
        self._slide, self._files, self._folder = slide, files, files.results.folder
        self.candidates: list[_Candidate] = []
        self.missing: list[tuple[Handover, InputError]] = []
        named = {}
        for each in files.named.get(slide.name, ()):
            if isinstance(each, InputError):
                raise each
            named[real_path(each.file)] = each
        for handover in slide.handovers:
            found = files.find(slide, handover)
            if found and handover.way != "export" and not found[0].entry:
                slide.move_handover(handover, stored_path(found[0].place, self._folder))
            for saved in found:
                self._add(handover, saved, named.pop(real_path(saved.file), None) is not None)
            if not found:
                self._miss(handover, "is missing")
        for saved in named.values():
            self._add_named(saved)

    @cached_property
    def _predictions(self) -> Annotations:
        return self._files.results.predictions(self._slide)

    def _handed(self, handover: Handover | None) -> Annotations:
        if handover and handover.baseline:
            return read_annotations(self._folder / handover.baseline)
        return self._predictions

    def unchanged(self, accept: bool) -> Corrections:
        """The objects as they were handed over. Files that had earlier work in them may differ."""
        named = [each for each in self.candidates if each.is_named]
        shown = named or [e for e in self.candidates if e.handover.passed_over != e.digest]
        shown.sort(key=lambda each: not each.handover.baseline)
        # What a missing file held is still known, and it may be what was accepted.
        gone = [] if named else [each for each, _ in self.missing if not each.passed_over]
        known = [each.handover for each in shown] + gone
        first = next((h for h in self._slide.handovers if h.baseline and h in known), None)
        handed = self._handed(first)
        if accept and named:
            for other in self.candidates:
                other.handover.passed_over = "" if other is shown[0] else other.digest
        elif accept:
            self._refuse_other_predictions(shown, handed)
        return self._compared(handed, handed, np.zeros(len(handed), bool), None)

    def _refuse_other_predictions(self, shown: list[_Candidate], handed: Annotations) -> None:
        """An accept is not guessed between files that show different predictions."""
        for other in shown[1:]:
            theirs = self._handed(other.handover)
            if len(differences(handed[handed.predicted], theirs[theirs.predicted])):
                cause = f"it shows other predictions on {self._slide.name} than {other.saved}"
                raise InputError(str(shown[0].saved), cause, "Choose one with `annotations`")

    def refuse_unread_work(self) -> None:
        """The predictions must not be accepted while their corrections lie beside the slide."""
        known = {each.saved.key for each in self.candidates}
        for saved in self._files.beside(self._slide):
            if saved.key in known or not (saved.tags() and self._files.holds(saved, self._slide)):
                continue
            if self._read(saved.handover("named", self._folder), saved).shows_work:
                cause = f"it has changes to the predictions of {self._slide.name}"
                fix = "Pass it as `annotations`, or the file that you mean to accept"
                raise InputError(saved.place, cause, fix)

    def _compared(
        self, objects: Annotations, handed: Annotations, later: np.ndarray, saved: Saved | None
    ) -> Corrections:
        within = as_geometry(self._slide.region) if self._slide.region else None
        return compare(
            objects,
            handed,
            self._predictions,
            later=later,
            within=within,
            source=str(saved or ""),
            has_layers=bool(saved and saved.place.suffix.lower() == ".xml"),
        )

    def _read(self, handover: Handover, saved: Saved) -> Corrections:
        info, handed = self._files.info_of(self._slide), self._handed(handover)
        objects = saved.read(info)
        objects = on_one_plane(objects[objects.has_area], saved.file)
        tag = handover.tag or result_tag(for_imagescope(self._predictions, info))
        return self._compared(objects, handed, saved.added_later(objects, handed, tag), saved)

    def _add(self, handover: Handover, saved: Saved, is_named: bool) -> None:
        digest, found = saved.digest(), None
        is_as_handed = digest == handover.digest or digest in self._slide.written.values()
        if not is_as_handed and (is_named or digest != handover.passed_over):
            if not self._still_holds(handover, saved):
                return self._miss(handover, "no longer holds them")
            found = self._read(handover, saved)
        work = found if found and found.shows_work else None
        self.candidates.append(_Candidate(handover, saved, digest, is_named, work))

    def _still_holds(self, handover: Handover, saved: Saved) -> bool:
        """An older copy in the file's place, such as its backup, is no deletion of everything."""
        if handover.way == "export" or (handover.way == "into" and not handover.tag):
            return True
        return self._files.holds(saved, self._slide, by_name=True)

    def _add_named(self, saved: Saved) -> None:
        """A file that is new to the record is a copy of the handover that it resembles most."""
        options = [saved.handover("named", self._folder)]
        for known in {
            each.baseline: each for each in self._slide.handovers if each.baseline
        }.values():
            options.insert(0, structs.replace(options[-1], baseline=known.baseline, tag=known.tag))
        handover, found = min(
            ((option, self._read(option, saved)) for option in options),
            key=lambda pair: sum(pair[1].counts.values()) - pair[1].counts["accepted"],
        )
        self._slide.handovers.append(handover)
        work = found if found.shows_work else None
        self.candidates.append(_Candidate(handover, saved, saved.digest(), True, work))

    def _miss(self, handover: Handover, state: str) -> None:
        review = self._slide.review
        held = "corrections to" if review and review.source == handover.place else "predictions of"
        what = "the entry" if handover.entry_id else "the file"
        cause = f"{what} that had the {held} {self._slide.name} {state}"
        fix = "Put it back, or pass `annotations` with where it is now"
        if handover.way == "export" and held == "predictions of":
            fix += ", or run segment again"
        place = resolved_path(handover.place, self._folder)
        self.missing.append((handover, InputError(place, cause, fix)))
