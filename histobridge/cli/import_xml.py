from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_import, print_table


def command(
    context: Context,
    slides: Annotated[
        list[Path], Argument(metavar="SLIDES...", help="Slides, or folders of them.")
    ],
    out: Annotated[
        Path | None, Option(metavar="STUDY", help="The study to make or add to.")
    ] = None,
    annotations: options.AnnotationFolder = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only write the table of layers, to fill in for --classes.")
    ] = False,
    classes: Annotated[
        Path | None, Option(metavar="FILE.csv", help="The class of each slide's layers.")
    ] = None,
    class_from: options.ClassFrom = "auto",
    renames: options.Renames = None,
    roi: options.Roi = None,
    ignore: options.Ignore = None,
    rank: options.Rank = None,
    sparse: options.Sparse = False,
    patients: options.Patients = None,
    patient_pattern: options.PatientPattern = None,
    slide_mpp: options.SlideMpp = None,
    mpp: options.MaskMpp = None,
    offset: options.Offset = "0,0",
    scheduler: options.Scheduler = None,
    force: options.Force = False,
) -> None:
    """Make a study from slides with ImageScope XML. ASAP, HALO and NDPA are read too.

    \b
    Examples:
      histobridge import-xml slides/ --roi "Valid region" --out study
      histobridge import-xml slides/ --dry-run --classes layers.csv
      histobridge import-xml slides/ --classes layers.csv --out study
    """
    shared: dict[str, Any] = options.import_options(context.params) | {
        "annotations": annotations,
        "class_from": class_from,
    }
    if dry_run:
        from histobridge.formats.tables import read_table

        table = classes or (
            out.with_name(f"{out.name}-classes.csv") if out else Path("classes.csv")
        )
        result = histobridge.write_layer_table(slides, table, **shared)
        print_table(read_table(table, ["slide", "layer"]))
        print(f"Wrote {table}. Fill in its class column, then import with --classes {table}")
        raise Exit(int(bool(result.failed)))
    if out is None:
        raise histobridge.UsageError("Give --out STUDY, or --dry-run.")
    print_import(histobridge.import_xml(slides, out, classes=classes, **shared))
