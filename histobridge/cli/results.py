"""The commands segment, review and report."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import counted, print_import, print_json, print_rows, print_table


@options.with_groups(cleanup=options.cleanup, scoring=options.scoring)
def segment_command(
    *,
    slides: Annotated[
        list[Path], Argument(metavar="SLIDES...", help="Slides, or folders of them.")
    ],
    model: Annotated[
        Path,
        Option("--model", metavar="MODEL", help="A folder made by train, or with your own ONNX."),
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder of results to make or add to.")],
    export: Annotated[
        list[str] | None,
        Option(
            metavar="qupath|imagescope|geojson|mask", help="Repeatable. GeoJSON is always written."
        ),
    ] = None,
    into: Annotated[
        Path | None,
        Option(metavar="PATH", help="Also add to an existing project, XML or folder of XML."),
    ] = None,
    suggest: Annotated[
        int | None,
        Option(metavar="N", help="Place N boxes on each slide where a review would teach most."),
    ] = None,
    path_map: options.PathMap = None,
    roi: options.Roi = None,
    series: options.Series = None,
    slide_mpp: options.SlideMpp = None,
    keep_glass: Annotated[bool, Option("--keep-glass", help="Segment the glass too.")] = False,
    sections: Annotated[
        int | None, Option(metavar="N", help="Group each slide's tissue into this many sections.")
    ] = None,
    cleanup: "histobridge.CleanupRequest",
    min_confidence: Annotated[
        float | None, Option(metavar="0..1", help="Drop objects that the model is less sure of.")
    ] = None,
    report: options.Report = True,
    scoring: "histobridge.Scoring",
    tile: Annotated[int | None, Option(metavar="PX", help="The longest side of a tile.")] = None,
    margin: Annotated[int | None, Option(metavar="PX", help="Context around each tile.")] = None,
    device: options.Device = "auto",
    float32: Annotated[
        bool, Option("--float32", help="On a CPU, do not use the model's faster int8 graph.")
    ] = False,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
) -> None:
    """Find a model's objects on whole slides. Run it again to continue or add slides.

    \b
    Example:
      histobridge segment slides/ --model model --out results --export qupath
    """
    if min_confidence is not None:
        cleanup.changes["min_confidence"] = min_confidence
    result = histobridge.segment(
        slides,
        model,
        out,
        exports=export or (),
        into=into,
        roi=roi,
        series=series,
        slide_mpp=slide_mpp,
        cleanup=cleanup,
        keep_glass=keep_glass,
        sections=sections,
        suggest=suggest,
        tile=tile,
        margin=margin,
        path_map=options.pairs(path_map, "--path-map"),
        report=report,
        scoring=scoring,
        device=device,
        float32=float32,
        scheduler=scheduler,
        force=force,
    )
    done = list({each.name: each for each in (*result.segmented, *result.skipped)}.values())
    rows = [[s.name, *s.counts.values(), len(s.sections), s.vertices, s.flags] for s in done]
    print_rows(
        ["slide", *result.results.record.model.classes, "sections", "vertices", "flags"], rows
    )
    counts = counted(segmented=result.segmented, skipped=result.skipped, failed=result.failed)
    if suggest and (boxes := sum(len(slide.suggestions) for slide in done)):
        print(f"Suggested {boxes} box(es). Correct all in one, then give it the class Reviewed.")
    if any("qupath" in slide.exports for slide in done):
        print(f"QuPath project: {out / 'qupath' / 'project.qpproj'}")
    if result.report:
        print(f"Report: {result.report}")
    print(f"Wrote {out}: {counts}")
    raise Exit(int(bool(result.failed)))


@options.with_groups(scoring=options.scoring)
def review_command(
    *,
    folder: options.ResultsFolder,
    annotations: Annotated[
        Path | None,
        Option(metavar="PATH", help="XML or GeoJSON saved elsewhere, or another QuPath project."),
    ] = None,
    into: Annotated[
        Path | None,
        Option(metavar="STUDY", help="Add the corrections and Reviewed regions to this study."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="SLIDE", help="All of this slide is right as it is saved. Repeatable."),
    ] = None,
    accept_all: Annotated[bool, Option("--accept-all", help="Accept every slide.")] = False,
    withdraw: Annotated[
        list[str] | None,
        Option(metavar="SLIDE", help="Take back all that this slide has taught. Repeatable."),
    ] = None,
    patients: options.Patients = None,
    patient_pattern: options.PatientPattern = None,
    slides: options.SlideFolder = None,
    path_map: options.PathMap = None,
    report: options.Report = True,
    scoring: "histobridge.Scoring",
    as_json: options.Json = False,
) -> None:
    """Read the corrections saved in QuPath or ImageScope, and refresh the report.

    \b
    Examples:
      histobridge review results
      histobridge review results --accept biopsy-7 --into study
      histobridge review results --withdraw biopsy-7
    """
    from histobridge.results.corrections import VERDICTS

    result = histobridge.review(
        folder,
        annotations=annotations,
        accept=accept or (),
        accept_all=accept_all,
        withdraw=withdraw or (),
        into=into,
        patients=patients,
        patient_pattern=patient_pattern,
        slides=slides,
        path_map=options.pairs(path_map, "--path-map"),
        report=report,
        scoring=scoring,
    )
    rows = [
        {"slide": slide.name, "status": slide.review_status}
        | (slide.review.counts if slide.review else dict.fromkeys(VERDICTS, 0))
        | {"confirmed": slide.review.confirmed if slide.review else 0}
        for slide in result.results.finished
    ]
    if as_json:
        print_json(rows)
    else:
        print_table(rows)
        print("Accepted objects were left as predicted. Confirmed ones lie in Reviewed regions.")
        print(f"Wrote the tables in {folder}" + (f", and {result.report}" if result.report else ""))
        if result.imported:
            print_import(result.imported)
    raise Exit(int(bool(result.failed or (result.imported and result.imported.failed))))


@options.with_groups(scoring=options.scoring)
def report_command(
    *,
    folder: options.ResultsFolder,
    scoring: "histobridge.Scoring",
    slides: options.SlideFolder = None,
) -> None:
    """Write the HTML report on a folder of results.

    \b
    Example:
      histobridge report results --sclerotic Scarred --non-sclerotic Normal
    """
    index = histobridge.write_report(folder, scoring=scoring, slides=slides)
    print(f"Wrote {index}")
