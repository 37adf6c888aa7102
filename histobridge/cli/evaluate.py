"""The command evaluate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import (
    print_description,
    print_json,
    print_rows,
)

if TYPE_CHECKING:
    from histobridge.evaluation.cohort import Evaluation
    from histobridge.evaluation.metrics import Scores

_COLUMNS = {
    "Dice": "dice",
    "IoU": "iou",
    "precision": "precision",
    "recall": "recall",
    "F1": "f1",
    "found": "true_positives",
    "missed": "false_negatives",
    "extra": "false_positives",
    "AJI": "aji",
    "PQ": "panoptic_quality",
}


def evaluate_command(
    predicted: Annotated[
        Path, Argument(help="An annotation file or mask, a folder of them, or a QuPath project.")
    ],
    truth: Annotated[Path, Argument(help="The reference. Folders are paired by slide.")],
    roi: options.Roi = None,
    iou: Annotated[float, Option(help="The least overlap at which two objects match.")] = 0.5,
    ignore: options.Ignore = None,
    background: options.Background = None,
    renames: options.Renames = None,
    class_from: options.ClassFrom = "auto",
    slide: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="The slides, if not beside the reference.")
    ] = None,
    series: options.Series = None,
    slide_mpp: options.SlideMpp = None,
    instances: options.Instances = False,
    plane: options.Plane = None,
    details: Annotated[
        bool, Option("--details", help="Also show confusion matrices and sensitivity by size.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Score predictions against a reference, or one person against another.

    \b
    Examples:
      histobridge evaluate results/ qupath/project.qpproj
      histobridge evaluate results/slide.geojson slide.xml --roi "Valid region"
    """
    result = histobridge.evaluate(
        predicted,
        truth,
        roi=roi,
        iou=iou,
        ignore=ignore or (),
        background=background or (),
        renames=options.pairs(renames, "--class"),
        class_from=class_from,
        slide=slide,
        series=series,
        slide_mpp=slide_mpp,
        instances=instances,
        plane=plane,
    )
    if as_json:
        print_json(result)
    else:
        _print_scores(result)
        if details:
            _print_details(result)
    if result.failures:
        raise Exit(1)


def _print_scores(result: "Evaluation") -> None:
    if len(result.slides) > 1:
        rows = [
            [slide, *row] for slide, scores in result.slides.items() for row in _class_rows(scores)
        ]
        print_rows(["slide", "class", *_COLUMNS], rows)
        print(f"\nPooled over {len(result.slides)} slides:")
    print_rows(["class", *_COLUMNS], _class_rows(result.pooled))
    print(f"Dice and IoU count pixels. The rest count objects, matched at IoU {result.iou:g}.")
    if result.failures:
        print(f"These scores leave out {len(result.failures)} file(s) that failed.")


def _class_rows(scores: "Scores") -> list[list[object]]:
    return [
        [name, *(getattr(each, f) for f in _COLUMNS.values())]
        for name, each in scores.classes.items()
    ]


def _print_details(result: "Evaluation") -> None:
    from msgspec.structs import asdict

    pooled = result.pooled
    print()
    print_description(
        {name: value for name, value in asdict(pooled).items() if isinstance(value, float)}
    )
    if not result.background_known:
        print("Background is counted only as far as the objects reach. Pass --slide or --roi.")
    names = ["(background)", *pooled.classes]
    for title, matrix in (("pixels", pooled.pixel_confusion), ("objects", pooled.object_confusion)):
        print(f"\nConfusion of {title}:")
        print_rows(
            ["true \\ predicted", *names],
            [[name, *row] for name, row in zip(names, matrix, strict=True)],
        )
    print("\nSensitivity by size:")
    print_rows(
        ["class", f"area, {result.area_unit}", "objects", "object recall", "pixel recall"],
        [
            [
                name,
                f"{size.min_area:,.0f} to {size.max_area:,.0f}",
                size.objects,
                size.object_recall,
                size.pixel_recall,
            ]
            for name, each in pooled.classes.items()
            for size in each.by_size
        ],
    )
