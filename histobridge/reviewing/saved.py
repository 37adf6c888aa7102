"""Finding the files in which a slide's corrections may have been saved."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats import annotation_file_for, read_annotations
from histobridge.formats.companions import name_key
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.qupath.review_project import entries_showing
from histobridge.results import PROJECT_FOLDER, Results, SlideOutcome
from histobridge.slide_info import SlideInfo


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

    def candidates(self, outcome: SlideOutcome, slide: SlideInfo) -> list[Saved]:
        if self.given and (chosen := list(self._in_given(self.given, outcome, slide))):
            return chosen
        if outcome.review and outcome.review.was_named:
            return list(self._in(self.results.resolved(outcome.review.source), slide, True))
        places = self.results.folder / PROJECT_FOLDER, self.results.file(outcome, "imagescope")
        found = [list(self._in(place, slide)) for place in places]
        if outcome.in_project and places[0].exists() and not found[0]:
            cause = f"it no longer shows {slide.path}"
            raise InputError(places[0], cause, "Pass --path-map, or --annotations")
        return [*found[0], *found[1]]

    def _in_given(self, given: Path, outcome: SlideOutcome, slide: SlideInfo) -> Iterator[Saved]:
        if project_file(given):
            yield from self._in(given, slide)
            return
        # Slides with one stem have different names here, and a file beside each of them.
        namesakes = sum(
            name_key(Path(each.path).stem) == name_key(slide.path.stem)
            for each in self.results.finished
        )
        is_beside = given.is_dir() and given.samefile(slide.path.parent)
        named = slide.path if is_beside or namesakes == 1 else Path(f"{outcome.name}.slide")
        file = annotation_file_for(named, given if given.is_dir() else given.parent)
        if not given.is_dir() and (file or len(self.results.finished) == 1):
            is_for_slide = len(self.results.finished) == 1 or (file and file.stem == given.stem)
            file = given if is_for_slide else None
        if file and file.resolve() != self.results.file(outcome).resolve():
            yield from self._in(file, slide)

    def _in(self, place: Path, slide: SlideInfo, is_needed: bool = False) -> Iterator[Saved]:
        if is_needed and not place.exists():
            cause = "the corrections were read from here, but it is gone"
            raise InputError(place, cause, "Pass --annotations with where they are now")
        if project := project_file(place):
            if project not in self._projects:
                self._projects[project] = read_project(project, path_map=self.path_map)
            for entry in entries_showing(self._projects[project], slide):
                if entry.has_data:
                    yield Saved(project, partial(entry.read, slide))
        elif place.is_file():
            yield Saved(place, partial(read_annotations, place, slide=slide))
