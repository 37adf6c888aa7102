from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_import


def command(
    context: Context,
    sources: Annotated[
        list[Path],
        Argument(metavar="SOURCES...", help="Projects, or slides with GeoJSON or .qpdata."),
    ],
    out: options.StudyOut,
    slides: options.SlideFolder = None,
    path_map: options.PathMap = None,
    annotations: options.AnnotationFolder = None,
    detections: Annotated[
        bool, Option("--detections", help="Import detections and cells, not annotations.")
    ] = False,
    class_from: options.ClassFrom = "auto",
    plane: options.Plane = None,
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
    force: options.Force = False,
) -> None:
    """Make a study from QuPath's work, without Java.

    \b
    Examples:
      histobridge import-qupath project/project.qpproj --slides slides/ --out study
      histobridge import-qupath slides/ --annotations geojson/ --out study
    """
    result = histobridge.import_qupath(
        sources,
        out,
        annotations=annotations,
        slides=slides,
        path_map=options.pairs(path_map, "--path-map"),
        detections=detections,
        class_from=class_from,
        **options.import_options(context.params),
    )
    print_import(result)
