"""Finding the files in which a slide's corrections may have been saved."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import read_annotations
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.qupath.project_writer import entries_showing
from histobridge.results.folder import PROJECT_FOLDER, Results, SlideOutcome
from histobridge.slides.discovery import annotation_file_for, name_key
from histobridge.slides.info import SlideInfo


@dataclass(frozen=True)
class Saved:
    path: Path
    """An annotation file or a project."""
    read: Callable[[], Annotations]


@dataclass
class SavedFiles:
    results: Results
    given: Path | None
    """A folder of annotation files, one file or a project, which goes before all others."""
    path_map: Mapping[str, str] | None
    _projects: dict[Path, list[ProjectEntry]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.given and not self.given.exists():
            raise InputError(self.given, "no such file or folder", "Check the path")

    def named(self, outcome: SlideOutcome, slide: SlideInfo) -> list[Saved]:
        """What `annotations` has for the slide, now or the last time that it had any."""
        if self.given and (place := self._place_in(self.given, outcome, slide)):
            return list(self._in(place, slide))
        if not (outcome.review and outcome.review.was_named):
            return []
        if not (place := self.results.resolved(outcome.review.source)).exists():
            cause = "the corrections were read from here, but it is gone"
            raise InputError(place, cause, "Pass `annotations` with where they are now")
        return list(self._in(place, slide))

    def exported(self, outcome: SlideOutcome, slide: SlideInfo) -> list[Saved]:
        """The slide's entry in the results' own project, and its XML there."""
        project = self.results.folder / PROJECT_FOLDER
        entries = list(self._in(project, slide))
        if outcome.in_project and project.exists() and not entries:
            cause = f"it no longer shows {slide.path}"
            raise InputError(project, cause, "Pass `path_map`, or `annotations`")
        return [*entries, *self._in(self.results.file(outcome, "imagescope"), slide)]

    def _place_in(self, given: Path, outcome: SlideOutcome, slide: SlideInfo) -> Path | None:
        slides = self.results.finished
        if project_file(given):
            return given
        if not given.is_dir():
            is_for_slide = len(slides) == 1 or name_key(given.stem) == name_key(outcome.name)
            return given if is_for_slide else None
        # Slides with one stem have different names here, and a file beside each of them.
        stems = [name_key(Path(each.path).stem) for each in slides]
        is_clear = stems.count(name_key(slide.path.stem)) == 1 or given.samefile(slide.path.parent)
        file = annotation_file_for(slide.path if is_clear else f"{outcome.name}.slide", given)
        return None if file and file.samefile(self.results.file(outcome)) else file

    def _in(self, place: Path, slide: SlideInfo) -> Iterator[Saved]:
        if project := project_file(place):
            if project not in self._projects:
                self._projects[project] = read_project(project, path_map=self.path_map)
            for entry in entries_showing(self._projects[project], slide):
                if entry.has_data:
                    yield Saved(project, partial(entry.read, slide))
        elif place.is_file():
            yield Saved(place, partial(read_annotations, place, slide=slide))
