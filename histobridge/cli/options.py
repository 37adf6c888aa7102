"""Flags that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from histobridge.errors import UsageError

if TYPE_CHECKING:
    from histobridge.objects.settings import CleanupRequest
    from histobridge.results.sclerosis import Scoring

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
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Send the slides to the workers of a Dask scheduler."),
]
ResultsFolder = Annotated[Path, Argument(metavar="DIR", help="A folder made by segment.")]
Report = Annotated[bool, Option("--report/--no-report", help="Write the HTML report.")]
ClassFrom = Annotated[
    str,
    Option(
        metavar="SOURCE",
        help="Where the file keeps classes: auto, layer, attribute, text, name, id, color, "
        "or the key of a property.",
    ),
]
Offset = Annotated[
    str, Option(metavar="X,Y", help="Pixels to add to every position, as after cropping.")
]
FlipY = Annotated[
    bool, Option("--flip-y", help="The file's y axis runs up from the bottom, as in Cytomine.")
]
Series = Annotated[
    int | None,
    Option(metavar="N", min=0, help="The image to take from a file with several, as info lists."),
]
Background = Annotated[
    list[str] | None,
    Option(metavar="CLASS", help="This class or value is background, and cuts holes. Repeatable."),
]
Plane = Annotated[str | None, Option(metavar="Z,T", help="Use only this z slice and time point.")]
Rank = Annotated[
    list[str] | None,
    Option(
        metavar="CLASS", help="Wins overlaps whatever its size. Repeat it, the strongest first."
    ),
]
MaskMpp = Annotated[
    float | None, Option(metavar="UM", help="µm per pixel of the mask. By default, the slide's.")
]
Instances = Annotated[bool, Option("--instances", help="Each value of a mask is one object.")]

Patients = Annotated[Path | None, Option(metavar="FILE.csv", help="A table of slide and patient.")]
PatientPattern = Annotated[
    str | None, Option(metavar="REGEX", help="Finds the patient in a slide's file name.")
]


def offset(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
        if abs(x) + abs(y) < 1e8:
            return x, y
    except ValueError:
        pass
    raise UsageError(f"--offset takes two numbers of pixels, as in -100,250, not '{text}'.")


def cleanup(
    preset: Annotated[
        str | None,
        Option("--cleanup", metavar="glomeruli|none", help="Start from these clean-up values."),
    ] = None,
    closing: Annotated[
        float | None, Option(metavar="UM", help="Close gaps with a disk of this radius.")
    ] = None,
    fill_holes: Annotated[
        bool | None, Option("--fill-holes/--keep-holes", help="Fill holes in objects.")
    ] = None,
    opening: Annotated[
        float | None, Option(metavar="UM", help="Trim spurs with a disk of this radius.")
    ] = None,
    min_area: Annotated[float | None, Option(metavar="UM2", help="Drop smaller objects.")] = None,
    split_two: Annotated[
        float | None, Option(metavar="UM2", help="Split above this deltaArea; 0 never.")
    ] = None,
    split_three: Annotated[
        float | None, Option(metavar="UM2", help="Split in three above this deltaArea.")
    ] = None,
    cleanup_class: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Apply the clean-up flags to this class only. Repeatable."),
    ] = None,
    cleanup_per_class: Annotated[
        bool, Option("--cleanup-per-class", help="Clean each class on its own, not their union.")
    ] = False,
) -> "CleanupRequest":
    given = locals()
    from histobridge.objects.settings import Cleanup, CleanupRequest

    changes = {s: given[s] for s in Cleanup.__struct_fields__ if given.get(s) is not None}
    return CleanupRequest(preset, changes, cleanup_class or [], cleanup_per_class)


def scoring(
    sclerotic: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Counts as globally sclerotic.")
    ] = None,
    non_sclerotic: Annotated[
        list[str] | None, Option(metavar="CLASS", help="Counts as any other glomerulus.")
    ] = None,
    not_glomerular: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A reviewer's class that is no glomerulus.")
    ] = None,
    independent: Annotated[
        bool | None,
        Option("--independent-sections/--serial-sections", help="Separate cores, or serial cuts."),
    ] = None,
    min_glomeruli: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Glomeruli in an adequate biopsy.  [default: 25]"),
    ] = None,
) -> "Scoring":
    from histobridge.results.sclerosis import Scoring

    return Scoring(
        sclerotic or (), non_sclerotic or (), independent, min_glomeruli, not_glomerular or ()
    )


def with_groups(
    **groups: Callable[..., Any],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Put the flags of each function in place of the parameter that takes its result."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        flags = {name: signature(group).parameters for name, group in groups.items()}
        parameters = [
            each.replace(kind=Parameter.KEYWORD_ONLY)
            for name, own in signature(command).parameters.items()
            for each in (flags[name].values() if name in flags else [own])
        ]

        def call(**given: Any) -> None:
            made = {n: groups[n](**{flag: given.pop(flag) for flag in flags[n]}) for n in groups}
            command(**given, **made)

        call.__doc__, call.__annotations__ = (
            command.__doc__,
            {p.name: p.annotation for p in parameters},
        )
        call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return call

    return decorate


def pairs(values: list[str] | None, flag: str) -> dict[str, str]:
    """Turn repeated A=B values into a mapping."""
    mapping = {}
    for value in values or ():
        left, _, right = (part.strip() for part in value.partition("="))
        if not left or not right:
            raise UsageError(f"{flag} takes two values joined by '=', not '{value}'.")
        mapping[left] = right
    return mapping
