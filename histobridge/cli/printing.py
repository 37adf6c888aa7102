"""Results on stdout, as plain text for people or JSON for programs."""

import json
from collections.abc import Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from histobridge.study.editor import ImportResult


def print_json(value: object) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns that are never wrapped or cut, with numbers to the right."""
    lines = [list(header), *([_text(cell) for cell in row] for row in rows)]
    for index in range(len(header)):
        width = max(len(line[index]) for line in lines)
        is_number = all(isinstance(row[index], int | float | None) for row in rows)
        for line in lines:
            line[index] = line[index].rjust(width) if is_number else line[index].ljust(width)
    print("\n".join("  ".join(line).rstrip() for line in lines))


def print_table(records: Sequence[Mapping[str, object]]) -> None:
    if records:
        print_rows(
            [key.replace("_", " ") for key in records[0]], [list(r.values()) for r in records]
        )


def score_rows(table: Mapping[str, Mapping[str, Any]]) -> list[dict[str, object]]:
    """A card's validation scores. Cards of format 1 may have no intervals."""

    def span(scores: Mapping[str, Any], key: str) -> str | None:
        low, high = scores.get(f"{key}_low"), scores.get(f"{key}_high")
        return None if low is None else f"{low:.2f}–{high:.2f}"

    return [
        {"class": name, "objects": each.get("objects")}
        | {"Dice": each.get("dice"), "Dice, 95%": span(each, "dice")}
        | {key: each.get(key) for key in ("precision", "recall")}
        | {"F1": each.get("f1"), "F1, 95%": span(each, "f1")}
        for name, each in table.items()
    ]


def print_description(description: Mapping[str, Any]) -> None:
    tables = {
        k: v for k, v in description.items() if isinstance(v, list) and v and isinstance(v[0], dict)
    }
    for key, value in description.items():
        if key not in tables and value not in ([], {}):
            print(f"{key.replace('_', ' ')}: {_text(value)}")
    for key, records in tables.items():
        print(f"\n{key}:")
        print_table(records)


def print_import(result: "ImportResult") -> None:
    from histobridge.study.splits import describe_split

    study = result.study
    print_table(study.class_totals())
    print(f"Validation: {describe_split(study.slides)}")
    counts = counted(imported=result.imported, skipped=result.skipped, failed=result.failed)
    print(f"Wrote {study.folder}: {counts}. Check the pictures in {study.folder / 'previews'}")


def counted(**outcomes: Sized) -> str:
    return ", ".join(f"{len(items)} {name}" for name, items in outcomes.items())


def _text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if 0 <= round(value, 9) <= 1 else f"{value:.12g}"
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({_text(v)})" if isinstance(v, dict) else f"{key} {_text(v)}"
            for key, v in value.items()
        )
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "".join(letter if letter.isprintable() else " " for letter in str(value))
