"""Searching the inputs for what there is to convert, and noting what is passed over."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from histobridge.errors import InputError, UsageError
from histobridge.formats.convert.audit import TABLE_NAME, AuditTable, made_files
from histobridge.formats.convert.sources import Source, file_sources, of_series, project_sources
from histobridge.formats.qupath.project import CLASSES_FILE, data_file, project_file
from histobridge.formats.table import SUFFIXES, WRITABLE, foreign_kind, other_kind
from histobridge.slides.archives import OWN_RECORDS, walk
from histobridge.slides.discovery import find_slides, scenes_of, slides_among
from histobridge.slides.kinds import has_suffix, is_dicom, is_slide
from histobridge.slides.pairing import slides_for
from histobridge.support.files import (
    StrPath,
    files_in,
    real_path,
    require_file,
    split_series,
    with_series,
)

_OWN_FOLDER = "it holds results, a study or a model, and was not searched"
_CLOSED_FOLDER = "it is a folder that cannot be read"
UNSEARCHED = (_OWN_FOLDER, _CLOSED_FOLDER)
_BACKUP = re.compile(r"\.backup(-\d+)?$")


@dataclass(frozen=True)
class Target:
    path: Path
    to: str | None
    """The format, if the user chose it."""
    project: Path | None
    """The project that it would be, unless it is to be files."""

    @property
    def is_file(self) -> bool:
        return self.path.suffix.lower() in WRITABLE and not self.path.is_dir()


@dataclass
class Inputs:
    target: Target
    slide: Path | None
    slide_folder: StrPath | None
    series: int | None
    path_map: Mapping[str, str] | None
    sources: list[Source] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    projects: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._files: dict[Path, Path] = {}
        self._given_slides: list[Path] = []
        self._seen: list[Path] = []
        self._reasons: dict[Path, str] = {}

    def search(self, paths: Iterable[Path]) -> None:
        for path in {real_path(path): path for path in paths}.values():
            if project := self._project_at(path):
                self.projects.append(project)
            elif is_slide(path) and not self.target.is_file:
                self._given_slides += find_slides(path, self.series)
            elif path.is_dir():
                self._search_folder(path)
            else:
                self._files[require_file(path)] = Path()
        self._add_files_beside(self._given_slides)
        self._leave_out_repeats()
        if self.slide and len(self._files) + len(self.projects) > 1:
            raise UsageError("`slide` is for one file. For a folder, use `slides`.")
        for project in self.projects:
            self.sources += project_sources(project, self.slide, self.slide_folder, self.path_map)
        if self.slide:
            self.sources += [Source((self.slide,), file) for file in self._files]
        elif self._files:
            self.sources += file_sources(self._files, self.slide_folder, lambda: self.slides)
        if self.series is not None:
            self._keep_series(self.series)

    @property
    def has_slides(self) -> bool:
        """True if slides may be among the inputs themselves."""
        return bool(self.folders or self._given_slides)

    @cached_property
    def slides(self) -> list[Path]:
        files = slides_among(filter(is_slide, self._seen))
        found = [scene for file in files for scene in scenes_of(with_series(file, self.series))]
        return list({real_path(slide): slide for slide in (*found, *self._given_slides)}.values())

    def bare_slides(self) -> list[Source]:
        """The slides among the inputs that no annotations are of."""
        taken = [slide for source in self.sources for slide in source.slides]
        bare = _others(self.slides, taken)
        # Annotations may be named after any file of a DICOM series.
        firsts = set(slides_among(slide for slide in (*taken, *bare) if is_dicom(slide)))
        return [Source((slide,)) for slide in bare if not is_dicom(slide) or slide in firsts]

    def passed_over(self, *, to_project: bool) -> dict[Path, str]:
        """Each file that is neither converted nor the slide of what is, with the reason."""
        slides = [split_series(slide)[0] for source in self.sources for slide in source.slides]
        used = [*slides, *(source.file for source in self.sources if source.file)]
        series_folders = {real_path(slide.parent) for slide in slides if is_dicom(slide)}
        reasons = dict(self._reasons)
        files = (split_series(path)[0] for path in (*self._seen, *self._given_slides))
        for path in _others((file for file in files if file not in reasons), used):
            if path.suffix.lower() == ".qpproj":
                reasons[path] = "it is a QuPath project, which is converted only if it is an input"
            elif not is_slide(path):
                reasons[path] = _other_kind(path)
            elif not (is_dicom(path) and real_path(path.parent) in series_folders):
                thumbnail = "it is a thumbnail, a mask or another form of a slide"
                reasons[path] = thumbnail if to_project else "it has no annotation file"
        return reasons

    def _project_at(self, path: Path) -> Path | None:
        """A folder of slides stays one when the project that they go into lies in it."""
        project, target = project_file(path), self.target
        if not (project and target.project and real_path(project) == real_path(target.project)):
            return project
        holds_inputs = path.is_dir() and (target.to or AuditTable(path).has_sources_here(project))
        return None if holds_inputs else project

    def _search_folder(self, folder: Path) -> None:
        self.folders.append(folder)
        seen = list(walk(folder))
        others = (p for p in seen if p.name != TABLE_NAME and not _BACKUP.search(p.name))
        self._seen += [path for path in others if not self._is_project_data(path)]
        self._reasons |= dict(_unsearched(folder, set(seen)))
        found = [path for path in seen if has_suffix(path, SUFFIXES) and not foreign_kind(path)]
        for file in (*found, *_beside_scans(seen)):
            if self._is_project_data(file):
                continue
            if self._is_output(file, folder):
                self._reasons[file] = "it lies in the output, in the output's format"
            else:
                self._files[file] = file.parent.relative_to(folder)
        made: dict[Path, Path] = {}
        for table in (path for path in seen if path.name == TABLE_NAME):
            made |= made_files(table)
        files = {real_path(file): file for file in self._files} if made else {}
        for output, source in made.items():
            if source in files and output in files:
                file = files[output]
                self._reasons[file] = "an earlier conversion made it from another input"
                del self._files[file]

    def _add_files_beside(self, slides: list[Path]) -> None:
        places = dict.fromkeys(slide.parent for slide in slides)
        files = [file for place in places for file in files_in(place, SUFFIXES)]
        given = set(slides)
        for file, fitting in slides_for(files).items():
            if given.intersection(fitting) and file.suffix.lower() != f".{self.target.to}":
                self._files.setdefault(file, Path())

    def _is_output(self, file: Path, folder: Path) -> bool:
        """Whether this command may have written it, perhaps in a run that was stopped."""
        target, suffix = real_path(self.target.path), file.suffix.lower()
        place = real_path(file.parent)
        if not (place / file.name).is_relative_to(target):
            return False
        if not target.is_relative_to(real_path(folder)):
            return False
        if self.target.to:
            return suffix == f".{self.target.to}" or self.target.is_file
        is_below = target != real_path(folder) and suffix in WRITABLE
        return is_below and not slides_for([file])[file]

    def _is_project_data(self, path: Path) -> bool:
        """A stopped run leaves the data without the project file that marks it as QuPath's."""
        project = self.target.project
        if not project or path.suffix not in (".qpdata", ".bin", ".json", project.suffix):
            return False
        real, home = real_path(path), real_path(project)
        is_data = real.parent.parent == data_file(home, 0).parents[1]
        is_data &= real.parent.name.isdecimal()
        return is_data or real in (home, home.parent / CLASSES_FILE)

    def _leave_out_repeats(self) -> None:
        """Inputs may overlap. Links to one file stay apart, since each names another slide."""
        firsts: dict[Path, Path] = {}
        for file in self._files:
            firsts.setdefault(real_path(file.parent) / file.name, file)
        self._files = {file: self._files[file] for file in firsts.values()}

    def _keep_series(self, series: int) -> None:
        chosen = {source: of_series(source, series) for source in self.sources}
        self.sources = list(filter(None, chosen.values()))
        for source in (source for source, kept in chosen.items() if not kept):
            self._reasons[source.path or source.slides[0]] = "it is of another series"
        if chosen and not self.sources:
            cause = f"it is not of series {series}"
            raise InputError(str(next(iter(chosen))), cause, "Leave out `series`")


