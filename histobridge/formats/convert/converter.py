"""Converting each source in turn, so that one that fails does not stop the others."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.classes import rename_classes, unmatched_renames
from histobridge.errors import FileError, InputError, with_flags
from histobridge.formats.class_table import ClassTable, unnamed_layers
from histobridge.formats.convert import audit
from histobridge.formats.convert.audit import ConversionRow
from histobridge.formats.convert.entries import AlreadyThere, Entries
from histobridge.formats.convert.layers import has_layers, row_path
from histobridge.formats.convert.sources import Source
from histobridge.formats.frames import flipped, shifted
from histobridge.formats.geojson.reading import stated_origin
from histobridge.formats.qupath.images import UNPLACED
from histobridge.formats.storage import Output
from histobridge.formats.table import WRITABLE, write_annotations, writer_for
from histobridge.slides.info import SlideInfo, pixel_size
from histobridge.support.files import check_output, explained, real_path
from histobridge.support.progress import track
from histobridge.support.text import counted

log = logging.getLogger(__name__)


@dataclass
class Conversion:
    """What `convert` did."""

    written: dict[Path, int] = field(default_factory=dict)
    """Each file or project, with the number of objects that the inputs gave it."""
    unchanged: set[Path] = field(default_factory=set)
    """Those of `written` that an earlier run had made already."""
    classes: Counter[str] = field(default_factory=Counter)
    failures: list[FileError] = field(default_factory=list)
    """Inputs that could not be converted. With a single input, its failure is raised instead."""
    rows: list[ConversionRow] = field(default_factory=list)
    """One for each annotation file, entry, slide or other file of the inputs."""
    table: Path | None = None
    """The CSV file with these rows and those of earlier runs, if there is one."""
    new_entries: list[int] = field(default_factory=list)
    """The ids of a project's entries that this run made or filled."""

    def __repr__(self) -> str:
        objects = counted(sum(self.written.values()), "object")
        files, failures = counted(len(self.written), "file"), counted(len(self.failures), "failure")
        return f"<Conversion: {objects} in {files}, {failures}>"


@dataclass(frozen=True)
class _Written:
    losses: list[str]
    checksum: str
    entry: int | None = None


_Write = Callable[[Source, SlideInfo | None, Annotations], _Written]


