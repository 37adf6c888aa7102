"""Importing slides with ImageScope XML, or the XML of ASAP, HALO or NDP.view."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from histobridge.classes import rename_classes
from histobridge.study.class_table import (
    HEADER,
    ClassTable,
    check_layers_agree,
    layer_rows,
    unnamed_layers,
)
from histobridge.study.importing import add_to_study
from histobridge.study.manifest import MANIFEST, open_study
from histobridge.study.sources import (
    ImportOptions,
    ImportResult,
    Loaded,
    annotation_reader,
    load_sources,
    paired_sources,
    require_any,
)
from histobridge.support.files import StrPath, as_paths, atomic_output, check_output
from histobridge.support.tables import write_table

_SUFFIXES = (".xml", ".annotations", ".ndpa")


def import_xml(
    slides: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    annotations: StrPath | None = None,
    classes: StrPath | None = None,
    class_from: str = "auto",
    **options: Any,
) -> ImportResult:
    """Make a study, or add to one, from slides that have `<stem>.xml` beside them.

    `annotations` is another folder for the XML. `classes` is a table from `write_layer_table`.
    The other keywords are those of `ImportOptions`. A slide that fails is listed in the result.
    """
    settings, result = ImportOptions(**options), ImportResult()
    loaded = _load(slides, annotations, classes, class_from, settings, result)
    earlier = open_study(out).slides if (Path(out) / MANIFEST).exists() and not classes else []
    for each in loaded:
        each.unnamed_layers = unnamed_layers(each.annotations)
    again = {each.fingerprint for each in loaded}
    if not classes:
        layers = {Path(s.path): s.unnamed_layers for s in earlier if s.fingerprint not in again}
        layers |= {each.info.path: each.unnamed_layers for each in loaded}
        check_layers_agree(layers, settings.renames)
    return add_to_study(loaded, out, settings, result)


def write_layer_table(
    slides: StrPath | Iterable[StrPath],
    table: StrPath,
    *,
    annotations: StrPath | None = None,
    class_from: str = "auto",
    **options: Any,
) -> ImportResult:
    """Write a CSV of slide, layer, colour, count and class, to edit and pass to `import_xml`."""
    settings, result = ImportOptions(**options), ImportResult()
    table = check_output(table, force=settings.force)
    rows = [
        row
        for each in _load(slides, annotations, None, class_from, settings, result)
        for row in layer_rows(
            each.info.path, each.annotations, rename_classes(each.annotations, settings.renames)
        )
    ]
    with atomic_output(table, backup=True) as partial:
        write_table(partial, HEADER, rows)
    return result


def _load(
    slides: StrPath | Iterable[StrPath],
    folder: StrPath | None,
    classes: StrPath | None,
    class_from: str,
    settings: ImportOptions,
    result: ImportResult,
) -> list[Loaded]:
    if settings.scheduler:  # workers have another working directory
        slides, folder = (
            [p.absolute() for p in as_paths(slides)],
            folder and Path(folder).absolute(),
        )
    table = ClassTable(Path(classes)) if classes else None
    sources = paired_sources(slides, folder, _SUFFIXES, annotation_reader(class_from), result)
    loaded = load_sources(sources, settings, result)
    require_any(loaded, sources[0].origin.parent, result, "Draw closed regions, and save the XML")
    if table:
        for each in loaded:
            each.annotations = table.apply(each.info.path, each.annotations)
    return loaded
