from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import histobridge
from histobridge.cli import options
from histobridge.cli.printing import print_import


def command(
    context: Context,
    images: Annotated[
        list[Path], Argument(metavar="IMAGES...", help="Images, or folders of them.")
    ],
    labels: Annotated[Path, Option(metavar="DIR", help="Masks named like the images.")],
    out: options.StudyOut,
    instances: options.Instances = False,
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
    """Make a study from images with label maps or instance maps.

    \b
    Example:
      histobridge import-masks images/ --labels labels/ --slide-mpp 0.5 --class 1=Tumor --out study
    """
    shared = options.import_options(context.params)
    print_import(histobridge.import_masks(images, labels, out, instances=instances, **shared))
