"""Finding each slide's annotations and reading them, for any importer."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from histobridge.annotations import Annotations, Color
from histobridge.errors import FileError, InputError
from histobridge.formats import read_annotations
from histobridge.masks.labels import on_one_plane
from histobridge.slides.discovery import annotation_file_for, find_slides
from histobridge.slides.info import SlideInfo
from histobridge.slides.slide import open_slide, slide_info
from histobridge.study.manifest import Study, StudySlide
from histobridge.support.files import StrPath, stem_of
from histobridge.support.parallel import each_slide
from histobridge.support.progress import track
from histobridge.support.text import as_names

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class ImportOptions:
    """The keyword arguments of every importer. Each is the flag of the same name."""

    roi: StrPath | None = None
    ignore: Sequence[str] = ()
    renames: Mapping[str, str] = field(default_factory=dict)
    rank: Sequence[str] = ()
    sparse: bool = False
    slide_mpp: float | None = None
    mpp: float | None = None
    """That of the mask files. By default they have the slide's full resolution."""
    offset: tuple[float, float] = (0, 0)
    plane: str | None = None
    patients: StrPath | None = None
    patient_pattern: str | None = None
    scheduler: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        self.ignore, self.rank = as_names(self.ignore), as_names(self.rank)


@dataclass
class ImportResult:
    study: Study | None = None
    imported: list[StudySlide] = field(default_factory=list)
    skipped: list[tuple[Path, str]] = field(default_factory=list)
    failed: list[FileError] = field(default_factory=list)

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


@dataclass(frozen=True)
class Source:
    slide: Path
    origin: Path
    """The file that holds the annotations."""
    read: Callable[[SlideInfo], Annotations]
    project_mpp: float | None = None


@dataclass
class Loaded:
    origin: Path
    info: SlideInfo
    fingerprint: str
    annotations: Annotations
    project_mpp: float | None = None
    unnamed_layers: dict[str, Color] = field(default_factory=dict)


def annotation_reader(class_from: str) -> Callable[[Path, SlideInfo], Annotations]:
    return lambda path, slide: read_annotations(path, slide=slide, class_from=class_from)


def paired_sources(
    slides: StrPath | Iterable[StrPath],
    folder: StrPath | None,
    suffixes: tuple[str, ...],
    read: Callable[[Path, SlideInfo], Annotations],
    result: ImportResult,
) -> list[Source]:
    """Each slide with the file of the same stem, beside it or in `folder`."""
    if folder is not None and not Path(folder).is_dir():
        raise InputError(folder, "no such folder", "Give the folder that holds the annotations")
    pairs = {}
    for slide in (found := find_slides(slides)):
        with result.catching():
            pairs[slide] = annotation_file_for(slide, Path(folder) if folder else None, suffixes)
    if not any(pairs.values()) and not result.failed:
        slide_info(found[0])  # a wrong kind of file is the likelier cause
        cause = f"there is no {stem_of(found[0])}{suffixes[0]} in {folder or found[0].parent}"
        raise InputError(found[0], cause, "Name each slide's file after it, or pass its folder")
    sources, uses = [], Counter(pairs.values())
    for slide, origin in pairs.items():
        if origin is None:
            result.skip(slide, f"it has no {stem_of(slide)}{suffixes[0]}")
        elif folder and uses[origin] > 1:
            cause = f"{origin} fits several slides of this name"
            result.failed.append(
                InputError(slide, cause, "Keep each slide's annotations beside it")
            )
        else:
            sources.append(Source(slide, origin, partial(read, origin)))
    require_any(sources, found[0], result, "Check the folder")
    return sources


def load_sources(
    sources: Sequence[Source], options: ImportOptions, result: ImportResult
) -> list[Loaded]:
    """Read every slide's annotations, without predictions."""
    loaded = []
    tasks = [(each.slide, partial(_load, each, options.offset, options.plane)) for each in sources]
    outcomes = track(each_slide(tasks, options.scheduler), "Reading annotations", len(tasks))
    for outcome in outcomes:
        if isinstance(outcome, FileError):
            result.failed.append(outcome)
            continue
        each, predicted = outcome
        if predicted:
            log.warning("%s: skipped %d predicted object(s).", each.origin, predicted)
        if each.annotations.has_area.any():
            loaded.append(each)
        else:
            why = " ".join(("it has no annotation with an area.", *each.annotations.notes))
            result.skip(each.info.path, why.removesuffix("."))
    return loaded


def _load(source: Source, offset: tuple[float, float], plane: str | None) -> tuple[Loaded, int]:
    """With the number of predictions that were left out."""
    with open_slide(source.slide) as slide:
        found = source.read(slide.info).transformed(offset=offset)
        drawn = on_one_plane(found[~found.predicted], source.origin, plane)
        loaded = Loaded(source.origin, slide.info, slide.fingerprint(), drawn, source.project_mpp)
    return loaded, int(found.predicted.sum())


def require_any(found: Sequence[object], where: Path, result: ImportResult, fix: str) -> None:
    """Raise the last failure if nothing is left to import. The others are logged."""
    if not found:
        for error in result.failed[:-1]:
            log.error("%s", error)
        raise (
            result.failed[-1]
            if result.failed
            else InputError(where, "no slide has annotations", fix)
        )