@dataclass
class Converter:
    renames: Mapping[str, str]
    classes: ClassTable | None
    class_from: str
    offset: tuple[float, float]
    flip_y: bool
    force: bool
    is_single: bool
    """There is one source, whose failure is the command's."""

    def __post_init__(self) -> None:
        self.unused_renames = list(self.renames)
        self.result = Conversion()

    def to_files(self, outputs: Mapping[Source, Path]) -> None:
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
            if source.is_unread:
                note = "Its slide is of a kind that is not read, so positions were not checked."
                source = replace(source, slides=(), notes=(*source.notes, note))
            self._attempt(source, path, partial(self._write_file, path, path in existing))

    def _write_file(
        self,
        path: Path,
        exists: bool,
        source: Source,
        slide: SlideInfo | None,
        objects: Annotations,
    ) -> _Written:
        if UNPLACED in objects.notes and WRITABLE[path.suffix.lower()].frame != "QuPath":
            cause = "only the slide tells where these objects lie, and it was not found"
            raise InputError(str(source), cause, "Pass `slides` with its folder")
        origin = stated_origin(source.file) if source.is_from_qupath else (0, 0)
        if self.force or not exists:
            losses = write_annotations(objects, path, slide=slide, origin=origin)
            return _Written(losses, audit.file_checksum(path))
        with path.open("rb") as file:
            pieces = writer_for(path)([objects], output := Output(slide, origin))
            if any(file.read(len(piece)) != piece for piece in pieces) or file.read(1):
                check_output(path, force=False)
        self.result.unchanged.add(path)
        return _Written(output.losses, audit.file_checksum(path))

    def to_project(self, sources: Sequence[Source], project: Path, entries: Entries) -> None:
        for source in track(sources, "Converting"):
            self._attempt(source, project, partial(self._write_entry, entries))
        if self.result.written and not self.result.new_entries:
            self.result.unchanged.add(project)

    def _write_entry(
        self, entries: Entries, source: Source, slide: SlideInfo | None, objects: Annotations
    ) -> _Written:
        if slide is None:
            cause = "a project needs the slide, and none with this name was found"
            fix = " ".join([*source.notes, "Pass `slide`, or `slides` with its folder"])
            raise InputError(str(source), cause, fix)
        placed = entries.put(source, slide, objects, checksum := audit.objects_checksum(objects))
        self.result.new_entries += [placed.entry_id] * placed.is_new
        return _Written(placed.notes, "" if source.is_bare else checksum, placed.entry_id)

    def _attempt(self, source: Source, output: Path, write: _Write) -> None:
        own_slide = source.slides[0] if len(source.slides) == 1 else None
        row = ConversionRow(audit.FAILED, source.path, own_slide)
        try:
            slide = source.slide_info()
            drawn = source.read(slide, self.class_from)
            row = audit.with_source(row, drawn, source.stated)
            slide, objects = self._prepared(source, slide, drawn)
            written = write(source, slide, objects)
        except (InputError, AlreadyThere, OSError) as error:
            if isinstance(error, AlreadyThere):
                row = replace(row, status=audit.LEFT_ALONE, output=output, entry=error.entry_id)
            return self._fail(row, _failure(error, source))
        notes = [*source.notes, *objects.notes, *written.losses]
        for note in notes:
            log.warning("%s: %s", source, note)
        if slide and not slide.mpp:
            log.warning(
                "%s: its pixel size is unknown, so viewers will measure in pixels.", slide.path
            )
            notes.append("The pixel size is unknown.")
        row = replace(
            audit.with_written(row, objects, slide),
            status=audit.SLIDE_ONLY if source.is_bare else audit.CONVERTED,
            output=output,
            entry=written.entry,
            notes=with_flags(" ".join(notes)),
            unnamed_layers=unnamed_layers(drawn) if source.stated and not self.classes else {},
            checksum=written.checksum,
        )
        self.result.rows.append(row)
        self.result.classes.update(objects.classes)
        self.result.written[output] = self.result.written.get(output, 0) + len(objects)

    def _fail(self, row: ConversionRow, failure: FileError) -> None:
        if self.is_single:
            raise failure from None
        log.error("%s", failure)
        self.result.failures.append(failure)
        is_own = Path(failure.path) == (row.source or row.slide)
        subject = "" if is_own else f"{Path(failure.path).name}: "
        notes = with_flags(f"{subject}{failure.cause}. {failure.fix}.")
        self.result.rows.append(replace(row, notes=notes))

    def _prepared(
        self, source: Source, slide: SlideInfo | None, objects: Annotations
    ) -> tuple[SlideInfo | None, Annotations]:
        """The slide with its most trusted pixel size, and the objects as they are to be written."""
        if self.classes and has_layers(source):
            objects = self.classes.recoloured(self.classes.apply(row_path(source), objects))
        self.unused_renames = unmatched_renames(objects, self.unused_renames)
        if slide:
            # Users correct the pixel size in QuPath, whereas XML only repeats the slide's.
            corrected = objects.mpp if source.is_from_qupath else None
            size = pixel_size(project=corrected, image=slide.mpp, file=objects.mpp)
            slide = slide.with_mpp(size.mpp if size else None)
        if self.flip_y and not source.is_bare:
            objects = flipped(objects, slide, source)
        return slide, shifted(rename_classes(objects, self.renames), self.offset)


def _failure(error: FileError | OSError, source: Source) -> FileError:
    """The error to report for this source. A full disk is raised instead, to stop the command."""
    if isinstance(error, OSError):
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error
        error.filename = error.filename or str(source)
        return explained(error)
    if source.entry and error.path != str(source):
        return InputError(f"{source}: {error.path}", error.cause, error.fix)
    return error
