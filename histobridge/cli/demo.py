"""The command demo."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from histobridge.cli import options
from histobridge.support.files import atomic_output, check_output
from histobridge.support.progress import track

# Each biopsy's folder and share of sclerotic glomeruli.
_BIOPSIES = (
    *(("train", share) for share in (0.3, 0.4, 0.2, 0.5, 0.3)),
    ("test", 0.12),
    ("test", 0.35),
)
_MARKER = "SYNTHETIC.txt"


def demo_command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to make.")] = Path(
        "histobridge-demo"
    ),
    minutes: Annotated[float, Option(metavar="N", min=0.01, help="Time for training.")] = 1.5,
    force: options.Force = False,
) -> None:
    """Run the whole loop on synthetic kidney biopsies, offline, in about two minutes.

    \b
    Example:
      histobridge demo --out histobridge-demo
    """
    from histobridge.cli.main import run
    from histobridge.demo.biopsies import make_biopsy

    check_output(out, force=force, inputs=[Path.cwd()])
    print(
        f"Drawing {len(_BIOPSIES)} synthetic kidney biopsies with ImageScope XML in {out}",
        flush=True,
    )
    with atomic_output(out) as folder:
        for seed, (side, share) in enumerate(track(_BIOPSIES, "Drawing"), 1):
            make_biopsy(folder / side / f"biopsy-{seed}.tif", seed=seed, sclerotic_share=share)
        (folder / _MARKER).write_text(
            "These slides are drawings by `histobridge demo`, not tissue.\n", "utf-8"
        )
    study, model, results = out / "study", out / "model", out / "results"
    exports = ("--export", "qupath", "--export", "imagescope", "--export", "mask")
    for step in (
        ("import-xml", out / "train", "--out", study),
        ("train", study, "--minutes", f"{minutes:g}", "--encoder-weights", "none", "--out", model),
        ("segment", out / "test", "--model", model, "--out", results, *exports),
        ("evaluate", results, out / "test"),
    ):
        arguments = [str(word) for word in step]
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        print(f"\n$ histobridge {join(arguments)}", flush=True)
        if status := run(arguments):
            raise Exit(status)
    print("\nThese scores are on synthetic slides. What to open:")
    print(f"  in a browser   {results / 'report' / 'index.html'}")
    print(f"  in QuPath      {results / 'qupath' / 'project.qpproj'}")
    print(f"  in ImageScope  {out / 'test' / 'biopsy-7.tif'}, then {results / 'biopsy-7.xml'}")
