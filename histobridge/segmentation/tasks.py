"""What each slide of a `segment` command still needs, given what the results folder holds."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import InputError, OutputError
from histobridge.formats.table import SUFFIXES, read_annotations
from histobridge.masks.labels import Labels, RegionSource
from histobridge.results.exports import EXPORTS, missing_exports
from histobridge.results.folder import OBJECT_TABLE, REPORT_FOLDER
from histobridge.results.ledger import Ledger
from histobridge.results.record import RECORD, Handover, RunRecord, SlideResult, as_text
from histobridge.results.saved import Saved
from histobridge.slides.identity import fingerprint, unique_name
from histobridge.slides.info import SlideInfo, remembered_mpp
from histobridge.slides.names import name_key
from histobridge.slides.pairing import pair_files
from histobridge.slides.slide import slide_info
from histobridge.support.files import StrPath, check_output, digest, real_path, set_aside
from histobridge.support.records import resolved_path, stored_path
from histobridge.support.text import printable

_START_AGAIN = "Choose another `out`, or pass `force=True` to start again"
_SAME_MPP = 0.01


@dataclass
class Task:
    slide: SlideResult
    """A new record, or that of the finished slide."""
    info: SlideInfo
    region: shapely.Geometry | None
    exports: list[str]
    """Those that are still to be written."""
    is_new: bool
    replaces: list[SlideResult] = field(default_factory=list)
    """Its own earlier results, and those of another scan that was at its path."""
    targets: list[Path] = field(default_factory=list)
    """The existing work to which its objects are added."""
    suggest: int | None = None
    """How many boxes are still to be placed, instead of any that it has."""

    @property
    def needs_network(self) -> bool:
        return bool(self.suggest) or any(EXPORTS[name].needs_network for name in self.exports)


class Planner:
    """Call `identify` for every path, and then `task` for each that is no copy."""

    def __init__(
        self,
        ledger: Ledger,
        fresh: RunRecord,
        paths: list[Path],
        exports: set[str],
        roi: StrPath | Annotations | None,
        slide_mpp: float | None,
        force: bool,
    ) -> None:
        self.fresh, self.paths, self.slide_mpp = fresh, paths, slide_mpp
        self._ledger, self._exports, self._force = ledger, exports, force
        self._regions = RegionSource(roi, paths)
        self._roi = self._regions.class_name or _label(roi)
        results, self._folder = ledger.results, ledger.results.folder
        self._is_new_folder = not (self._folder / RECORD).exists()
        if self._is_new_folder:
            for name in (OBJECT_TABLE, REPORT_FOLDER):
                check_output(self._folder / name, force=force)
            if "qupath" in exports:
                check_output(ledger.project.path.parent, force=force)
        change = _difference(results.record, fresh)
        self.restarts, self._has_restarted = bool(change), False
        if results.finished and not force:
            if not change and self._roi not in {slide.roi for slide in results.finished}:
                change = "another `roi`"
            if change:
                raise OutputError(
                    self._folder, f"its results were made with {change}", _START_AGAIN
                )
        known = [slide for slide in results.record.slides if slide.fingerprint]
        self._by_path = {slide.path: slide for slide in known}
        self._by_fingerprint: dict[str, list[SlideResult]] = defaultdict(list)
        for slide in known:
            self._by_fingerprint[slide.fingerprint].append(slide)
        self._taken = {name_key(slide.name) for slide in known}
        self.fingerprints: dict[Path, str] = {}
        self._originals: dict[str, Path] = {}
        self.as_stored: list[SlideInfo] = []
        """With the pixel sizes that the files themselves state."""

    def place_of(self, path: Path) -> str:
        """As it is recorded, even if it has failed for its name."""
        return stored_path(
            Path(printable(str(path.absolute()))), Path(printable(str(self._folder)))
        )

    def identify(self, path: Path) -> None:
        place = stored_path(path, self._folder)
        self.fingerprints[path] = own = fingerprint(path)
        if own not in self._originals or self._is_at_home(place, own):
            self._originals[own] = path

    def original_of(self, path: Path) -> Path | None:
        """The other file of this command that stands for the same slide."""
        own = self.fingerprints[path]
        is_original = self._originals[own] == path or self._is_at_home(self.place_of(path), own)
        return None if is_original else self._originals[own]

    def _is_at_home(self, place: str, own: str) -> bool:
        return place in self._by_path and self._by_path[place].fingerprint == own

    def task(self, path: Path) -> Task:
        ledger, own, place = self._ledger, self.fingerprints[path], self.place_of(path)
        here = self._by_path.get(place)
        known = (
            here if self._is_at_home(place, own) else next(iter(self._by_fingerprint[own]), None)
        )
        is_new = not known or known.status != "done" or self._force or self.restarts
        info, drawn = slide_info(path), None
        self.as_stored.append(info)
        if not (self.slide_mpp or info.mpp) or self._regions.class_name:
            if isinstance(beside := self._beside.get(path), InputError):
                raise beside
            drawn = read_annotations(beside, slide=info) if beside else None
        given = self.slide_mpp
        if known and not self._force:
            given = given or remembered_mpp(known.mpp, known.mpp_source)
        size = info.calibration(given, file=drawn.mpp if drawn is not None else None)
        info = info.with_mpp(size.mpp)
        region = self._region(info, drawn)
        outline = None if region is None else as_text(region)
        # Another scan that was at this path has been replaced, unless it has only moved.
        old_scan = here if here and here.fingerprint not in self._originals else None
        replaces = [each for each in (known if is_new else None, old_scan) if each]
        if known and not is_new:
            # Which number stands for two axes that differ a little is no change.
            if not math.isclose(known.mpp or 0, size.mpp, rel_tol=0 if given else _SAME_MPP):
                cause = f"it was segmented at {known.mpp:g} µm per pixel"
                cause += f", but {size.source} gives {size.mpp:g}"
                raise OutputError(path, cause, _START_AGAIN)
            if known.region != outline:
                cause = "it was segmented with another region of interest"
                raise OutputError(path, cause, _START_AGAIN)
            ledger.move(known, path)
            if old_scan:
                ledger.retire(old_scan, is_redone=False)
            return self._checked(
                Task(known, info, region, missing_exports(ledger, known, self._exports), False)
            )
        name = replaces[0].name if replaces else unique_name(path, own, self._taken, self._folder)
        self._taken.add(name_key(name))
        slide = SlideResult(
            name=name,
            path=place,
            fingerprint=own,
            mpp=size.mpp,
            mpp_source=size.source,
            roi=self._roi,
            region=outline,
            handovers=[h for h in known.handovers if h.way == "into"] if known else [],
            studies=known.studies if known else [],
        )
        # A slide starts again everywhere, so that no viewer is left with its old outlines alone.
        wanted = self._exports.union(*(each.exports for each in replaces))
        targets = list(filter(None, (self._target(each, path) for each in slide.handovers)))
        exports = [each for each in EXPORTS if each in wanted]
        return self._checked(Task(slide, info, region, exports, True, replaces, targets))

    def _target(self, handover: Handover, slide: Path) -> Path | None:
        """Where it is now, also if it was renamed together with its slide."""
        if (place := resolved_path(handover.place, self._folder)).exists():
            return place
        beside = self._beside.get(slide)
        return beside if isinstance(beside, Path) and handover.tag in Saved(beside).tags() else None

    def make_room(self, task: Task) -> None:
        """Retire what a slide's new results replace."""
        if self._is_new_folder and "qupath" in task.exports:
            set_aside(self._ledger.project.path.parent)
        self._is_new_folder = False
        if self.restarts:
            self._ledger.restart(self.fresh, set(self._originals))
            self.restarts, self._has_restarted = False, True
        for old in () if self._has_restarted else task.replaces:
            self._ledger.retire(old, is_redone=old.fingerprint == task.slide.fingerprint)

    def check_unclaimed(self, task: Task, saved: Saved) -> None:
        """One file never serves two slides, also across commands."""
        owner = self._claimed.get(saved.key, task.slide)
        if owner.key not in [each.key for each in (task.slide, *task.replaces)]:
            cause = f"it has the predictions of {self._ledger.results.slide_path(owner)}"
            raise OutputError(saved.place, cause, f"Give `into` another file for {task.info.path}")

    @cached_property
    def _claimed(self) -> dict[tuple[Path, int | None], SlideResult]:
        return {
            each.key(self._folder): slide
            for slide in self._by_path.values()
            for each in slide.handovers
            if each.way == "into" and resolved_path(each.place, self._folder).exists()
        }

    @cached_property
    def _beside(self) -> dict[Path, Path | InputError]:
        return pair_files(self.paths, None, SUFFIXES)

    def _checked(self, task: Task) -> Task:
        """Refuse files that someone else has put where this slide's would go."""
        ours = {name for each in (task.slide, *task.replaces) for name in each.written}
        for suffix in filter(None, (EXPORTS[name].suffix for name in task.exports)):
            if (path := self._ledger.results.file(task.slide, suffix)).name not in ours:
                check_output(path, force=self._force)
        return task

    def _region(self, slide: SlideInfo, drawn: Annotations | None) -> shapely.Geometry | None:
        if (roi := self._regions.of(slide.path, slide)) is None:
            return None
        region = Labels.of(Annotations.of() if drawn is None else drawn, roi=roi).region
        if region is None:
            cause = f"no annotation file beside it has a region of the class '{roi}'"
            raise InputError(slide.path, cause, "Give `roi` a file, or a folder of files")
        return region


def _label(roi: StrPath | Annotations | None) -> str | None:
    if roi is None or isinstance(roi, Annotations):
        return None if roi is None else "regions from Python"
    path = Path(roi)
    return printable(
        f"{path.name} ({digest(path)[:12]})" if path.is_file() else real_path(path).name
    )


def _difference(stored: RunRecord, fresh: RunRecord) -> str | None:
    if stored.model.fingerprint != fresh.model.fingerprint:
        return "another model"
    names = fresh.settings.__struct_fields__
    changed = [n for n in names if getattr(stored.settings, n) != getattr(fresh.settings, n)]
    return f"another `{changed[0]}`" if changed else None
