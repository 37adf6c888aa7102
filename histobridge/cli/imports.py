"""The three importers."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.masks import Points
from histobridge.cli.printing import print_import, print_table

StudyOut = Annotated[Path, Option(metavar="STUDY", help="The study to make or add to.")]
AnnotationFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Where the annotations are, if not beside the slides.")
]


def _shared(
    series: options.Series = None,
    renames: options.Renames = None,
    roi: options.Roi = None,
    ignore: options.Ignore = None,
    background: options.Background = None,
    rank: options.Rank = None,
    sparse: Annotated[bool, Option("--sparse", help="Ignore all unannotated tissue.")] = False,
    patients: options.Patients = None,
    patient_pattern: options.PatientPattern = None,
    slide_mpp: options.SlideMpp = None,
    mpp: options.MaskMpp = None,
    offset: options.Offset = "0,0",
    force: options.Force = False,
) -> dict[str, Any]:
    return locals() | {
        "renames": options.pairs(renames, "--class"),
        "offset": options.offset(offset),
    }


def _finish(result: "histobridge.ImportResult") -> None:
    print_import(result)
    raise Exit(int(bool(result.failed)))


@options.with_groups(shared=_shared)
def import_xml_command(
    *,
    slides: Annotated[
        list[Path], Argument(metavar="SLIDES...", help="Slides, or folders of them.")
    ],
    out: Annotated[
        Path | None, Option(metavar="STUDY", help="The study to make or add to.")
    ] = None,
    annotations: AnnotationFolder = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only write the table of layers, to fill in for --classes.")
    ] = False,
    classes: Annotated[
        Path | None, Option(metavar="FILE.csv", help="The class of each slide's layers.")
    ] = None,
    class_from: options.ClassFrom = "auto",
    points: Points = None,
    flip_y: options.FlipY = False,
    shared: dict[str, Any],
    scheduler: options.Scheduler = None,
) -> None:
    """Make a study from slides with ImageScope XML. ASAP, HALO and NDPA are read too.

    \b
    Examples:
      histobridge import-xml slides/ --roi "Valid region" --out study
      histobridge import-xml slides/ --points 3 --out study
      histobridge import-xml slides/ --dry-run --classes layers.csv
      histobridge import-xml slides/ --classes layers.csv --out study
    """
    shared |= {"annotations": annotations, "class_from": class_from}
    shared |= {"points": points, "flip_y": flip_y}
    if dry_run:
        from histobridge.support.tables import read_table

        table = classes or (
            out.with_name(f"{out.name}-classes.csv") if out else Path("classes.csv")
        )
        keys = ("annotations", "series", "class_from", "renames", "force")
        wanted = {key: shared[key] for key in keys}
        failed = histobridge.write_layer_table(slides, table, **wanted)
        print_table(read_table(table, ["slide", "layer"]))
        print(f"Wrote {table}. Fill in its class column, then import with --classes {table}")
        raise Exit(int(bool(failed)))
    if out is None:
        raise histobridge.UsageError("Give --out STUDY, or --dry-run.")
    _finish(histobridge.import_xml(slides, out, classes=classes, scheduler=scheduler, **shared))


@options.with_groups(shared=_shared)
def import_qupath_command(
    *,
    sources: Annotated[
        list[Path],
        Argument(metavar="SOURCES...", help="Projects, or slides with GeoJSON or .qpdata."),
    ],
    out: StudyOut,
    slides: options.SlideFolder = None,
    path_map: options.PathMap = None,
    annotations: AnnotationFolder = None,
    detections: Annotated[
        bool, Option("--detections", help="Import detections and cells, not annotations.")
    ] = False,
    class_from: options.ClassFrom = "auto",
    points: Points = None,
    flip_y: options.FlipY = False,
    plane: options.Plane = None,
    shared: dict[str, Any],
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
        points=points,
        flip_y=flip_y,
        plane=plane,
        **shared,
    )
    _finish(result)


@options.with_groups(shared=_shared)
def import_masks_command(
    *,
    images: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Images, or folders of them.")
    ],
    labels: Annotated[Path, Option(metavar="DIR", help="Masks named like the images.")],
    out: StudyOut,
    instances: options.Instances = False,
    instance_maps: Annotated[
        Path | None, Option(metavar="DIR", help="Object numbers, beside the classes in --labels.")
    ] = None,
    shared: dict[str, Any],
) -> None:
    """Make a study from images with label maps or instance maps.

    \b
    Example:
      histobridge import-masks images/ --labels labels/ --slide-mpp 0.5 --class 1=Tumor --out study
    """
    shared |= {"instances": instances, "instance_maps": instance_maps}
    _finish(histobridge.import_masks(images, labels, out, **shared))
