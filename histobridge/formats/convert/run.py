"""The function `convert`: from its inputs and options to files or a project, and their table."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from histobridge.annotations import Annotations
from histobridge.classes import check_class_source
from histobridge.errors import InputError, UsageError
from histobridge.formats.class_table import ClassTable
from histobridge.formats.convert.audit import PASSED_OVER, AuditTable, ConversionRow
from histobridge.formats.convert.converter import Conversion, Converter
from histobridge.formats.convert.entries import Entries
from histobridge.formats.convert.inputs import UNSEARCHED, Inputs, Target
from histobridge.formats.convert.layers import check_layers, has_layers, row_path, write_layers
from histobridge.formats.convert.names import output_files
from histobridge.formats.convert.sources import Source
from histobridge.formats.qupath.project import PROJECT_NAME, project_file, read_project
from histobridge.formats.qupath.project_writer import NewEntries
from histobridge.formats.table import SUFFIXES, WRITABLE
from histobridge.geometry import MAX_COORDINATE
from histobridge.slides.discovery import find_slides
from histobridge.slides.kinds import is_slide
from histobridge.support.files import (
    LOCK_NAME,
    StrPath,
    as_paths,
    check_output,
    files_in,
    real_path,
    require_file,
)
from histobridge.support.locking import exclusive

_PROJECT = "qupath"
# The value of `to` for each suffix of a target.
_TARGETS = {suffix: each.suffixes[0][1:] for suffix, each in WRITABLE.items()}
_TARGETS[Path(PROJECT_NAME).suffix] = _PROJECT

log = logging.getLogger(__name__)


def convert(
    source: Annotations | StrPath | Iterable[StrPath],
    target: StrPath,
    *,
    to: str | None = None,
    slide: StrPath | None = None,
    slides: StrPath | None = None,
    series: int | None = None,
    renames: Mapping[str, str] | None = None,
    classes: StrPath | None = None,
    class_from: str = "auto",
    offset: tuple[float, float] = (0, 0),
    flip_y: bool = False,
    path_map: Mapping[str, str] | None = None,
    dry_run: bool = False,
    force: bool = False,
) -> Conversion:
    """Convert objects, or files, folders and projects, to .xml, .geojson, .qpproj or a folder.

    A folder is filled in the format `to`. By default, slides with XML become a QuPath project,
    QuPath's files become XML, and the rest becomes GeoJSON. Slides are looked for beside their
    annotations, under `slides` and among the inputs. `offset` is added to every position, in
    pixels. `classes` is a table of each slide's layers, and `dry_run` only writes one to fill in.
    Without `force`, a project is added to, and an existing file must be what would be written.
    """
    paths = [] if isinstance(source, Annotations) else as_paths(source)
    if not (paths or isinstance(source, Annotations)):
        raise UsageError("`source` is empty. Give files, folders or projects.")
    check_class_source(class_from)
    if not all(abs(each) < MAX_COORDINATE for each in offset):
        raise UsageError(f"`offset` is two numbers of pixels, not {offset}.")
    output = _target(paths, Path(target), to, force)
    inputs = Inputs(output, _given(slide, series), slides, series, path_map)
    if isinstance(source, Annotations):
        if not (inputs.slide or output.path.suffix.lower() in _TARGETS):
            raise UsageError("Objects have no name. Give `target` a file's name, or pass `slide`.")
        inputs.sources.append(Source((inputs.slide,) if inputs.slide else (), objects=source))
    inputs.search(paths)
    if flip_y and inputs.projects:
        raise UsageError("`flip_y` is for files. A project's y axis always runs downwards.")
    if project := _project_to_fill(inputs):
        inputs.sources += inputs.bare_slides()
    if not inputs.sources:
        fix = "Give the folder that holds the XML, GeoJSON or .qpproj files themselves"
        cause = "it has no images" if inputs.projects else "no annotation files were found here"
        raise InputError(paths[0], cause, fix)
    renames = renames or {}
    if dry_run:
        table = check_output(classes or "classes.csv", force=force, inputs=paths)
        write_layers(table, inputs.sources, class_from, renames)
        return Conversion(table=table)
    named = list(dict.fromkeys(map(row_path, filter(has_layers, inputs.sources))))
    given = ClassTable(Path(classes), named) if classes else None
    is_single = len(inputs.sources) == 1
    converter = Converter(renames, given, class_from, offset, flip_y, force, is_single)
    if project:
        _fill_project(converter, inputs, project)
    else:
        _write_files(converter, inputs, paths[0] if paths else Path("`source`"))
    for name in converter.unused_renames if converter.result.written else ():
        log.warning("No class or layer is called '%s', which `renames` names.", name)
    return converter.result


def _target(inputs: list[Path], path: Path, to: str | None, force: bool) -> Target:
    if to not in (None, *_TARGETS.values()):
        raise UsageError(f"`to` takes {', '.join(dict.fromkeys(_TARGETS.values()))}, not '{to}'.")
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in _TARGETS and to not in (None, _TARGETS[suffix]):
        raise UsageError(f'`to="{to}"` contradicts the name {path.name}.')
    one_file = len(inputs) < 2 and not any(each.is_dir() or project_file(each) for each in inputs)
    names_a_file = path.name.lower().endswith(SUFFIXES) or one_file
    if suffix not in _TARGETS and (path.is_file() or (suffix and names_a_file)):
        raise UsageError(f"{path}: give a folder, or a name ending in {', '.join(_TARGETS)}.")
    to = _TARGETS.get(suffix, to)
    if to not in (None, _PROJECT):
        return Target(path, to, None)
    if suffix in _TARGETS:
        return Target(path, to, path)
    # A project of another name is added to, but never replaced.
    present = files_in(path, [".qpproj"]) if path.is_dir() and not force else []
    return Target(path, to, present[0] if len(present) == 1 else path / PROJECT_NAME)


def _given(slide: StrPath | None, series: int | None) -> Path | None:
    if slide is None:
        return None
    if not is_slide(Path(slide)):
        require_file(slide)
    scenes = find_slides(slide, series)
    return scenes[0] if len(scenes) == 1 else Path(slide)


def _project_to_fill(inputs: Inputs) -> Path | None:
    """Unless the user chose a format, slides among the inputs make one, but for QuPath's own."""
    if inputs.target.to:
        return inputs.target.project
    paired = [source for source in inputs.sources if source.slides and not source.is_unread]
    is_wanted = not all(s.is_from_qupath for s in paired) if inputs.sources else inputs.slides
    return inputs.target.project if inputs.has_slides and is_wanted else None


