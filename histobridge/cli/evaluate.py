"""The command evaluate."""

from collections.abc import Sequence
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
from histobridge.support.text import counted

if TYPE_CHECKING:
    from histobridge.evaluation.cohort import Comparison, Evaluation
    from histobridge.evaluation.comparison import Difference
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
    against: Annotated[
        Path | None,
        Option(metavar="B", help="A second result to compare the first with, slide by slide."),
    ] = None,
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
    instance_maps: Annotated[
        Path | None, Option(metavar="DIR", help="Object numbers, beside the reference's masks.")
    ] = None,
    points: Annotated[
        float | None,
        Option(metavar="RADIUS", help="Count every dot, and match two dots within this many µm."),
    ] = None,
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
      histobridge evaluate new-results/ --against old-results/ slides/
    """
    result = histobridge.evaluate(
        predicted,
        truth,
        against=against,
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
        instance_maps=instance_maps,
        points=points,
        plane=plane,
    )
    if as_json:
        print_json(result)
    elif comparison := result.comparison:
        both = {f"A: {predicted}": result, f"B: {against}": comparison.against}
        for title, each in both.items():
            print(title)
            if details:
                _print_scores(each)
                _print_details(each)
                print()
        _print_comparison(comparison)
    else:
        _print_scores(result)
        if details:
            _print_details(result)
    if result.failures and not as_json:
        print(f"These scores leave out {len(result.failures)} file(s) that failed.")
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
    dotted = [name for name, each in result.pooled.classes.items() if each.dots]
    if len(dotted) < len(result.pooled.classes):
        print(f"Dice and IoU count pixels. The rest count objects, matched at IoU {result.iou:g}.")
    if dotted:
        names = ", ".join(dotted)
        print(f"Dots ({names}) match the object that holds them, or a dot within --points.")
    if len(result.slides) > 1 or len(result.pooled.classes) > 1:
        print(f"\nMean over {counted(len(result.slides), 'slide')}:")
        means = _with_any_class(result.slide_means, result.any_class_means)
        titles = [title for title, key in _COLUMNS.items() if key in result.any_class_means]
        rows = [[name, *(each[_COLUMNS[title]] for title in titles)] for name, each in means]
        print_rows(["class", *titles], rows)


def _with_any_class[T](by_class: dict[str, T], any_class: T) -> list[tuple[str, T]]:
    return [*by_class.items()] + [("(any class)", any_class)] * (len(by_class) > 1)


def _print_comparison(comparison: "Comparison") -> None:
    from histobridge.evaluation.comparison import METRICS

    classes = _with_any_class(comparison.classes, comparison.any_class)
    header = ["class", "score", "A", "B", "A - B", "95% interval", "slides", "objects"]
    rows = [
        [name, METRICS[metric], *_difference_cells(each)]
        for name, scores in classes
        for metric, each in scores.items()
        if each.slides or metric == "f1"
    ]
    print_rows([*header, "A wins", "B wins", "ties"], rows)
    print("Scores are means over the slides on which the reference has that class.\n")
    for name, scores in classes:
        for metric in ("dice", "f1") if scores["dice"].slides else ("f1",):
            print(f"{name}: {scores[metric].verdict}")
    for owner, names in (("A", comparison.only_in_a), ("B", comparison.only_in_b)):
        if names:
            print(f"Not compared, since only {owner} has them: {', '.join(names)}")


def _difference_cells(each: "Difference") -> list[object]:
    gap = None if each.difference is None else f"{each.difference:+.3f}"
    interval = " to ".join(f"{end:+.3f}" for end in each.interval or ()) or None
    counts = each.slides, each.objects, each.a_wins, each.b_wins, each.ties
    return [each.a, each.b, gap, interval, *counts]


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
    if not result.background_known and pooled.global_accuracy is not None:
        print("Background is counted only as far as the objects reach. Pass --slide or --roi.")
    names = ["(background)", *pooled.classes]
    matrices: dict[str, Sequence[Sequence[int | None]]] = {
        "pixels": pooled.pixel_confusion,
        "objects": pooled.object_confusion,
    }
    for title, matrix in matrices.items():
        if all(cell is None for row in matrix for cell in row):
            continue
        print(f"\nConfusion of {title}:")
        print_rows(
            ["true \\ predicted", *names],
            [[name, *row] for name, row in zip(names, matrix, strict=True)],
        )
    if all(each.dots for each in pooled.classes.values()):
        return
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
