"""Converting annotation files, folders of them and QuPath projects into one another."""

import errno
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, rename_classes, unmatched_renames
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats.frames import as_slide_info, shifted
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.qupath.images import UNPLACED
from histobridge.formats.qupath.locations import path_text
from histobridge.formats.qupath.project import (
    PROJECT_NAME,
    ProjectEntry,
    project_file,
    read_project,
)
from histobridge.formats.qupath.project_writer import NewEntries
from histobridge.formats.storage import Output
from histobridge.formats.table import (
    SUFFIXES,
    WRITABLE,
    annotation_files,
    as_annotations,
    format_of,
    write_annotations,
    writer_for,
)
from histobridge.geometry import MAX_COORDINATE
from histobridge.slides.discovery import SlideNames, ambiguity, name_key, slides_for, slides_in
from histobridge.slides.info import SlideInfo, pixel_size
from histobridge.support.files import (
    StrPath,
    check_output,
    digest,
    real_path,
    require_file,
    stem_of,
)
from histobridge.support.progress import track
from histobridge.support.text import counted

_PROJECT = "qupath"
# The value of `to` for each suffix of a target.
_TARGETS = {suffix: each.suffixes[0][1:] for suffix, each in WRITABLE.items()}
_TARGETS[Path(PROJECT_NAME).suffix] = _PROJECT
_ENTRY_NUMBER = re.compile(r"\.entry-\d+$")
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.')

log = logging.getLogger(__name__)


@dataclass
class Conversion:
    """What `convert` did."""

    written: dict[Path, int] = field(default_factory=dict)
    """Each file or project, with its number of objects."""
    unchanged: set[Path] = field(default_factory=set)
    """Those of `written` that an earlier run had made already."""
    classes: Counter[str] = field(default_factory=Counter)
    failures: list[FileError] = field(default_factory=list)
    """Inputs that were passed over. With a single input, its failure is raised instead."""

    def __repr__(self) -> str:
        objects = counted(sum(self.written.values()), "object")
        files, failures = counted(len(self.written), "file"), counted(len(self.failures), "failure")
        return f"<Conversion: {objects} in {files}, {failures}>"


