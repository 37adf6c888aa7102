"""Segmenting slides into a results folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import shapely

from histobridge.annotations import Annotations
from histobridge.errors import FileError, InputError, OutputError, UsageError
from histobridge.models.folder import Model, load_model
from histobridge.objects.settings import Cleanup, CleanupRequest, as_request
from histobridge.results.exports import (
    EXPORTS,
    Output,
    list_dropped_entries,
    renew_boxes,
    write_exports,
)
from histobridge.results.folder import Results, open_results
from histobridge.results.into import Target, hand_over, hand_over_boxes, open_target
from histobridge.results.ledger import Ledger
from histobridge.results.record import (
    RECORD,
    ModelSummary,
    RunRecord,
    Settings,
    SlideResult,
)
from histobridge.results.reviewed import reviewed_areas
from histobridge.results.saved import SavedFiles
from histobridge.results.sclerosis import Scoring
from histobridge.results.tables import write_summaries
from histobridge.segmentation.slide import ModelError, Segmentation, Worker, close_model
from histobridge.segmentation.suggestions import Wanted
from histobridge.segmentation.tasks import Planner, Task
from histobridge.slides.discovery import find_slides
from histobridge.slides.identity import SlideLocator
from histobridge.slides.info import SlideInfo, check_given_mpp
from histobridge.slides.slide import with_given_mpp
from histobridge.support.files import StrPath, real_path, stem_of
from histobridge.support.in_use import check_free
from histobridge.support.locking import exclusive
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.text import as_names, printable

_UNFINISHED = ".unfinished"
_MOST_VERTICES_KEPT = 10**6
_LIMITS = {"tile": (32, 8192), "margin": (0, 1024), "sections": (1, 1000), "suggest": (0, 200)}

log = logging.getLogger(__name__)


@dataclass
class SegmentResult:
    results: Results
    segmented: list[SlideResult] = field(default_factory=list)
    skipped: list[SlideResult] = field(default_factory=list)
    """Finished by an earlier run, or copies of other slides."""
    failed: list[FileError] = field(default_factory=list)
    report: Path | None = None

    def __repr__(self) -> str:
        counts = f"{len(self.segmented)} segmented, {len(self.skipped)} skipped"
        return f"<SegmentResult {self.results.folder}: {counts}, {len(self.failed)} failed>"


def segment(
    slides: StrPath | Iterable[StrPath],
    model: StrPath | Model,
    out: StrPath,
    *,
    exports: Iterable[str] = (),
    into: StrPath | None = None,
    roi: StrPath | Annotations | None = None,
    series: int | None = None,
    slide_mpp: float | None = None,
    cleanup: CleanupRequest | Cleanup | str | None = None,
    keep_glass: bool = False,
    sections: int | None = None,
    suggest: int | None = None,
    tile: int | None = None,
    margin: int | None = None,
    path_map: Mapping[str, str] | None = None,
    report: bool = True,
    scoring: Scoring | None = None,
    device: str = "auto",
    float32: bool = False,
    scheduler: str | None = None,
    force: bool = False,
) -> SegmentResult:
    """Segment slides, or all under folders, into the results folder `out`.

    Each scene of a file is a slide, unless `series` picks one.
    `exports` are 'qupath', 'imagescope' and 'mask'. `into` is a project, an XML file or a folder
    of them that gets the objects too. `roi` is a class, regions, or a file or folder of them.
    `suggest` places that many boxes on each slide, where a review would teach most.
    A second call adds to `out` and skips what is finished, unless `force` is given. A slide that
    fails is listed in the result, unless every slide fails, which raises.
    """
    wanted = {"geojson", *(name.lower() for name in as_names(exports))}
    if unknown := wanted - set(EXPORTS):
        raise UsageError(f"`exports` takes {', '.join(EXPORTS)}, not '{min(unknown)}'.")
    slides, slide_mpp = with_given_mpp(slides, slide_mpp)
    check_given_mpp(slide_mpp)
    model = load_model(model)
    card, paths, out = model.card, find_slides(slides, series), Path(out)
    settings = Settings(
        cleanup=as_request(cleanup).groups(model.classes, card.cleanup),
        keep_glass=keep_glass or card.keep_glass,
        sections=sections,
        tile=tile,
        margin=margin,
        float32=(float32 and card.int8) or None,
    )
    for name, (low, high) in _LIMITS.items():
        value = suggest if name == "suggest" else getattr(settings, name)
        if value is not None and not low <= value <= high:
            raise UsageError(f"`{name}` takes a number from {low} to {high}, not {value}.")
    if out.is_file():
        raise OutputError(out, "this is a file", "Give `out` a folder")
    summary = ModelSummary(
        real_path(model.folder).name,
        model.fingerprint(),
        card.recipe.get("name", "custom"),
        card.mpp,
        card.classes,
        card.colors,
        card.validation,
    )
    fresh = Results(out, RunRecord(model=summary, settings=settings))
    portable = replace(model, folder=model.folder.absolute()) if scheduler else model
    worker = Worker(portable, summary.fingerprint, device, settings)
    with (
        exclusive(out),
        Ledger(open_results(out) if (out / RECORD).exists() else fresh, path_map) as ledger,
    ):
        planner = Planner(ledger, fresh.record, paths, wanted, roi, slide_mpp, force)
        # A mistyped class fails now, and not after segmenting.
        (fresh if planner.restarts else ledger.results).scoring_after(scoring)
        run = _Run(ledger, planner, path_map)
        run.all(worker, into, suggest, scheduler)
        run.result.report = write_summaries(
            ledger, scoring, SlideLocator() if report else None, run.latest
        )
    return run.result


class _Run:
    def __init__(
        self, ledger: Ledger, planner: Planner, path_map: Mapping[str, str] | None
    ) -> None:
        self.ledger, self.planner, self.path_map = ledger, planner, path_map
        self.result = SegmentResult(ledger.results)
        self.latest: dict[str, Annotations] = {}
        """The objects of the latest slides, which the tables need not read again."""
        self._vertices_kept = 0
        self._failures: dict[Path, FileError] = {}
        self._targets: dict[Path, Target] = {}
        self._infos: dict[str, SlideInfo] = {}

    @cached_property
    def _saved(self) -> SavedFiles:
        results = self.ledger.results
        return SavedFiles(results, None, self.path_map, lambda slide: self._infos[slide.name])

    def all(
        self, worker: Worker, into: StrPath | None, suggest: int | None, scheduler: str | None
    ) -> None:
        """If every slide fails, the last failure is raised."""
        tasks = self._prepared(into, suggest)
        calls = []
        for task in tasks:
            # A worker on another machine has another working directory.
            path = task.info.path.absolute() if scheduler else task.info.path
            if task.needs_network:
                work = path, task.info.mpp, task.region, "mask" in task.exports, self._tiles(task)
                calls.append((task.info.path, partial(worker.segment, *work, self._wanted(task))))
        try:
            with closing(each_slide(calls, scheduler)) as outcomes:
                for task in track(tasks, "Slides"):
                    with self._catching(task.info.path):
                        self._record(task, next(outcomes) if task.needs_network else None)
        except ModelError as carrier:
            raise carrier.args[0] from None
        finally:
            close_model()
            unfinished = self.ledger.results.folder / _UNFINISHED
            for empty in (*unfinished.glob("*"), unfinished):
                with suppress(OSError):
                    empty.rmdir()
        list_dropped_entries(self.ledger)
        self.result.failed = list(self._failures.values())
        places = {path: self.planner.place_of(path) for path in self.planner.paths}
        failures = [
            SlideResult(
                name=stem_of(Path(places[path])),
                path=places[path],
                status="failed",
                error=printable(str(error)),
            )
            for path, error in self._failures.items()
        ]
        self.ledger.set_failures(set(places.values()), failures)

    @contextmanager
    def _catching(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileError as error:
            self._failures[path] = error
            if len(self._failures) == len(self.planner.paths):
                raise
            log.error("%s", error)

    def _prepared(self, into: StrPath | None, suggest: int | None) -> list[Task]:
        """A target that cannot take a slide stops the command before any work."""
        planner, tasks = self.planner, []
        for path in track(planner.paths, "Opening the slides"):
            with self._catching(path):
                planner.identify(path)
        for path in list(planner.fingerprints):
            with self._catching(path):
                if not (original := planner.original_of(path)):
                    tasks.append(planner.task(path))
                else:
                    log.info("%s is a copy of %s.", path, original)
        by_fingerprint = {task.slide.fingerprint: task.slide for task in tasks}
        copies = (
            planner.fingerprints[path] for path in planner.fingerprints if planner.original_of(path)
        )
        self.result.skipped += [by_fingerprint[each] for each in copies if each in by_fingerprint]
        check_given_mpp(planner.slide_mpp, planner.as_stored)
        for task in tasks:
            task.suggest = None if suggest == task.slide.suggest else suggest
            task.targets = [Path(into)] if into else task.targets
            for place in task.targets:
                if place not in self._targets:
                    slides = [each.info.path for each in (tasks if into else [task])]
                    self._targets[place] = open_target(place, slides, self.path_map)
                self._targets[place].check(task.info)
                planner.check_unclaimed(task, self._targets[place].saved(task.info))
        self._check_free(tasks)
        if suggest and not all(map(_has_viewer, tasks)):
            log.warning("No viewer will show the suggested boxes without `exports` or `into`.")
        return tasks

    def _check_free(self, tasks: list[Task]) -> None:
        """A file in use stops the command now, and not after some slides."""
        replaced = [old for task in tasks for old in task.replaces]
        replaced += [task.slide for task in tasks if task.suggest is not None]
        self.ledger.check_free(self.ledger.results.finished if self.planner.restarts else replaced)
        check_free(
            self._targets[place].saved(task.info).file
            for task in tasks
            for place in task.targets
            if task.is_new
            or task.suggest
            or all(each.way != "into" for each in task.slide.handovers)
        )

    def _wanted(self, task: Task) -> Wanted | None:
        if not task.suggest:
            return None
        results, slide = self.ledger.results, task.slide
        self._infos[slide.name] = task.info
        files = [self._targets[place].saved(task.info) for place in task.targets]
        files += [] if task.is_new else self._saved.beside(slide)
        for handover in () if task.is_new else slide.handovers:
            with suppress(InputError):
                files += self._saved.find(slide, handover)
        return Wanted(task.suggest, reviewed_areas(results, slide, task.info, files))

    def _tiles(self, task: Task) -> Path:
        return self.ledger.results.folder.absolute() / _UNFINISHED / task.slide.fingerprint[:16]

    def _record(self, task: Task, found: Segmentation | FileError | None) -> None:
        slide = task.slide
        if isinstance(found, FileError):
            shutil.rmtree(self._tiles(task), ignore_errors=True)
            raise found
        if found and task.is_new:
            log.info("%s: %g µm per pixel, from %s", slide.name, slide.mpp, slide.mpp_source)
            counts = Counter(found.objects.classes)
            slide.counts = {name: counts[name] for name in self.planner.fresh.model.classes}
            slide.vertices = int(shapely.get_num_coordinates(found.objects.geometries).sum())
            slide.sections, slide.seconds = found.sections, found.seconds
            slide.flags, slide.warnings = found.flags, found.warnings
            self.planner.make_room(task)  # only now, so that a run that fails loses nothing
            self._vertices_kept += slide.vertices
            if self._vertices_kept > _MOST_VERTICES_KEPT:
                self.latest, self._vertices_kept = {}, slide.vertices
            self.latest[slide.name] = found.objects
        for warning in slide.warnings:
            log.warning("%s: %s", task.info.path, warning)
        if task.exports or task.targets or task.suggest is not None:
            self._hand_over(task, found)
        shutil.rmtree(self._tiles(task), ignore_errors=True)
        (self.result.segmented if task.is_new else self.result.skipped).append(slide)

    def _hand_over(self, task: Task, found: Segmentation | None) -> None:
        ledger, slide = self.ledger, task.slide
        # Another device may find slightly other outlines, which would pass for corrections.
        is_fresh = found and "geojson" in task.exports
        objects = found.objects if found and is_fresh else ledger.results.predictions(slide)
        output = Output(task.info, objects, found.mask if found else None)
        if task.suggest is not None:
            slide.suggestions = found.suggestions if found else []
            if len(slide.suggestions) < task.suggest:
                said = "%s: its unreviewed tissue has room for only %d of the %d suggested boxes."
                log.warning(said, slide.name, len(slide.suggestions), task.suggest)
            if not task.is_new:
                slide.suggest = -1  # so that after a kill, any number is placed again
                renew_boxes(ledger, slide, output)
            slide.suggest = task.suggest
        write_exports(ledger, slide, task.exports, output)
        ledger.finish(slide)
        for target in (self._targets[place] for place in task.targets):
            notes = hand_over(ledger, slide, task.info, output.for_review, target)
            for note in (*notes, *hand_over_boxes(ledger, slide, task.info, target)):
                log.info("%s: %s", slide.name, note)


def _has_viewer(task: Task) -> bool:
    viewers = {"qupath", "imagescope"}
    return bool(task.targets or viewers & {*task.exports, *task.slide.exports})
