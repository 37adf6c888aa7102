"""CSV tables that people open, edit and save in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from histobridge.errors import InputError
from histobridge.support.files import StrPath, atomic_output
from histobridge.support.text import read_utf8

# A spreadsheet would run such a cell. Leading apostrophes count, so that escaping is reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[-+]?\d+)?")


def read_table(path: StrPath, required: Sequence[str]) -> list[dict[str, str]]:
    """The rows below the first line that names every `required` column. Keys are lower-case."""
    path = Path(path)
    text = read_utf8(path).decode()
    wanted = {_column_key(name): name.lower() for name in required}
    for delimiter in ",;\t":
        rows = _rows(path, text, delimiter)
        for _, cells in rows:
            if wanted.keys() <= set(map(_column_key, cells)):
                header = [wanted.get(_column_key(cell), cell.lower()) for cell in cells]
                if repeated := [name for name in wanted.values() if header.count(name) > 1]:
                    raise InputError(path, f"two columns are named {repeated[0]}", "Remove one")
                records = [_record(path, header, *row) for row in rows if row[1] != cells]
                _check_quotes(path, text, delimiter)
                return records
    raise InputError(
        path, f"no line names the columns {', '.join(required)}", "Save it as CSV with that header"
    )


def write_table(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 with the byte order mark that Excel needs. None becomes an empty cell."""
    with (
        atomic_output(Path(path)) as partial,
        partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escaped, header))
        writer.writerows(map(_escaped, row) for row in rows)


def _rows(path: Path, text: str, delimiter: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [_unescaped(cell.strip()) for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(path, f"this is not a table ({error})", "Save it as CSV") from None


def _check_quotes(path: Path, text: str, delimiter: str) -> None:
    """An unclosed quote takes in all later lines. It shows by taking in a line that we append."""
    *_, (_, last) = _rows(path, text + "\nend", delimiter)
    if last != ["end"]:
        raise InputError(path, "a quote is never closed", "Close or remove it")


def _record(path: Path, header: list[str], line: int, cells: list[str]) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(
            path,
            f"line {line} has more cells than the header",
            "Put quotes around text that contains the separator",
        )
    padded = cells + [""] * len(header)
    return {name: cell for name, cell in zip(header, padded, strict=False) if name}


def _column_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _escaped(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
