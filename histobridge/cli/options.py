"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from histobridge.errors import UsageError

Force = Annotated[
    bool, Option("--force", help="Replace existing output. Anything edited is backed up first.")
]
Json = Annotated[bool, Option("--json", help="Print JSON for programs.")]
SlideMpp = Annotated[
    float | None,
    Option(metavar="UM", help="The slide's own µm per pixel, when its file has none or is wrong."),
]
Renames = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="FROM=TO",
        help="Rename or merge a class. FROM may be a layer Id or a label value. Repeatable.",
    ),
]
Roi = Annotated[
    str | None,
    Option(metavar="CLASS|FILE", help="Work only in these regions: a class, a file or a folder."),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="Leave these regions out of loss and scores. Repeatable."),
]
PathMap = Annotated[
    list[str] | None,
    Option(
        metavar="HERE=THERE",
        help="Slide folders as this machine and the reviewers' machines name them. Repeatable.",
    ),
]
SlideFolder = Annotated[
    Path | None,
    Option("--slides", metavar="DIR", help="Look here for slides that have moved."),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="Where the network runs.")]


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    """Turn repeated A=B values into a mapping."""
    mapping = {}
    for value in values or ():
        left, _, right = (part.strip() for part in value.partition("="))
        if not left or not right:
            raise UsageError(f"{flag} takes two values joined by '=', not '{value}'.")
        mapping[left] = right
    return mapping
