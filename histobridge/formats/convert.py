"""Converting annotation files, folders of them and QuPath projects into one another."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, rename_classes, unmatched_renames
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.qupath import ProjectEntry, project_file, read_project
from histobridge.formats.qupath.images import UNPLACED
from histobridge.formats.qupath.locations import path_text
from histobridge.formats.qupath.project import PROJECT_NAME
from histobridge.formats.table import WRITABLE_SUFFIXES, read_annotations
from histobridge.formats.table import write_annotations as write_file
from histobridge.slides.discovery import ANNOTATION_SUFFIXES, name_key
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, check_output, files_in, require_file, stem_of
from histobridge.support.progress import track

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


if TYPE_CHECKING:
    from histobridge.formats.qupath.project_writer import NewEntries

TARGET_FORMATS = ("xml", "geojson", "qupath")

log = logging.getLogger(__name__)


@dataclass
class Conversion:
    """What `convert` did."""

    written: dict[Path, int] = field(default_factory=dict)
    """Each file or project, with its number of objects."""
    classes: Counter[str] = field(default_factory=Counter)
    failures: list[FileError] = field(default_factory=list)
    """Inputs that were passed over. With a single input, its failure is raised instead."""


def convert(
    source: StrPath,
    target: StrPath,
    *,
    to: str | None = None,
    slide: StrPath | None = None,
    slides: StrPath | None = None,
    renames: Mapping[str, str] | None = None,
    class_from: str = "auto",
    offset: tuple[float, float] = (0, 0),
    path_map: Mapping[str, str] | None = None,
    force: bool = False,
) -> Conversion:
    """Convert a file, a folder or a project to a file (.xml, .geojson), a .qpproj or a folder.

    A folder is filled in the format `to`. By default, slides with XML become a QuPath project,
    QuPath's files become XML, and the rest becomes GeoJSON. Slides are looked for beside their
    annotations and under `slides`. `offset` is added to every position, in pixels.
    """
    source, target = Path(source), Path(target)
    check_class_source(class_from)
    to = _target_format(source, target, to)
    sources = _sources(source, target, to, slide, slides, path_map)
    if (
        to is None
        and source.is_dir()
        and any(s.slide_path and not s.is_from_qupath for s in sources)
    ):
        to = "qupath"
    job = _Job(renames or {}, class_from, offset, alone=len(sources) == 1)
    if to == "qupath":
        project = target if target.suffix.lower() == ".qpproj" else target / PROJECT_NAME
        check_output(project, force=force, inputs=filter(None, [project_file(source)]))
        job.to_project(sources, project, path_map)
    else:
        outputs = _outputs(source, sources, target, to)
        inputs = [each.file for each in outputs if each.file]
        for output in outputs.values():
            check_output(output, force=force, inputs=inputs if output.exists() else ())
        job.to_files(outputs)
    for name in job.unused_renames if job.result.written else ():
        log.warning("`renames` %s matches no class or layer.", name)
    return job.result


class _Job:
    def __init__(
        self, renames: Mapping[str, str], class_from: str, offset: tuple[float, float], alone: bool
    ) -> None:
        self.renames, self.class_from, self.offset, self.alone = renames, class_from, offset, alone
        self.unused_renames = list(renames)
        self.result = Conversion()

    def to_files(self, outputs: Mapping[Source, Path]) -> None:
        for source, output in track(outputs.items(), "Converting"):
            self._attempt(source, output, partial(_write_file, source, output))

    def to_project(
        self, sources: list[Source], project: Path, path_map: Mapping[str, str] | None
    ) -> None:
        from histobridge.formats.qupath.project_writer import NewEntries

        with NewEntries(project, path_map) as entries:
            for source in track(sources, "Converting"):
                self._attempt(source, project, partial(_write_entry, source, entries))
            if entries.images:
                entries.commit(replace=True)

    def _attempt(
        self,
        source: Source,
        output: Path,
        write: Callable[[SlideInfo | None, Annotations], list[str]],
    ) -> None:
        try:
            slide, annotations = self._read(source)
            losses = write(slide, annotations)
        except (InputError, PermissionError) as error:
            failure = _named(error, source)
            if self.alone:
                raise failure from None
            log.error("%s", failure)
            self.result.failures.append(failure)
            return
        for note in (*annotations.notes, *losses):
            log.warning("%s: %s", source, note)
        if slide and not slide.mpp:
            log.warning(
                "%s: its pixel size is unknown, so viewers will measure in pixels.", slide.path
            )
        self.result.classes.update(annotations.classes)
        self.result.written[output] = self.result.written.get(output, 0) + len(annotations)

    def _read(self, source: Source) -> tuple[SlideInfo | None, Annotations]:
        slide = _slide_info(source)
        annotations = source.read(slide, self.class_from)
        self.unused_renames = unmatched_renames(annotations, self.unused_renames)
        if slide:
            # Users correct the pixel size in QuPath, whereas XML only repeats the slide's.
            stated = annotations.mpp
            mpp = (stated or slide.mpp) if source.is_from_qupath else (slide.mpp or stated)
            slide = replace(slide, mpp=mpp)
        return slide, rename_classes(annotations, self.renames).transformed(offset=self.offset)


def _write_file(
    source: Source, output: Path, slide: SlideInfo | None, annotations: Annotations
) -> list[str]:
    if UNPLACED in annotations.notes and output.suffix.lower() == ".xml":
        cause = "only the slide tells where these objects lie, and it was not found"
        raise InputError(str(source), cause, "Pass `slides` with its folder")
    origin = stated_origin(source.file) if source.is_from_qupath else (0, 0)
    return write_file(annotations, output, slide=slide, backup=True, origin=origin)


def _write_entry(
    source: Source, entries: "NewEntries", slide: SlideInfo | None, annotations: Annotations
) -> list[str]:
    if slide is None:
        cause = "a project needs the slide, and none with this name was found"
        raise InputError(str(source), cause, "Pass `slide`, or `slides` with its folder")
    name, metadata = (source.entry.name, source.entry.metadata) if source.entry else ("", None)
    return entries.add(slide, annotations, name=name, metadata=metadata)


def _named(error: InputError | PermissionError, source: Source) -> InputError:
    if isinstance(error, PermissionError):
        return InputError(error.filename, "access was denied", "Check its permissions")
    if source.entry and error.path != str(source):
        return InputError(f"{source}: {error.path}", error.cause, error.fix)
    return error


def _slide_info(source: Source) -> SlideInfo | None:
    if source.slide_path is None:
        return None
    from histobridge.slides.slide import slide_info

    try:
        return slide_info(source.slide_path)
    except InputError:
        # QuPath reads formats that we do not. Those have no bounds to allow for.
        view = source.entry.view if source.entry else None
        if view and not view.crops_to_bounds:
            return None
        raise


def _target_format(source: Path, target: Path, to: str | None) -> str | None:
    if to is not None and to not in TARGET_FORMATS:
        raise UsageError(f"`to` takes {', '.join(TARGET_FORMATS)}, not '{to}'.")
    suffix = "" if target.is_dir() else target.suffix.lower()
    named = {".xml": "xml", ".geojson": "geojson", ".json": "geojson", ".qpproj": "qupath"}
    if suffix in named and to not in (None, named[suffix]):
        raise UsageError(f"`to` {to} contradicts the name {target.name}.")
    one_file = not source.is_dir() and not project_file(source)
    if suffix not in named and (
        target.is_file() or suffix in ANNOTATION_SUFFIXES or (suffix and one_file)
    ):
        raise UsageError(f"{target}: give a folder, or a name ending in .xml, .geojson or .qpproj.")
    return named.get(suffix, to)


def _sources(
    source: Path,
    target: Path,
    to: str | None,
    slide: StrPath | None,
    slides: StrPath | None,
    path_map: Mapping[str, str] | None,
) -> list[Source]:
    slide = None if slide is None else require_file(slide)
    slides = None if slides is None else Path(slides)
    if slides and not slides.is_dir():
        raise InputError(slides, "no such folder", "Give `slides` the folder of the slides")
    if project := project_file(source):
        return project_sources(project, slide, slides, path_map)
    files = annotation_files(source)
    if target.is_dir() and target.samefile(source):
        files = [file for file in files if file.suffix.lower() != f".{to}"]
    if not files:
        fix = "Give the folder that holds the XML, GeoJSON or .qpproj files themselves"
        raise InputError(source, "there are no annotation files in this folder", fix)
    if slide and len(files) > 1:
        raise UsageError("`slide` is for one file. For a folder, use `slides`.")
    if slide:
        return [Source(files[0].stem, slide, files[0])]
    nearby = [*files[0].parent.iterdir(), *(slides.rglob("*") if slides else ())]
    wanted = set(map(slide_key, files))
    named = [p for p in nearby if wanted & {name_key(n) for n in (stem_of(p), p.stem, p.name)}]
    sources = file_sources(files, _slides_among(named))
    if source.is_dir() and to in (None, "qupath") and any(each.slide_path for each in sources):
        bare = _slides_among(sorted(set(source.iterdir()) - set(named)))
        sources += [Source(stem_of(path), path) for path in bare]
    return sources


def _slides_among(paths: list[Path]) -> list[Path]:
    """Vendors' formats come first, since a picture with a slide's name is its thumbnail."""
    others = [path for path in paths if path.suffix.lower() not in ANNOTATION_SUFFIXES]
    if not others:
        return []  # without the wait for the slide readers to load
    from histobridge.slides.discovery import PICTURE_SUFFIXES, SLIDE_SUFFIXES

    rank = {suffix: int(suffix in PICTURE_SUFFIXES) for suffix in SLIDE_SUFFIXES}
    found = [
        path
        for path in others
        if path.suffix.lower() in rank
        and path.is_file()
        and not (path.name.startswith(".") or path.name.endswith(".mask.ome.tif"))
    ]
    return sorted(found, key=lambda path: (rank[path.suffix.lower()], path))


def _outputs(
    source: Path, sources: list[Source], target: Path, to: str | None
) -> dict[Source, Path]:
    """The file for each source that has something to convert."""
    saved = [each for each in sources if each.file or (each.entry and each.entry.has_data)]
    if not saved:
        raise InputError(source, "no image of this project has saved data", "Save it in QuPath")
    if unsaved := sum(bool(each.entry) for each in sources) - sum(bool(e.entry) for e in saved):
        log.info("Images with no saved data, and so no file: %d", unsaved)
    if target.suffix.lower() in WRITABLE_SUFFIXES and not target.is_dir():
        if len(saved) > 1:
            raise UsageError(
                f"{source} has annotations of {len(saved)} images, and {target.name} holds one. "
                "Give a folder as the output, with `to`."
            )
        return {saved[0]: target}
    return {
        each: target / f"{each.stem}.{to or ('xml' if each.is_from_qupath else 'geojson')}"
        for each in saved
    }
