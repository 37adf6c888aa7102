"""The sets of annotations in a file, a folder or a project, each paired with its slide."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.errors import InputError
from histobridge.formats.qupath import ProjectEntry, read_project
from histobridge.formats.qupath.locations import path_text
from histobridge.formats.reading import read_annotations
from histobridge.slides.discovery import ANNOTATION_SUFFIXES, name_key
from histobridge.slides.info import SlideInfo
from histobridge.support.files import files_in, require_file, stem_of

_QUPATH_SUFFIXES = (".geojson", ".json", ".qpdata")
_COPY_NUMBER = re.compile(r"\.entry-\d+$")
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')


@dataclass(frozen=True)
class Source:
    stem: str
    """A name for its output, which no other source of the same input has."""
    slide_path: Path | None
    file: Path | None = None
    entry: ProjectEntry | None = None

    def __str__(self) -> str:
        if self.entry:
            return f"{self.entry.name} (entry {self.entry.entry_id})"
        return str(self.file or self.slide_path)

    @property
    def is_from_qupath(self) -> bool:
        return not self.file or self.file.suffix.lower() in _QUPATH_SUFFIXES

    def read(self, slide: SlideInfo | None, class_from: str) -> Annotations:
        if self.entry:
            return self.entry.read(slide, class_from=class_from)
        if self.file:
            return read_annotations(self.file, slide=slide, class_from=class_from)
        return Annotations.of()


def project_sources(
    project: Path, slide: Path | None, slides: Path | None, path_map: Mapping[str, str] | None
) -> list[Source]:
    """Every entry, or those that show `slide`."""
    entries = read_project(project, slides=slides, path_map=path_map)
    names = [_file_name(entry) for entry in entries]
    numbers = [entry.entry_id for entry in entries]
    stems = _distinct([stem_of(Path(name)) for name in names], numbers)
    sources = [
        Source(stem, slide or entry.slide_path, entry=entry)
        for entry, name, stem in zip(entries, names, stems, strict=True)
        if not slide or name_key(name) == name_key(slide.name)
    ]
    if slide and len({source.entry.uri for source in sources if source.entry}) > 1:
        sources = [s for s in sources if s.entry and _is_same(s.entry.slide_path, slide)]
    if slide and not sources:
        raise InputError(project, f"no entry shows {slide}", "Leave out `slide` to convert all")
    return sources


def annotation_files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [require_file(source)]
    return [path for path in files_in(source, ANNOTATION_SUFFIXES) if not _is_other_json(path)]


def file_sources(files: Sequence[Path], slides: Iterable[Path]) -> list[Source]:
    """Pair each file with the first of `slides` that has its name."""
    by_name = defaultdict(list)
    for slide in slides:
        for name in {stem_of(slide), slide.stem, slide.name}:
            by_name[name_key(name)].append(slide)
    paired = [_first_slide(file, by_name[slide_key(file)]) for file in files]
    stems = [
        stem_of(slide) if slide and not _COPY_NUMBER.search(file.stem) else file.stem
        for file, slide in zip(files, paired, strict=True)
    ]
    stems = _distinct(stems, range(1, len(files) + 1))
    return list(map(Source, stems, paired, files))


def slide_key(file: Path) -> str:
    """The name, with or without its suffix, of the slide that an annotation file belongs to."""
    return name_key(_COPY_NUMBER.sub("", file.stem))


def _first_slide(file: Path, namesakes: list[Path]) -> Path | None:
    """Namesakes in different folders are different slides, and a guess could pick the wrong one."""
    beside = [slide for slide in namesakes if _is_same(slide.parent, file.parent)]
    if not beside and len({slide.parent for slide in namesakes}) > 1:
        folders = " and ".join(sorted({str(slide.parent) for slide in namesakes})[:2])
        raise InputError(file, f"{folders} both have a slide of this name", "Narrow `slides`")
    return next(iter(beside or namesakes), None)


def _is_same(path: Path | None, other: Path) -> bool:
    return path is not None and path.samefile(other)


def _file_name(entry: ProjectEntry) -> str:
    if entry.slide_path:
        return entry.slide_path.name
    name = (path_text(entry.uri) or "").rpartition("/")[2] or entry.name
    return _NOT_IN_FILE_NAMES.sub("_", name)


def _distinct(stems: list[str], numbers: Iterable[int]) -> list[str]:
    seen: Counter[str] = Counter()
    result = []
    for stem, number in zip(stems, numbers, strict=True):
        while seen[name_key(stem)]:
            stem = f"{stem}.entry-{number}"
        seen[name_key(stem)] += 1
        result.append(stem)
    return result


def _is_other_json(path: Path) -> bool:
    """Folders of annotations also hold settings and records."""
    if path.suffix.lower() != ".json":
        return False
    with path.open("rb") as file:
        start = file.read(65536).replace(b"\0", b"")
    return not any(word in start for word in (b'"coordinates"', b'"features"', b'"Feature'))