def _others(paths: Iterable[Path], known: list[Path]) -> list[Path]:
    """Those that are not among `known`, under any spelling. Most are spelled alike."""
    spelled = set(known)
    rest = [path for path in paths if path not in spelled]
    real = set(map(real_path, known)) if rest else set()
    return [path for path in rest if real_path(path) not in real]


def _unsearched(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, str]]:
    """The folders that a search has left out though they may hold annotations, with the reason."""
    errors: list[OSError] = []
    for place, folders, files in os.walk(folder, onerror=errors.append):
        if any(name in files and Path(place, name) not in seen for name in OWN_RECORDS):
            yield Path(place), _OWN_FOLDER
            folders.clear()
        folders[:] = [n for n in folders if not n.startswith(".") and Path(place, n) not in seen]
    for error in errors:
        yield Path(error.filename), _CLOSED_FOLDER


def _beside_scans(seen: list[Path]) -> list[Path]:
    """Where a folder holds a project or results, a search lists its slides and not their files."""
    listed, unseen = set(seen), []
    for place in dict.fromkeys(path.parent for path in seen):
        files = [file for file in files_in(place, SUFFIXES) if file not in listed]
        has_predictions = place / "run.json" in files
        unseen += [file for file in files if not (has_predictions and file.suffix == ".geojson")]
    return [file for file, slides in slides_for(unseen).items() if slides]


def _other_kind(file: Path) -> str:
    kind = other_kind(file) if file.name.lower().endswith(SUFFIXES) else None
    return f"it is {kind or 'no slide or annotation file of a kind that is read'}"
