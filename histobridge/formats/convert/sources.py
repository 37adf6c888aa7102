"""One set of annotations with its slide, and which slide a file or an entry is of."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats.convert.imagescope import StatedLayer, stated_layers
from histobridge.formats.frames import as_slide_info
from histobridge.formats.qupath.locations import path_text
from histobridge.formats.qupath.project import ProjectEntry, read_project
from histobridge.formats.table import as_annotations, format_of
from histobridge.slides.discovery import scenes_of
from histobridge.slides.info import SlideInfo
from histobridge.slides.kinds import UNREAD_SUFFIXES, has_suffix
from histobridge.slides.names import SlideNames, ambiguity, shared_folders
from histobridge.slides.pairing import slides_for
from histobridge.support.files import StrPath, real_path, split_series, stem_of, with_series

ENTRY_NUMBER = re.compile(r"\.entry-\d+$")
NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')


@dataclass(frozen=True, eq=False)
class Source:
    """One set of annotations: a file, a project's entry, objects, or else none but a slide."""

    slides: tuple[Path, ...]
    """The slides that its name fits. With more than one it cannot be converted."""
    file: Path | None = None
    entry: ProjectEntry | None = None
    objects: Annotations | None = None
    below: Path = Path()
    """The folders between the input and the file."""
    notes: tuple[str, ...] = ()
    """What is doubtful about its slide, as sentences."""

    def __str__(self) -> str:
        if self.entry:
            return f"{self.entry.name} (entry {self.entry.entry_id})"
        return str(self.file or next(iter(self.slides), "`source`"))

    @property
    def path(self) -> Path | None:
        """The file that holds the annotations."""
        return self.entry.data_file if self.entry else self.file

    @property
    def is_bare(self) -> bool:
        return not self.path and self.objects is None

    @cached_property
    def frame(self) -> str:
        with suppress(InputError, OSError):  # the error is reported when the file is read
            return format_of(self.file).frame if self.file else "QuPath" if self.entry else ""
        return ""

    @property
    def is_from_qupath(self) -> bool:
        return self.frame == "QuPath"

    @property
    def is_unread(self) -> bool:
        """Its slide is of a kind that we do not read. Files can be converted without that."""
        return len(self.slides) == 1 and has_suffix(self.slides[0], UNREAD_SUFFIXES)

    @cached_property
    def stated(self) -> list[StatedLayer]:
        with suppress(InputError, OSError):
            return stated_layers(self.file) if self.file and self.frame == "ImageScope" else []
        return []

    def slide_info(self) -> SlideInfo | None:
        if len(self.slides) > 1:
            raise ambiguity(self, self.slides)
        try:
            return as_slide_info(self.slides[0] if self.slides else None)
        except InputError:
            # QuPath reads formats that we do not. Those are not cropped, so need no slide.
            if self.entry and not self.entry.view.crops_to_bounds:
                return None
            raise

    def read(self, slide: SlideInfo | None, class_from: str) -> Annotations:
        if self.entry:
            return self.entry.read(slide, class_from=class_from)
        objects = Annotations.of() if self.objects is None else self.objects
        return as_annotations(self.file or objects, slide, class_from)


def project_sources(
    project: Path, slide: Path | None, slides: StrPath | None, path_map: Mapping[str, str] | None
) -> list[Source]:
    """Every entry, or those that show `slide`."""
    entries = read_project(project, slides=slides, path_map=path_map)
    if slide is None:
        return [Source((e.slide_path,) if e.slide_path else (), entry=e) for e in entries]
    file, series = split_series(slide)
    shown = {entry: split_series(shown_path(entry))[0] for entry in entries}
    fitting = SlideNames(set(shown.values())).fitting(file.absolute())
    if len(fitting) > 1:
        raise ambiguity(slide, fitting)
    scenes = {entry: entry.view.scene_in(file) for entry in entries if shown[entry] in fitting}
    chosen = [e for e, scene in scenes.items() if series is None or scene in scenes_of(slide)]
    if not chosen:
        raise InputError(project, f"no entry shows {slide}", "Leave out `slide` to convert all")
    return [Source((scenes[entry],), entry=replace(entry, slide_file=file)) for entry in chosen]


def shown_path(entry: ProjectEntry) -> Path:
    return entry.slide_path or Path(path_text(entry.uri) or NOT_IN_FILE_NAMES.sub("_", entry.name))


def file_sources(
    files: Mapping[Path, Path], folder: StrPath | None, elsewhere: Callable[[], Sequence[Path]]
) -> list[Source]:
    """Each file with its slide: beside it, under `folder`, or else among those `elsewhere`.

    `files` gives the folders between each file and its input.
    """
    names = {file: _named_as_slide(file) for file in files}
    fitting = slides_for(list(names.values()), folder)
    if lacking := [name for name, slides in fitting.items() if not slides]:
        others = SlideNames(elsewhere())
        fitting |= {name: others.owners(name) for name in lacking}
    sources = [Source(tuple(fitting[names[f]]), f, below=below) for f, below in files.items()]
    claims = defaultdict(list)
    for file, name in names.items():
        if len(fitting[name]) == 1:
            claims[real_path(fitting[name][0])].append(file)
    nearest_file = cache(lambda slide: max(claims[slide], key=partial(shared_folders, slide)))
    for place, source in enumerate(sources):
        if not source.file or len(source.slides) != 1:
            continue
        if source.slides[0].parent == source.file.parent:
            continue
        # Where each case has an HE.xml, one whose slide is missing must not take another's.
        (slide,) = source.slides
        nearest = nearest_file(real_path(slide))
        if shared_folders(slide, nearest) > (shared := shared_folders(slide, source.file)):
            note = f"Its name fits {slide}, but that is the slide of {nearest}."
            sources[place] = replace(source, slides=(), notes=(note,))
        elif not (shared or folder):
            note = "Took a slide of its name from another folder. Check that it is the right one."
            sources[place] = replace(source, notes=(note,))
    return sources


def _named_as_slide(file: Path) -> Path:
    stem = stem_of(file)
    return file.with_name(ENTRY_NUMBER.sub("", stem) + file.name[len(stem) :])


def of_series(source: Source, series: int) -> Source | None:
    """The source on that scene of its file, or None if it is of another scene."""
    if source.entry:
        if not source.slides:
            return source if (source.entry.view.series or 0) == series else None
        return source if in_series(source.slides, series) == [*source.slides] else None
    slides = tuple(in_series(source.slides, series))
    return replace(source, slides=slides) if slides or not source.slides else None


def in_series(slides: Sequence[Path], series: int) -> list[Path]:
    """That image of each of the files, without the slides that are other scenes."""
    own = (slide for slide in slides if split_series(slide)[1] in (None, series))
    return list(dict.fromkeys(scenes_of(with_series(slide, series))[0] for slide in own))
