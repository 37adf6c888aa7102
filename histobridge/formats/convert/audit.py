"""The table of what came across, by which a lab can check its move from one viewer to another."""

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from histobridge.annotations import Annotations, Color
from histobridge.classes import UNCLASSIFIED_LABEL, hex_color, unpacked
from histobridge.errors import InputError
from histobridge.formats.convert.imagescope import StatedLayer, drawn_layers
from histobridge.formats.parsing import html_color
from histobridge.formats.storage import for_qupath
from histobridge.slides.info import SlideInfo
from histobridge.support.files import atomic_output, check_output, digest, real_path, set_aside
from histobridge.support.records import resolved_path, stored_path
from histobridge.support.tables import read_table, write_table
from histobridge.support.text import printable

TABLE_NAME = "conversion.csv"

FAILED, LEFT_ALONE, REMOVED = "failed", "left alone", "removed since"
CONVERTED, SLIDE_ONLY, PASSED_OVER = "converted", "slide only", "passed over"
# What needs attention comes first.
_ORDER = (FAILED, LEFT_ALONE, REMOVED, CONVERTED, SLIDE_ONLY, PASSED_OVER)
_WITH_OUTPUT = (REMOVED, CONVERTED, SLIDE_ONLY)
_LONGEST_CELL = 30_000  # Excel's limit is 32,767
# In pixels. What is at least this wide survives the rounding of every format.
_SURELY_STORED = 0.25

Cells = dict[str, str]


@dataclass(frozen=True)
class ConversionRow:
    """What became of one annotation file, entry or slide. None is unknown or does not apply."""

    status: str
    """converted, slide only, left alone, failed or passed over."""
    source: Path | None = None
    slide: Path | None = None
    output: Path | None = None
    entry: int | None = None
    objects_in_source: int | None = None
    objects_written: int | None = None
    classes_in_source: dict[str, int] = field(default_factory=dict)
    classes_written: dict[str, int] = field(default_factory=dict)
    imagescope_regions: int | None = None
    imagescope_negative_regions: int | None = None
    imagescope_area_px2: float | None = None
    """The sum of the areas that the file states, less those of its negative regions."""
    area_written_px2: float | None = None
    area_difference_percent: float | None = None
    imagescope_area_um2: float | None = None
    area_written_um2: float | None = None
    notes: str = ""
    """What was repaired, dropped or lost, or why nothing was written."""
    unnamed_layers: dict[str, Color] = field(default_factory=dict)
    checksum: str = ""
    """Of the output file, or of the objects that went into the entry."""


_COLUMNS = [each.name for each in fields(ConversionRow)]


def with_source(row: ConversionRow, drawn: Annotations, stated: list[StatedLayer]) -> ConversionRow:
    row = replace(row, objects_in_source=len(drawn), classes_in_source=_by_class(drawn))
    if not stated:
        return row
    layers = drawn_layers(stated, set(drawn.layers))
    # Scripts leave the areas out or write 0, and no slide has a negative one.
    sums = (sum(layer.areas[unit] for layer in layers) for unit in (0, 1))
    pixels, microns = (round(area, 1) if 0 < area < math.inf else None for area in sums)
    return replace(
        row,
        imagescope_regions=sum(layer.regions for layer in layers),
        imagescope_negative_regions=sum(layer.negative_regions for layer in layers),
        imagescope_area_px2=pixels,
        imagescope_area_um2=microns,
    )


def with_written(
    row: ConversionRow, objects: Annotations, slide: SlideInfo | None
) -> ConversionRow:
    areas, lengths = shapely.area(objects.geometries), shapely.length(objects.geometries)
    widths = np.divide(2 * areas, lengths, out=lengths.copy(), where=areas > 0)
    thin = objects[(widths < _SURELY_STORED) & (lengths > 0)]
    stored = for_qupath(thin, slide) if len(thin) else thin
    classes = Counter(_by_class(objects)) - (Counter(_by_class(thin)) - Counter(_by_class(stored)))
    area, stated = float(areas.sum()), row.imagescope_area_px2
    mpp = slide.mpp if slide else objects.mpp
    return replace(
        row,
        objects_written=classes.total(),
        classes_written=dict(classes),
        area_written_px2=round(area, 1),
        area_difference_percent=round(100 * (area / stated - 1), 2) + 0.0 if stated else None,
        area_written_um2=round(area * mpp**2, 1) if mpp else None,
    )


def _by_class(objects: Annotations) -> dict[str, int]:
    return dict(Counter(name or UNCLASSIFIED_LABEL for name in objects.classes))


def file_checksum(path: Path) -> str:
    return _checksum(digest(path))


def objects_checksum(objects: Annotations) -> str:
    sizes = np.column_stack([shapely.bounds(objects.geometries), shapely.area(objects.geometries)])
    texts = [objects.classes.tolist(), objects.names.tolist(), objects.metadata.tolist()]
    return _checksum(hashlib.sha256(sizes.tobytes() + ascii(texts).encode()).hexdigest())


def _checksum(digits: str) -> str:
    return f"#{digits[:12]}"  # so that no spreadsheet takes it for a number


def made_files(table: Path) -> dict[Path, Path]:
    """The source of each file that a table lists as converted, unless it was edited since."""
    made = {}
    for row in _read(table) or ():
        with suppress(OSError, ValueError):
            output, source = (resolved_path(row[c], table.parent) for c in ("output", "source"))
            if not row["entry"] and row["checksum"] and row["checksum"] == file_checksum(output):
                made[real_path(output)] = real_path(source)
    return made


