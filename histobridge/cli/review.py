from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_import, print_json, print_table


def command(
    context: Context,
    folder: options.ResultsFolder,
    annotations: Annotated[
        Path | None,
        Option(metavar="DIR", help="XML or GeoJSON saved elsewhere, or another QuPath project."),
    ] = None,
    into: Annotated[
        Path | None,
        Option(metavar="STUDY", help="Add what lies in Reviewed regions to this study."),
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="SLIDE", help="All of this slide is right as it is saved. Repeatable."),
    ] = None,
    patients: options.Patients = None,
    patient_pattern: options.PatientPattern = None,
    slides: options.SlideFolder = None,
    path_map: options.PathMap = None,
    report: options.Report = True,
    sclerotic: options.Sclerotic = None,
    non_sclerotic: options.NonSclerotic = None,
    independent_sections: options.IndependentSections = False,
    min_glomeruli: options.MinGlomeruli = None,
    as_json: options.Json = False,
) -> None:
    """Read the corrections saved in QuPath or ImageScope, and refresh the report.

    \b
    Examples:
      histobridge review results
      histobridge review results --annotations slides/ --into study
    """
    from histobridge.reviewing.comparing import VERDICTS

    result = histobridge.review(
        folder,
        annotations=annotations,
        accept=accept or (),
        into=into,
        patients=patients,
        patient_pattern=patient_pattern,
        slides=slides,
        path_map=options.pairs(path_map, "--path-map"),
        report=report,
        scoring=options.scoring(context.params),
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
