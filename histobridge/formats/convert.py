"""Converting annotation files, folders of them and QuPath projects into one another."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source, rename_classes, unmatched_renames
from histobridge.errors import FileError, InputError, UsageError
from histobridge.formats import ANNOTATION_SUFFIXES, WRITABLE_SUFFIXES, stated_origin
from histobridge.formats import write_annotations as write_file
from histobridge.formats.qupath import project_file
from histobridge.formats.qupath.images import UNPLACED
from histobridge.formats.qupath.project import PROJECT_NAME
from histobridge.formats.sources import (
    Source,
    annotation_files,
    file_sources,
    project_sources,
    slide_key,
)
from histobridge.slides.discovery import name_key
from histobridge.slides.info import SlideInfo
from histobridge.support.files import StrPath, check_output, require_file, stem_of
from histobridge.support.progress import track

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