def _read(table: Path) -> list[Cells] | None:
    """None if the file is not such a table. A person may have added or removed columns."""
    for required in (_COLUMNS, _COLUMNS[:5]):
        with suppress(InputError):
            rows = [dict.fromkeys(_COLUMNS, "") | row for row in read_table(table, required)]
            for row in rows:  # as a spreadsheet or pandas may have saved it
                row["entry"] = re.sub(r"[.,]0+$", "", row["entry"])
                if row["status"].lower() in _ORDER:
                    row["status"] = row["status"].lower()
            return rows
    return None


class AuditTable:
    """The table in a folder of outputs. It keeps the rows of earlier runs, and users' columns."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / TABLE_NAME
        self.exists = self.path.exists()
        check_output(self.path, force=True)  # Excel may hold it open
        self._found = _read(self.path) if self.exists else []
        self._rows = list(self._found or ())
        self._backup = False

    def forget(self, project: Path) -> None:
        """For a project that is replaced. The earlier table is kept as a backup, like it."""
        name = self._text(project)
        self._rows, self._backup = [row for row in self._rows if row["output"] != name], True

    def checksums(self, project: Path) -> dict[int, str]:
        """Of the objects with which each entry was made."""
        name = self._text(project)
        rows = [row for row in self._rows if row["output"] == name]
        made = [row for row in rows if row["status"] == CONVERTED and row["entry"].isdecimal()]
        return {int(row["entry"]): row["checksum"] for row in made}

    def has_sources_here(self, project: Path) -> bool:
        """Whether the project was made from files in its own folder."""
        name = self._text(project)
        paths = (row["source"] or row["slide"] for row in self._rows if row["output"] == name)
        home = real_path(self.path.parent)
        return any(resolved_path(path, home).is_relative_to(home) for path in paths)

    def unnamed_layers(self, but: Iterable[Path]) -> dict[Path, dict[str, Color]]:
        """Those of each file that was converted earlier."""
        again, layers = set(map(self._text, but)), {}
        for row in self._rows:
            if row["status"] == CONVERTED and row["source"] not in again:
                pairs = (each.rpartition(" ") for each in row["unnamed_layers"].split("; "))
                colors = {layer: html_color(color) for layer, _, color in pairs}
                layers[Path(row["source"])] = {k: unpacked(v) for k, v in colors.items() if v >= 0}
        return layers

    def update(
        self,
        rows: Sequence[ConversionRow],
        searched: Sequence[Path],
        entries: Mapping[Path, Iterable[int]],
    ) -> None:
        """`entries` has the ids that a project lists, and `searched` the folders of this run."""
        new = [self._cells(row) for row in rows]
        made = {_key(row) for row in self._rows if row["status"] == CONVERTED}
        # A slide whose annotations came from elsewhere keeps the row that says so.
        new = [row for row in new if row["status"] != SLIDE_ONLY or _key(row) not in made]
        earlier = {_key(row): row for row in self._rows}
        merged = {_key(row): earlier.get(_key(row), {}) | row for row in new}
        subjects = {row["source"] or row["slide"] for row in new}
        remade = {(row["source"], row["slide"], row["output"]) for row in new}
        listed = {self._text(project): set(map(str, ids)) for project, ids in entries.items()}
        folders = list(map(real_path, searched))
        for key, row in earlier.items():
            if key in merged:
                continue
            subject = row["source"] or row["slide"]
            if row["status"] not in _WITH_OUTPUT:
                place = resolved_path(subject, self.path.parent)
                if subject not in subjects and not any(map(place.is_relative_to, folders)):
                    merged[key] = row
            elif self._is_there(row, listed):
                merged[key] = row
            elif (row["source"], row["slide"], row["output"]) not in remade:
                merged[key] = row | {"status": REMOVED}
        self._write(sorted(merged.values(), key=_place))

    def is_output(self, path: Path) -> bool:
        return self._text(path) in self._outputs

    @cached_property
    def _outputs(self) -> set[str]:
        return {row["output"] for row in self._rows}

    def _is_there(self, row: Cells, listed: Mapping[str, set[str]]) -> bool:
        if row["output"] in listed:
            return row["entry"] in listed[row["output"]]
        return os.path.exists(resolved_path(row["output"], self.path.parent))  # noqa: PTH110 (never raises)

    def _write(self, rows: list[Cells]) -> None:
        if self._found is None:
            set_aside(self.path)
        elif rows == self._found:
            return
        header = list(dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)]))
        with atomic_output(self.path, backup=self._backup) as partial:
            write_table(partial, header, ([row.get(name) for name in header] for row in rows))

    def _cells(self, row: ConversionRow) -> Cells:
        return {name: self._text(getattr(row, name)) for name in _COLUMNS}

    def _text(self, value: object) -> str:
        if isinstance(value, Path):
            value = stored_path(Path(printable(str(value))), self.path.parent)
        elif isinstance(value, dict):
            value = "; ".join(
                f"{name} ({each})" if isinstance(each, int) else f"{name} {hex_color(each)}"
                for name, each in value.items()
            )
        return "" if value is None else printable(str(value))[:_LONGEST_CELL].strip()


def _key(row: Cells) -> tuple[str, ...]:
    """A later row replaces one with the same key. An output stays itself when its source moves."""
    if row["status"] in _WITH_OUTPUT:
        return row["output"], row["entry"]
    return (row["source"] or row["slide"],)


def _place(row: Cells) -> tuple[object, ...]:
    rank = _ORDER.index(row["status"]) if row["status"] in _ORDER else 0
    return rank, row["source"] or row["slide"], _key(row)
