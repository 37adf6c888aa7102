from pathlib import Path
from typing import Annotated

from typer import Option

from histobridge.cli import options


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the scripts.")] = Path(),
    force: options.Force = False,
) -> None:
    """Write the scripts that import results into QuPath and export its annotations.

    \b
    Example:
      histobridge groovy --out my-project/scripts
    """
    from histobridge.formats.qupath.scripts import copy_groovy_scripts

    for path in copy_groovy_scripts(out, force=force):
        print(f"Wrote {path}")