def _fill_project(converter: Converter, inputs: Inputs, project: Path) -> None:
    check_output(project, force=True, inputs=inputs.projects)
    path_map, result = inputs.path_map, converter.result
    with _alone_in(project.parent), NewEntries(project, path_map) as new:
        table, listed = AuditTable(project.parent), []
        if converter.force or not project.exists():
            table.forget(project)
        else:
            listed = read_project(project, slides=inputs.slide_folder, path_map=path_map)
        _check_layers(converter, inputs.sources, table)
        entries = Entries(new, listed, table.checksums(project), inputs.sources, path_map)

        def record(searched: list[Path]) -> None:
            if new.count:
                new.commit(replace=converter.force)
            if result.written or listed:
                ids = [*(entry.entry_id for entry in listed), *result.new_entries]
                table.update(result.rows, searched, {project: ids})
                result.table = table.path

        try:
            converter.to_project(inputs.sources, project, entries)
            _report_passed_over(result, inputs.passed_over(to_project=True), table)
        except KeyboardInterrupt:
            if not (converter.force and project.exists()):  # a part never replaces a whole
                record([])
            raise
        record(inputs.folders)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The folder is the user's, so the lock's file does not stay."""
    with exclusive(folder):
        try:
            yield
        finally:
            with suppress(OSError):
                (folder / LOCK_NAME).unlink()


def _write_files(converter: Converter, inputs: Inputs, first: Path) -> None:
    target, result = inputs.target, converter.result
    unsaved = [each for each in inputs.sources if each.entry and not each.entry.was_saved]
    if len(unsaved) == len(inputs.sources):
        raise InputError(first, "no image of this project has saved data", "Save it in QuPath")
    if target.is_file:
        outputs = dict.fromkeys(inputs.sources, target.path)
    else:
        outputs = output_files(inputs.sources, target.path, target.to)
    for source in unsaved:
        del outputs[source]
    if target.is_file and len(outputs) > 1:
        raise UsageError(
            f"There are annotations of {len(outputs)} images, and {target.path.name} holds one. "
            "Give a folder as the output, with `to`."
        )
    table = None if target.is_file else AuditTable(target.path)
    if table and len(outputs) == 1 and not (inputs.folders or inputs.projects or table.exists):
        table = None
    _check_layers(converter, list(outputs), table)
    try:
        converter.to_files(outputs)
    except KeyboardInterrupt:
        if table and result.written:
            table.update(result.rows, [], {})
        raise
    if unsaved:
        log.info("Images with no saved data, and so no file: %d", len(unsaved))
    for source in unsaved:
        slide, reason = next(iter(source.slides), None), f"{source} was never saved in QuPath."
        result.rows.append(ConversionRow(PASSED_OVER, source.path, slide, notes=reason))
    _report_passed_over(result, inputs.passed_over(to_project=False), table)
    if table and (result.written or table.exists):
        table.update(result.rows, inputs.folders, {})
        result.table = table.path


def _check_layers(converter: Converter, sources: list[Source], table: AuditTable | None) -> None:
    if not converter.classes:
        earlier = table.unnamed_layers(but=(s.file for s in sources if s.file)) if table else {}
        check_layers(sources, earlier, converter.class_from, converter.renames)


def _report_passed_over(
    result: Conversion, reasons: Mapping[Path, str], table: AuditTable | None
) -> None:
    """The command's own outputs are not worth a word."""
    outputs = set(map(real_path, result.written))
    for path, reason in reasons.items():
        if real_path(path) not in outputs and not (table and table.is_output(path)):
            result.rows.append(ConversionRow(PASSED_OVER, path, notes=f"{reason}."))
            if reason not in UNSEARCHED:  # the search has said so
                log.info("%s: passed over, since %s.", path, reason)