def convert(
    source: Annotations | StrPath,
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
    """Convert objects, a file, a folder or a project to .xml, .geojson, .qpproj or a folder.

    A folder is filled in the format `to`. By default, slides with XML become a QuPath project,
    QuPath's files become XML, and the rest becomes GeoJSON. Slides are looked for beside their
    annotations and under `slides`. `offset` is added to every position, in pixels. Without
    `force`, an existing output must be what would be written.
    """
    objects = source if isinstance(source, Annotations) else None
    source, target = Path("`source`" if isinstance(source, Annotations) else source), Path(target)
    check_class_source(class_from)
    if not all(abs(each) < MAX_COORDINATE for each in offset):
        raise UsageError(f"`offset` is two numbers of pixels, not {offset}.")
    to = _target_format(source, target, to)
    given = None if slide is None else require_file(slide)
    if project := project_file(source):
        sources = _project_sources(project, given, slides, path_map)
    elif objects is not None:
        if not (given or target.suffix.lower() in _TARGETS):
            raise UsageError("Objects have no name. Give `target` a file's name, or pass `slide`.")
        sources = [_Source((given,) if given else (), objects=objects)]
    else:
        sources = _file_sources(source, target, to, given, slides)
    if source.is_dir() and not project and to in (None, _PROJECT):
        paired = [each for each in sources if each.slides]
        if paired and (to or not all(each.is_from_qupath for each in paired)):
            to, taken = _PROJECT, {path for each in paired for path in each.slides}
            sources += [_Source((path,)) for path in slides_in(source) if path not in taken]
    converter = _Converter(sources, renames or {}, class_from, offset, force)
    if to == _PROJECT:
        made = target if target.suffix.lower() in _TARGETS else target / PROJECT_NAME
        check_output(made, force=True, inputs=filter(None, [project]))
        converter.to_project(made, path_map)
    else:
        converter.to_files(_outputs(source, sources, target, to))
    for name in converter.unused_renames if converter.result.written else ():
        log.warning("No class or layer is called '%s', which `renames` names.", name)
    return converter.result


@dataclass(frozen=True)
class _Source:
    """One set of annotations: a file, a project's entry, or else the objects given, if any."""

    slides: tuple[Path, ...]
    """The slides that its name fits. With more than one it cannot be converted."""
    file: Path | None = None
    entry: ProjectEntry | None = None
    objects: Annotations = field(default_factory=Annotations.of)

    def __str__(self) -> str:
        if self.entry:
            return f"{self.entry.name} (entry {self.entry.entry_id})"
        return str(self.file or next(iter(self.slides), "`source`"))

    @property
    def is_from_qupath(self) -> bool:
        try:
            return format_of(self.file).frame == "QuPath" if self.file else bool(self.entry)
        except InputError:
            return False  # the error is reported when the file is read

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
        return as_annotations(self.file or self.objects, slide, class_from)


@dataclass
class _Converter:
    sources: list[_Source]
    renames: Mapping[str, str]
    class_from: str
    offset: tuple[float, float]
    force: bool

    def __post_init__(self) -> None:
        self.unused_renames = list(self.renames)
        self.result = Conversion()

    def to_files(self, outputs: Mapping[_Source, Path]) -> None:
        inputs = {real_path(source.file) for source in outputs if source.file}
        existing = {path for path in outputs.values() if os.path.exists(path)}  # noqa: PTH110 (never raises on odd names)
        for path in existing:
            check_output(
                path, force=self.force or path.is_file(), inputs=inputs & {real_path(path)}
            )
        # Existing files go first, so that nothing has been written when one of them is refused.
        order = sorted(outputs, key=lambda source: outputs[source] not in existing)
        for source in track(order, "Converting"):
            path = outputs[source]
            self._attempt(source, path, partial(self._write_file, path, path in existing))

    def _write_file(
        self,
        path: Path,
        exists: bool,
        source: _Source,
        slide: SlideInfo | None,
        objects: Annotations,
    ) -> list[str]:
        if UNPLACED in objects.notes and WRITABLE[path.suffix.lower()].frame != "QuPath":
            cause = "only the slide tells where these objects lie, and it was not found"
            raise InputError(str(source), cause, "Pass `slides` with its folder")
        origin = stated_origin(source.file) if source.is_from_qupath else (0, 0)
        if self.force or not exists:
            return write_annotations(objects, path, slide=slide, origin=origin)
        with path.open("rb") as file:
            pieces = writer_for(path)([objects], output := Output(slide, origin))
            if any(file.read(len(piece)) != piece for piece in pieces) or file.read(1):
                check_output(path, force=False)
        self.result.unchanged.add(path)
        return output.losses

    def to_project(self, project: Path, path_map: Mapping[str, str] | None) -> None:
        if self.force or not project.exists():
            return self._write_project(project, project, path_map)
        with TemporaryDirectory() as folder:
            self._write_project(trial := Path(folder, PROJECT_NAME), project, path_map)
            if not trial.exists() or _contents(trial) != _contents(project):
                check_output(project, force=False)
        self.result.unchanged.add(project)

    def _write_project(self, path: Path, name: Path, path_map: Mapping[str, str] | None) -> None:
        with NewEntries(path, path_map) as entries:
            for source in track(self.sources, "Converting"):
                self._attempt(source, name, partial(_add_entry, entries))
            if self.result.written:
                entries.commit()

    def _attempt(
        self,
        source: _Source,
        output: Path,
        write: Callable[[_Source, SlideInfo | None, Annotations], list[str]],
    ) -> None:
        try:
            slide, annotations = self._read(source)
            losses = write(source, slide, annotations)
        except (InputError, OSError) as error:
            failure = _failure(error, source)
            if len(self.sources) == 1:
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

    def _read(self, source: _Source) -> tuple[SlideInfo | None, Annotations]:
        slide = source.slide_info()
        annotations = source.read(slide, self.class_from)
        self.unused_renames = unmatched_renames(annotations, self.unused_renames)
        if slide:
            # Users correct the pixel size in QuPath, whereas XML only repeats the slide's.
            corrected = annotations.mpp if source.is_from_qupath else None
            size = pixel_size(project=corrected, image=slide.mpp, file=annotations.mpp)
            slide = replace(slide, mpp=size.mpp if size else None)
        return slide, shifted(rename_classes(annotations, self.renames), self.offset)


def _add_entry(
    entries: NewEntries, source: _Source, slide: SlideInfo | None, annotations: Annotations
) -> list[str]:
    if slide is None:
        cause = "a project needs the slide, and none with this name was found"
        raise InputError(str(source), cause, "Pass `slide`, or `slides` with its folder")
    name, metadata = (source.entry.name, source.entry.metadata) if source.entry else ("", None)
    return entries.add(slide, annotations, name=name, metadata=metadata)


def _contents(project: Path) -> list[object]:
    return [
        (each.name, each.view, each.metadata, each.data_file.exists() and digest(each.data_file))
        for each in read_project(project)
    ]


def _failure(error: InputError | OSError, source: _Source) -> InputError:
    """The error to report for this source. A full disk is raised instead, to stop the command."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error
        fix = "Check its name and its permissions"
        return InputError(error.filename or str(source), error.strerror or str(error), fix)
    if source.entry and error.path != str(source):
        return InputError(f"{source}: {error.path}", error.cause, error.fix)
    return error


def _target_format(source: Path, target: Path, to: str | None) -> str | None:
    if to not in (None, *_TARGETS.values()):
        raise UsageError(f"`to` takes {', '.join(dict.fromkeys(_TARGETS.values()))}, not '{to}'.")
    suffix = "" if target.is_dir() else target.suffix.lower()
    if suffix in _TARGETS and to not in (None, _TARGETS[suffix]):
        raise UsageError(f'`to="{to}"` contradicts the name {target.name}.')
    one_file = not source.is_dir() and not project_file(source)
    if suffix not in _TARGETS and (target.is_file() or suffix in SUFFIXES or (suffix and one_file)):
        raise UsageError(f"{target}: give a folder, or a name ending in {', '.join(_TARGETS)}.")
    return _TARGETS.get(suffix, to)


def _project_sources(
    project: Path, slide: Path | None, slides: StrPath | None, path_map: Mapping[str, str] | None
) -> list[_Source]:
    """Every entry, or those that show `slide`."""
    entries = read_project(project, slides=slides, path_map=path_map)
    if slide is None:
        return [_Source((e.slide_path,) if e.slide_path else (), entry=e) for e in entries]
    fitting = SlideNames(map(_shown_path, entries)).fitting(slide.absolute())
    if not fitting:
        raise InputError(project, f"no entry shows {slide}", "Leave out `slide` to convert all")
    if len(fitting) > 1:
        raise ambiguity(slide, fitting)
    return [_Source((slide,), entry=entry) for entry in entries if _shown_path(entry) in fitting]


def _shown_path(entry: ProjectEntry) -> Path:
    return entry.slide_path or Path(path_text(entry.uri) or _NOT_IN_FILE_NAMES.sub("_", entry.name))


def _file_sources(
    source: Path, target: Path, to: str | None, slide: Path | None, slides: StrPath | None
) -> list[_Source]:
    files = annotation_files(source) if source.is_dir() else [require_file(source)]
    if target.is_dir() and target.samefile(source):
        files = [file for file in files if file.suffix.lower() != f".{to}"]
    if not files:
        fix = "Give the folder that holds the XML, GeoJSON or .qpproj files themselves"
        raise InputError(source, "there are no annotation files in this folder", fix)
    if slide and len(files) > 1:
        raise UsageError("`slide` is for one file. For a folder, use `slides`.")
    if slide:
        return [_Source((slide,), files[0])]
    names = [file.with_name(_ENTRY_NUMBER.sub("", file.stem) + file.suffix) for file in files]
    fitting = slides_for(names, slides)
    return [_Source(tuple(fitting[name]), file) for name, file in zip(names, files, strict=True)]


def _outputs(
    source: Path, sources: list[_Source], target: Path, to: str | None
) -> dict[_Source, Path]:
    """The file for each source that has something to convert."""
    saved = [each for each in sources if not each.entry or each.entry.has_data]
    if not saved:
        raise InputError(source, "no image of this project has saved data", "Save it in QuPath")
    if len(saved) < len(sources):
        log.info("Images with no saved data, and so no file: %d", len(sources) - len(saved))
    if target.suffix.lower() in WRITABLE and not target.is_dir():
        if len(saved) > 1:
            raise UsageError(
                f"{source} has annotations of {len(saved)} images, and {target.name} holds one. "
                "Give a folder as the output, with `to`."
            )
        return {saved[0]: target}
    stems = dict(zip(sources, _stems(sources), strict=True))
    return {
        each: target / f"{stems[each]}.{to or ('xml' if each.is_from_qupath else 'geojson')}"
        for each in saved
    }


def _stems(sources: list[_Source]) -> Iterable[str]:
    """A different name for each output. None could be paired with another source's slide."""
    slides = {s: [_shown_path(s.entry)] if s.entry else s.slides for s in sources}
    names, taken = SlideNames(path for each in slides.values() for path in each), set()
    for place, (source, fitting) in enumerate(slides.items(), 1):
        entry_number = f".entry-{source.entry.entry_id if source.entry else place}"
        if source.file and (len(fitting) != 1 or _ENTRY_NUMBER.search(source.file.stem)):
            stem = source.file.stem
        else:
            spellings = (stem_of(fitting[0]), fitting[0].name)
            own = [name for name in spellings if len(names.fitting(name)) == 1]
            stem = _NOT_IN_FILE_NAMES.sub("_", own[0] if own else spellings[0] + entry_number)
        while name_key(stem) in taken:
            stem += entry_number
        taken.add(name_key(stem))
        yield stem
