"""Giving ImageScope's unnamed layers their classes, as `import_xml` does."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from histobridge.annotations import Annotations, Color
from histobridge.errors import InputError
from histobridge.formats.class_table import check_layers_agree, unnamed_layers, write_class_table
from histobridge.formats.convert.sources import Source
from histobridge.support.progress import track


def has_layers(source: Source) -> bool:
    """Whether a table of classes applies. QuPath's files have their classes."""
    return bool(source.file) and not source.is_from_qupath


def row_path(source: Source) -> Path:
    """What a table of classes calls the source: its slide, or without one its own file."""
    return source.slides[0] if len(source.slides) == 1 else source.file or Path()


def check_layers(
    sources: Sequence[Source],
    earlier: Mapping[Path, Mapping[str, Color]],
    class_from: str,
    renames: Mapping[str, str],
) -> None:
    """Stop before anything is written if an unnamed layer may mean two things."""
    if len(sources) + len(earlier) < 2:
        return
    pairs: set[tuple[str, Color | None]]
    pairs = {(k, v) for layers in earlier.values() for k, v in layers.items()}
    doubtful = []
    for source in sources:
        takes_names = class_from in ("auto", "layer")
        layers = [each for each in source.stated if not (each.has_name and takes_names)]
        if found := {(each.id, each.color) for each in layers if each.regions}:
            pairs |= found
            doubtful.append(source)
    # Where each Id has one colour and each colour one Id, no file needs to be read twice.
    if len(pairs) > min(len({layer for layer, _ in pairs}), len({color for _, color in pairs})):
        read = {Path(str(s)): unnamed_layers(each) for s, each in _read(doubtful, class_from)}
        check_layers_agree({**earlier, **read}, renames, "dry_run")


def write_layers(
    table: Path, sources: Sequence[Source], class_from: str, renames: Mapping[str, str]
) -> None:
    read = _read(filter(has_layers, sources), class_from)
    slides = ((row_path(source), drawn) for source, drawn in read)
    write_class_table(table, slides, map(row_path, sources), renames)


def _read(sources: Iterable[Source], class_from: str) -> Iterator[tuple[Source, Annotations]]:
    for source in track(list(sources), "Reading layers"):
        with suppress(InputError, OSError):  # it is reported when the file is converted
            yield source, source.read(source.slide_info(), class_from)
